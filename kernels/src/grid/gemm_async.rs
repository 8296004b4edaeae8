//! 16-bit GEMM for Ampere and later. Hopper takes it for factors that vectors do not fit.

use core::marker::PhantomData;

#[doc(hidden)]
pub use super::product::Args;
use super::product::oriented;
pub use super::staged::Tiling;
use super::staged::{self, Half};
use crate::arch::{Arch, Gpu};
use crate::instance::{Kernel, Tiled};
use crate::thread::Registers;
use crate::wave::{Mma, Unit};

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T: Half, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = C::TILING.threads();
    const SHARED_BYTES: usize = C::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] =
        if C::TILING.vector == 1 { Mma::<T>::ARCHS } else { &[Arch::Sm80] };

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Some(part) = args.parts.own(gpu, C::TILING.tile) else { return };
        let factor = |side: usize| args.factors[side].map(|all| all.member(part.batch));
        let mut sums = C::Registers::<f32>::zeros();

        gpu.await_earlier_launches();
        staged::prime::<T, C, _>(gpu, factor, &part);
        oriented!(args, staged::multiply < T, C, _ > (gpu, factor, &part, sums.as_mut()));
        staged::finish::<T, C>(gpu, &args.epilogue, &part, sums.as_mut());
    }
}
