//! The cost model of the GEMMs that load by TMA, in clocks of an H100.
//!
//! Its constants are a least-squares fit to the logarithms of the times that `tilekit tune` gives,
//! with forced split-K factors and cluster shapes too, on `gemm-ragged.txt`, `gemm-odd.txt` and
//! seed 100 of `bench/products.py`. They are not the card's rates, since the limits add in a 2-norm.

use tilekit_kernels::layout::KTile;
use tilekit_kernels::pipeline::{EPILOGUE_BYTES, SUBTILE_ROWS};

use super::cost::{CLOCKS_PER_MICROSECOND, CostModel};
use super::persistent::clusters;
use super::product::Product;
use super::size::{GemmSize, Schedule};
use crate::ops::cost::tiles;
use crate::plan::{Card, Context};

/// A K tile's load, from its request to its arrival.
const LATENCY: f64 = 1700.0;
/// What DRAM delivers to each SM, and what that gets of a split-K's partial sums.
const BYTES_PER_CLOCK: f64 = 11.5;
const REDUCED_BYTES_PER_CLOCK: f64 = 12.4;

/// The terms that do not depend on the split-K factor.
pub struct TmaCost {
    /// How long a K tile keeps its own SM busy.
    per_k_tile: f64,
    /// What it takes of that which all SMs share, L2 and the power limit, in one SM's time.
    shared_per_k_tile: f64,
    /// The rows that a block loads for it. One that starts within a cache line counts as three.
    loaded_rows: f64,
    /// How far the blocks on a ragged last row of tiles fall behind the others, with each K tile.
    straggling: f64,
    /// The epilogue's time for each byte of an output element.
    storing: f64,
    stages: f64,
    resident: f64,
}

impl TmaCost {
    pub fn new(product: &Product, schedule: &Schedule, resident: usize, context: &Context) -> Self {
        let Schedule { tile, cluster, k_major, .. } = *schedule;
        let (lengths, [rows, columns, _]) = (product.rows(), tile.map(|length| length as f64));
        let inside = |ab: usize| (tile[ab] as f64).min(lengths[ab] as f64);
        let counts = [0, 1].map(|ab| tiles(lengths[ab], tile[ab] * cluster[ab]));
        // TMA is slower over a row that is out of bounds than over one that it loads.
        let outside = |ab: usize| {
            let padding = counts[ab] * (tile[ab] * cluster[ab]) as i64 - lengths[ab];
            padding.min((tile[ab] / cluster[1 - ab]) as i64) as f64
        };
        let loaded = |ab: usize| {
            let operand = product.operands[ab];
            let pitch = operand.strides[usize::from(!k_major[ab])] as usize;
            let is_aligned =
                (pitch * operand.placement.element_bytes).is_multiple_of(KTile::ROW_BYTES);
            inside(ab) / cluster[1 - ab] as f64 * if is_aligned { 1.0 } else { 3.0 }
        };
        let filling = outside(0) / counts[0] as f64 + outside(1) / counts[1] as f64;
        let per_element = if product.output_map(1).is_some() { 0.071 } else { 0.227 };
        let stage_bytes = (tile[0] + tile[1]) * KTile::ROW_BYTES;
        let epilogue_bytes = tile[0] / SUBTILE_ROWS * EPILOGUE_BYTES;
        Self {
            per_k_tile: (rows * columns / 40.4).max(1.27 * (rows + columns)) + 1.72 * filling,
            shared_per_k_tile: rows * columns / 71.6 + loaded(0) + loaded(1),
            loaded_rows: loaded(0) + loaded(1),
            straggling: if lengths[0] > tile[0] as i64 { 0.78 * outside(0) } else { 0.0 },
            storing: per_element * inside(0) * inside(1) / 2.0,
            stages: ((context.instance.shared_bytes - epilogue_bytes) / stage_bytes) as f64,
            resident: resident as f64,
        }
    }

    /// The launch that reduces that many splits. Its blocks start early where an SM has room.
    fn reducing(&self, size: &GemmSize, splits: i64, card: &Card) -> f64 {
        if splits == 1 {
            return 0.0;
        }
        let bytes = size.workspace_bytes(splits) as f64 / card.multiprocessors as f64;
        let adding = 1200.0 * (splits as f64).log2() + 10.0 * splits as f64;
        4000.0 / self.resident + adding + bytes / REDUCED_BYTES_PER_CLOCK
    }
}

impl CostModel for TmaCost {
    fn best_split(
        &self,
        size: &GemmSize,
        schedule: Schedule,
        split_lengths: impl Iterator<Item = i64>,
        card: &Card,
        limit: f64,
    ) -> Option<(f64, Schedule)> {
        let Schedule { tile, cluster, .. } = schedule;
        let ([down, across], blocks) = (size.tiles(&schedule), cluster[0] * cluster[1]);
        let (output_tiles, at_once) =
            ((size.members() * down * across) as f64, clusters(card, blocks) as f64);
        let multiprocessors = card.multiprocessors as f64;
        let moving = size.bytes() / (BYTES_PER_CLOCK * multiprocessors);
        // However it is split, every K tile is multiplied and memory is read.
        let multiplying = output_tiles / at_once * tiles(size.k, tile[2]) as f64 * self.per_k_tile;
        let least = (moving.powi(2) + multiplying.powi(2)).sqrt();

        let (mut best, mut lowest) = (None, limit);
        for split_length in split_lengths {
            let splits = size.splits(split_length);
            let reducing = self.reducing(size, splits, card);
            if (least + reducing) / CLOCKS_PER_MICROSECOND > lowest {
                break;
            }
            let (work_tiles, k_tiles) =
                (output_tiles * splits as f64, (split_length / tile[2] as i64) as f64);
            let waves = (work_tiles / at_once).ceil();
            let element_bytes = if splits > 1 { size.acc_bytes() } else { size.dtype.bytes() };
            let epilogue = 736.0 + self.storing * element_bytes as f64;
            let busy = waves * k_tiles * self.per_k_tile
                + epilogue * (1.0 + (waves - 1.0) / self.resident);
            let waiting = (waves / self.resident).ceil() * k_tiles * LATENCY / self.stages;
            // Over a long K the blocks of later waves drift apart, and share less of L2.
            let drift = if waves > 1.0 { 0.0011 * k_tiles.min(256.0) } else { 0.0 };
            let sharing = work_tiles * blocks as f64 / multiprocessors
                * k_tiles
                * (self.shared_per_k_tile + drift * self.loaded_rows);
            let limits = [busy, waiting, sharing, moving].map(|clocks| clocks.powi(2));
            let clocks = limits.iter().sum::<f64>().sqrt() + k_tiles * self.straggling + reducing;
            let time = clocks / CLOCKS_PER_MICROSECOND;
            if time < lowest || (best.is_none() && time == lowest) {
                (best, lowest) = (Some((time, Schedule { split_length, ..schedule })), time);
            }
        }
        best
    }
}
