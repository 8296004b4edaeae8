//! What the threads of a wave and of a block do together.

use core::marker::PhantomData;

use tilekit_kernels::arch::{Gpu, Update};
use tilekit_kernels::collective::{self, lane, scratch_bytes};
use tilekit_kernels::instance::{Kernel, Tiled, tiling};
use tilekit_kernels::layout::{I32, Index, Strided};
use tilekit_kernels::view::{Destination, Output, View};

tiling! {
    /// A block.
    pub struct Tiling {
        /// Its threads.
        threads: usize = 256,
    }
}

impl Tiling {
    /// None.
    pub const fn registers(&self) -> usize {
        0
    }

    /// Any will do.
    pub const fn check(&self) {}
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args {
    /// `[result, thread]`.
    pub results: View<i64, Output, Strided<I32, 2>>,
    /// One for each kind of atomic update.
    pub counters: View<i32, Output, Strided<I32, 1>>,
}

/// What a thread contributes. It needs all 64 bits.
pub fn value(thread: u32) -> i64 {
    (i64::from(thread) * 37 % 101 - 50) * 0x1_0000_0003
}

/// The kernel.
pub struct Instance<C>(PhantomData<C>);

impl<C: Tiled<Tiling>> Kernel for Instance<C> {
    type Args = Args;
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = scratch_bytes(Self::THREADS);

    fn run(gpu: impl Gpu, args: &Args) {
        let (thread, own, sum) = (gpu.thread(), value(gpu.thread()), i64::wrapping_add);
        let update = |nth, update| args.counters.update(gpu, [I32::count(nth)], update);
        let results = [
            collective::shuffle(gpu, own, gpu.lanes() - 1 - lane(gpu)),
            gpu.ballot(own > 0) as i64,
            collective::reduce_wave(gpu, own, i64::max),
            collective::reduce_block(gpu, Self::THREADS, own, sum),
            collective::scan_wave(gpu, own, sum),
            collective::scan_block(gpu, Self::THREADS, own, sum),
            // This one shows the order of the operands.
            collective::scan_block(gpu, Self::THREADS, own, |first, _| first),
            update(0, Update::Add(1)).into(),
            update(1, Update::Exchange(thread as i32 + 1)).into(),
            update(2, Update::CompareExchange(0, thread as i32 + 1)).into(),
        ];
        update(3, Update::Min(own as i32));
        update(4, Update::Max(own as i32));
        update(5, Update::Or(1 << (thread % 8)));
        update(6, Update::Xor(own as i32));
        update(7, Update::And(!(1 << (thread % 8))));
        for nth in 0..results.len() {
            args.results.write(gpu, [I32::count(nth), I32::of(thread.into())], &results[nth..=nth]);
        }
    }
}
