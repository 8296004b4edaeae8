//! A tile of queries: which keys it sees, and how it scores them.

use core::f32::consts::LOG2_E;
use core::num::Wrapping;
use core::ops::Range;

use super::attention_args::{AttentionArgs, HeadTensor};
use super::kv_sequence::Sequence;
use crate::arch::{Access, Gpu, MatrixCores, Space};
use crate::element::{Element, Float, cast, unpack};
use crate::instance::Extent;
use crate::math::{self, fast};
use crate::tile::{Distribution, PerRow, Places, Runs, Setup, Tile};

/// What an instance fixes.
#[derive(Clone, Copy)]
pub struct Design {
    /// The rows of a tile.
    pub queries: usize,
    pub keys: usize,
    /// Whether it has code for scores that are not plain.
    pub has_modifiers: bool,
    /// Whether it has code for offsets, lengths and pages.
    pub has_tables: bool,
}

/// Some rows of one sequence's queries, with the keys of one split.
#[derive(Clone, Copy)]
pub struct QueryTile<'a> {
    pub args: &'a AttentionArgs,
    pub sequence: Sequence,
    pub split: i32,
    pub first_head: i32,
    pub first_row: i32,
    pub design: Design,
    /// The first key that any row sees, and the one past the last.
    pub seen: [i32; 2],
    /// The same for the keys that every row sees.
    pub unmasked: [i32; 2],
}

/// One row of a [`QueryTile`].
#[derive(Clone, Copy)]
pub struct Query {
    pub head: i32,
    /// Its number in the sequence.
    pub nth: i32,
    pub is_inside: bool,
}

impl<'a> QueryTile<'a> {
    /// The work tile of that number, unless it is empty. Every lane must call it.
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        args: &'a AttentionArgs,
        number: u32,
        design: Design,
    ) -> Option<Self> {
        let (work, heads) = (args.order.at(number), args.packed_heads.get().0);
        let (sequences, rows) = (&args.sequences, design.queries);
        let (sequence, first_row) = match design.has_tables {
            true => sequences.find(gpu, (work.batch, work.query_tile), (rows, heads)),
            false => (sequences.whole(work.batch), work.query_tile * rows as i32),
        };
        let (split, first_head) = (work.split, work.head * heads);
        let mut tile = Self {
            args,
            sequence,
            split,
            first_head,
            first_row,
            design,
            seen: [0; 2],
            unmasked: [0; 2],
        };
        let last_query = tile.query(rows as u32 - 1).nth.min(sequence.queries - 1);
        let [first, last] = [tile.query(0).nth, last_query].map(|nth| tile.window(nth));
        (tile.seen, tile.unmasked) = ([first[0], last[1]], [last[0], first[1]]);
        tile.query(0).is_inside.then_some(tile)
    }

    /// That of this block, where each has one. The caller awaits earlier launches before it loads.
    #[inline]
    pub fn of_block(gpu: impl Gpu, args: &'a AttentionArgs, design: Design) -> Option<Self> {
        let number = gpu.block()[1] * args.order.grid.width + gpu.block()[0];
        gpu.admit_next_launch();
        if number < args.order.work_tiles { Self::new(gpu, args, number, design) } else { None }
    }

    /// The first key of this split's first tile of keys, and that of the tile past its last.
    #[inline]
    pub fn key_tiles(&self) -> Range<i32> {
        let (width, splits) = (self.design.keys as i32, &self.args.order.splits);
        let (first, end) = (self.seen[0] / width, (self.seen[1] + width - 1) / width);
        let (each, spare) = splits.divide(Wrapping(end - first));
        let start = |split: i32| (first + split * each.0 + split.min(spare.0)) * width;
        start(self.split)..start(self.split + 1)
    }

    #[inline]
    pub fn query(&self, row: u32) -> Query {
        let (nth, head) = self.args.packed_heads.divide(Wrapping(self.first_row + row as i32));
        Query {
            head: self.first_head + head.0,
            nth: nth.0,
            is_inside: nth.0 < self.sequence.queries,
        }
    }

    /// Those that a thread holds.
    #[inline]
    pub fn queries<D: Distribution>(&self, distribution: D) -> Tile<Query, PerRow<D>> {
        let first = opaque(distribution.block().gpu, distribution.coordinate(0, 0));
        Tile::from_registers(PerRow(distribution), |i, _| {
            self.query(first + past_first(distribution, 0, i) as u32)
        })
    }

    /// The address of a query's row of `tensor`.
    #[inline]
    pub fn row_of(&self, tensor: &HeadTensor, query: Query) -> u64 {
        tensor.at([self.sequence.batch, query.head, self.sequence.first_query + query.nth, 0])
    }

    #[inline]
    pub fn kv_head(&self) -> i32 {
        self.args.group.divide(Wrapping(self.first_head)).0.0
    }

    /// The address in K or V of the first of some `keys` of one page, and how many of them to read.
    #[inline]
    pub fn keys_of(&self, gpu: impl Gpu, tensor: &HeadTensor, keys: Range<i32>) -> (u64, i32) {
        let end = self.seen[1].min(keys.end);
        let is_seen = self.seen[0].max(keys.start) < end;
        let ([batch, position], wanted) =
            if self.design.has_tables && self.args.sequences.page_table.is_given() && is_seen {
                self.args.sequences.on_page(gpu, self.sequence.batch, keys.start)
            } else {
                ([self.sequence.batch, self.sequence.first_key + keys.start], is_seen)
            };
        (tensor.at([batch, self.kv_head(), position, 0]), if wanted { end - keys.start } else { 0 })
    }

    /// The scores of `count` keys from `first_key` on, from their `products` with the queries. `T` is the type of the
    /// inputs.
    #[inline]
    pub fn scores<T: Float, D: Distribution>(
        &self,
        mut products: Tile<f32, D>,
        (first_key, count): (i32, usize),
    ) -> Tile<f32, D> {
        let (distribution, gpu) = (products.distribution(), products.distribution().block().gpu);
        if self.design.has_modifiers && !self.args.scoring.is_plain {
            products = self.unhoisted(gpu).modified::<T, D>(products, first_key);
        }
        // Each row's window, from this thread's first key.
        let windows = || {
            let own = first_key + distribution.coordinate(1, 0) as i32;
            let window = |query: Query| self.window(query.nth).map(|key| key - own);
            self.unhoisted(gpu).queries(distribution).map(window)
        };
        let columns = Tile::from_registers(distribution, |_, j| past_first(distribution, 1, j));
        if first_key < self.unmasked[0] {
            products = products.select(
                columns.zip(windows(), |key, [start, _]: [i32; 2]| key >= start),
                f32::NEG_INFINITY,
            );
        }
        if first_key + count as i32 > self.unmasked[1] {
            products = products.select(
                columns.zip(windows(), |key, [_, end]: [i32; 2]| key < end),
                f32::NEG_INFINITY,
            );
        }
        products
    }

    /// The same. LLVM cannot move a shuffle out of a branch, so what a rare branch works out from this tile takes no
    /// registers in the rest of the main loop.
    #[inline]
    pub fn unhoisted(&self, gpu: impl Gpu) -> Self {
        Self { first_row: gpu.shuffle(self.first_row as u32, 0) as i32, ..*self }
    }

    /// The key that a query is level with. The last query is level with the last key.
    #[inline]
    fn position(&self, query: i32) -> i32 {
        query + self.sequence.keys - self.sequence.queries
    }

    /// The first key that a query sees, and the one past the last.
    #[inline]
    fn window(&self, query: i32) -> [i32; 2] {
        let ([before, after], position) = (self.args.scoring.window, self.position(query));
        [(position - before).max(0), (position + after + 1).max(0).min(self.sequence.keys)]
    }

    /// With the scale, the soft cap, ALiBi and the additive mask, as exponents of 2.
    #[inline]
    fn modified<T: Float, D: Distribution>(
        &self,
        products: Tile<f32, D>,
        first_key: i32,
    ) -> Tile<f32, D> {
        let (scoring, distribution) = (&self.args.scoring, products.distribution());
        let (queries, first_key) =
            (self.queries(distribution), first_key + distribution.coordinate(1, 0) as i32);
        let mut scores = products * scoring.scale;
        if scoring.softcap != 0.0 {
            scores = scores.map(tanh::<T>) * scoring.softcap;
        }
        if scoring.slopes.is_given() {
            let slope = |i, _| {
                let query = queries.register(i, 0);
                (self.row_of(&scoring.slopes, query), query.is_inside)
            };
            let places = Places { space: Space::Output, runs: Runs::Scattered, at: slope };
            // SAFETY: the launch has a slope for each query that is inside.
            let slopes = unsafe { Tile::read(PerRow(distribution), &places, 0f32) };
            let leads = queries.map(|query| (self.position(query.nth) - first_key) as f32);
            let distances = Tile::from_registers(distribution, |i, j| {
                math::abs(leads.register(i, 0) - past_first(distribution, 1, j) as f32)
            });
            scores = distances.mul_add(-slopes, scores);
        }
        if scoring.mask.is_given() {
            scores = self.plus_mask::<T, D>(scores, first_key);
        }
        scores * LOG2_E
    }

    /// `first_key` is that of this thread's first column.
    #[inline]
    fn plus_mask<T: Float, D: Distribution>(
        &self,
        scores: Tile<f32, D>,
        first_key: i32,
    ) -> Tile<f32, D> {
        /// The loads of a whole tile would not fit the registers.
        const TOGETHER: usize = 16;
        let (mask, distribution) = (&self.args.scoring.mask, scores.distribution());
        let (gpu, columns) = (distribution.block().gpu, D::OwnColumns::LENGTH);
        let stride =
            if const { D::Setup::HAS_ATOM } { size_of::<T>() as i64 } else { mask.strides[3] };
        let queries = self.queries(distribution);
        let mut rows = D::OwnRows::array(|i| D::OwnColumns::array(|j| scores.register(i, j)));
        for i in 0..D::OwnRows::LENGTH {
            let query = queries.register(i, 0);
            let start = self.row_of(mask, query).wrapping_add_signed(i64::from(first_key) * stride);
            let keys = if query.is_inside { self.sequence.keys - first_key } else { 0 };
            for batch in 0..columns.div_ceil(TOGETHER) {
                let (first, count, mut loaded) =
                    (batch * TOGETHER, columns.min(TOGETHER), [T::zero(); TOGETHER]);
                for j in 0..count {
                    let past = past_first(distribution, 1, first + j);
                    let address = start.wrapping_add_signed(i64::from(past) * stride);
                    let access = Access {
                        space: Space::Output,
                        address,
                        bytes: size_of::<T>(),
                        wanted: past < keys,
                    };
                    // SAFETY: the launch has an element for each query and key that are inside.
                    unpack(unsafe { gpu.load(access) }, &mut loaded[j..=j]);
                }
                (0..count).for_each(|j| rows[i][first + j] += finite_after_scaling(loaded[j]));
                gpu.pin(&mut rows[i].as_mut()[first..first + count]);
            }
        }
        Tile::from_registers(distribution, |i, j| rows[i][j])
    }
}

/// `value`, of which LLVM then knows nothing on NVIDIA. What follows from it is worked out where it is used, and takes
/// no registers in the rest of a loop.
#[inline]
pub fn opaque(gpu: impl Gpu, value: u32) -> u32 {
    let mut held = [f32::from_bits(value)];
    gpu.pin(&mut held);
    held[0].to_bits()
}

/// From a thread's first row (0) or column (1) to its `nth`, which is a constant.
#[inline]
pub fn past_first<D: Distribution>(distribution: D, axis: usize, nth: usize) -> i32 {
    (nth / D::RUNS[axis] * distribution.spreads()[axis].step as usize + nth % D::RUNS[axis]) as i32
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
