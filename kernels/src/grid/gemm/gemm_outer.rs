//! GEMM with a K of a few elements or none, whose time goes to writing the output. Each thread
//! reads its operands straight from global memory, so it also runs any other problem, slowly.

use core::marker::PhantomData;

use super::per_thread::{self, ROWS};
#[doc(hidden)]
pub use super::product::Args;
use super::scheduler::WorkTile;
use crate::arch::Gpu;
use crate::block;
use crate::element::Float;
use crate::instance::{Kernel, Template, Tiled, tiling};

tiling! {
    /// A block's tile. A's rows are the output's rows.
    pub struct Tiling {
        /// Threads along the rows and along the columns.
        cluster: [usize; 2] = [2, 128],
    }
}

impl Tiling {
    /// The tile and its slices.
    pub const fn block(&self) -> block::Tiling<2> {
        block::Tiling::rows(self.cluster, [ROWS, 1], 1)
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        ROWS
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.block().check();
    }
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.block().threads;
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let tiling = C::TILING.block();
        let Some(work) = args.scheduler.own(gpu, tiling.tile) else { return };
        let corner = tiling.own_slice(gpu, work.corner);
        gpu.await_earlier_launches();
        gpu.admit_next_launch();
        per_thread::multiply(gpu, args, C::epilogue(), WorkTile { corner, ..work });
    }
}
