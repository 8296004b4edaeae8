//! A tile in registers.

use super::{Block, Distribution, Fixed, PerColumn, PerRow, Setup};
use crate::collective;
use crate::element::{Conversion, Element, convert};
use crate::instance::Extent;
use crate::math::{self, Floating, Number};

/// A `T` for each element that a thread holds under distribution `D`.
pub(super) type Own<D, T> = <<D as Distribution>::OwnRows as Extent>::Array<
    <<D as Distribution>::OwnColumns as Extent>::Array<T>,
>;

/// A matrix of `T` in the registers of a block's threads, which distribution `D` shares out.
///
/// Arithmetic takes another tile of the same distribution, a value for each row or each column, or
/// one number.
pub struct Tile<T: Copy, D: Distribution> {
    pub(super) values: Own<D, T>,
    pub(super) distribution: D,
}

impl<T: Copy, D: Distribution> Copy for Tile<T, D> {}

impl<T: Copy, D: Distribution> Clone for Tile<T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

/// What broadcasts to a tile of `T` with distribution `D`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not broadcast to a tile of `{T}` with distribution `{D}`",
    note = "the two need one element type and one shape; `load_like` loads a view as another tile is distributed"
)]
pub trait Operand<T, D>: Copy {
    /// Its value at a thread's `i`th row and `j`th column.
    #[doc(hidden)]
    fn at(&self, i: usize, j: usize) -> T;
}

impl<T: Element, D> Operand<T, D> for T {
    #[inline]
    fn at(&self, _: usize, _: usize) -> T {
        *self
    }
}

impl<T: Copy, D: Distribution> Operand<T, D> for Tile<T, D> {
    #[inline]
    fn at(&self, i: usize, j: usize) -> T {
        self.values[i][j]
    }
}

impl<T: Copy, D: Distribution> Operand<T, D> for Tile<T, PerRow<D>> {
    #[inline]
    fn at(&self, i: usize, _: usize) -> T {
        self.values[i][0]
    }
}

impl<T: Copy, D: Distribution> Operand<T, D> for Tile<T, PerColumn<D>> {
    #[inline]
    fn at(&self, _: usize, j: usize) -> T {
        self.values[0][j]
    }
}

impl<S: Setup> Block<S> {
    /// A tile that is `value` everywhere, or the broadcast of a value for each row or each column.
    #[inline]
    pub fn splat<T: Copy, D: Fixed<Setup = S>>(self, value: impl Operand<T, D>) -> Tile<T, D> {
        Tile::splat(D::of(self), value)
    }
}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// From the value at each of a thread's rows and columns.
    #[inline]
    pub(crate) fn from_registers(distribution: D, value: impl Fn(usize, usize) -> T) -> Self {
        Self { values: D::OwnRows::array(|i| D::OwnColumns::array(|j| value(i, j))), distribution }
    }

    #[inline]
    pub(crate) fn splat(distribution: D, value: impl Operand<T, D>) -> Self {
        Self::from_registers(distribution, |i, j| value.at(i, j))
    }

    #[inline]
    pub(crate) fn distribution(&self) -> D {
        self.distribution
    }

    /// Applies `function` to each element.
    #[inline]
    pub fn map<U: Copy>(self, function: impl Fn(T) -> U) -> Tile<U, D> {
        Tile::from_registers(self.distribution, |i, j| function(self.values[i][j]))
    }

    /// Applies `function` to each element and the matching one of `other`.
    #[inline]
    pub fn zip<U, V: Copy>(
        self,
        other: impl Operand<U, D>,
        function: impl Fn(T, U) -> V,
    ) -> Tile<V, D> {
        Tile::from_registers(self.distribution, |i, j| function(self.values[i][j], other.at(i, j)))
    }

    /// Applies `function` to each element, with its row and its column in the tile.
    #[inline]
    pub fn map_indexed<U: Copy>(self, function: impl Fn(T, u32, u32) -> U) -> Tile<U, D> {
        let at = |axis, nth| self.distribution.coordinate(axis, nth);
        Tile::from_registers(self.distribution, |i, j| {
            function(self.values[i][j], at(0, i), at(1, j))
        })
    }

    /// With `fill` at each row and column of the tile that `keeps` refuses.
    #[inline]
    pub fn mask(self, keeps: impl Fn(u32, u32) -> bool, fill: T) -> Self {
        self.map_indexed(|value, row, column| if keeps(row, column) { value } else { fill })
    }

    /// With `other` wherever `keeps` is false.
    #[inline]
    pub fn select(self, keeps: impl Operand<bool, D>, other: impl Operand<T, D>) -> Self {
        let each = |i, j| if keeps.at(i, j) { self.values[i][j] } else { other.at(i, j) };
        Self::from_registers(self.distribution, each)
    }

    /// This thread's value at its `i`th row and `j`th column.
    #[inline]
    pub(crate) fn register(&self, i: usize, j: usize) -> T {
        self.values[i][j]
    }

    /// Combines the elements that each thread holds of each row, as a tree.
    #[inline]
    pub(crate) fn fold_own_rows(mut self, combine: impl Fn(T, T) -> T) -> Tile<T, PerRow<D>> {
        let columns = D::OwnColumns::LENGTH;
        for i in 0..D::OwnRows::LENGTH {
            // Each step joins the next pair of a queue, and adds the result to the queue's end.
            for step in 1..columns {
                let pair = (2 * step - 2) % columns;
                self.values[i][step - 1] = combine(self.values[i][pair], self.values[i][pair + 1]);
            }
        }
        Tile::from_registers(PerRow(self.distribution), |i, _| self.values[i][columns.max(2) - 2])
    }
}

impl<T: Element, D: Distribution> Tile<T, D> {
    /// As another type, by the rules of [`cast`](crate::element::cast).
    #[inline]
    pub fn cast<U: Element>(self) -> Tile<U, D> {
        // Two neighbours in memory convert in one instruction.
        let [down, across] = if D::RUNS[0] > 1 { [1, 0] } else { [0, 1 % D::OwnColumns::LENGTH] };
        Tile::from_registers(self.distribution, |i, j| {
            let pair = [self.values[i & !down][j & !across], self.values[i | down][j | across]];
            convert(self.distribution.block().gpu, pair, Conversion::DEFAULT)[i & down | j & across]
        })
    }

    /// Combines the elements of each row. `combine` is associative and commutative.
    #[inline]
    #[track_caller]
    pub fn reduce_rows(self, combine: impl Fn(T, T) -> T) -> Tile<T, PerRow<D>> {
        self.fold_own_rows(&combine).across_threads(combine)
    }

    /// Combines the elements of each column. `combine` is associative and commutative.
    #[inline]
    #[track_caller]
    pub fn reduce_columns(self, combine: impl Fn(T, T) -> T) -> Tile<T, PerColumn<D>> {
        let mut own = D::OwnColumns::array(|j| {
            (1..D::OwnRows::LENGTH)
                .fold(self.values[0][j], |all, i| combine(all, self.values[i][j]))
        });
        across_threads(self.distribution, 0, own.as_mut(), combine);
        Tile::from_registers(PerColumn(self.distribution), |_, j| own[j])
    }
}

impl<F: Floating, D: Distribution> Tile<F, D> {
    /// The sum of the squares of the elements that each thread holds of each row.
    #[inline]
    pub(crate) fn own_row_squares(self) -> Tile<F, PerRow<D>> {
        Tile::from_registers(PerRow(self.distribution), |i, _| {
            let add = |sum, j: usize| math::fma(self.values[i][j], self.values[i][j], sum);
            (0..D::OwnColumns::LENGTH).fold(F::zero(), add)
        })
    }
}

impl<T: Element, D: Distribution> Tile<T, PerRow<D>> {
    /// Combines what the threads of each row have found from their own parts of it.
    #[inline]
    #[track_caller]
    pub(crate) fn across_threads(self, combine: impl Fn(T, T) -> T) -> Self {
        let mut own = D::OwnRows::array(|i| self.values[i][0]);
        across_threads(self.distribution.0, 1, own.as_mut(), combine);
        Self::from_registers(self.distribution, |i, _| own[i])
    }
}

#[inline(always)]
#[track_caller]
fn across_threads<T: Element, D: Distribution>(
    distribution: D,
    axis: usize,
    values: &mut [T],
    combine: impl Fn(T, T) -> T,
) {
    const { assert!(size_of::<T>() <= 8, "an element has at most 8 bytes") };
    let (gpu, threads) = (distribution.block().gpu, <D::Setup as Setup>::Threads::LENGTH);
    collective::reduce(gpu, threads, values, distribution.spreads()[axis].threads, &combine);
}

macro_rules! reductions {
    ($($what:literal: $of_rows:ident, $of_columns:ident = $combine:expr;)*) => {
        impl<T: Number, D: Distribution> Tile<T, D> {$(
            #[doc = concat!("The ", $what, " of each row.")]
            #[inline]
            #[track_caller]
            pub fn $of_rows(self) -> Tile<T, PerRow<D>> {
                self.reduce_rows($combine)
            }

            #[doc = concat!("The ", $what, " of each column.")]
            #[inline]
            #[track_caller]
            pub fn $of_columns(self) -> Tile<T, PerColumn<D>> {
                self.reduce_columns($combine)
            }
        )*}
    };
}

reductions! {
    "sum": row_sum, column_sum = T::sum;
    "maximum": row_max, column_max = math::max;
    "minimum": row_min, column_min = math::min;
}
