//! Adds up the parts of a product whose depth was split, always in the same order, and finishes it.

use core::marker::PhantomData;

use super::Tiles;
use crate::arch::Gpu;
use crate::block;
use crate::element::Float;
use crate::instance::{Kernel, Tiled, tiling};
use crate::layout::{Batched, Index, Strided};
use crate::thread::{self, Epilogue, Registers, Walk};
use crate::view::{Awaited, View};

tiling! {
    /// A block's tile of the output.
    pub struct Tiling {
        /// Threads along the lines and along the positions.
        cluster: [usize; 2] = [8, 16],
        /// The lines that a thread takes.
        lines: usize = 1,
        /// The parts that it reads at a time.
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
    /// Three batch axes, lines and positions.
    pub tiles: Tiles<I, 5>,
    /// `[part, line, position]`, of `T::Sum`.
    pub parts: View<T, Awaited, Batched<Strided<I, 3>>>,
    /// What becomes of the sums.
    pub epilogue: Epilogue<T, Strided<I, 2>>,
}

/// The kernel for factors of `T`, with tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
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
        let [line, position] = block.own_slice(gpu, corner);
        let parts = args.parts.cast::<T::Sum>().member(batch);

        gpu.await_earlier_launches();
        gpu.admit_next_launch();
        let mut sums = C::Registers::<T::Sum>::zeros();
        for part in parts.descriptor().lengths[0].steps_of(count) {
            let (at, mut terms) = ([part, line, position], C::Registers::<T::Sum>::zeros());
            thread::load(gpu, &parts, at, [count, lines, 1], Walk::rows(1), terms.as_mut());
            for i in 0..count * lines {
                sums.as_mut()[i % lines] = sums.as_ref()[i % lines] + terms.as_ref()[i];
            }
        }
        args.epilogue.write(gpu, batch, [line, position], &mut sums.as_mut()[..lines]);
    }
}
