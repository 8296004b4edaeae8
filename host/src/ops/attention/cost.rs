//! How long attention takes, in microseconds on Hopper, and how to divide it among blocks.

use tilekit_kernels::grid::attention_args::LONGEST;
use tilekit_kernels::grid::attention_join::TOGETHER;

use super::*;
use crate::plan::Card;

/// An SM's share of the memory's bandwidth, and the most that it can load, in bytes per microsecond.
const MEMORY_RATE: f64 = 33e3;
const SM_RATE: f64 = 45e3;
/// A launch that follows another.
const LAUNCH: f64 = 2.0;
/// One round of the join's loads.
const LATENCY: f64 = 0.6;
/// The keys and values that stay in the L2 while many blocks read them.
const CACHED_BYTES: f64 = 24e6;

/// What the model needs to know of an instance.
#[derive(Clone, Copy)]
pub struct Speed {
    /// The queries and the keys of a tile.
    tile: [usize; 2],
    /// Whether the heads of a group share a tile.
    packs_heads: bool,
    /// An SM's time for each score.
    per_score: f64,
    /// The rows that it computes of a tile that is mostly empty are a multiple of this.
    least_rows: usize,
    /// The time until its first block has its first tiles.
    startup: f64,
    /// A block's time to start and end a work tile, and its least time for a tile of keys.
    per_work_tile: f64,
    latency: f64,
    /// The blocks that an SM runs together.
    resident: usize,
    /// How much of the memory's bandwidth its loads in flight can use.
    bandwidth: f64,
}

impl Speed {
    /// With small heads the softmax binds, and a third consumer hides more of it.
    pub fn of_tma(
        &attention_tma::Tiling { head, queries, keys, .. }: &attention_tma::Tiling,
    ) -> Self {
        let softmax = (if queries > 128 { 4.8e-5 } else { 6.1e-5 }) * (0.85 + 19.0 / keys as f64);
        let per_score = (6.9e-7 * head as f64 + 0.05 * softmax).max(softmax + 1.5e-7 * head as f64);
        let per_work_tile = 0.009 * queries as f64;
        Self {
            tile: [queries, keys],
            packs_heads: false,
            per_score,
            least_rows: queries,
            startup: 2.5,
            per_work_tile,
            latency: 0.0,
            resident: 1,
            bandwidth: 0.85,
        }
    }

    /// A wave with 16 rows reads twice as much shared memory for each product as one with 32.
    pub fn of_mma(tiling: &attention_mma::Tiling, fitting: usize) -> Self {
        let [rows, keys] = tiling.wave_tile();
        let per_score = (tiling.head + 32) as f64 * if rows > 16 { 1.1e-6 } else { 1.6e-6 };
        Self {
            tile: [tiling.queries, tiling.keys],
            packs_heads: true,
            per_score,
            least_rows: if tiling.plain == 0 && tiling.waves_n == 1 {
                rows
            } else {
                tiling.queries
            },
            startup: 0.0,
            per_work_tile: 2.5,
            latency: 0.55 + 1.1e-5 * (rows * keys * tiling.head) as f64,
            resident: fitting.min(2),
            bandwidth: 1.0,
        }
    }

    /// For that many FMAs for each score.
    pub fn of_fma(products: usize) -> Self {
        let (side, per_score) = (attention_fma::SIDE, 1.1e-5 * (products + 32) as f64);
        Self {
            tile: [side; 2],
            packs_heads: true,
            per_score,
            least_rows: side,
            startup: 0.0,
            per_work_tile: 3.0,
            latency: 0.0,
            resident: 1,
            bandwidth: 1.0,
        }
    }
}

/// How a launch divides a problem.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub packed_heads: usize,
    /// The batch, the splits of the keys, the heads and the tiles of queries.
    pub counts: [usize; 4],
    /// The units of a section of [`QueryOrder`](tilekit_kernels::grid::query_order::QueryOrder).
    pub section: usize,
    pub cost: f64,
}

/// The time of a launch that only reads and writes `bytes`.
pub fn moving(bytes: usize, card: &Card) -> f64 {
    LAUNCH + bytes as f64 / (MEMORY_RATE * card.multiprocessors as f64)
}

impl AttentionProblem {
    /// The queries and the keys of a sequence. Where the device has the lengths, it is a guess.
    fn typical_lengths(&self) -> [usize; 2] {
        let each = |total: usize, offsets| {
            if self.has(offsets) { total.div_ceil(self.sequences.max(1)) } else { total }
        };
        [each(self.queries, QUERY_OFFSETS).max(1), each(self.keys, KEY_OFFSETS)]
    }

    /// How many keys the queries from `first` to `last` see between them.
    fn keys_seen(&self, [first, last]: [usize; 2]) -> usize {
        let ([queries, keys], [before, after]) = (self.typical_lengths(), self.window);
        let end = (last + keys + after + 1).saturating_sub(queries).min(keys);
        end.saturating_sub((first + keys).saturating_sub(queries + before))
    }

    /// The cheapest with at least that many splits.
    pub(super) fn schedule(&self, speed: &Speed, least_splits: usize, card: &Card) -> Schedule {
        let ([height, width], [queries, keys]) = (speed.tile, self.typical_lengths());
        let can_pack = speed.packs_heads && self.queries * self.group() <= LONGEST as usize;
        let packed_heads = if can_pack { self.group() } else { 1 };
        let (rows, heads) = (queries * packed_heads, self.heads[0] / packed_heads);
        let query_tiles = rows.div_ceil(height);
        let work_tiles = (self.sequences * heads).max(1) as f64 * query_tiles as f64;

        // The first, the middle and the last tile of queries stand for them all.
        let key_tiles = [0, query_tiles / 2, query_tiles - 1].map(|nth| {
            let ends =
                [nth * height, rows.min((nth + 1) * height) - 1].map(|row| row / packed_heads);
            self.keys_seen(ends).div_ceil(width).max(1)
        });
        let longest = key_tiles.into_iter().fold(1, usize::max);
        let mean = (key_tiles[0] + 2 * key_tiles[1] + key_tiles[2]) as f64 / 4.0;
        let is_uneven = key_tiles[0] != key_tiles[2];

        let key_bytes = ((self.head_sizes[0] + self.head_sizes[1]) * self.dtype().bytes()) as f64;
        let scores = (rows.next_multiple_of(speed.least_rows).min(height) * width) as f64;
        let per_key_tile = (scores * speed.per_score).max(width as f64 * key_bytes / SM_RATE);
        let sms = card.multiprocessors as f64;
        let kv_bytes = (self.sequences * self.heads[1]) as f64
            * self.keys_seen([0, queries - 1]) as f64
            * key_bytes;
        let cost = |splits: usize| {
            let blocks = work_tiles * splits as f64 / sms;
            let together = blocks.ceil().min(speed.resident as f64);
            let time = |tiles: f64| {
                speed.per_work_tile * (0.6 + 0.4 * together)
                    + tiles * speed.latency.max(together * per_key_tile)
            };
            let (rounds, longest) = (blocks / together, time(longest.div_ceil(splits) as f64));
            let busiest = if is_uneven {
                (rounds * time(mean / splits as f64)).max(longest)
            } else {
                rounds.ceil() * longest
            };
            let join = moving(2 * splits * self.partial_bytes(), card)
                + splits.div_ceil(TOGETHER) as f64 * LATENCY;
            LAUNCH
                + speed.startup
                + busiest.max(kv_bytes / (speed.bandwidth * MEMORY_RATE * sms))
                + if splits > 1 { join } else { 0.0 }
        };
        // Those that fill each SM a few times, and a few that only even out the last round.
        let filling = (1..=4).map(|rounds| (f64::from(rounds) * sms / work_tiles) as usize);
        let choices = filling.chain(1..=4).map(|splits| splits.min(longest).max(least_splits));
        let (cost, splits) = choices
            .map(|splits| (cost(splits), splits))
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .expect("there is a choice");

        let counts = match self.has(QUERY_OFFSETS) {
            true => [1, splits, heads, self.queries * packed_heads / height + self.sequences],
            false => [self.sequences, splits, heads, query_tiles],
        };
        let units = counts[0] * splits * heads;
        let sections =
            (self.sequences * self.heads[1]) as f64 * keys as f64 * key_bytes / CACHED_BYTES;
        let section = if is_uneven { units.div_ceil((sections.ceil() as usize).max(1)) } else { 1 };
        Schedule { packed_heads, counts, section, cost }
    }
}
