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
const BYTES_PER_CLOCK: f64 = 11.5;
/// A thread's wait for global memory, in clocks.
const LATENCY: f64 = 1050.0;
const SECOND_LAUNCH: f64 = 3000.0;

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
            ("gemm_mma", _) if machine.has_fast_f64 => 220.0,
            ("gemm_fma", ["f64"]) if machine.has_fast_f64 => 64.0,
            ("gemm_fma", [dtype]) if *dtype != "f64" => 133.0,
            _ => 2.0,
        };
        let reads = rows / tiling.vector[0] as f64 + columns / tiling.vector[1] as f64;
        let fragments = rows * tiling.waves[1] as f64 + columns * tiling.waves[0] as f64;
        Self {
            slab: slab * (rows * columns / products_per_clock + 0.025 * reads + 0.074 * fragments),
            finish: 0.41 * rows * columns,
            resident: tiling.resident as f64,
            ahead: 1.0,
        }
    }

    pub fn boxes(division: &Division, stores_boxes: bool) -> Self {
        let [rows, columns, _] = division.tile.map(|length| length as f64);
        let loaded = rows / division.cluster[1] as f64 + columns / division.cluster[0] as f64;
        Self {
            slab: (rows * columns / 58.0).max(4.0 * loaded),
            finish: rows * columns * if stores_boxes { 0.05 } else { 0.2 },
            resident: 1.0,
            ahead: 1200.0 / (rows + columns),
        }
    }

    pub fn asynchronous(tiling: &gemm_async::Tiling) -> Self {
        let [rows, columns] = tiling.tile.map(|length| length as f64);
        Self {
            slab: rows * columns / 40.0 + (rows + columns) * (0.6 + 6.0 / tiling.vector as f64),
            finish: 0.2 * rows * columns,
            resident: tiling.resident as f64,
            ahead: (tiling.stages - 1) as f64,
        }
    }

    pub fn split(tiling: &gemm_split::Tiling) -> Self {
        let slab = if tiling.vector == 1 { 6000.0 } else { 4500.0 };
        Self { slab, finish: 3000.0, resident: 1.0, ahead: 4.0 }
    }

    pub fn vector(tiling: &gemm_vector::Tiling, is_coalesced: bool) -> Self {
        let reads = (tiling.tile()[0] * tiling.tile()[1] / tiling.vector) as f64;
        Self {
            slab: reads * if is_coalesced { 0.1 } else { 1.0 },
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
    let waiting = (each / pace.resident).ceil() * slabs * (LATENCY + 0.41 * pace.slab) / pace.ahead;
    let read = product.members() as f64 * (rows + columns) as f64 * product.depth() as f64;
    let moving = (read + product.len() as f64) * product.dtype.bytes() as f64
        / BYTES_PER_CLOCK
        / multiprocessors;
    let clocks = (busy.powi(3) + waiting.powi(3) + moving.powi(3)).cbrt();
    let summing = match splits {
        1 => 0.0,
        _ => SECOND_LAUNCH + product.workspace_bytes(splits) as f64 / 16.0 / multiprocessors,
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
    (threads / (2048 * machine.multiprocessors) as f64).ceil() * tiles(splits, tiling.parts) as f64
}
