//! An image as its column matrix, for the kernels that are one blockwise copy of it.

use crate::block;
use crate::grid::Tiles;
use crate::instance::tiling;
use crate::layout::{Descriptor, Index, Radix, Slide, unfold};
use crate::thread::Walk;

/// In an order, the axis of a column's entries: channels and taps.
pub const E: usize = 0;
/// In an order, the axis of the columns: images and windows.
pub const B: usize = 1;

tiling! {
    /// How a block copies a tile of the matrix. Lengths are `[E, B]`, and orders name the slower
    /// axis first.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// A block's part of the matrix. It need not divide the matrix.
        tile: [usize; 2] = [128, 128],
        /// A thread's part of the tile.
        slice: [usize; 2] = [8, 8],
        /// Threads along each axis.
        cluster: [usize; 2] = [16, 16],
        /// The order of the threads in the cluster.
        cluster_order: [usize; 2] = [E, B],
        /// The order in which a thread reads its slice.
        source_order: [usize; 2] = [E, B],
        /// The order in which a thread writes its slice.
        destination_order: [usize; 2] = [E, B],
        /// Elements in each access to the columns, along B.
        vector: usize = 1,
    }
}

impl Tiling {
    /// The copy, with that many elements in each read and in each write.
    pub const fn copy(&self, read: usize, write: usize) -> block::Tiling<2> {
        block::Tiling {
            threads: self.threads,
            tile: self.tile,
            slice: self.slice,
            cluster: self.cluster,
            cluster_order: self.cluster_order,
            source: Walk { order: self.source_order, vector: read },
            destination: Walk { order: self.destination_order, vector: write },
        }
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.slice[E] * self.slice[B]
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.copy(1, 1).check();
        Walk::<2>::rows(self.vector).check(self.slice);
    }
}

/// The shape of the column matrix.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Matrix<I> {
    /// Its tiles.
    pub tiles: Tiles<I, 2>,
    /// The window along D, H and W.
    pub slides: [Slide<I>; 3],
    /// `[C, Z, Y, X]`.
    pub e: Radix<I, 4>,
    /// `[N, OD, OH, OW]`.
    pub b: Radix<I, 4>,
}

impl<I: Index> Matrix<I> {
    /// `[N, C, Z, Y, X, OD, OH, OW]` as `[E, B]`.
    #[inline]
    pub fn of_columns(
        &self,
        columns: impl Descriptor<8, Index = I>,
    ) -> impl Descriptor<2, Index = I> {
        columns
            .permute([1, 2, 3, 4, 0, 5, 6, 7]) // [C, Z, Y, X, N, OD, OH, OW]
            .merge::<5, _>(0, self.e) // [E, N, OD, OH, OW]
            .merge::<2, _>(1, self.b) // [E, B]
    }

    /// `[N, C, D, H, W]` as `[E, B]`.
    #[inline]
    pub fn of_image(&self, image: impl Descriptor<5, Index = I>) -> impl Descriptor<2, Index = I> {
        self.of_columns(unfold(image, self.slides))
    }
}
