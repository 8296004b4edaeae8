//! The softmax of rows whose columns come a tile at a time.

use crate::arch::Gpu;
use crate::instance::Extent;
use crate::math::fast;
use crate::tile::{Axis, Distribution, PerRow, Tile};

/// How far a score may pass its row's maximum before it replaces it. After the first few tiles it seldom does, which
/// spares correcting the accumulator. A score that outweighs the rest still gets a weight of exactly 1.
const SLACK: f32 = 2.0;

/// For each row, the largest score so far, to within [`SLACK`], and the sum of the weights. A weight is 2 to the power
/// of its score less that maximum.
#[derive(Clone, Copy)]
pub struct OnlineSoftmax<D: Distribution> {
    pub max: Tile<f32, PerRow<D>>,
    /// Of this thread's own columns. The threads of a row add theirs up once, at the end.
    own_sum: Tile<f32, PerRow<D>>,
    width: usize,
    factor: f32,
}

impl<D: Distribution> OnlineSoftmax<D> {
    /// For the first `width` columns of each tile, times a positive `factor`.
    #[inline]
    pub fn new(distribution: D, width: usize, factor: f32) -> Self {
        // A finite maximum gives masked scores a weight of 0, where -inf would give NaN.
        let [max, own_sum] = [f32::MIN, 0.0].map(|value| Tile::splat(PerRow(distribution), value));
        Self { max, own_sum, width, factor }
    }

    /// Raises the maxima for a tile of `scores`, and gives what to multiply each row's earlier weights by.
    #[inline]
    pub fn raise(&mut self, scores: Tile<f32, D>) -> Tile<f32, PerRow<D>> {
        let largest = across_lanes(fold_own(scores, self.width, f32::max), f32::max) * self.factor;
        let max = self.max.zip(largest, |old, new: f32| if new > old + SLACK { new } else { old });
        let correction = (self.max - max).map(fast::exp2);
        (self.max, self.own_sum) = (max, self.own_sum * correction);
        correction
    }

    /// Then adds their weights to the sums, and gives them.
    #[inline]
    pub fn weigh(&mut self, scores: Tile<f32, D>) -> Tile<f32, D> {
        let weights = scores.mul_add(self.factor, -self.max).map(fast::exp2);
        self.own_sum += fold_own(weights, self.width, |a, b| a + b);
        weights
    }

    /// What it holds, as the first two columns of each thread in a tile of `distribution`.
    #[inline]
    pub fn state<E: Distribution>(&self, distribution: E) -> Tile<f32, E> {
        Tile::from_registers(distribution, |i, j| {
            if j == 0 { self.max.register(i, 0) } else { self.own_sum.register(i, 0) }
        })
    }

    /// Takes in the [`state`](Self::state) of other columns. It gives what to multiply its own weights by, and theirs.
    #[inline]
    pub fn absorb(&mut self, state: Tile<f32, impl Distribution>) -> [Tile<f32, PerRow<D>>; 2] {
        let column = |j| Tile::from_registers(self.max.distribution(), |i, _| state.register(i, j));
        let (other_max, other_sum) = (column(0), column(1));
        let max = self.max.zip(other_max, f32::max);
        let (ours, theirs) = ((self.max - max).map(fast::exp2), (other_max - max).map(fast::exp2));
        (self.max, self.own_sum) = (max, other_sum.mul_add(theirs, self.own_sum * ours));
        [ours, theirs]
    }

    /// The sum of each row's weights.
    #[inline]
    pub fn sum(&self) -> Tile<f32, PerRow<D>> {
        across_lanes(self.own_sum, |a, b| a + b)
    }
}

/// Combines what the threads of each row have. They are lanes of one wave.
#[inline]
fn across_lanes<D: Distribution>(
    mut values: Tile<f32, PerRow<D>>,
    combine: impl Fn(f32, f32) -> f32,
) -> Tile<f32, PerRow<D>> {
    let (distribution, gpu) = (values.distribution().0, values.distribution().block().gpu);
    for bit in 0..6 {
        if distribution.spreads()[1].threads & 1 << bit != 0 {
            values = values
                .map(|own| combine(own, f32::from_bits(gpu.shuffle_xor(own.to_bits(), 1 << bit))));
        }
    }
    values
}

/// How many of a tile's first `width` columns a thread holds.
#[inline]
pub fn own_columns<D: Distribution>(width: usize) -> usize {
    D::OwnColumns::LENGTH * width / <D::Columns as Axis>::Extent::LENGTH
}

/// Combines what a thread holds of the first `width` columns of each row. Few rows take two chains each, which overlap.
#[inline]
fn fold_own<D: Distribution>(
    tile: Tile<f32, D>,
    width: usize,
    combine: impl Fn(f32, f32) -> f32,
) -> Tile<f32, PerRow<D>> {
    let own = own_columns::<D>(width);
    Tile::from_registers(PerRow(tile.distribution()), |i, _| {
        let mut chains = [tile.register(i, 0), tile.register(i, 1)];
        for j in 2..own {
            let nth = if D::OwnRows::LENGTH > 2 { 0 } else { j % 2 };
            chains[nth] = combine(chains[nth], tile.register(i, j));
        }
        combine(chains[0], chains[1])
    })
}

/// `acc` times the `correction` of each row. That is often 1 for a whole wave, which a wide `acc` makes worth a branch.
#[inline]
pub fn corrected<D: Distribution>(
    acc: Tile<f32, D>,
    correction: Tile<f32, PerRow<impl Distribution>>,
) -> Tile<f32, D> {
    let is_narrow = <D::Columns as Axis>::Extent::LENGTH <= 64;
    if is_narrow || any_row(correction.map(|it| it != 1.0)) {
        acc * like(correction, acc)
    } else {
        acc
    }
}

/// Whether it holds for any row of this wave.
#[inline]
pub fn any_row<D: Distribution>(holds: Tile<bool, PerRow<D>>) -> bool {
    let own = (0..D::OwnRows::LENGTH).fold(false, |any, i| any | holds.register(i, 0));
    holds.distribution().block().gpu.ballot(own) != 0
}

/// `values` for the rows of `model`, whose threads hold the same rows.
#[inline]
pub fn like<T: Copy, U: Copy, D: Distribution>(
    values: Tile<T, PerRow<impl Distribution>>,
    model: Tile<U, D>,
) -> Tile<T, PerRow<D>> {
    Tile::from_registers(PerRow(model.distribution()), |i, _| values.register(i, 0))
}
