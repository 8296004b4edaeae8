//! What the GEMM and convolution kernels share: their arguments, and which part of the product is a
//! block's own.

use core::ops::Range;

use super::Tiles;
use crate::arch::Gpu;
use crate::block::product::Factor;
use crate::instance::tiling;
use crate::layout::{Batch, Batched, Divisor, Index, Strided};
use crate::thread::Epilogue;
use crate::view::{Awaited, View};

/// The arguments of a product of two factors, each `[row, depth]`. They are read through
/// descriptors `F`, and the output is written through an `O`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I, F = Strided<I, 2>, O = Strided<I, 2>> {
    /// The division of the work.
    pub parts: Parts<I>,
    /// The left and the right factor.
    pub factors: [Factor<View<T, Awaited, Batched<F>>>; 2],
    /// Whether the left factor's rows are the output's positions, and not its lines.
    pub is_turned: bool,
    /// What becomes of the sums.
    pub epilogue: Epilogue<T, O>,
}

/// The parts of a product.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parts<I> {
    /// Three batch axes, the split of the depth, and the tiles of one result.
    pub tiles: Tiles<I, 5>,
    /// The tiles of a band of rows. Going down each column of a band in turn, the blocks that run
    /// together share more of what they read.
    pub band: Divisor<I>,
    /// The height of a band in tiles, and that of the last.
    pub heights: [Divisor<I>; 2],
    /// The number of the last band.
    pub last_band: I,
    /// The whole depth.
    pub depth: I,
    /// The depth of each split.
    pub chunk: I,
}

/// One of [`Parts`].
pub struct Part<I> {
    /// Its member of the batch, and its split.
    pub batch: Batch,
    /// Its first row of each factor.
    pub corner: [I; 2],
    /// The terms that it sums.
    pub depths: Range<I>,
}

impl<I: Index> Part<I> {
    /// Where each slab starts, for slabs of depth `slab`.
    #[inline]
    pub fn slabs(&self, slab: usize) -> impl Iterator<Item = I> + use<I> {
        let start = self.depths.start;
        (self.depths.end - start).steps_of(slab).map(move |depth| start + depth)
    }
}

impl<I: Index> Parts<I> {
    /// This block's part, in a launch with a block for each. A spare block has none.
    #[inline]
    pub fn own(&self, gpu: impl Gpu, tile: [usize; 2]) -> Option<Part<I>> {
        let number = self.tiles.number(gpu);
        self.tiles.get(number).map(|at| self.part(at, tile.map(I::count)))
    }

    /// The parts of one of `teams` that take them in turn. Go through them with `for_each`: a
    /// `for` loop leaves ptxas holding the last part while it finds the next.
    #[inline]
    pub fn share(&self, team: u32, teams: u32, tile: [I; 2]) -> impl Iterator<Item = Part<I>> {
        let mut next = I::of(team.into());
        core::iter::from_fn(move || {
            let number = next;
            next = number + I::of(teams.into());
            (number < self.tiles.total()).then_some(number)
        })
        .map(move |number| self.part(self.tiles.at(number), tile))
    }

    #[inline]
    fn part(&self, [outer, middle, inner, split, number]: [I; 5], tile: [I; 2]) -> Part<I> {
        let (band, within) = self.band.divide(number);
        let (column, row) = self.heights[usize::from(band == self.last_band)].divide(within);
        let start = split * self.chunk;
        Part {
            batch: [outer.get(), middle.get(), inner.get(), split.get()],
            corner: [(band * self.heights[0].get() + row) * tile[0], column * tile[1]],
            depths: start..start + self.chunk.min(self.depth - start),
        }
    }
}

/// Calls `function::<types, LEFT, RIGHT>`, with whether each factor of `args` lies along the depth.
/// Matrix instructions take that as a constant, so each pairing has a main loop of its own.
macro_rules! oriented {
    ($args:expr, $($function:ident)::+ $(<$($type:ty),+>)? ($($argument:expr),* $(,)?)) => {
        match ($args.factors[0].along_depth, $args.factors[1].along_depth) {
            (true, true) => $($function)::+::<$($($type,)+)? true, true>($($argument),*),
            (true, false) => $($function)::+::<$($($type,)+)? true, false>($($argument),*),
            (false, true) => $($function)::+::<$($($type,)+)? false, true>($($argument),*),
            (false, false) => $($function)::+::<$($($type,)+)? false, false>($($argument),*),
        }
    };
}
pub(super) use oriented;

tiling! {
    /// A block's tile of a product. In each pair, the left factor is first.
    pub struct Tiling {
        /// The rows of each factor, and the depth that is read at a time.
        tile: [usize; 3] = [128, 128, 16],
        /// The waves along each factor. On the plain units, 32 threads count as one.
        waves: [usize; 2] = [2, 4],
        /// The elements in each read of a factor.
        vector: [usize; 2] = [1, 1],
        /// The blocks that share a multiprocessor, which limits their registers.
        resident: usize = 1,
    }
}

impl Tiling {
    /// Room for the sums that a thread holds. In a wave of 64, half stays unused.
    pub const fn registers(&self) -> usize {
        self.tile[0] * self.tile[1] / (self.waves[0] * self.waves[1] * 32)
    }

    /// Panics, with the reason, if it cannot work. The rest depends on the unit, which checks it.
    pub const fn check(&self) {
        assert!(self.registers() > 0, "the tile has fewer sums than the block has threads");
        assert!(self.resident > 0, "no block is resident");
    }
}
