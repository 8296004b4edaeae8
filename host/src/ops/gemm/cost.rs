//! The cost model of GEMM. Unless it says otherwise, each constant is fitted to an H100 on the cases
//! in `bench/cases`.

use std::ops::RangeInclusive;

use tilekit_kernels::arch::Format;
use tilekit_kernels::grid::gemm::product as tiled;
use tilekit_kernels::grid::{gemm_async, gemm_gather, gemm_outer, gemm_sum, gemm_vector};
use tilekit_kernels::instance::Math;

use super::product::Product;
use super::size::{GemmSize, Schedule};
use crate::base::DType;
use crate::ops::cost::tiles;
use crate::plan::{Card, Context};

/// The H100's boost clock.
pub const CLOCKS_PER_MICROSECOND: f64 = 1980.0;
/// What DRAM and L2 deliver to each SM.
const BYTES_PER_CLOCK: f64 = 10.0;
const CACHED_BYTES_PER_CLOCK: f64 = 55.0;
/// The FMAs in a clock of an SM whose f64 is slow, from NVIDIA's tables for consumer cards.
pub const SLOW_F64: f64 = 2.0;
/// A round of loads that nothing overlaps, in clocks.
const LATENCY: f64 = 1725.0;
/// The fixed cost of a split-K's reduction, in clocks.
const REDUCTION_LAUNCH: f64 = 3700.0;

/// What an instance's schedule costs.
pub trait CostModel {
    /// Its time in microseconds. That may be infinite if it is over `limit`.
    fn time(&self, size: &GemmSize, schedule: &Schedule, card: &Card, limit: f64) -> f64;

    /// A lower bound for that, and for the time with any more splits.
    fn least(&self, size: &GemmSize, schedule: &Schedule, card: &Card) -> f64;

    /// The lengths of a split that are worth trying for some number of `splits`, the longest first. By
    /// default all are.
    fn split_lengths(
        &self,
        size: &GemmSize,
        schedule: &Schedule,
        _: &Card,
        splits: RangeInclusive<i64>,
    ) -> impl Iterator<Item = i64> {
        size.split_lengths(schedule.tile[2], splits)
    }
}

/// The cheapest schedule so far whose time is not over a limit. Of equals, it is the first.
pub struct Cheapest {
    limit: f64,
    schedule: Option<Schedule>,
}

impl Cheapest {
    pub fn under(limit: f64) -> Self {
        Self { limit, schedule: None }
    }

    /// Tries `schedule` with each of `split_lengths`, the longest of which comes first.
    pub fn try_splits(
        &mut self,
        model: &impl CostModel,
        size: &GemmSize,
        schedule: Schedule,
        split_lengths: impl Iterator<Item = i64>,
        card: &Card,
    ) {
        for schedule in split_lengths.map(|split_length| Schedule { split_length, ..schedule }) {
            if model.least(size, &schedule, card) > self.limit {
                break;
            }
            let time = model.time(size, &schedule, card, self.limit);
            if time < self.limit || (self.schedule.is_none() && time == self.limit) {
                *self = Self { limit: time, schedule: Some(schedule) };
            }
        }
    }

    /// With its time.
    pub fn found(self) -> Option<(f64, Schedule)> {
        Some(self.limit).zip(self.schedule)
    }
}

/// The tensors that an epilogue reads, by whether they are the same in every row.
#[derive(Clone, Copy)]
pub struct Addends {
    pub rows: usize,
    pub matrices: usize,
}

impl Addends {
    pub fn of(product: &Product) -> Self {
        let all = product.addends.iter().flatten();
        let rows = all.clone().filter(|addend| addend.strides[0] == 0).count();
        Self { rows, matrices: all.count() - rows + usize::from(product.is_gated) }
    }

    /// The clocks that they add for each element, in an epilogue that nothing overlaps.
    pub fn clocks(self) -> f64 {
        0.08 * self.rows as f64 + 0.45 * self.matrices as f64
    }
}

/// The cost terms of one block, in its SM's clocks.
pub struct CostTerms {
    /// How long it keeps the SM busy for each K tile, and once for its epilogue.
    pub per_k_tile: f64,
    pub epilogue: f64,
    /// Its occupancy.
    pub blocks_per_sm: f64,
    /// The K tiles that it has in flight.
    pub stages: f64,
    /// What it reads from L2 for each K tile, where that can be its limit.
    pub cached_bytes: f64,
    /// The share of DRAM's time in which L2 is being filled, and delivers nothing.
    pub l2_filling: f64,
}

impl CostTerms {
    /// One block per SM, with one K tile in flight.
    pub const ALONE: Self = Self {
        per_k_tile: 0.0,
        epilogue: 0.0,
        blocks_per_sm: 1.0,
        stages: 1.0,
        cached_bytes: 0.0,
        l2_filling: 0.0,
    };

    /// Those of one thread of `gemm_tiny`. Most of its loads hit L1, which stands in for stages.
    pub const TINY: Self =
        Self { per_k_tile: 2.0, epilogue: 1.5, blocks_per_sm: 1024.0, stages: 2.0, ..Self::ALONE };

    /// With the time that the epilogue of a `tile` takes over its `addends`.
    pub fn adding(self, addends: Addends, tile: [usize; 3]) -> Self {
        Self { epilogue: self.epilogue + addends.clocks() * (tile[0] * tile[1]) as f64, ..self }
    }

    pub fn tiled(tiling: &tiled::Tiling, dtype: DType, context: &Context) -> Self {
        let ([rows, columns, k_tile], card) =
            (tiling.tile.map(|length| length as f64), context.card);
        let products_per_clock = match (context.instance.math, dtype) {
            (Math::TensorCores(Format::Tf32), _) => 600.0,
            (Math::TensorCores(_), _) if card.has_fast_f64 => 203.0,
            (Math::Fma, DType::F64) if card.has_fast_f64 => 64.0,
            (Math::Fma, _) if dtype != DType::F64 => 115.0,
            // These are not measured. They are the FMA rates times the ratios of AMD's peaks.
            (Math::Mfma, DType::F64) => 128.0,
            (Math::Mfma, DType::F32) => 230.0,
            (Math::Mfma, _) => 920.0,
            (Math::Wmma, _) => 460.0,
            _ => SLOW_F64,
        };
        let reads = rows / tiling.vector[0] as f64 + columns / tiling.vector[1] as f64;
        let fragments = rows * tiling.waves[1] as f64 + columns * tiling.waves[0] as f64;
        Self {
            per_k_tile: k_tile
                * (rows * columns / products_per_clock + 0.073 * reads + 0.034 * fragments),
            // Nothing overlaps the first K tile's load.
            epilogue: 0.43 * rows * columns + 13.0 * k_tile,
            blocks_per_sm: occupancy(tiling.resident, context),
            ..Self::ALONE
        }
    }

    pub fn multistage(tiling: &gemm_async::Tiling, context: &Context) -> Self {
        let [rows, columns] = tiling.tile.map(|length| length as f64);
        let per_row = if tiling.vector == 1 { 11.5 } else { 9.0 / tiling.vector as f64 };
        let blocks_per_sm = occupancy(tiling.resident, context);
        // With one warp on each of an SM's schedulers, nothing hides that warp's stalls.
        let stalling = if blocks_per_sm * tiling.threads() as f64 <= 128.0 { 1.25 } else { 1.0 };
        // Warps with fewer rows read more fragments for each product.
        let reading = if tiling.rows == 32 && tiling.vector > 1 { 1.03 } else { 1.0 };
        Self {
            per_k_tile: (rows * columns / 22.0 + (rows + columns) * per_row) * stalling * reading,
            epilogue: 0.2 * rows * columns,
            blocks_per_sm,
            stages: tiling.stages as f64,
            ..Self::ALONE
        }
    }

    pub fn warp(tile: [usize; 3], context: &Context) -> Self {
        let [rows, columns, k_tile] = tile.map(|length| length as f64);
        let products_per_clock = match context.instance.math {
            Math::TensorCores(Format::Tf32) => 600.0,
            _ if context.card.has_fast_f64 => 124.0,
            _ => SLOW_F64,
        };
        let per_k_tile = rows * columns * k_tile / products_per_clock;
        Self { per_k_tile, epilogue: 3000.0 + 0.45 * rows * columns, stages: 4.0, ..Self::ALONE }
    }

    pub fn gather(tiling: &gemm_gather::Tiling, dtype: DType) -> Self {
        let per_k_tile = match (dtype, tiling.vector) {
            (DType::F32, 1) => 6500.0,
            (DType::F32, _) => 4900.0,
            (_, 1) => 3000.0,
            _ => 2000.0,
        };
        let epilogue = if dtype == DType::F32 { 3000.0 } else { 1000.0 };
        Self { per_k_tile, epilogue, stages: 16.0, ..Self::ALONE }
    }

    pub fn vector(tiling: &gemm_vector::Tiling, element_bytes: usize, is_coalesced: bool) -> Self {
        // Each column reads the whole matrix again, at best from the cache.
        let bytes = (tiling.tile()[0] * tiling.tile()[1] * element_bytes) as f64;
        Self {
            per_k_tile: bytes / if is_coalesced { 30.0 } else { 4.0 },
            epilogue: 200.0,
            blocks_per_sm: 6.0,
            ..Self::ALONE
        }
    }

    pub fn outer(tiling: &gemm_outer::Tiling) -> Self {
        let entries = (tiling.block().tile[0] * tiling.block().tile[1]) as f64;
        Self {
            per_k_tile: 0.08 * entries,
            epilogue: 0.2 * entries,
            blocks_per_sm: 6.0,
            ..Self::ALONE
        }
    }
}

/// The blocks on each SM: those that the registers are limited for, if their shared memory fits.
fn occupancy(resident: usize, Context { instance, card, .. }: &Context) -> f64 {
    card.blocks_that_fit(instance.shared_bytes).min(resident) as f64
}

impl CostModel for CostTerms {
    fn time(&self, size: &GemmSize, schedule: &Schedule, card: &Card, limit: f64) -> f64 {
        let (splits, k_tiles) = (size.splits(schedule.split_length), schedule.k_tiles());
        let blocks = size.output_tiles(schedule) * splits as f64 / card.multiprocessors as f64;
        let each = blocks.ceil();
        let loading = blocks * k_tiles * self.cached_bytes / CACHED_BYTES_PER_CLOCK;
        let busy = (each * k_tiles * self.per_k_tile)
            .max(loading + self.l2_filling * moving(size, card))
            + each * self.epilogue;
        let waiting =
            (each / self.blocks_per_sm).ceil() * k_tiles * (LATENCY + 0.84 * self.per_k_tile)
                / self.stages;
        overall(size, splits, [busy, waiting], card, limit)
    }

    /// Every K tile is multiplied, and memory is read.
    fn least(&self, size: &GemmSize, schedule: &Schedule, card: &Card) -> f64 {
        let k_tiles = size.output_tiles(schedule) * tiles(size.k, schedule.tile[2]) as f64;
        let clocks =
            moving(size, card).max(k_tiles / card.multiprocessors as f64 * self.per_k_tile);
        (clocks + reduction_clocks(size, size.splits(schedule.split_length), card))
            / CLOCKS_PER_MICROSECOND
    }
}

/// The clocks that memory takes over the operands and the result.
fn moving(size: &GemmSize, card: &Card) -> f64 {
    size.bytes() / (BYTES_PER_CLOCK * card.multiprocessors as f64)
}

/// The time in microseconds of a launch that keeps each SM `busy` and `waiting` for those clocks,
/// with that of reducing its `splits`. Busy time, latency and DRAM overlap, but not fully when they
/// are close, which the 3-norm stands for. A time that is clearly over `limit` is infinite, which
/// spares the slow cube root.
pub fn overall(
    size: &GemmSize,
    splits: i64,
    [busy, waiting]: [f64; 2],
    card: &Card,
    limit: f64,
) -> f64 {
    let cubes = busy.powi(3) + waiting.powi(3) + moving(size, card).powi(3);
    let reducing = reduction_clocks(size, splits, card);
    if cubes > (1.001 * limit * CLOCKS_PER_MICROSECOND - reducing).powi(3) {
        return f64::INFINITY;
    }
    (cubes.cbrt() + reducing) / CLOCKS_PER_MICROSECOND
}

/// The clocks of the launch that reduces that many splits.
fn reduction_clocks(size: &GemmSize, splits: i64, card: &Card) -> f64 {
    if splits == 1 {
        return 0.0;
    }
    let bytes_per_clock = BYTES_PER_CLOCK * card.multiprocessors as f64;
    REDUCTION_LAUNCH + 10.0 * splits as f64 + size.workspace_bytes(splits) as f64 / bytes_per_clock
}

/// The rounds of loads that the reduction takes, with 1,024 threads on each SM.
pub fn reduction_rounds(
    size: &GemmSize,
    splits: i64,
    tiling: &gemm_sum::Tiling,
    card: &Card,
) -> f64 {
    let threads = size.len() as f64 / tiling.lines as f64;
    (threads / (1024 * card.multiprocessors) as f64).ceil() * tiles(splits, tiling.parts) as f64
}
