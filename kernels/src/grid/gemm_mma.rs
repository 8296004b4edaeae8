//! GEMM on a wave's matrix instructions.
//!
//! Hopper's f64 unit has the peak of its plain f32 units and needs a sixteenth of their
//! instructions, which leaves room for all the loads. So it multiplies f32 too. The products are
//! then exact, and their sum is kept in f64.

use core::marker::PhantomData;

pub use super::product::{Args, Tiling};
use crate::arch::{Arch, Gpu};
use crate::block::product::{self, Product};
use crate::element::{Element, Float};
use crate::instance::{Kernel, Tiled};
use crate::wave::{MmaF64, Unit};

/// The kernel for elements `T` on the unit for `U`, with tiling `C`.
pub struct Instance<T, U, C>(PhantomData<(T, U, C)>);

impl<T: Float, C: Tiled<Tiling>> Product for Instance<T, f64, C> {
    type Element = T;
    type Unit = MmaF64;
    const TILING: product::Tiling =
        product::Tiling::new::<T, Self::Unit>(C::TILING.tile, C::TILING.waves, C::TILING.vector);
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, f64, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = Self::TILING.threads();
    const SHARED_BYTES: usize = Self::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const ARCHS: &'static [Arch] = if size_of::<T>() == 8 { MmaF64::ARCHS } else { &[Arch::Sm90a] };
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        super::product::run::<Self, _>(gpu, args);
    }
}
