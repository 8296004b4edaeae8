//! A tensor of any rank and strides as a matrix, for the shipped kernels.

use core::hint::cold_path;

use super::transfer::{Places, Runs};
use super::{Distribution, Tile};
use crate::arch::{Gpu, Space};
use crate::element::Element;
use crate::instance::{Const, Extent};
use crate::layout::{Axes, Index};

/// Some of a tensor's axes as rows, and the others as columns.
///
/// The host promises what it does for a [`View`](crate::view::View), and that the tensor has vectors
/// wherever a kernel's distribution has runs. Loads are of the kind that programmatic dependent
/// launch and in-place operation allow.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tensor<I> {
    /// Of its first element.
    pub address: u64,
    /// Its rows and its columns.
    pub axes: [Axes<I>; 2],
}

/// A side of a [`Tensor`] must be a single axis for a thread to hold more runs of it than this.
pub const MOST_DIVIDED: usize = 8;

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

    /// The rows that this thread holds of some tiles, from its `first` on.
    #[inline]
    pub(crate) fn rows<D: Distribution>(&self, distribution: D, first: I) -> Rows<'_, I, D> {
        Rows {
            tensor: self,
            distribution,
            offsets: self.offsets::<D::OwnRows, D>(distribution, first, 0),
            inside: self.runs_inside(distribution, first, 0),
        }
    }

    /// How many of a thread's runs of rows (0) or columns (1) are in bounds. It may be negative.
    #[inline]
    fn runs_inside<D: Distribution>(&self, distribution: D, first: I, axis: usize) -> I {
        let shift = distribution.spreads()[axis].step.trailing_zeros() % 32;
        I::of((self.axes[axis].total() - first - I::ONE).get() >> shift) + I::ONE
    }

    /// The offsets of the rows (0) or the columns (1) that a thread holds.
    #[inline]
    fn offsets<Own: Extent, D: Distribution>(
        &self,
        distribution: D,
        first: I,
        axis: usize,
    ) -> Own::Array<I> {
        let (axes, run) = (&self.axes[axis], D::RUNS[axis]);
        let ((stride, is_alone), step) =
            (axes.fastest(), I::of(distribution.spreads()[axis].step.into()));
        // The first elements of this are those of the runs.
        let mut offsets = Own::array(|nth| first * stride + I::count(nth) * (step * stride));
        if Own::LENGTH / run <= MOST_DIVIDED && !is_alone {
            cold_path();
            // Dividing all the positions at once would take more registers than the tile does.
            const BATCH: usize = 4;
            for batch in 0..(Own::LENGTH / run).div_ceil(BATCH) {
                let (start, count) = (batch * BATCH, BATCH.min(Own::LENGTH / run));
                let mut positions =
                    Const::<BATCH>::array(|nth| first + I::count(start + nth) * step);
                axes.offsets(&mut positions[..count], &mut offsets.as_mut()[start..]);
            }
        }
        Own::array(|nth| offsets[nth / run] + I::count(nth % run))
    }
}

/// One thread's rows of a [`Tensor`].
///
/// A tile is named by the `column` of this thread's first element. If that is what a loop steps, the
/// compiler finds nothing for each of the thread's elements to keep in a register.
pub(crate) struct Rows<'a, I: Index, D: Distribution> {
    tensor: &'a Tensor<I>,
    distribution: D,
    offsets: <D::OwnRows as Extent>::Array<I>,
    /// The runs of them that are in bounds.
    inside: I,
}

impl<I: Index, D: Distribution> Rows<'_, I, D> {
    /// A tile, with `fill` past the end.
    #[inline]
    #[track_caller]
    pub fn load<T: Element>(&self, column: I, fill: T) -> Tile<T, D> {
        // SAFETY: the launch vouches for the tensor and for its vectors.
        unsafe { Tile::read(self.distribution, &self.places::<T>(column), fill) }
    }

    /// The same with zeros, and for a tensor that may instead have a stride of 0 along the runs.
    #[inline]
    #[track_caller]
    pub fn load_broadcast<T: Element>(&self, column: I) -> Tile<T, D> {
        let repeats =
            |axis: usize| D::RUNS[axis] > 1 && self.tensor.axes[axis].fastest().0 == I::ZERO;
        let runs = if repeats(0) || repeats(1) { Runs::Repeats } else { Runs::Vectors };
        let places = Places { runs, ..self.places::<T>(column) };
        // SAFETY: as in `load`.
        unsafe { Tile::read(self.distribution, &places, T::zero()) }
    }

    /// Starts bringing a tile into the L2.
    #[inline]
    pub fn prefetch<T: Element>(&self, column: I) {
        Tile::<T, D>::prefetch(self.distribution, &self.places::<T>(column));
    }

    /// Stores the part of `tile` that is in bounds.
    #[inline]
    #[track_caller]
    pub fn store<T: Element>(&self, column: I, tile: Tile<T, D>) {
        // The tile's own copy of the distribution would be carried through every branch.
        let tile = Tile::splat(self.distribution, tile);
        // SAFETY: as in `load`.
        unsafe { tile.write(&self.places::<T>(column)) }
    }

    /// Whether each column of a tile is in bounds.
    #[inline]
    pub fn contains(&self, column: I) -> Tile<bool, D> {
        let inside = self.tensor.runs_inside(self.distribution, column, 1);
        Tile::from_registers(self.distribution, |_, j| I::count(j / D::RUNS[1]) < inside)
    }

    #[inline]
    fn places<T>(&self, column: I) -> Places<impl Fn(usize, usize) -> (u64, bool)> {
        let &Self { tensor, distribution, inside: down, .. } = self;
        let (gpu, size) = (distribution.block().gpu, size_of::<T>());
        let advance = move |address: u64, count: I, elements: usize| match (I::BITS, elements) {
            (_, 0) => address,
            (32, _) => gpu.advance(address, count.get() as i32, (elements * size) as i32),
            _ => address.wrapping_add_signed((count * I::count(elements * size)).get()),
        };
        let columns = tensor.offsets::<D::OwnColumns, D>(distribution, column, 1);
        let is_linear = D::OwnColumns::LENGTH / D::RUNS[1] > MOST_DIVIDED;
        let first = if is_linear { columns[0] } else { I::ZERO };
        let starts = D::OwnRows::array(|i| {
            tensor
                .address
                .wrapping_add_signed((self.offsets[i] + first).get().wrapping_mul(size as i64))
        });
        let step = I::of(distribution.spreads()[1].step.into()) * tensor.axes[1].fastest().0;
        let across = tensor.runs_inside(distribution, column, 1);
        // Each access then takes one multiply-add for its address, and one comparison.
        let at = move |i: usize, j: usize| {
            let address = match is_linear {
                true => advance(starts[i], step, j / D::RUNS[1])
                    .wrapping_add((j % D::RUNS[1] * size) as u64),
                false => advance(starts[i], columns[j], 1),
            };
            let inside = if I::count(i / D::RUNS[0]) < down { across } else { I::ZERO };
            (address, I::count(j / D::RUNS[1]) < inside)
        };
        Places { space: Space::Output, runs: Runs::Vectors, at }
    }
}
