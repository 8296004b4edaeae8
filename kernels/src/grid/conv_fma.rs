//! Implicit GEMM on the plain arithmetic units, which every architecture has.

use core::marker::PhantomData;

pub use super::conv::Args;
pub use super::product::Tiling;
use crate::arch::Gpu;
use crate::block::product::{self, Product};
use crate::element::{Element, Float};
use crate::instance::{Kernel, Tiled};
use crate::wave::Fma;

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Product for Instance<T, C> {
    type Element = T;
    type Unit = Fma<T::Sum>;
    const TILING: product::Tiling =
        product::Tiling::new::<T, Self::Unit>(C::TILING.tile, C::TILING.waves, C::TILING.vector);
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = Self::TILING.threads();
    const SHARED_BYTES: usize = Self::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        super::conv::run::<Self, _>(gpu, args);
    }
}
