//! From the products of queries and keys to scores: the scale, the soft cap, ALiBi and the masks.

use core::f32::consts::LOG2_E;

use super::online_softmax::own_columns;
use super::query_tile::{Query, QueryTile, past_first};
use crate::arch::{Access, Gpu, MatrixCores, Space};
use crate::element::{Element, Float, cast, unpack};
use crate::instance::Extent;
use crate::math::{self, fast};
use crate::tile::{Distribution, PerRow, Places, Runs, Setup, Tile};

impl QueryTile<'_> {
    /// The scores of `count` keys from `first_key` on, from their `products` with the queries. `T` is the type of the
    /// inputs. Each step is a branch that most tiles do not take.
    #[inline]
    pub fn scores<T: Float, D: Distribution>(
        &self,
        products: Tile<f32, D>,
        (first_key, count): (i32, usize),
    ) -> Tile<f32, D> {
        let (distribution, mut scores) = (products.distribution(), products);
        let own_key = first_key + distribution.coordinate(1, 0) as i32;
        if self.fixed.has_modifiers && !self.args.scoring.is_plain {
            scores = self.modified::<T, D>(scores, (own_key, count));
        }
        // Keys count from this thread's first.
        let keys = Tile::from_registers(distribution, |_, j| past_first(distribution, 1, j));
        let edge = |nth: usize| {
            self.unhoisted(distribution).map(|query| self.window(query.nth)[nth] - own_key)
        };
        if first_key < self.unmasked[0] {
            scores =
                scores.select(keys.zip(edge(0), |key, start: i32| key >= start), f32::NEG_INFINITY);
        }
        if first_key + count as i32 > self.unmasked[1] {
            scores = scores.select(keys.zip(edge(1), |key, end: i32| key < end), f32::NEG_INFINITY);
        }
        scores
    }

    /// This thread's queries, for a rare branch. LLVM cannot move a shuffle out of it, so what follows from them takes
    /// no registers in the rest of the main loop.
    #[inline]
    fn unhoisted<D: Distribution>(&self, distribution: D) -> Tile<Query, PerRow<D>> {
        let first_row = distribution.block().gpu.shuffle(self.first_row as u32, 0) as i32;
        Self { first_row, ..*self }.queries(distribution)
    }

    /// With the scale, the soft cap, ALiBi and the additive mask, as exponents of 2.
    #[inline]
    fn modified<T: Float, D: Distribution>(
        &self,
        products: Tile<f32, D>,
        (own_key, count): (i32, usize),
    ) -> Tile<f32, D> {
        let (scoring, distribution) = (&self.args.scoring, products.distribution());
        let (queries, mut scores) = (self.unhoisted(distribution), products * scoring.scale);
        if scoring.softcap != 0.0 {
            scores = scores.map(tanh::<T>) * scoring.softcap;
        }
        if scoring.slopes.is_given() {
            let slopes =
                queries.map(|query| (self.row_of(&scoring.slopes, query), query.is_inside));
            let places = Places {
                space: Space::Output,
                runs: Runs::Scattered,
                at: |i, _| slopes.register(i, 0),
            };
            // SAFETY: the launch has a slope for each query that is inside.
            let slopes = unsafe { Tile::read(PerRow(distribution), &places, 0f32) };
            let keys =
                Tile::from_registers(distribution, |_, j| past_first(distribution, 1, j) as f32);
            let distances =
                (keys - queries.map(|query| (self.position(query.nth) - own_key) as f32)).abs();
            scores = distances.mul_add(-slopes, scores);
        }
        if scoring.mask.is_given() {
            scores = self.plus_mask::<T, D>(scores, queries, (own_key, count));
        }
        scores * LOG2_E
    }

    /// It loads a row at a time, because the loads of a whole tile would not fit the registers.
    #[inline]
    fn plus_mask<T: Float, D: Distribution>(
        &self,
        scores: Tile<f32, D>,
        queries: Tile<Query, PerRow<D>>,
        (own_key, count): (i32, usize),
    ) -> Tile<f32, D> {
        let (mask, distribution) = (&self.args.scoring.mask, scores.distribution());
        let (gpu, columns) = (distribution.block().gpu, own_columns::<D>(count));
        let stride =
            if const { D::Setup::HAS_ATOM } { size_of::<T>() as i64 } else { mask.strides[3] };
        let rows = D::OwnRows::array(|i| {
            let query = queries.register(i, 0);
            let start = self.row_of(mask, query).wrapping_add_signed(i64::from(own_key) * stride);
            let keys = if query.is_inside { self.sequence.keys - own_key } else { 0 };
            let loaded = D::OwnColumns::array(|j| {
                let (past, mut value) = (past_first(distribution, 1, j), [T::zero()]);
                let address = start.wrapping_add_signed(i64::from(past) * stride);
                let access = Access {
                    space: Space::Output,
                    address,
                    bytes: size_of::<T>(),
                    wanted: past < keys,
                };
                if j < columns {
                    // SAFETY: the launch has an element for each query and key that are inside.
                    unpack(unsafe { gpu.load(access) }, &mut value);
                }
                value[0]
            });
            let mut row =
                D::OwnColumns::array(|j| scores.register(i, j) + finite_after_scaling(loaded[j]));
            (0..columns).for_each(|j| gpu.pin(&mut row.as_mut()[j..=j]));
            row
        });
        Tile::from_registers(distribution, |i, j| rows[i][j])
    }
}

/// Models mask with their type's lowest number, which log2(e) would take to -inf.
#[inline]
fn finite_after_scaling(mask: impl Element) -> f32 {
    let mask: f32 = cast(mask);
    if mask < -2e38 && mask != f32::NEG_INFINITY { -2e38 } else { mask }
}

/// As accurate as inputs of `T` need. The fast form's error is absolute, and a large cap would multiply it.
#[inline]
fn tanh<T>(x: f32) -> f32 {
    if const { size_of::<T>() == 4 } {
        return math::tanh(x);
    }
    let (series, fast) = (math::fma(x * x, x * (-1.0 / 3.0), x), fast::tanh(x));
    if math::abs(x) < 0.06 { series } else { fast }
}
