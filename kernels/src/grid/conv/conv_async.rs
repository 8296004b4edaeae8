//! 16-bit implicit GEMM on Ampere's tensor cores.

use core::marker::PhantomData;

#[doc(hidden)]
pub use super::implicit::Args;
use super::implicit::in_memory_order;
use crate::arch::{Arch, Gpu};
pub use crate::grid::gemm::multistage::Tiling;
use crate::grid::gemm::multistage::{self, Half};
use crate::grid::gemm::product::oriented;
use crate::grid::gemm::scheduler::WorkTile;
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::thread::Registers;

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Half, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(T::FORMAT);
    const THREADS: usize = C::TILING.threads();
    const SHARED_BYTES: usize = C::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm80];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Some(work) = args.scheduler.own(gpu, C::TILING.tile) else { return };
        let mut acc = C::Registers::<f32>::zeros();
        gpu.await_earlier_launches();
        oriented!(args, Self::multiply(gpu, args, &work, acc.as_mut()));
        multistage::finish::<T, C>(gpu, &args.epilogue, &work, acc.as_mut());
    }
}

impl<T: Half, C: Tiled<Tiling>> Instance<T, C> {
    #[inline]
    fn multiply<const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        gpu: impl Gpu,
        args: &Args<T, C::Index>,
        work: &WorkTile<C::Index>,
        acc: &mut [f32],
    ) {
        let operand =
            |ab| in_memory_order(args, work.batch, ab, if ab == 0 { A_K_MAJOR } else { B_K_MAJOR });
        multistage::prologue::<T, C, _>(gpu, operand, work);
        multistage::multiply::<T, C, _, A_K_MAJOR, B_K_MAJOR>(gpu, operand, work, acc);
    }
}
