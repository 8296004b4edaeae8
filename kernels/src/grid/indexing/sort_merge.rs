//! A stable argsort of each row, by merge sort. For top-k, every list is cut to its first k items.
//!
//! The first launch sorts lists of up to a tile in shared memory. Each later one merges pairs of lists
//! through the workspace, or for a small k sorts what is left again. A merge is shared out along its merge
//! path, among blocks and then among threads.

use core::array::from_fn;
use core::hint::select_unpredictable;
use core::iter::successors;
use core::marker::PhantomData;
use core::ops::Range;

use super::sort_items::{Item, put, read, row_of, widened, write};
#[doc(hidden)]
pub use super::sort_items::{Key, Keys, NARROW_COLUMNS};
use crate::arch::{Arch, Gpu};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::I64;
use crate::tile::Tensor;
use crate::view::{Output, Shared};

/// The items that a thread holds.
pub const OWN: usize = 16;
/// Batcher's odd-even network for that many: the pairs to put in order.
const NETWORK: [[usize; 2]; 63] = {
    let (mut pairs, mut count, mut half) = ([[0; 2]; 63], 0, 1);
    while half < OWN {
        let mut apart = half;
        while apart > 0 {
            let mut first = apart % half;
            while first + apart < OWN {
                let is_in_one_merge = first / (2 * half) == (first + apart) / (2 * half);
                if is_in_one_merge && ((first - apart % half) / apart).is_multiple_of(2) {
                    (pairs[count], count) = ([first, first + apart], count + 1);
                }
                first += 1;
            }
            apart /= 2;
        }
        half *= 2;
    }
    assert!(count == pairs.len());
    pairs
};
/// The lanes that search a merge path together.
const PROBES: i32 = 16;

tiling! {
    /// A block.
    pub struct Tiling {
        /// Its threads, each of which holds 16 items.
        threads: usize = 256,
        /// The blocks that a multiprocessor holds. On Hopper it caps their registers.
        resident: usize = 2,
    }
}

impl Tiling {
    /// The items of a block.
    pub const fn tile(&self) -> usize {
        self.threads * OWN
    }

    /// Those of a thread.
    pub const fn registers(&self) -> usize {
        OWN
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            self.threads.is_power_of_two() && self.threads >= 64,
            "the threads are not a power of two, from 64"
        );
        assert!(self.index == 64, "its offsets have 64 bits");
    }
}

/// The sorted lists of each row, between two launches.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Lists {
    /// Where they are in the workspace.
    pub address: u64,
    /// The columns that each is made from, or 0 if there are none.
    pub width: i64,
    /// The most items of each.
    pub most: i64,
    /// The items from one row's to the next's.
    pub pitch: i64,
    /// Whether those have 32 bits.
    pub is_narrow: bool,
}

impl Lists {
    /// Where a list starts, and its length, in rows of that many `columns`.
    #[inline]
    fn get(&self, row: i64, nth: i64, columns: i64) -> (i64, i32) {
        (
            row * self.pitch + nth * self.most,
            (columns - nth * self.width).min(self.most).max(0) as i32,
        )
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args {
    /// `[rows, list, tile of the list]`.
    pub blocks: Tiles<I64, 3>,
    pub keys: Keys,
    /// The logarithm of a list's slots in a tile. A tile holds the lists of several short rows.
    pub slot_bits: u32,
    /// A power of two of items, from [`OWN`] on, past which no list is needed.
    pub kept: i32,
    /// The elements or the items in each row of its input.
    pub columns: i64,
    /// Whether it merges pairs of lists, or else sorts.
    pub merges: bool,
    /// Whether its items have 32 bits.
    pub is_narrow: bool,
    pub is_last: bool,
    /// Whether the indices are i64, or else of 32 bits.
    pub has_wide_indices: bool,
    pub from: Lists,
    pub to: Lists,
    pub x: Tensor<I64>,
    pub indices: Tensor<I64>,
    pub values: Tensor<I64>,
}

/// The kernel for keys of up to the size of `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Key, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = (C::TILING.threads * (OWN + 1) + 2) * size_of::<T::Item>();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Args) {
        if size_of::<T::Item>() == 8 && args.is_narrow {
            Sorter::<u32, C, _> { gpu, args, marker: PhantomData }.run();
        } else {
            Sorter::<T::Item, C, _> { gpu, args, marker: PhantomData }.run();
        }
    }
}

/// A thread of a block whose items are `It`.
struct Sorter<'a, It, C, G> {
    gpu: G,
    args: &'a Args,
    marker: PhantomData<(It, C)>,
}

impl<It: Item, C: Tiled<Tiling>, G: Gpu> Sorter<'_, It, C, G> {
    const TILE: i32 = C::TILING.tile() as i32;

    #[inline]
    fn run(&self) {
        let Self { gpu, args, .. } = *self;
        let Some([rows, list, tile]) = args.blocks.get(args.blocks.number(gpu)) else { return };
        let (first, length) = (tile.0 as i32 * Self::TILE, args.to.get(0, list.0, args.columns).1);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        if first >= length {
            return;
        }
        // The lanes of a row take its list's slots in turn.
        let (bits, thread) = (args.slot_bits % 32, gpu.thread() as i32);
        let lane_bits = bits.wrapping_sub(OWN.ilog2()) % 32;
        let row = rows.0 * i64::from(Self::TILE >> bits) + i64::from(thread >> lane_bits);
        let (lanes, lane) = (1 << lane_bits, thread & ((1 << lane_bits) - 1));
        let ranks = first..length.min(first.saturating_add(Self::TILE));
        if args.merges {
            self.merge_lists([rows.0, list.0], ranks.clone());
        } else {
            let start = (list.0 * args.to.width) as i32 + lane;
            self.sort(self.load(row, from_fn(|nth| start + nth as i32 * lanes)));
        }
        if first + lane < length && row < args.x.axes[0].total().0 {
            let start = (thread >> lane_bits << bits) - first;
            let own = successors(Some(first + lane), |rank| Some(rank + lanes))
                .take_while(|&rank| rank < ranks.end);
            self.finish([row, list.0], own.map(|rank| (rank, self.shared(start + rank, true))));
        }
    }

    /// The items of those `columns` of a row: from the input, or from the launch before.
    #[inline]
    fn load(&self, row: i64, columns: [i32; OWN]) -> [It; OWN] {
        let Self { gpu, args, .. } = *self;
        let length = if row < args.x.axes[0].total().0 { args.columns as i32 } else { 0 };
        let has = |column: i32| column < length;
        if args.from.width > 0 {
            let start = row * args.from.pitch;
            return columns.map(|at| {
                read::<It, Output>(gpu, args.from.address, start + i64::from(at), has(at))
            });
        }
        let bits = args.keys.elements::<It, OWN>(gpu, row_of(&args.x, row), columns);
        from_fn(|nth| {
            select_unpredictable(
                has(columns[nth]),
                args.keys.item(bits[nth], columns[nth]),
                It::LAST,
            )
        })
    }

    /// Sorts each list of the tile, given this thread's share of it.
    #[inline]
    fn sort(&self, mut items: [It; OWN]) {
        let (own, kept) = (self.gpu.thread() as i32 * OWN as i32, self.args.kept);
        for step in 0..NETWORK.len() {
            let [a, b] = NETWORK[step];
            (items[a], items[b]) = (items[a].min(items[b]), items[a].max(items[b]));
        }
        (0..OWN).for_each(|nth| self.share(own + nth as i32, items[nth]));
        self.gpu.barrier();
        for bits in OWN.ilog2()..self.args.slot_bits % 32 {
            // Where lists are cut short, the first threads take all the work.
            let width = 1 << bits;
            let (length, merged) = (kept.min(width), kept.min(2 * width));
            let start = i64::from(own >> (merged.trailing_zeros() % 32)) << (bits + 1);
            let (is_busy, start) = (start < Self::TILE.into(), start as i32);
            self.merge(
                is_busy,
                [start, start.wrapping_add(width)],
                [length; 2],
                own & (merged - 1),
            );
        }
    }

    /// Brings the `ranks` of a row's merged list into the tile.
    #[inline]
    fn merge_lists(&self, [row, list]: [i64; 2], ranks: Range<i32>) {
        let (gpu, args, thread) = (self.gpu, self.args, self.gpu.thread() as i32);
        let [(first, a_length), (_, b_length)] =
            [0, 1].map(|half| args.from.get(row, 2 * list + half, args.columns));
        // The second list follows the first.
        let (address, b) =
            (args.from.address.wrapping_add(first as u64 * size_of::<It>() as u64), a_length);
        let item = |at: i32, wanted| read::<It, Output>(gpu, address, at.into(), wanted);
        // Each step of a search waits for global memory, so 16 lanes probe for the start at once, and 16 for the end.
        if gpu.thread() < gpu.lanes() {
            let (side, probe) = (thread / PROBES % 2, thread % PROBES);
            let rank = if side == 0 { ranks.start } else { ranks.end };
            let (mut low, mut high, mut longest) =
                ((rank - b_length).max(0), rank.min(a_length), a_length.min(b_length));
            while longest > 0 {
                let step = (high - low - 1).max(0) / PROBES + 1;
                let at = low + (probe + 1) * step - 1;
                let votes = gpu.ballot(
                    (at < high) & (item(at, at < high) <= item(b + rank - 1 - at, at < high)),
                );
                low += ((votes >> (side * PROBES)) as u16).count_ones() as i32 * step;
                (high, longest) = (high.min(low + step - 1), (longest - 1) / PROBES);
            }
            if probe == 0 && thread < 2 * PROBES {
                self.share(Self::TILE + side, It::of(low as u128));
            }
        }
        gpu.barrier();
        let [start, end] = [0, 1].map(|side| self.shared(Self::TILE + side, true).into() as i32);
        let (count, of_a) = (ranks.end - ranks.start, end - start);
        let slots: [i32; OWN] = from_fn(|nth| (nth * C::TILING.threads) as i32 + thread);
        let items = slots.map(|slot| {
            item(slot + if slot < of_a { start } else { b + ranks.start - end }, slot < count)
        });
        (0..OWN).for_each(|nth| self.share(slots[nth], items[nth]));
        gpu.barrier();
        let own = thread * OWN as i32;
        self.merge(own < count, [0, of_a], [of_a, count - of_a], own);
    }

    /// Merges two lists of the tile into one where the first starts. A busy thread gives its items from `rank` on.
    #[inline]
    fn merge(&self, is_busy: bool, [a, b]: [i32; 2], lengths: [i32; 2], rank: i32) {
        let mut items = [It::LAST; OWN];
        if is_busy {
            // How many of the items before `rank` are from the first list.
            let (mut taken, mut high) = ((rank - lengths[1]).max(0), rank.min(lengths[0]));
            while taken < high {
                let middle = (taken + high) >> 1;
                let precedes =
                    self.shared(a + middle, true) <= self.shared(b + rank - 1 - middle, true);
                (taken, high) = if precedes { (middle + 1, high) } else { (taken, middle) };
            }
            // Each list's next item goes with its slot and the list's end.
            let next = |slot: i32, end: i32| (self.shared(slot, slot < end), slot, end);
            let (mut head, mut other) =
                (next(a + taken, a + lengths[0]), next(b + rank - taken, b + lengths[1]));
            for nth in 0..OWN {
                (head, other) = if head.0 <= other.0 { (head, other) } else { (other, head) };
                items[nth] = head.0;
                if nth + 1 < OWN {
                    head = next(head.1 + 1, head.2);
                }
            }
        }
        self.gpu.barrier();
        if is_busy {
            // That is a multiple of `OWN`, so no gap comes between them.
            let first = padded(a + rank);
            (0..OWN)
                .for_each(|nth| write::<It, Shared>(self.gpu, 0, first + nth as i64, items[nth]));
        }
        self.gpu.barrier();
    }

    /// Puts items in their list in the workspace, or their indices and their elements in the outputs.
    #[inline]
    fn finish(&self, [row, list]: [i64; 2], ranked: impl Iterator<Item = (i32, It)>) {
        let Self { gpu, args, .. } = *self;
        if !args.is_last {
            let (address, start) = (args.to.address, args.to.get(row, list, args.columns).0);
            for (rank, item) in ranked {
                let at = start + i64::from(rank);
                if size_of::<It>() == 4 && !args.to.is_narrow {
                    write::<u64, Output>(
                        gpu,
                        address,
                        at,
                        widened(item.into() as u32, list * args.to.width),
                    );
                } else {
                    write::<It, Output>(gpu, address, at, item);
                }
            }
            return;
        }
        let [x, indices, values] =
            [&args.x, &args.indices, &args.values].map(|all| row_of(all, row));
        for (rank, item) in ranked {
            put(gpu, indices, rank, if args.has_wide_indices { 8 } else { 4 }, item.index() as u64);
            if args.values.is_given() {
                let [bits] = args.keys.elements::<It, 1>(gpu, x, [item.index()]);
                put(gpu, values, rank, args.keys.bytes, bits);
            }
        }
    }

    #[inline]
    fn shared(&self, slot: i32, wanted: bool) -> It {
        read::<It, Shared>(self.gpu, 0, padded(slot), wanted)
    }

    #[inline]
    fn share(&self, slot: i32, item: It) {
        write::<It, Shared>(self.gpu, 0, padded(slot), item);
    }
}

/// Where a slot of the tile is. A gap after each thread's keeps their banks apart.
#[inline]
fn padded(slot: i32) -> i64 {
    (slot as u32).wrapping_add(slot as u32 / OWN as u32).into()
}
