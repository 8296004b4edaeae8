//! The tile scheduler: which output tile, and which range of K, a block works on.

use core::ops::Range;

use crate::arch::Gpu;
use crate::grid::Tiles;
use crate::layout::{Batch, Divisor, Index};

/// The work tiles of a product, and their order.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct TileScheduler<I> {
    /// Three batch axes, the split of K, and the tiles of one result.
    pub tiles: Tiles<I, 5>,
    /// The tiles of a raster group, which is a few rows of tiles. They are taken column by column,
    /// so that the blocks that run together share more of their operands in L2.
    pub raster_group: Divisor<I>,
    /// The height of a raster group in tiles, and that of the last.
    pub heights: [Divisor<I>; 2],
    /// The number of the last raster group.
    pub last_raster_group: I,
    /// The whole K.
    pub k: I,
    /// The K of each split.
    pub split_length: I,
}

/// One output tile and one range of K.
pub struct WorkTile<I> {
    /// Its member of the batch, and its split.
    pub batch: Batch,
    /// Its first row of each operand.
    pub corner: [I; 2],
    /// Its range of K.
    pub k_range: Range<I>,
}

impl<I: Index> WorkTile<I> {
    /// Where each K tile starts, if they are `k_tile` long.
    #[inline]
    pub fn k_tiles(&self, k_tile: usize) -> impl Iterator<Item = I> + use<I> {
        let start = self.k_range.start;
        (self.k_range.end - start).steps_of(k_tile).map(move |k| start + k)
    }
}

impl<I: Index> TileScheduler<I> {
    /// This block's work tile, in a launch with a block for each. A spare block has none.
    #[inline]
    pub fn own(&self, gpu: impl Gpu, tile: [usize; 2]) -> Option<WorkTile<I>> {
        let number = self.tiles.number(gpu);
        self.tiles.get(number).map(|at| self.work_tile(at, tile.map(I::count)))
    }

    /// The work tiles of one of `workers` that take them round-robin. Go through them with
    /// `for_each`: a `for` loop leaves ptxas holding the last one's registers while it finds the
    /// next.
    #[inline]
    pub fn strided(
        &self,
        worker: u32,
        workers: u32,
        tile: [I; 2],
    ) -> impl Iterator<Item = WorkTile<I>> {
        let mut next = I::of(worker.into());
        core::iter::from_fn(move || {
            let number = next;
            next = number + I::of(workers.into());
            (number < self.tiles.total()).then_some(number)
        })
        .map(move |number| self.work_tile(self.tiles.at(number), tile))
    }

    #[inline]
    fn work_tile(
        &self,
        [outer, middle, inner, split, number]: [I; 5],
        tile: [I; 2],
    ) -> WorkTile<I> {
        let (raster_group, within) = self.raster_group.divide(number);
        let (column, row) =
            self.heights[usize::from(raster_group == self.last_raster_group)].divide(within);
        let start = split * self.split_length;
        WorkTile {
            batch: [outer.get(), middle.get(), inner.get(), split.get()],
            corner: [(raster_group * self.heights[0].get() + row) * tile[0], column * tile[1]],
            k_range: start..start + self.split_length.min(self.k - start),
        }
    }
}
