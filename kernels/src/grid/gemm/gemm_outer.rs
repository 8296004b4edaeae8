//! GEMM with a K of a few elements or none, whose time goes to writing the output. Each thread
//! reads its operands straight from global memory, so it also runs any other problem, slowly.

use core::marker::PhantomData;

#[doc(hidden)]
pub use super::product::Args;
use super::scheduler::WorkTile;
use crate::arch::Gpu;
use crate::block;
use crate::element::{Element, Float, Real};
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::Index;
use crate::view::Source;

/// The rows of the output that a thread takes, in one column.
const ROWS: usize = 8;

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
        let Some(WorkTile { batch, corner, k_range }) = args.scheduler.own(gpu, tiling.tile) else {
            return;
        };
        let [row, column] = tiling.own_slice(gpu, corner);
        let entry = |ab: usize, row, k| {
            let (operand, mut entry) = (&args.operands[ab], [T::zero()]);
            operand.source.member(batch).read(gpu, operand.at(row, k), &mut entry);
            entry[0].widen(gpu)
        };

        gpu.await_earlier_launches();
        gpu.admit_next_launch();
        let mut acc = [T::Sum::zero(); ROWS];
        for k in k_range.end.steps_of(1) {
            let b = entry(1, column, k);
            for i in 0..ROWS {
                acc[i] = acc[i].plus_product(gpu, entry(0, row + Index::count(i), k), b);
            }
        }
        args.epilogue.write(gpu, batch, [row, column], &mut acc);
    }
}
