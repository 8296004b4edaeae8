//! 16-bit implicit GEMM on Ampere's tensor cores.

use core::marker::PhantomData;

#[doc(hidden)]
pub use super::conv::Args;
use super::conv::lying;
use super::product::{Part, oriented};
pub use super::staged::Tiling;
use super::staged::{self, Half};
use crate::arch::{Arch, Gpu};
use crate::instance::{Kernel, Tiled};
use crate::thread::Registers;

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T: Half, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = C::TILING.threads();
    const SHARED_BYTES: usize = C::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm80];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Some(part) = args.parts.own(gpu, C::TILING.tile) else { return };
        let mut sums = C::Registers::<f32>::zeros();
        gpu.await_earlier_launches();
        oriented!(args, Self::multiply(gpu, args, &part, sums.as_mut()));
        staged::finish::<T, C>(gpu, &args.epilogue, &part, sums.as_mut());
    }
}

impl<T: Half, C: Tiled<Tiling>> Instance<T, C> {
    #[inline]
    fn multiply<const LEFT: bool, const RIGHT: bool>(
        gpu: impl Gpu,
        args: &Args<T, C::Index>,
        part: &Part<C::Index>,
        sums: &mut [f32],
    ) {
        let factor = |side| lying(args, part.batch, side, if side == 0 { LEFT } else { RIGHT });
        staged::prime::<T, C, _>(gpu, factor, part);
        staged::multiply::<T, C, _, LEFT, RIGHT>(gpu, factor, part, sums);
    }
}
