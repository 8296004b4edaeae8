//! GEMM for batches of tiny matrices. The work tiles go to threads instead of blocks, so a block
//! takes many products, whatever their size.

use core::marker::PhantomData;

use super::per_thread::{self, ROWS};
use super::product::Args;
use crate::arch::Gpu;
use crate::element::Float;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::Index;

tiling! {
    /// A block's size. A's rows are the output's rows.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 128,
    }
}

impl Tiling {
    /// A thread's accumulator registers, which are the rows of its work tile.
    pub const fn registers(&self) -> usize {
        ROWS
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(self.threads > 0, "a block has no threads");
    }
}

/// The kernel for elements `T`, with tiling `C`. Its grid is one row, of any number of blocks.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let (threads, blocks) = (Self::THREADS as u32, args.scheduler.tiles.grid.width);
        let own = gpu.block()[0] * threads + gpu.thread();
        gpu.await_earlier_launches();
        gpu.admit_next_launch();
        let work_tiles = args.scheduler.strided(own, blocks * threads, [ROWS, 1].map(Index::count));
        work_tiles.for_each(|work| per_thread::multiply(gpu, args, C::epilogue(), work));
    }
}
