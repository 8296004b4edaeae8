//! Indices on the device, which no plan can check.

use core::hint::cold_path;

use crate::arch::{Gpu, Update};
use crate::element::{DType, Element, cast};
use crate::grid::elementwise::thread_tile::ThreadTile;
use crate::layout::{I32, Index, Place, Run};
use crate::tile::{Distribution, PerColumn, Tensor, Tile};
use crate::view::{Destination, Output, View};

/// An index for each column of a matrix.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IndexList<I> {
    /// Its rows are all the same.
    pub tensor: Tensor<I>,
    /// u8, u32, i32 or i64.
    pub dtype: DType,
    /// The length and the stride of the axis that they are of.
    pub length: i64,
    /// See `length`.
    pub stride: I,
    /// One that is over this is padding. It is not inside, and is not reported.
    pub largest: i64,
    /// Where a bad one goes.
    pub report: Report,
}

/// Four i64 that the host reads when a stream waits: the stream's tag, and then its first bad index, the
/// axis's length and the operation's number.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Report {
    /// Where they are, or 0 for no report.
    pub address: u64,
    /// That of this launch's stream.
    pub tag: i64,
    /// That of this launch.
    pub operation: i64,
}

impl<I: Index> IndexList<I> {
    /// Those of a tile's columns, from `past` elements further on.
    #[inline]
    #[track_caller]
    pub(super) fn load<D: Distribution>(
        &self,
        tile: &ThreadTile<'_, I, D>,
        past: I,
    ) -> Tile<i64, PerColumn<D>> {
        match self.dtype {
            DType::U8 => column_values::<u8, _, _>(tile, &self.tensor, past),
            DType::U32 => column_values::<u32, _, _>(tile, &self.tensor, past),
            DType::I32 => column_values::<i32, _, _>(tile, &self.tensor, past),
            _ => column_values::<i64, _, _>(tile, &self.tensor, past),
        }
    }

    /// How far each of `indices` moves its column. A bad one is reported, and is not inside.
    #[inline]
    pub(super) fn places<D: Distribution>(
        &self,
        tile: &ThreadTile<'_, I, D>,
        indices: Tile<i64, PerColumn<D>>,
    ) -> Tile<Place<I>, PerColumn<D>> {
        tile.per_column(|j| {
            let index = indices.register(0, j);
            let (inside, is_padding) = ((index as u64) < self.length as u64, index > self.largest);
            if !inside
                && !is_padding
                && tile.first[0] == I::ZERO
                && tile.has(1, j)
                && self.report.address != 0
            {
                cold_path();
                self.report.send(tile.distribution.block().gpu, index, self.length);
            }
            Place { offset: I::of(index) * self.stride, inside: inside & !is_padding }
        })
    }
}

impl Report {
    /// Reports `index`, unless an earlier one has been.
    #[inline]
    pub(crate) fn send(&self, gpu: impl Gpu, index: i64, length: i64) {
        let all = Run { start: I32::ZERO, stride: I32::ONE, length: I32::count(4) };
        let view = View::<i64, Output, _>::new(self.address as i64, all);
        if view.update(gpu, [I32::ZERO], Update::Exchange(self.tag)) != self.tag {
            let fields = [index, length, self.operation];
            (0..3).for_each(|nth| view.write(gpu, [I32::count(1 + nth)], &fields[nth..=nth]));
        }
    }
}

/// The integer `T` of each column in a tensor whose rows are all the same, from `past` elements further on.
#[inline]
#[track_caller]
pub(super) fn column_values<T: Element, I: Index, D: Distribution>(
    tile: &ThreadTile<'_, I, D>,
    tensor: &Tensor<I>,
    past: I,
) -> Tile<i64, PerColumn<D>> {
    let columns = tile.columns();
    let moved = columns.per_column(|_| Place { offset: past, inside: true });
    let values = columns.source(tensor).load(moved, T::zero());
    tile.per_column(|j| cast(values.register(0, j)))
}
