//! How long a product would take. The constants are fitted to an H100.

use tilekit_kernels::grid::{
    gemm_async, gemm_outer, gemm_split, gemm_sum, gemm_vector, product as tiled,
};

use super::launches::Division;
use super::persistent::clusters;
use super::product::Product;
use crate::Instance;
use crate::backend::Machine;
use crate::ops::tiles;

const CLOCKS_PER_MICROSECOND: f64 = 1980.0;
/// What memory delivers to each multiprocessor.
const BYTES_PER_CLOCK: f64 = 10.0;
/// A round of loads that nothing overlaps, in clocks.
const LATENCY: f64 = 1690.0;
/// The fixed cost of adding up a split, in clocks.
const SECOND_LAUNCH: f64 = 3700.0;

/// How fast one block goes, in its multiprocessor's clocks.
pub struct Pace {
    /// The clocks that it keeps the multiprocessor busy for each slab, and once for its result.
    slab: f64,
    finish: f64,
    /// The blocks that share a multiprocessor.
    resident: f64,
    /// The slabs that it has on their way at once.
    ahead: f64,
}

impl Pace {
    pub fn tiled(instance: &Instance, tiling: &tiled::Tiling, machine: &Machine) -> Self {
        let [rows, columns, slab] = tiling.tile.map(|length| length as f64);
        let products_per_clock = match (instance.kernel(), instance.types()) {
            ("gemm_mma", [_, "tf32"]) => 600.0,
            ("gemm_mma", _) if machine.has_fast_f64 => 217.0,
            ("gemm_fma", ["f64"]) if machine.has_fast_f64 => 64.0,
            ("gemm_fma", [dtype]) if *dtype != "f64" => 115.0,
            _ => 2.0,
        };
        let reads = rows / tiling.vector[0] as f64 + columns / tiling.vector[1] as f64;
        let fragments = rows * tiling.waves[1] as f64 + columns * tiling.waves[0] as f64;
        Self {
            slab: slab * (rows * columns / products_per_clock + 0.069 * reads + 0.023 * fragments),
            finish: 0.45 * rows * columns,
            resident: tiling.resident as f64,
            ahead: 1.0,
        }
    }

    pub fn boxes(product: &Product, division: &Division) -> Self {
        let ([rows, columns, _], [down, across]) =
            (division.tile.map(|n| n as f64), division.cluster.map(|n| n as f64));
        // The copy engine is slower over a line that is out of bounds than over one that it loads.
        let empty = |side: usize| (division.tile[side] as i64 - product.rows()[side]).max(0) as f64;
        let loading =
            0.15 * (rows / across + columns / down) + 4.0 * (empty(0) / across + empty(1) / down);
        let in_step = if down * across > 2.0 { 1.2 } else { 1.0 };
        let storing = if product.output_map(1).is_some() { 0.08 } else { 0.2 };
        Self {
            slab: in_step * (rows * columns / 27.0).max(2.3 * (rows + columns)) + loading,
            finish: storing * rows * columns + 250.0 * (down * across - 1.0),
            resident: 1.0,
            ahead: 16.0,
        }
    }

    pub fn asynchronous(tiling: &gemm_async::Tiling) -> Self {
        let [rows, columns] = tiling.tile.map(|length| length as f64);
        Self {
            slab: rows * columns / 22.0 + (rows + columns) * (9.0 / tiling.vector as f64),
            finish: 0.2 * rows * columns,
            resident: tiling.resident as f64,
            ahead: tiling.stages as f64,
        }
    }

    pub fn split(tiling: &gemm_split::Tiling) -> Self {
        let slab = if tiling.vector == 1 { 6500.0 } else { 4900.0 };
        Self { slab, finish: 3000.0, resident: 1.0, ahead: 16.0 }
    }

    pub fn vector(tiling: &gemm_vector::Tiling, element_bytes: usize, is_coalesced: bool) -> Self {
        // Each column reads the whole matrix again, at best from the cache.
        let bytes = (tiling.tile()[0] * tiling.tile()[1] * element_bytes) as f64;
        Self {
            slab: bytes / if is_coalesced { 30.0 } else { 4.0 },
            finish: 200.0,
            resident: 6.0,
            ahead: 1.0,
        }
    }

    pub fn outer(tiling: &gemm_outer::Tiling) -> Self {
        let entries = (tiling.block().tile[0] * tiling.block().tile[1]) as f64;
        Self { slab: 0.08 * entries, finish: 0.2 * entries, resident: 6.0, ahead: 1.0 }
    }
}

pub fn microseconds(product: &Product, division: &Division, pace: &Pace, machine: &Machine) -> f64 {
    let ([rows, columns], Division { tile, chunk, .. }) = (product.rows(), *division);
    let (splits, multiprocessors) = (product.splits(chunk), machine.multiprocessors as f64);
    let [down, across] = product.tiles(division);
    let parts = (product.members() * down * across) as f64 * splits as f64;
    let each = (parts / clusters(machine, division.cluster.iter().product()) as f64).ceil();
    let slabs = (chunk / tile[2] as i64) as f64;

    let busy = each * (slabs * pace.slab + pace.finish);
    let waiting = (each / pace.resident).ceil() * slabs * (LATENCY + 0.74 * pace.slab) / pace.ahead;
    let read = product.members() as f64 * (rows + columns) as f64 * product.depth() as f64;
    let moving = (read + product.len() as f64) * product.dtype.bytes() as f64
        / BYTES_PER_CLOCK
        / multiprocessors;
    let clocks = (busy.powi(3) + waiting.powi(3) + moving.powi(3)).cbrt();
    let summing = match splits {
        1 => 0.0,
        _ => {
            SECOND_LAUNCH
                + 10.0 * splits as f64
                + product.workspace_bytes(splits) as f64 / BYTES_PER_CLOCK / multiprocessors
        }
    };
    (clocks + summing) / CLOCKS_PER_MICROSECOND
}

/// The rounds of loads that adding up the parts takes.
pub fn of_summing(
    product: &Product,
    splits: i64,
    tiling: &gemm_sum::Tiling,
    machine: &Machine,
) -> f64 {
    let threads = product.len() as f64 / tiling.lines as f64;
    (threads / (1024 * machine.multiprocessors) as f64).ceil() * tiles(splits, tiling.parts) as f64
}
