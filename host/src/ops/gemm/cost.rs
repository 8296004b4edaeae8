//! How long a product would take. The constants are fitted to an H100.

use tilekit_kernels::grid::{
    gemm_async, gemm_outer, gemm_split, gemm_sum, gemm_vector, product as tiled,
};
use tilekit_kernels::layout::Slab;

use super::persistent::clusters;
use super::product::Product;
use super::size::{Division, Size};
use crate::Instance;
use crate::backend::Machine;
use crate::ops::tiles;

const CLOCKS_PER_MICROSECOND: f64 = 1980.0;
/// What memory and the cache deliver to each multiprocessor.
const BYTES_PER_CLOCK: f64 = 10.0;
const CACHED_BYTES_PER_CLOCK: f64 = 55.0;
/// The products in a clock of a multiprocessor whose f64 is slow.
pub const SLOW_F64: f64 = 2.0;
/// A round of loads that nothing overlaps, in clocks.
const LATENCY: f64 = 1725.0;
/// The fixed cost of adding up a split, in clocks.
const SECOND_LAUNCH: f64 = 3700.0;

/// How fast one block goes, in its multiprocessor's clocks.
pub struct Pace {
    /// The clocks that it keeps the multiprocessor busy for each slab, and once for its result.
    pub slab: f64,
    pub finish: f64,
    /// The blocks that share a multiprocessor.
    pub resident: f64,
    /// The slabs that it has on their way at once.
    pub ahead: f64,
    /// What it reads from the cache for each slab, where that can be its limit.
    pub cached_bytes: f64,
    /// The share of memory's time in which the cache is being filled, and delivers nothing.
    pub filling: f64,
}

impl Pace {
    /// One block at a time, with one slab on its way.
    pub const ALONE: Self =
        Self { slab: 0.0, finish: 0.0, resident: 1.0, ahead: 1.0, cached_bytes: 0.0, filling: 0.0 };

    pub fn tiled(instance: &Instance, tiling: &tiled::Tiling, machine: &Machine) -> Self {
        let [rows, columns, slab] = tiling.tile.map(|length| length as f64);
        let products_per_clock = match (instance.family().1, instance.types()) {
            ("mma", [_, "tf32"]) => 600.0,
            ("mma", _) if machine.has_fast_f64 => 203.0,
            ("fma", ["f64"]) if machine.has_fast_f64 => 64.0,
            ("fma", [dtype]) if *dtype != "f64" => 115.0,
            // These are not measured. They are the plain rates times the ratios of AMD's peaks.
            ("mfma", ["f64"]) => 128.0,
            ("mfma", ["f32"]) => 230.0,
            ("mfma", _) => 920.0,
            ("rdna3" | "rdna4", _) => 460.0,
            _ => SLOW_F64,
        };
        let reads = rows / tiling.vector[0] as f64 + columns / tiling.vector[1] as f64;
        let fragments = rows * tiling.waves[1] as f64 + columns * tiling.waves[0] as f64;
        let fitting = machine.shared_bytes.map_or(usize::MAX, |all| all / instance.shared_bytes);
        Self {
            slab: slab * (rows * columns / products_per_clock + 0.073 * reads + 0.034 * fragments),
            // Nothing overlaps the first slab's way in.
            finish: 0.43 * rows * columns + 13.0 * slab,
            resident: tiling.resident.min(fitting) as f64,
            ..Self::ALONE
        }
    }

    pub fn boxes(product: &Product, division: &Division) -> Self {
        let [rows, columns, _] = division.tile.map(|length| length as f64);
        let [down, across] = division.cluster.map(|blocks| blocks as f64);
        let (mut loading, mut cached_bytes) = (0.0, 0.0);
        for (side, sharers) in [across, down].into_iter().enumerate() {
            let (factor, lines) = (product.factors[side], division.tile[side] as f64 / sharers);
            // The copy engine is slower over a line that is out of bounds than over one it loads.
            loading += 0.15 * lines + 4.0 * (lines - factor.lengths[0] as f64 / sharers).max(0.0);
            // A line that starts within one of the cache's reads two of them.
            let pitch = factor.strides[usize::from(!division.along_depth[side])] as usize;
            let is_aligned = (pitch * factor.element_bytes).is_multiple_of(Slab::LINE_BYTES);
            cached_bytes += lines * if is_aligned { 128.0 } else { 256.0 };
        }
        let in_step = if down * across > 2.0 { 1.03 } else { 1.0 };
        let storing = if product.output_map(1).is_some() { 0.08 } else { 0.2 };
        Self {
            slab: in_step * (rows * columns / 27.0).max(2.3 * (rows + columns)) + loading,
            finish: storing * rows * columns + 500.0 * (down * across - 1.0),
            ahead: 16.0,
            cached_bytes,
            ..Self::ALONE
        }
    }

    pub fn asynchronous(tiling: &gemm_async::Tiling) -> Self {
        let [rows, columns] = tiling.tile.map(|length| length as f64);
        Self {
            slab: rows * columns / 22.0 + (rows + columns) * (9.0 / tiling.vector as f64),
            finish: 0.2 * rows * columns,
            resident: tiling.resident as f64,
            ahead: tiling.stages as f64,
            ..Self::ALONE
        }
    }

    pub fn split(tiling: &gemm_split::Tiling) -> Self {
        let slab = if tiling.vector == 1 { 6500.0 } else { 4900.0 };
        Self { slab, finish: 3000.0, ahead: 16.0, ..Self::ALONE }
    }

    pub fn vector(tiling: &gemm_vector::Tiling, element_bytes: usize, is_coalesced: bool) -> Self {
        // Each column reads the whole matrix again, at best from the cache.
        let bytes = (tiling.tile()[0] * tiling.tile()[1] * element_bytes) as f64;
        Self {
            slab: bytes / if is_coalesced { 30.0 } else { 4.0 },
            finish: 200.0,
            resident: 6.0,
            ..Self::ALONE
        }
    }

    pub fn outer(tiling: &gemm_outer::Tiling) -> Self {
        let entries = (tiling.block().tile[0] * tiling.block().tile[1]) as f64;
        Self { slab: 0.08 * entries, finish: 0.2 * entries, resident: 6.0, ..Self::ALONE }
    }
}

/// The cheapest of `chunks` for `division`, and its time in microseconds, unless that is over
/// `limit`. The deepest chunk comes first.
pub fn best_split(
    size: &Size,
    (division, pace): (Division, &Pace),
    chunks: impl Iterator<Item = i64>,
    machine: &Machine,
    limit: f64,
) -> Option<(f64, Division)> {
    let Division { tile, cluster, .. } = division;
    let ([down, across], blocks) = (size.tiles(&division), cluster[0] * cluster[1]);
    let (whole_parts, at_once) =
        ((size.members() * down * across) as f64, clusters(machine, blocks) as f64);
    let moving = moving(size, machine);
    // However it is split, every slab is multiplied and memory is read.
    let least = moving.max(whole_parts / at_once * tiles(size.depth, tile[2]) as f64 * pace.slab);

    let (mut best, mut lowest) = (None, limit);
    for chunk in chunks {
        let splits = size.splits(chunk);
        let (parts, slabs) = (whole_parts * splits as f64, (chunk / tile[2] as i64) as f64);
        let summing = summing(size, splits, machine);
        if (least + summing) / CLOCKS_PER_MICROSECOND > lowest {
            break;
        }
        let each = (parts / at_once).ceil();
        let reading = parts * blocks as f64 * slabs * pace.cached_bytes
            / CACHED_BYTES_PER_CLOCK
            / machine.multiprocessors as f64;
        let busy =
            (each * slabs * pace.slab).max(reading + pace.filling * moving) + each * pace.finish;
        let waiting =
            (each / pace.resident).ceil() * slabs * (LATENCY + 0.84 * pace.slab) / pace.ahead;
        // The cube root is slow, and its result is at least the largest term.
        if (busy.max(waiting) + summing) / CLOCKS_PER_MICROSECOND > lowest {
            continue;
        }
        let time = overall(size, splits, [busy, waiting], machine);
        if time < lowest || (best.is_none() && time == lowest) {
            (best, lowest) = (Some((time, Division { chunk, ..division })), time);
        }
    }
    best
}

/// The clocks that memory takes over the factors and the result.
fn moving(size: &Size, machine: &Machine) -> f64 {
    let bytes = (size.read + size.len() as f64) * size.dtype.bytes() as f64;
    bytes / (BYTES_PER_CLOCK * machine.multiprocessors as f64)
}

/// The time in microseconds of a launch that keeps each multiprocessor `busy` and `waiting` for
/// those clocks, with that of adding up its `splits`.
pub fn overall(size: &Size, splits: i64, [busy, waiting]: [f64; 2], machine: &Machine) -> f64 {
    let clocks = (busy.powi(3) + waiting.powi(3) + moving(size, machine).powi(3)).cbrt();
    (clocks + summing(size, splits, machine)) / CLOCKS_PER_MICROSECOND
}

/// The clocks of the launch that adds up that many parts.
fn summing(size: &Size, splits: i64, machine: &Machine) -> f64 {
    if splits == 1 {
        return 0.0;
    }
    let bytes_per_clock = BYTES_PER_CLOCK * machine.multiprocessors as f64;
    SECOND_LAUNCH + 10.0 * splits as f64 + size.workspace_bytes(splits) as f64 / bytes_per_clock
}

/// The rounds of loads that adding up the parts takes.
pub fn of_summing(size: &Size, splits: i64, tiling: &gemm_sum::Tiling, machine: &Machine) -> f64 {
    let threads = size.len() as f64 / tiling.lines as f64;
    (threads / (1024 * machine.multiprocessors) as f64).ceil() * tiles(splits, tiling.parts) as f64
}
