//! Implicit GEMM on a wave's matrix instructions: tf32, f64, and on Hopper f32 as f64.

use core::marker::PhantomData;

pub use super::conv::Args;
pub use super::product::Tiling;
use crate::arch::{Arch, Gpu};
use crate::block::product::{self, Product};
use crate::element::{Element, Float, Real};
use crate::instance::{Kernel, Tiled};
use crate::wave::{Mma, Multiplicand, Unit};

/// The kernel for elements `T` multiplied as `M`, with tiling `C`.
pub struct Instance<T, M, C>(PhantomData<(T, M, C)>);

impl<T: Float, M: Multiplicand<Operand: Real>, C: Tiled<Tiling>> Product for Instance<T, M, C> {
    type Element = T;
    type Unit = Mma<M>;
    const TILING: product::Tiling =
        product::Tiling::new::<T, Self::Unit>(C::TILING.tile, C::TILING.waves, C::TILING.vector);
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: Float, M: Multiplicand<Operand: Real>, C: Tiled<Tiling>> Kernel for Instance<T, M, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = Self::TILING.threads();
    const SHARED_BYTES: usize = Self::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const ARCHS: &'static [Arch] =
        if size_of::<T>() == size_of::<M>() { Mma::<M>::ARCHS } else { &[Arch::Sm90a] };
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        super::conv::run::<Self, _>(gpu, args);
    }
}
