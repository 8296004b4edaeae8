//! A tile of queries: where its rows are, and which keys they see.

use core::num::Wrapping;
use core::ops::Range;

use super::attention_args::{AttentionArgs, HeadTensor};
use super::kv_sequence::Sequence;
use crate::arch::Gpu;
use crate::tile::{Distribution, PerRow, Tile};

/// What an instance fixes.
#[derive(Clone, Copy)]
pub struct Specialisation {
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
    pub fixed: Specialisation,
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
        fixed: Specialisation,
    ) -> Option<Self> {
        let (work, heads) = (args.order.at(number), args.packed_heads.get().0);
        let (sequences, rows) = (&args.sequences, fixed.queries);
        let (sequence, first_row) = match fixed.has_tables {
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
            fixed,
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
    pub fn of_block(gpu: impl Gpu, args: &'a AttentionArgs, fixed: Specialisation) -> Option<Self> {
        let number = gpu.block()[1] * args.order.grid.width + gpu.block()[0];
        gpu.admit_next_launch();
        if number >= args.order.work_tiles {
            return None;
        }
        if fixed.has_tables {
            args.sequences.prefetch(gpu, args.order.at(number).batch);
        }
        Self::new(gpu, args, number, fixed)
    }

    /// The first key of this split's first tile of keys, and that of the tile past its last.
    #[inline]
    pub fn key_tiles(&self) -> Range<i32> {
        let (width, splits) = (self.fixed.keys as i32, &self.args.order.splits);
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
            if self.fixed.has_tables && self.args.sequences.page_table.is_given() && is_seen {
                self.args.sequences.on_page(gpu, self.sequence.batch, keys.start)
            } else {
                ([self.sequence.batch, self.sequence.first_key + keys.start], is_seen)
            };
        (tensor.at([batch, self.kv_head(), position, 0]), if wanted { end - keys.start } else { 0 })
    }

    /// The key that a query is level with. The last query is level with the last key.
    #[inline]
    pub fn position(&self, query: i32) -> i32 {
        query + self.sequence.keys - self.sequence.queries
    }

    /// The first key that a query sees, and the one past the last.
    #[inline]
    pub fn window(&self, query: i32) -> [i32; 2] {
        let ([before, after], position) = (self.args.scoring.window, self.position(query));
        [(position - before).max(0), (position + after + 1).max(0).min(self.sequence.keys)]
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
