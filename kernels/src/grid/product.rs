//! What the GEMM kernels share: their arguments, and which part of the product is a block's own.

use core::ops::Range;

use super::Tiles;
use crate::arch::Gpu;
use crate::block::product::{self, Factor, Product};
use crate::instance::tiling;
use crate::layout::{Batch, Batched, Index, Strided};
use crate::thread::Epilogue;
use crate::view::{Input, View};

/// A batch of matrices to read.
pub type Matrices<T, I> = View<T, Input, Batched<Strided<I, 2>>>;

/// The arguments of a product of two factors, each `[row, depth]`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I> {
    /// The division of the work.
    pub parts: Parts<I>,
    /// The left and the right factor.
    pub factors: [Factor<Matrices<T, I>>; 2],
    /// Whether the left factor's rows are the output's positions, and not its lines.
    pub is_turned: bool,
    /// What becomes of the sums.
    pub epilogue: Epilogue<T, Strided<I, 2>>,
}

/// The parts of a product, one for each block.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parts<I> {
    /// Three batch axes, the split of the depth, groups of rows, columns, and rows in a group.
    /// Going by groups, the blocks that run together share more of what they read.
    pub tiles: Tiles<I, 7>,
    /// Tiles of rows in a group.
    pub group: I,
    /// The left factor's rows.
    pub rows: I,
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

impl<I: Index> Parts<I> {
    /// This block's part. A spare block has none.
    #[inline]
    pub fn own(&self, gpu: impl Gpu, tile: [usize; 2]) -> Option<Part<I>> {
        let [outer, middle, inner, split, group, column, row] =
            self.tiles.get(self.tiles.number(gpu))?;
        let corner = [(group * self.group + row) * I::count(tile[0]), column * I::count(tile[1])];
        let start = split * self.chunk;
        let depths = start..start + self.chunk.min(self.depth - start);
        let batch = [outer.get(), middle.get(), inner.get(), split.get()];
        (corner[0] < self.rows).then_some(Part { batch, corner, depths })
    }
}

tiling! {
    /// A block's tile of a product. In each pair, the left factor is first.
    pub struct Tiling {
        /// The rows of each factor, and the depth that is read at a time.
        tile: [usize; 3] = [128, 128, 16],
        /// The waves of 32 threads along each factor.
        waves: [usize; 2] = [2, 4],
        /// The elements in each read of a factor.
        vector: [usize; 2] = [1, 1],
        /// The blocks that share a multiprocessor, which limits their registers.
        resident: usize = 1,
    }
}

impl Tiling {
    /// Sums that a thread holds.
    pub const fn registers(&self) -> usize {
        self.tile[0] * self.tile[1] / (self.waves[0] * self.waves[1] * 32)
    }

    /// Panics, with the reason, if it cannot work. The rest depends on the unit, which checks it.
    pub const fn check(&self) {
        assert!(self.registers() > 0, "the tile has fewer sums than the block has threads");
        assert!(self.resident > 0, "no block is resident");
    }
}

/// One block of a tiled GEMM.
#[inline]
pub(super) fn run<P: Product, I: Index>(gpu: impl Gpu, args: &Args<P::Element, I>) {
    let [rows, columns, _] = P::TILING.tile;
    let Some(Part { batch, corner, depths }) = args.parts.own(gpu, [rows, columns]) else { return };
    let factor = |side: usize| args.factors[side].map(|all| all.member(batch));
    gpu.await_earlier_launches();
    let sums = product::multiply::<P, I>(gpu, factor(0), factor(1), corner, depths);
    gpu.admit_next_launch();
    let lines = args.epilogue.output.descriptor().member.lengths[0];
    sums.finish(gpu, (&args.epilogue, lines), (batch, corner), args.is_turned);
}
