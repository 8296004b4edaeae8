//! An image whose pixels a kernel finds from those of its output.
//!
//! The output's columns are its pixels, perhaps of several planes, and its rows are the other planes.

use super::thread_tile::ThreadTile;
use crate::grid::rows::chunks::Ahead;
use crate::layout::{Divisor, Index, Place, Radix};
use crate::tile::{Distribution, PerColumn, Tensor, Tile};

/// The image.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Image<I> {
    /// For each element of the output, the first pixel of its plane.
    pub tensor: Tensor<I>,
    /// The output's columns, as `[plane, z, y, x]`.
    pub columns: Radix<I, 4>,
    /// Its own, along z, y and x.
    pub sizes: [I; 3],
    /// The same.
    pub strides: [I; 3],
    /// What each block prefetches.
    pub ahead: Ahead,
}

impl<I: Index> Image<I> {
    /// The output's pixel in each column of a tile. It also starts the prefetch.
    #[inline]
    pub(super) fn pixels<D: Distribution>(
        &self,
        tile: &ThreadTile<'_, I, D>,
    ) -> Tile<[I; 3], PerColumn<D>> {
        tile.prefetch(&self.tensor, self.ahead);
        tile.per_column(|j| {
            let [_, pixel @ ..] = self.columns.split(tile.position(1, j));
            pixel
        })
    }

    /// Where one of its pixels is in a plane.
    #[inline]
    pub(super) fn place(&self, at: [I; 3]) -> Place<I> {
        let along = |i: usize| Place {
            offset: at[i] * self.strides[i],
            inside: at[i].within(self.sizes[i]),
        };
        along(0) + along(1) + along(2)
    }
}

/// `max(x * times + plus, 0) / over`.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Ratio<I> {
    pub times: I,
    pub plus: I,
    pub over: Divisor<I>,
}

impl<I: Index> Ratio<I> {
    /// The quotient and the remainder.
    #[inline]
    pub(super) fn of(&self, x: I) -> (I, I) {
        self.over.divide((x * self.times + self.plus).max(I::ZERO))
    }
}
