//! 16-bit GEMM for Ampere and later. Hopper takes it for operands that vectors do not fit.

use core::marker::PhantomData;

pub use super::multistage::Tiling;
use super::multistage::{self, Half};
#[doc(hidden)]
pub use super::product::Args;
use super::product::oriented;
use crate::arch::{Arch, Gpu};
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::mma::{Atom, MmaSync};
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
    const ARCHS: &'static [Arch] =
        if C::TILING.vector == 1 { MmaSync::<T>::ARCHS } else { &[Arch::Sm80] };

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Some(work) = args.scheduler.own(gpu, C::TILING.tile) else { return };
        let operand = |ab: usize| args.operands[ab].map(|all| all.member(work.batch));
        let mut acc = C::Registers::<f32>::zeros();

        gpu.await_earlier_launches();
        multistage::prologue::<T, C, _>(gpu, operand, &work);
        oriented!(args, multistage::multiply < T, C, _ > (gpu, operand, &work, acc.as_mut()));
        multistage::finish::<T, C>(gpu, &args.epilogue, &work, acc.as_mut());
    }
}
