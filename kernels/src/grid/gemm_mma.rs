//! GEMM on a wave's matrix instructions.
//!
//! Hopper's f64 unit has the peak of its plain f32 units and needs a sixteenth of their
//! instructions, which leaves room for all the loads. So it multiplies f32 too. The products are
//! then exact, and their sum is kept in f64.

use core::marker::PhantomData;

pub use super::product::{Args, Tiling};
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
        super::product::run::<Self, _>(gpu, args);
    }
}
