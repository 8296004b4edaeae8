//! A tensor of any rank and strides as a matrix, for the shipped kernels.

use super::transfer::{Places, Runs};
use super::{Distribution, Tile};
use crate::arch::Space;
use crate::element::Element;
use crate::instance::{Const, Extent};
use crate::layout::{Axes, Index, Place};

/// Some of a tensor's axes as rows, and the others as columns.
///
/// The host promises what it does for a [`View`](crate::view::View), and that the tensor has vectors
/// wherever a kernel's distribution has runs. Loads are of the kind that programmatic dependent
/// launch and in-place operation allow.
///
/// A tile's `origin` is the row and the column of this thread's first element. If that is what a loop
/// steps, the compiler finds nothing for each of the thread's elements to keep in a register.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tensor<I> {
    /// Of its first element.
    pub address: u64,
    /// Its rows and its columns.
    pub axes: [Axes<I>; 2],
}

impl<I: Index> Tensor<I> {
    /// Stands for an optional operand that is left out.
    pub fn absent() -> Self {
        Self { address: 0, axes: [Axes::empty(); 2] }
    }

    /// Whether it has any rows.
    #[inline]
    pub(crate) fn is_given(&self) -> bool {
        self.axes[0].total() != I::ZERO
    }

    /// The tile at `origin`, with `fill` past the end.
    #[inline]
    #[track_caller]
    pub(crate) fn load<T: Element, D: Distribution>(
        &self,
        distribution: D,
        origin: (I, I),
        fill: T,
    ) -> Tile<T, D> {
        // SAFETY: the launch vouches for the tensor and for its vectors.
        unsafe { Tile::read(distribution, &self.places::<T, D>(distribution, origin), fill) }
    }

    /// The same with zeros, and for a tensor that may instead have a stride of 0 along the runs.
    #[inline]
    #[track_caller]
    pub(crate) fn load_broadcast<T: Element, D: Distribution>(
        &self,
        distribution: D,
        origin: (I, I),
    ) -> Tile<T, D> {
        let places = self.places::<T, D>(distribution, origin);
        let repeats = |axis: usize| D::RUNS[axis] > 1 && self.axes[axis].fastest().0 == I::ZERO;
        // SAFETY: as in `load`.
        unsafe {
            if repeats(0) || repeats(1) {
                Tile::read(distribution, &Places { runs: Runs::Repeats, ..places }, T::zero())
            } else {
                Tile::read(distribution, &places, T::zero())
            }
        }
    }

    /// Stores the part of `tile` that is in bounds at `origin`.
    #[inline]
    #[track_caller]
    pub(crate) fn store<T: Element, D: Distribution>(&self, origin: (I, I), tile: Tile<T, D>) {
        // SAFETY: as in `load`.
        unsafe { tile.write(&self.places::<T, D>(tile.distribution, origin)) }
    }

    /// Whether each column of the tile at `origin` is in bounds.
    #[inline]
    pub(crate) fn contains<D: Distribution>(
        &self,
        distribution: D,
        origin: (I, I),
    ) -> Tile<bool, D> {
        let left = self.axes[1].total() - origin.1;
        Tile::from_registers(distribution, |_, j| distance::<I, D>(distribution, 1, j) < left)
    }

    #[inline]
    fn places<T, D: Distribution>(
        &self,
        distribution: D,
        origin: (I, I),
    ) -> Places<impl Fn(usize, usize) -> (u64, bool)> {
        let rows = self.along::<D::OwnRows, D>(distribution, origin.0, 0);
        let columns = self.along::<D::OwnColumns, D>(distribution, origin.1, 1);
        let address = self.address;
        let at = move |i: usize, j: usize| {
            let Place { offset, inside } = rows[i] + columns[j];
            (address.wrapping_add_signed(offset.get().wrapping_mul(size_of::<T>() as i64)), inside)
        };
        Places { space: Space::Output, runs: Runs::Vectors, at }
    }

    /// The places of the rows, or the columns, that a thread holds.
    #[inline]
    fn along<Own: Extent, D: Distribution>(
        &self,
        distribution: D,
        first: I,
        axis: usize,
    ) -> Own::Array<Place<I>> {
        let (axes, run) = (&self.axes[axis], D::RUNS[axis]);
        let ((stride, is_alone), distance) =
            (axes.fastest(), |nth| distance::<I, D>(distribution, axis, nth));
        // The first elements of this are those of the runs.
        let mut offsets = Own::array(|nth| first * stride + distance(nth * run) * stride);
        if !is_alone {
            // Dividing all the positions at once would take more registers than the tile does.
            const BATCH: usize = 4;
            for batch in 0..(Own::LENGTH / run).div_ceil(BATCH) {
                let (start, count) = (batch * BATCH, BATCH.min(Own::LENGTH / run));
                let mut positions =
                    Const::<BATCH>::array(|nth| first + distance((start + nth) * run));
                axes.offsets(&mut positions[..count], &mut offsets.as_mut()[start..]);
            }
        }
        Own::array(|nth| Place {
            offset: offsets[nth / run] + I::count(nth % run),
            inside: distance(nth) < axes.total() - first,
        })
    }
}

/// From a thread's first row (0) or column (1) to the start of the run that has its `nth`.
#[inline]
fn distance<I: Index, D: Distribution>(distribution: D, axis: usize, nth: usize) -> I {
    I::of(((nth / D::RUNS[axis]) as u32 * distribution.spreads()[axis].step).into())
}
