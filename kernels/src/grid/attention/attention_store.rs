//! Attention's epilogue.

use core::f32::consts::LN_2;

use super::attention_args::{HeadTensor, STATISTICS};
use super::online_softmax::{OnlineSoftmax, any_row, like};
use super::query_tile::{QueryTile, past_first};
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS, Words};
use crate::element::{Element, Float, pack};
use crate::instance::Extent;
use crate::math::{self, fast};
use crate::tile::{Distribution, PerRow, Places, Runs, Tile};

/// The natural logarithm of the sum of a row's exponentials.
#[inline]
pub fn log_sum_exp(max: f32, sum: f32) -> f32 {
    (max + math::log2(sum)) * LN_2
}

impl QueryTile<'_> {
    /// Writes `acc` as the output's columns from `first` on, or as partial results if the keys are split. `runs`
    /// says whether the output has vectors.
    #[inline]
    pub fn store<T: Float, D: Distribution>(
        &self,
        softmax: &OnlineSoftmax<impl Distribution>,
        acc: Tile<f32, D>,
        (first, runs): (i32, Runs),
    ) {
        let (results, max, sum) =
            (&self.args.results, like(softmax.max, acc), like(softmax.sum(), acc));
        if results.partials.is_given() {
            let from = |nth: usize| {
                let past = i64::from(self.split) * results.split_stride + 4 * nth as i64;
                HeadTensor { address: results.partials.address + past as u64, ..results.partials }
            };
            if first == 0 {
                self.store_per_row(&from(0), max);
                self.store_per_row(&from(1), sum);
            }
            return self.store_rows(&from(STATISTICS), acc, (first, Runs::Vectors));
        }
        if results.lse.is_given() && first == 0 {
            self.store_per_row(&results.lse, max.zip(sum, log_sum_exp));
        }
        let mut output = acc * sum.map(fast::recip);
        // A row that sees no key gives 0, whatever its accumulator holds.
        if any_row(sum.map(|sum| sum == 0.0)) {
            output = output.select(sum.map(|sum| sum != 0.0), 0.0);
        }
        let output = output.cast::<T>();
        if const { D::RUNS[1] == 2 } {
            self.store_transposing(&results.output, output);
        } else {
            self.store_rows(&results.output, output, (first, runs));
        }
    }

    /// The address of each row that a thread holds, from `column` on, and how many columns that leaves.
    #[inline]
    fn rows<D: Distribution>(
        &self,
        tensor: &HeadTensor,
        distribution: D,
        column: i32,
    ) -> Tile<(u64, i32), PerRow<D>> {
        let (past, columns) =
            (i64::from(column) * tensor.strides[3], self.args.results.columns - column);
        self.queries(distribution).map(|query| {
            (
                self.row_of(tensor, query).wrapping_add_signed(past),
                if query.is_inside { columns } else { -1 },
            )
        })
    }

    #[inline]
    fn store_per_row<D: Distribution>(&self, tensor: &HeadTensor, values: Tile<f32, PerRow<D>>) {
        let rows = self
            .rows(tensor, values.distribution().0, 0)
            .map(|(address, columns)| (address, columns >= 0));
        let at = |i, _| rows.register(i, 0);
        // SAFETY: the launch has a row for each query that is inside.
        unsafe { values.write(&Places { space: Space::Output, runs: Runs::Scattered, at }) }
    }

    #[inline]
    fn store_rows<T: Element, D: Distribution>(
        &self,
        tensor: &HeadTensor,
        tile: Tile<T, D>,
        (first, runs): (i32, Runs),
    ) {
        let stride = if runs == Runs::Vectors { size_of::<T>() as i64 } else { tensor.strides[3] };
        let distribution = tile.distribution();
        let rows = self.rows(tensor, distribution, first + distribution.coordinate(1, 0) as i32);
        let at = |i, j| {
            let ((address, columns), past) = (rows.register(i, 0), past_first(distribution, 1, j));
            (address.wrapping_add_signed(i64::from(past) * stride), past < columns)
        };
        // SAFETY: the launch has a row for each query that is inside, of whole vectors if it has any.
        unsafe { tile.write(&Places { space: Space::Output, runs, at }) }
    }

    /// For whole rows of 16 bits on NVIDIA, where a lane has one word of each vector. Four lanes transpose theirs,
    /// so that a store writes whole sectors.
    #[inline]
    fn store_transposing<T: Element, D: Distribution>(
        &self,
        tensor: &HeadTensor,
        tile: Tile<T, D>,
    ) {
        let gpu = tile.distribution().block().gpu;
        let rows = self.rows(tensor, tile.distribution(), (gpu.thread() % 4 * 8) as i32);
        for i in 0..D::OwnRows::LENGTH {
            for nth in 0..D::OwnColumns::LENGTH / 8 {
                let own: [T; 8] = core::array::from_fn(|j| tile.register(i, 8 * nth + j));
                let (first, columns) = rows.register(i, 0);
                let (address, wanted) =
                    (first.wrapping_add(64 * nth as u64), 32 * (nth as i32) < columns);
                let access = Access { space: Space::Output, address, bytes: WIDEST_ACCESS, wanted };
                // SAFETY: as in `store_rows`.
                unsafe { gpu.store(access, transposed(gpu, pack(&own))) }
            }
        }
    }
}

/// The transpose of the 4x4 matrix of which four neighbouring lanes each have a row.
#[inline]
fn transposed(gpu: impl Gpu, mut words: Words) -> Words {
    for step in 0..4 {
        let (bit, low) = [(1, 0), (1, 2), (2, 0), (2, 1)][step];
        let (is_high, [a, b]) = (gpu.thread() & bit as u32 != 0, [words[low], words[low + bit]]);
        let got = gpu.shuffle_xor(if is_high { a } else { b }, bit as u32);
        (words[low], words[low + bit]) = if is_high { (got, b) } else { (a, got) };
    }
    words
}
