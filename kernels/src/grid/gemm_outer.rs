//! GEMM with little or no depth, whose time goes to writing the result. Each thread sums its own
//! entries straight from global memory, so it also runs any other problem, slowly.

use core::marker::PhantomData;

#[doc(hidden)]
pub use super::product::Args;
use super::product::Part;
use crate::arch::Gpu;
use crate::block;
use crate::element::{Element, Float, Real};
use crate::instance::{Kernel, Tiled, tiling};
use crate::layout::Index;
use crate::view::Source;

/// The lines of the output that a thread takes, at one position.
const LINES: usize = 8;

tiling! {
    /// A block's tile. The left factor's rows are the output's lines.
    pub struct Tiling {
        /// Threads along the lines and along the positions.
        cluster: [usize; 2] = [2, 128],
    }
}

impl Tiling {
    /// The tile and its slices.
    pub const fn block(&self) -> block::Tiling<2> {
        block::Tiling::rows(self.cluster, [LINES, 1], 1)
    }

    /// Sums that a thread holds.
    pub const fn registers(&self) -> usize {
        LINES
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.block().check();
    }
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = C::TILING.block().threads;
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let tiling = C::TILING.block();
        let Some(Part { batch, corner, depths }) = args.parts.own(gpu, tiling.tile) else { return };
        let [line, position] = tiling.own_slice(gpu, corner);
        let entry = |side: usize, row, depth| {
            let (factor, mut entry) = (&args.factors[side], [T::zero()]);
            factor.source.member(batch).read(gpu, factor.at(row, depth), &mut entry);
            entry[0].widen(gpu)
        };

        gpu.await_earlier_launches();
        gpu.admit_next_launch();
        let mut sums = [T::Sum::zero(); LINES];
        for depth in depths.end.steps_of(1) {
            let right = entry(1, position, depth);
            for i in 0..LINES {
                sums[i] = sums[i].plus_product(gpu, entry(0, line + Index::count(i), depth), right);
            }
        }
        args.epilogue.write(gpu, batch, [line, position], &mut sums);
    }
}
