//! The reduction of a split-K: it adds the partial sums, always in the same order, and runs the
//! epilogue.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::block;
use crate::element::Float;
use crate::epilogue::EpilogueArgs;
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Batched, Index, Strided};
use crate::thread::{self, Registers, Walk};
use crate::view::{Awaited, View};

tiling! {
    /// A block's tile of the output.
    pub struct Tiling {
        /// Threads along the rows and along the columns.
        cluster: [usize; 2] = [8, 16],
        /// The rows that a thread takes.
        lines: usize = 1,
        /// The splits that it reads at a time.
        parts: usize = 8,
    }
}

impl Tiling {
    /// The tile and its slices.
    pub const fn block(&self) -> block::Tiling<2> {
        block::Tiling::rows(self.cluster, [self.lines, 1], 1)
    }

    /// Terms that a thread holds.
    pub const fn registers(&self) -> usize {
        self.parts * self.lines
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.block().check();
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    /// Three batch axes, rows and columns.
    pub tiles: Tiles<I, 5>,
    /// `[split, row, column]`, of `T::Sum`.
    pub partials: View<T, Awaited, Batched<Strided<I, 3>>>,
    /// What becomes of the accumulator.
    pub epilogue: EpilogueArgs<T, Strided<I, 2>>,
}

/// The kernel for operands of `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.block().threads;
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let (Tiling { lines, parts: count, .. }, block) = (C::TILING, C::TILING.block());
        let Some([outer, middle, inner, down, across]) = args.tiles.get(args.tiles.number(gpu))
        else {
            return;
        };
        let batch = [outer.get(), middle.get(), inner.get(), 0];
        let corner = [down * Index::count(block.tile[0]), across * Index::count(block.tile[1])];
        let [row, column] = block.own_slice(gpu, corner);
        let partials = args.partials.cast::<T::Sum>().member(batch);

        gpu.await_earlier_launches();
        gpu.admit_next_launch();
        let mut acc = C::Registers::<T::Sum>::zeros();
        for split in partials.descriptor().lengths[0].steps_of(count) {
            let (at, mut terms) = ([split, row, column], C::Registers::<T::Sum>::zeros());
            thread::load(gpu, &partials, at, [count, lines, 1], Walk::rows(1), terms.as_mut());
            for i in 0..count * lines {
                acc.as_mut()[i % lines] = acc.as_ref()[i % lines] + terms.as_ref()[i];
            }
        }
        args.epilogue.with(C::epilogue()).write(
            gpu,
            batch,
            [row, column],
            &mut acc.as_mut()[..lines],
        );
    }
}
