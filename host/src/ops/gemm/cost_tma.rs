//! The cost model of the `wgmma` GEMMs that load by TMA, in clocks of Hopper.
//!
//! `bench/fit.py` fits the constant of each term, and writes it here. The fit is for choosing the
//! fastest schedule, so the constants are not the card's rates.

use tilekit_kernels::layout::KTile;
use tilekit_kernels::pipeline::{SUBTILE_ROWS, WarpSpecialised};

use super::cost::{CLOCKS_PER_MICROSECOND, CostModel};
use super::persistent::clusters;
use super::product::Product;
use super::size::{GemmSize, RASTER_ROWS, Schedule};
use crate::ops::cost::tiles;
use crate::plan::Card;

/// What a bias adds to an epilogue for each element, as measured on a large product.
const FINISHING: f64 = 0.08;
const GPCS: f64 = 8.0;
const SMS_OF_GPC: f64 = 16.0;

/// What a term adds to. The limits overlap, though not fully when they are close, so they add in a
/// 4-norm.
#[derive(Clone, Copy)]
pub enum Limit {
    /// An SM's tensor cores, and the epilogues that keep them waiting.
    Compute,
    /// The epilogues of one of two consumers that take turns.
    Epilogue,
    /// An SM's TMA unit.
    Tma,
    /// The stages, each of which waits for one load at a time.
    Latency,
    L2,
    Dram,
    /// Nothing overlaps this one.
    Serial,
}

/// How an instance multiplies.
#[derive(Clone, Copy)]
pub struct Form {
    pub block: WarpSpecialised,
    /// Whether the output's rows are the N of `wgmma`.
    pub is_swapped: bool,
}

/// What the terms need to know of a product and a tile.
#[derive(Clone, Copy)]
pub struct TmaCost {
    form: Form,
    /// The rows that a block loads for a K tile: all, those that start within a cache line, and those
    /// that are MN-major.
    loaded: [f64; 3],
    /// The rows of each operand that are out of bounds, in the last block along it.
    outside: [f64; 2],
    /// The epilogue's work, where 1 is a TMA store of 16 bits for each element.
    storing: f64,
    /// Its further work, in units of `FINISHING`.
    finishing: f64,
    /// Whether the output's rows start within cache lines.
    is_unaligned: bool,
    /// Whether one consumer's epilogue overlaps another's main loop.
    overlaps: bool,
}

/// 1 if it holds.
fn when(condition: bool) -> f64 {
    f64::from(u8::from(condition))
}

impl TmaCost {
    pub fn new(product: &Product, schedule: &Schedule, form: Form) -> Self {
        let (Schedule { tile, cluster, k_major, .. }, lengths) = (*schedule, product.rows());
        let outside = [0, 1].map(|ab| {
            let whole = tile[ab] * cluster[ab];
            let padding = (lengths[ab] as usize).next_multiple_of(whole) - lengths[ab] as usize;
            let padding = if form.is_swapped && ab == 0 { padding % SUBTILE_ROWS } else { padding };
            padding.min(tile[ab] / cluster[1 - ab]) as f64
        });
        let loaded = |counts: &dyn Fn(usize) -> bool| {
            let rows = |ab: usize| lengths[ab].min(tile[ab] as i64) as f64 / cluster[1 - ab] as f64;
            (0..2).filter(|&ab| counts(ab)).map(rows).sum()
        };
        let is_unaligned =
            |ab: usize| !product.operands[ab].transposed_if(!k_major[ab]).has_whole_lines();

        // The swapped kernel reads and writes by elements, unless TMA stores or an addend is one row.
        let by_elements = if form.is_swapped { 4.0 } else { 2.0 };
        let addends = product.addends.iter().flatten();
        let matrices = addends.clone().filter(|addend| addend.strides[0] != 0).count()
            + usize::from(product.is_gated);
        let width = product.output.placement.element_bytes as f64 / 2.0;
        let writing = if product.output.vectorises((8.0 / width) as usize) {
            width
        } else {
            0.5 + by_elements
        };
        Self {
            form,
            loaded: [loaded(&|_| true), loaded(&is_unaligned), loaded(&|ab| !k_major[ab])],
            outside,
            storing: writing + by_elements * matrices as f64,
            finishing: (addends.count() + 2 * matrices) as f64 + 3.0 * when(product.has_sigmoid),
            is_unaligned: !product.output.has_whole_lines(),
            overlaps: (form.block.is_pingpong && matrices == 0) || form.block.resident > 1,
        }
    }

    /// The rows that come from L2 for each block's K tile, with that many `blocks` running. The blocks
    /// of a GPC get a tile once between them, and are from all over a wave.
    fn fetched_rows(&self, size: &GemmSize, schedule: &Schedule, blocks: f64) -> f64 {
        let (Schedule { tile, cluster, .. }, counts) = (*schedule, size.tiles(schedule));
        let height = ((counts[0] as usize * cluster[0]).min(RASTER_ROWS.div_ceil(tile[0]))) as f64;
        let width = ((counts[1] as usize * cluster[1]) as f64).min(blocks / height);
        let products = (blocks / (height * width)).max(1.0);
        let rows = |ab: usize, in_wave: f64| {
            let loads = blocks / GPCS / cluster[1 - ab] as f64;
            size.rows[ab].min(tile[ab] as i64) as f64 * in_wave * loads / (in_wave + loads)
        };
        (rows(0, height * products) + rows(1, width * products)) / SMS_OF_GPC
    }

    /// Calls `add` with each term's limit, its constant, and what that multiplies.
    pub fn terms(
        &self,
        size: &GemmSize,
        schedule: &Schedule,
        card: &Card,
        mut add: impl FnMut(Limit, f64, f64),
    ) {
        use Limit::*;
        let (Self { form: Form { block, is_swapped }, loaded, outside, .. }, tile) =
            (*self, schedule.tile);
        let [rows, columns] = [tile[0] as f64, tile[1] as f64];
        let splits = size.splits(schedule.split_length);
        let (k_tiles, sms) = (schedule.k_tiles(), card.multiprocessors as f64);
        let work_tiles = size.output_tiles(schedule) * splits as f64;
        let (waves, blocks) = (
            (work_tiles / clusters(card, block.cluster) as f64).ceil(),
            work_tiles * block.cluster as f64,
        );
        let (is_split, in_cluster, busy) =
            (when(splits > 1), when(block.cluster > 1), (blocks / sms).min(1.0));
        // The K tiles of the SM that has the most, and of an average one.
        let (most, mean) = (waves * k_tiles, blocks / sms * k_tiles);

        let [m, n] = if is_swapped { [columns, rows] } else { [rows, columns] };
        let elements = rows.min(size.rows[0] as f64) * columns.min(size.rows[1] as f64);
        let stored = elements * if splits > 1 { 2.0 } else { self.storing };
        let exposed = if self.overlaps { 1.0 } else { waves };
        add(Compute, 0.0267, most * m * n);
        // Under an N of 64, reading A from shared memory takes longer than multiplying it.
        add(Compute, 2.02, most * m / 64.0 * (64.0 - n).max(0.0));
        add(Compute, 1320.0, exposed);
        add(Compute, 0.108, exposed * stored);
        add(Compute, 0.0653, exposed * stored * when(is_swapped));
        add(Compute, 617.0, waves - exposed);

        let hidden = (waves / 2.0).ceil() * stored * when(self.overlaps);
        add(Epilogue, 0.0178, hidden);
        add(Epilogue, 0.424, hidden * when(is_swapped && self.is_unaligned && splits == 1));

        add(Tma, 61.9, most);
        add(Tma, 1.8, most * (outside[0] + outside[1]));
        let fetched = most * self.fetched_rows(size, schedule, busy * sms);
        add(Tma, 5.24, fetched);
        add(Tma, 1.56e-05, fetched * when(block.consumers == 1));
        add(Tma, 0.129, most * loaded[0] * in_cluster);
        add(Tma, 0.987, most * loaded[2] * in_cluster);

        let stages = block.layout().with_stages_of((tile[0] + tile[1]) * KTile::ROW_BYTES).stages;
        let in_flight = (stages.clamp(2, 16) - 1) as f64;
        add(Latency, 2080.0, (waves / block.resident as f64).ceil() * k_tiles / in_flight);

        add(L2, 1.54, mean * loaded[0]);
        add(L2, 4.21, mean * loaded[1]);
        // Over a long K the blocks of later waves drift apart, and share less.
        add(L2, 1.75, mean * loaded[0] * when(waves > 1.0) * (k_tiles / 256.0).min(1.0));

        let bytes = size.bytes() / sms;
        add(Dram, 0.201, hidden);
        add(Dram, 0.0586, bytes * busy);
        // Two SMs share a TPC's bandwidth, and a block that has it alone finishes early.
        add(Dram, 0.0643, bytes * when(busy > 0.5) * (1.0 / busy - 1.0));
        add(Dram, 0.0177, bytes * is_split);
        add(Dram, 2.21e-07, bytes * when(block.resident > 1));

        add(Serial, 1250.0, 1.0);
        add(Serial, 551.0, busy);
        add(Serial, 1430.0, in_cluster);
        add(Serial, 7.01, rows + columns);
        add(Serial, 108.0, when(block.is_pingpong));
        add(Serial, 0.00346, most * m * n);
        // A ragged last row of tiles falls behind the others.
        let has_several = when(size.rows[0] > (tile[0] * schedule.cluster[0]) as i64);
        add(Serial, 0.48, k_tiles * outside[0] * has_several);
        // The launch that reduces a split-K, whose blocks start early where an SM has room.
        add(Serial, 3000.0, is_split);
        add(Serial, 2740.0, is_split * when(block.resident == 1));
        add(Serial, 94.7, (splits - 1) as f64);
        add(Serial, 0.153, size.workspace_bytes(splits) as f64 / sms);
    }
}

impl CostModel for TmaCost {
    fn time(&self, size: &GemmSize, schedule: &Schedule, card: &Card, _: f64) -> f64 {
        let mut sums = [0.0; Limit::Serial as usize + 1];
        self.terms(size, schedule, card, |limit, constant, count| {
            sums[limit as usize] += constant * count
        });
        let [limits @ .., mut serial] = sums;
        if !self.overlaps {
            let each = size.output_tiles(schedule) / clusters(card, self.form.block.cluster) as f64;
            serial +=
                FINISHING * self.finishing * each * (schedule.tile[0] * schedule.tile[1]) as f64;
        }
        without_launch(
            limits.iter().map(|clocks| clocks.powi(4)).sum::<f64>().sqrt().sqrt() + serial,
        )
    }

    /// The tensor cores take a clock for 32 elements of a K tile's product. The rest is under what
    /// the terms have for starting, and for a reduction.
    fn least(&self, size: &GemmSize, schedule: &Schedule, card: &Card) -> f64 {
        let ([rows, columns, k_tile], splits) = (schedule.tile, size.splits(schedule.split_length));
        let k_tiles = size.output_tiles(schedule) * tiles(size.k, k_tile) as f64;
        let multiplying = k_tiles * (rows * columns) as f64
            / 32.0
            / clusters(card, self.form.block.cluster) as f64;
        let reducing = 2000.0
            + 50.0 * splits as f64
            + 0.1 * size.workspace_bytes(splits) as f64 / card.multiprocessors as f64;
        without_launch(2500.0 + multiplying + reducing * when(splits > 1))
    }
}

/// In microseconds, and less the 2 that any launch takes, as the other kernels' models are.
fn without_launch(clocks: f64) -> f64 {
    let time = clocks / CLOCKS_PER_MICROSECOND;
    (time - 2.0).max(time / 2.0)
}
