//! Pairs of warps that exchange their threads' numbers, each pair at a named barrier of its own.

use core::marker::PhantomData;

use tilekit_kernels::arch::{Arch, Gpu};
use tilekit_kernels::instance::{Kernel, Tiled};
use tilekit_kernels::layout::{I32, Index, Strided};
use tilekit_kernels::view::{Destination, Output, Shared, Source, View};

pub use crate::collectives::Tiling;

/// For each thread, the number that it was given.
pub type Args = View<u32, Output, Strided<I32, 1>>;

/// The kernel.
pub struct Instance<C>(PhantomData<C>);

impl<C: Tiled<Tiling>> Kernel for Instance<C> {
    type Args = Args;
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = 4 * Self::THREADS;
    const ARCHS: &'static [Arch] = &[Arch::Sm75, Arch::Sm80, Arch::Sm90a];

    fn run(gpu: impl Gpu, partners: &Self::Args) {
        let (thread, at) = (gpu.thread(), |thread: u32| [I32::of(thread.into())]);
        let (shared, mut partner) = (View::<u32, Shared, _>::new(0, *partners.descriptor()), [0]);
        shared.write(gpu, at(thread), &[thread]);
        gpu.named_barrier(1 + thread / 32 % 4, 64);
        shared.read(gpu, at(thread ^ 128), &mut partner);
        partners.write(gpu, at(thread), &partner);
    }
}
