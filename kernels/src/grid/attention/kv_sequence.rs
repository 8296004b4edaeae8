//! Where each sequence's queries and keys are, from tables on the device that no plan can check.

use core::hint::cold_path;
use core::num::Wrapping;
use core::ops::Range;

use crate::arch::{Access, Gpu, Space};
use crate::grid::indexing::index_list::Report;
use crate::grid::indexing::index_table::IndexTable;
use crate::layout::{Divisor, I32};

/// A batch of sequences.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sequences {
    pub count: i32,
    /// The positions of Q, and those of K or of a row of the page table.
    pub queries: i32,
    pub keys: i32,
    /// Where each packed sequence starts, and then where the last one ends. The tensors that they are of have
    /// a batch stride of 0.
    pub query_offsets: IndexTable,
    pub key_offsets: IndexTable,
    /// How many of its keys each one uses.
    pub lengths: IndexTable,
    /// The pages of each one. The batch axis of K and V is then the pool.
    pub page_table: IndexTable,
    pub page_size: Divisor<I32>,
    pub pages: i32,
    pub report: Report,
}

/// One of them.
#[derive(Clone, Copy)]
pub(super) struct Sequence {
    pub batch: i32,
    pub first_query: i32,
    pub queries: i32,
    pub first_key: i32,
    pub keys: i32,
}

impl Sequences {
    /// One of those that have no tables.
    #[inline]
    pub(super) fn whole(&self, batch: i32) -> Sequence {
        Sequence { batch, first_query: 0, queries: self.queries, first_key: 0, keys: self.keys }
    }

    /// Starts bringing a sequence's length and the numbers of its first 2,048 pages into the L2. A short launch would
    /// otherwise wait for memory three times in turn: for the length, the pages, and the keys.
    #[inline]
    pub(super) fn prefetch(&self, gpu: impl Gpu, batch: i32) {
        let prefetch = |table: &IndexTable, column, wanted: bool| {
            let (address, wanted) = (table.at(batch, column), wanted & table.is_given());
            gpu.prefetch_l2(Access { space: Space::Output, address, bytes: 1, wanted });
        };
        let page = 16 * gpu.thread() as i32;
        prefetch(&self.lengths, 0, page == 0);
        prefetch(&self.page_table, page, page < self.page_size.divide(Wrapping(self.keys)).0.0);
    }

    /// The sequence that has a tile of `rows`, and the tile's first row in it. Each query has `heads` rows.
    /// Every lane must call it.
    #[inline]
    pub(super) fn find(
        &self,
        gpu: impl Gpu,
        (mut batch, mut tile): (i32, i32),
        (rows, heads): (usize, i32),
    ) -> (Sequence, i32) {
        // The shuffle tells the compiler that the wave agrees.
        let uniform = |index: i32| gpu.shuffle(index as u32, 0) as i32;
        let (mut queries, mut keys) = (0..self.queries, 0..self.keys);
        // Each table is awaited as late as can be, and decoding, which has no offsets, takes no jump.
        if self.query_offsets.is_given() {
            cold_path();
            gpu.await_earlier_launches();
            // Packed sequences number their tiles together. One spare tile for each makes that a formula.
            let first_tile = |batch| {
                let offset =
                    self.query_offsets.read(gpu, batch, 0).clamp(0, self.queries.max(0).into());
                uniform(offset as i32) * heads / rows as i32 + batch
            };
            let mut end = self.count;
            while end - batch > 1 {
                let middle = batch + (end - batch) / 2;
                (batch, end) =
                    if first_tile(middle) <= tile { (middle, end) } else { (batch, middle) };
            }
            queries = self.between(gpu, &self.query_offsets, batch, self.queries);
            tile -= first_tile(batch);
        }
        if self.key_offsets.is_given() {
            cold_path();
            gpu.await_earlier_launches();
            keys = self.between(gpu, &self.key_offsets, batch, self.keys);
        }
        if self.lengths.is_given() {
            gpu.await_earlier_launches();
            let length =
                self.checked(gpu, self.lengths.read(gpu, batch, 0), keys.end - keys.start + 1);
            keys.end = keys.start + length.unwrap_or(0);
        }
        let sequence = Sequence {
            batch,
            first_query: uniform(queries.start),
            queries: uniform(if tile < 0 { 0 } else { queries.end - queries.start }),
            first_key: uniform(keys.start),
            keys: uniform(keys.end - keys.start),
        };
        (sequence, tile.max(0).saturating_mul(rows as i32).min(sequence.queries * heads))
    }

    /// The page of a sequence's key and its place there, and whether that page is in the pool.
    #[inline]
    pub(super) fn on_page(&self, gpu: impl Gpu, batch: i32, key: i32) -> ([i32; 2], bool) {
        let (nth, within) = self.page_size.divide(Wrapping(key));
        let page = self.checked(gpu, self.page_table.read(gpu, batch, nth.0), self.pages);
        ([page.unwrap_or(0), within.0], page.is_some())
    }

    /// From a sequence's offset to the next, or nothing if they are not in order and within `total`.
    #[inline]
    fn between(&self, gpu: impl Gpu, offsets: &IndexTable, batch: i32, total: i32) -> Range<i32> {
        let [start, end] = [batch, batch + 1].map(|nth| offsets.read(gpu, nth, 0));
        let Some(end) = self.checked(gpu, end, total + 1) else { return 0..0 };
        self.checked(gpu, start, end + 1).map_or(0..0, |start| start..end)
    }

    /// `index`, if it is under `limit`. If not, it is reported.
    #[inline]
    fn checked(&self, gpu: impl Gpu, index: i64, limit: i32) -> Option<i32> {
        if (index as u64) < limit as u64 {
            return Some(index as i32);
        }
        cold_path();
        if self.report.address != 0 {
            self.report.send(gpu, index, limit.into());
        }
        None
    }
}
