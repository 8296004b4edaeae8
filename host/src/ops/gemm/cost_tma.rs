//! The cost model of the `wgmma` GEMMs that load by TMA, in clocks of Hopper.
//!
//! `bench/fit.py` fits the constant of each term, and writes it here. The fit is for choosing the
//! fastest schedule, so the constants are not the card's rates.

use std::ops::RangeInclusive;

use tilekit_kernels::layout::KTile;
use tilekit_kernels::pipeline::{SUBTILE_ROWS, WarpSpecialised};

use super::cost::{Addends, CLOCKS_PER_MICROSECOND, CostModel};
use super::persistent::clusters;
use super::product::Product;
use super::size::{GemmSize, RASTER_ROWS, Schedule};
use crate::ops::cost::tiles;
use crate::plan::Card;

/// What SiLU or a GELU adds to an epilogue for each element, as measured on a large product.
const SIGMOID: f64 = 0.24;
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

/// What the terms need to know of a product and an instance.
#[derive(Clone, Copy)]
pub struct TmaCost {
    pub form: Form,
    /// For A, B and the output, about what share of the rows start within cache lines.
    unaligned: [f64; 3],
    /// The operand that is loaded in im2col mode.
    unfolded: Option<usize>,
    /// The epilogue's work, where 1 is a TMA store of 16 bits for each element.
    storing: f64,
    /// The clocks of its further work on an element, where nothing overlaps that.
    finishing: f64,
    /// Whether one consumer's epilogue overlaps another's main loop.
    overlaps: bool,
}

/// 1 if it holds.
fn when(condition: bool) -> f64 {
    f64::from(u8::from(condition))
}

impl TmaCost {
    pub fn new(product: &Product, form: Form) -> Self {
        let [a, b] = product.operands.map(|one| one.transposed_if(one.is_column_major()));
        let addends = Addends::of(product);
        let overlaps = (form.block.is_pingpong || form.block.resident > 1) && addends.matrices == 0;
        // The swapped kernel reads and writes by elements, unless TMA stores or an addend is one row.
        let by_elements = if form.is_swapped { 4.0 } else { 2.0 };
        let width = product.output.placement.element_bytes as f64 / 2.0;
        let has_vectors = product.output.vectorises((8.0 / width) as usize);
        // Columns that are apart take a sector for fewer elements.
        let apart = product.output.strides[1].abs().clamp(1, 16) as f64;
        let writing = if has_vectors { width } else { 0.5 + by_elements * apart };
        // Reading addends is bound by latency, so it goes with the warps that do it.
        let share = 2.0 / (form.block.consumers * form.block.resident) as f64;
        Self {
            form,
            unaligned: [a, b, product.output].map(|one| one.unaligned_rows()),
            unfolded: product.unfolded.map(|(ab, _)| ab),
            storing: writing + 2.0 * when(form.is_swapped) * addends.matrices as f64,
            finishing: when(!overlaps)
                * (share * addends.clocks() + SIGMOID * when(product.has_sigmoid)),
            overlaps,
        }
    }

    /// The rows of an operand that are out of bounds, in the last block along it.
    fn outside(
        &self,
        size: &GemmSize,
        Schedule { tile, cluster, .. }: &Schedule,
        ab: usize,
    ) -> f64 {
        let length = size.rows[ab] as usize;
        let padding = length.next_multiple_of(tile[ab] * cluster[ab]) - length;
        let padding =
            if self.form.is_swapped && ab == 0 { padding % SUBTILE_ROWS } else { padding };
        padding.min(tile[ab] / cluster[1 - ab]) as f64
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
        let (Form { block, is_swapped }, tile) = (self.form, schedule.tile);
        let outside = [0, 1].map(|ab| self.outside(size, schedule, ab));
        // The rows of each operand that a block loads for a K tile.
        let [a, b] = [0, 1]
            .map(|ab| size.rows[ab].min(tile[ab] as i64) as f64 / schedule.cluster[1 - ab] as f64);
        let mn_major = a * when(!schedule.k_major[0]) + b * when(!schedule.k_major[1]);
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
        // The epilogue goes by chunks of 64 columns, however few of them are in bounds.
        let elements =
            rows.min(size.rows[0] as f64) * columns.min(64.0 * tiles(size.rows[1], 64) as f64);
        let stored = elements * if splits > 1 { 2.0 } else { self.storing };
        let exposed = if self.overlaps { 1.0 } else { waves };
        add(Compute, 0.0252, most * m * n);
        // Under an N of 64, reading A from shared memory takes longer than multiplying it.
        add(Compute, 1.82, most * m / 64.0 * (64.0 - n).max(0.0));
        add(Compute, 1340.0, exposed);
        add(Compute, 0.107, exposed * stored);
        add(Compute, 0.0621, exposed * stored * when(is_swapped));
        add(Compute, 788.0, waves - exposed);

        let hidden = (waves / 2.0).ceil() * stored * when(self.overlaps);
        add(Epilogue, 0.144, hidden);
        add(Epilogue, 0.238, hidden * self.unaligned[2].ceil() * when(is_swapped && splits == 1));

        add(Tma, 161.0, most);
        add(Tma, 1.77, most * (outside[0] + outside[1]));
        add(Tma, 2.28, most * self.fetched_rows(size, schedule, busy * sms));
        add(Tma, 0.763, most * (a + b) * in_cluster);
        add(Tma, 0.178, most * mn_major * in_cluster);

        let stages = block.layout().with_stages_of((tile[0] + tile[1]) * KTile::ROW_BYTES).stages;
        let in_flight = (stages.clamp(2, 16) - 1) as f64;
        add(Latency, 1760.0, (waves / block.resident as f64).ceil() * k_tiles / in_flight);
        // A producer finds the pixels of each box in im2col mode.
        let boxes = |ab: usize| if schedule.k_major[ab] { 1 } else { tile[ab] / tile[2] };
        let boxes = self.unfolded.map_or(0, boxes) as f64;
        add(Latency, 191.0, (waves / block.resident as f64).ceil() * k_tiles * boxes);

        add(L2, 0.0564, mean * (a + b));
        add(L2, 3.11, mean * (a * self.unaligned[0] + b * self.unaligned[1]));
        add(L2, 2.09, mean * (a + b) * (1.0 - in_cluster));
        // Blocks with a ragged tile of B run at another speed than those that share their A.
        add(L2, 0.712, mean * (a + b) * when(size.rows[1] % tile[1] as i64 > 0));
        // Over a long K the blocks of later waves drift apart, and share less.
        add(L2, 0.488, mean * (a + b) * when(waves > 1.0) * (k_tiles / 256.0).min(1.0));

        let bytes = size.bytes() / sms;
        add(Dram, 0.2, hidden);
        add(Dram, 0.06, bytes * busy);
        // Two SMs share a TPC's bandwidth, and a block that has it alone finishes early.
        add(Dram, 0.0575, bytes * when(busy > 0.5) * (1.0 / busy - 1.0));
        add(Dram, 0.0196, bytes * is_split);

        add(Serial, 64.0, 1.0);
        add(Serial, 1290.0, busy);
        add(Serial, 864.0, in_cluster);
        add(Serial, 9.72, rows + columns);
        add(Serial, 148.0, when(block.is_pingpong));
        add(Serial, 0.00521, most * m * n);
        // A ragged last row of tiles falls behind the others.
        let has_several = when(size.rows[0] > (tile[0] * schedule.cluster[0]) as i64);
        add(Serial, 0.541, k_tiles * outside[0] * has_several);
        // The launch that reduces a split-K, whose blocks start early where an SM has room.
        add(Serial, 2220.0, is_split);
        add(Serial, 2250.0, is_split * when(block.resident == 1));
        add(Serial, 1140.0, is_split * when(is_swapped));
        add(Serial, 186.0, (splits - 1) as f64);
        add(Serial, 0.115, size.workspace_bytes(splits) as f64 / sms);
    }
}

impl CostModel for TmaCost {
    fn time(&self, size: &GemmSize, schedule: &Schedule, card: &Card, _: f64) -> f64 {
        let mut sums = [0.0; Limit::Serial as usize + 1];
        self.terms(size, schedule, card, |limit, constant, count| {
            sums[limit as usize] += constant * count
        });
        let each = size.output_tiles(schedule) / clusters(card, self.form.block.cluster) as f64;
        let [limits @ .., serial] = sums;
        let serial = serial + self.finishing * each * (schedule.tile[0] * schedule.tile[1]) as f64;
        without_launch(
            limits.iter().map(|clocks| clocks.powi(4)).sum::<f64>().sqrt().sqrt() + serial,
        )
    }

    /// The tensor cores take a clock for 34 elements of a K tile's product, and the rest is for starting
    /// and for a reduction. A test holds these under the terms.
    fn least(&self, size: &GemmSize, schedule: &Schedule, card: &Card) -> f64 {
        let ([rows, columns, k_tile], splits) = (schedule.tile, size.splits(schedule.split_length));
        let k_tiles = size.output_tiles(schedule) * tiles(size.k, k_tile) as f64;
        let each = k_tiles / clusters(card, self.form.block.cluster) as f64;
        let reducing = 2000.0
            + 180.0 * splits as f64
            + 0.11 * size.workspace_bytes(splits) as f64 / card.multiprocessors as f64;
        without_launch(2000.0 + each * (rows * columns) as f64 / 34.0 + reducing * when(splits > 1))
    }

    /// Those that just fill part of a wave, or a few waves.
    fn split_lengths(
        &self,
        size: &GemmSize,
        schedule: &Schedule,
        card: &Card,
        splits: RangeInclusive<i64>,
    ) -> impl Iterator<Item = i64> {
        let (WarpSpecialised { cluster, resident, .. }, k_tile) =
            (self.form.block, schedule.tile[2]);
        let filling = (clusters(card, cluster) * resident) as f64 / size.output_tiles(schedule);
        let (k_tiles, (fewest, most)) = (tiles(size.k, k_tile).max(1), splits.into_inner());
        let counts = [0.0, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0]
            .map(|waves| ((waves * filling) as i64).max(fewest).min(most));
        let is_new =
            move |&nth: &usize| fewest <= most && (nth == 0 || counts[nth] > counts[nth - 1]);
        (0..counts.len())
            .filter(is_new)
            .map(move |nth| tiles(k_tiles, counts[nth] as usize) * k_tile as i64)
    }
}

/// In microseconds, and less the 2 that any launch takes, as the other kernels' models are.
fn without_launch(clocks: f64) -> f64 {
    let time = clocks / CLOCKS_PER_MICROSECOND;
    (time - 2.0).max(time / 2.0)
}

#[cfg(all(test, feature = "emulator"))]
mod tests {
    use super::*;
    use crate::base::{Arch, DType, TensorDesc};
    use crate::plan::Descs;
    use crate::runtime::{Device, Selector};

    #[test]
    fn the_lower_bound_is_under_the_terms() {
        let card = Device::open(Selector::Emulator).unwrap().with_arch(Arch::Sm90a).unwrap().card;
        for [m, n, k] in [[1, 64, 64], [100, 1152, 4304], [768, 768, 16384], [8192, 8192, 8192]] {
            let descs =
                [[m, k], [k, n], [m, n]].map(|shape| TensorDesc::new(DType::F16, shape).unwrap());
            let product = Product::new(Descs(&descs.each_ref().map(Some)), false).unwrap();
            for (tile, is_swapped) in
                [([16, 64], true), ([64, 64], false), ([128, 256], false), ([256, 128], true)]
            {
                let block = WarpSpecialised::tma(2, (tile[0] + tile[1]) * KTile::ROW_BYTES);
                let (cost, size) =
                    (TmaCost::new(&product, Form { block, is_swapped }), product.size());
                for split_length in size.split_lengths(64, 1..=64) {
                    let schedule =
                        Schedule { split_length, ..product.schedule([tile[0], tile[1], 64]) };
                    let time = cost.time(&size, &schedule, &card, f64::INFINITY);
                    assert!(cost.least(&size, &schedule, &card) <= time, "{m}x{n}x{k} in {tile:?}");
                }
            }
        }
    }
}
