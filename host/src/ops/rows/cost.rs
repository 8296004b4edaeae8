//! The time of a schedule. The constants are fitted to an H100, and times are in its cycles.
//!
//! A wave of blocks takes about as long as the slowest of four things: DRAM, issuing its instructions,
//! the L1, and the latency of one block from start to end.

use tilekit_kernels::arch::SECTOR_BYTES;

use super::Schedule;
use super::spread::Layout;
use crate::ops::cost::tiles;
use crate::plan::Card;

/// What a kernel does.
pub struct Work {
    /// The operands that have an element for each of the input's, and those that may broadcast.
    pub whole: &'static [usize],
    pub broadcast: &'static [usize],
    /// Whether it goes over the input again, to write a result for each element.
    pub rewrites: bool,
    /// A thread's instructions for each element, as it reduces and as it writes.
    pub per_element: [f64; 2],
    /// The times that a row's threads combine their values.
    pub reductions: f64,
}

/// What one multiprocessor moves to or from DRAM in a cycle, and the instructions that it issues.
const BYTES_PER_CYCLE: f64 = 13.2;
const ISSUED_PER_CYCLE: f64 = 128.0;
const LINE_BYTES: f64 = 128.0;
const WARP: usize = 32;

/// What a later pass finds in the L2.
const CACHED_BYTES: f64 = 11e6;
/// What a byte costs beside one of the input: around a tile's pieces, in the rest of a sector that a
/// store covers in part, and in a weight that the L2 cannot hold.
const SCATTERED: f64 = 0.35;
const PART_OF_SECTOR: f64 = 0.5;
const UNCACHED_WEIGHT: f64 = 1.2;
/// How much slower the stores of long blocks are. They drift apart, and lose DRAM's open pages.
const DRIFT: f64 = 0.6;

/// Cycles: of a launch, of starting a block, and of a load from DRAM, a prefetched one and that of a
/// partial result.
const LAUNCH: f64 = 1800.0;
const BLOCK: f64 = 860.0;
const LOAD: f64 = 950.0;
const PREFETCHED_LOAD: f64 = 210.0;
const PARTIAL_LOAD: f64 = 440.0;
/// The cycles of a block's latency for each instruction of a thread, beside those of issuing them.
const DEPENDENT: f64 = 1.6;
/// The share of a last, partial wave that does not overlap the one before.
const TAIL: f64 = 0.6;

/// A thread's instructions: to start, and more for each of its rows.
const START: [f64; 2] = [100.0, 15.0];
/// To move a tile, and more for each access, and more for each where it has several rows.
const ACCESS: [f64; 3] = [27.0, 7.8, 1.2];
/// To divide a position among several axes, and to apply a weight or a bias to an element.
const DIVISION: f64 = 16.0;
const AFFINE: f64 = 1.4;
/// For each row: to reduce a tile, for a step of combining, and to take in a partial result.
const ROW: f64 = 6.1;
const COMBINE: f64 = 2.1;
const PARTIAL: f64 = 130.0;
/// The lines of the L1 that a partial result takes.
const PARTIAL_LINES: f64 = 2.1;

/// One launch.
#[derive(Default)]
struct Pass {
    chunks: i64,
    /// The instructions of a thread, and the cycles that it waits for loads.
    instructions: f64,
    waiting: f64,
    /// As multiples of the input: what is read from DRAM, what is written, and what goes through the L1.
    reads: f64,
    writes: f64,
    accesses: f64,
    /// The other lines that a block takes from the L1.
    lines: f64,
}

/// What the schedules with one arrangement of threads share.
pub struct Model {
    multiprocessors: f64,
    at_once: f64,
    bytes: f64,
    /// The operands with an element for each of the input's that are read, and that are written.
    reads: f64,
    writes: f64,
    /// Those that broadcast, and vary along a row; and what they add to `reads`.
    weights: f64,
    weight_reads: f64,
    /// How many times its bytes a tile costs in DRAM, a store costs, and an access takes of lines.
    scattering: f64,
    partial_sectors: f64,
    lines: f64,
    /// A thread's instructions: to start, to combine, and to load, reduce and write a tile.
    start: f64,
    combine: f64,
    load: f64,
    reduce: f64,
    write: f64,
}

/// The share of that many `bytes` that has left the L2.
fn missed(bytes: f64) -> f64 {
    1.0 - (CACHED_BYTES / bytes.max(1.0)).min(1.0)
}

impl Model {
    pub fn new(schedule: &Schedule<'_>, layout: &Layout, card: &Card) -> Self {
        let &Schedule { matrix, tiling, work, threads, is_column_major, .. } = schedule;
        let [rows, columns] = matrix.lengths().map(|length| length.max(1) as f64);
        let given = |parity| {
            let is_given = |&&nth: &&usize| nth % 2 == parity && matrix.desc(nth).is_some();
            work.whole.iter().filter(is_given).count() as f64
        };
        let varying = work.broadcast.iter().filter(|&&nth| !matrix.is_constant_in_rows(nth));
        let weights = varying.clone().count() as f64;
        let weight_bytes =
            varying.filter_map(|&nth| matrix.desc(nth)).map(|it| it.span().end - it.span().start);
        let weight_bytes = weight_bytes.sum::<i64>() as f64 * layout.element_bytes;

        // The rows and the columns that one access of a warp reaches.
        let (width, fast) = ([tiling.cross_vector, tiling.vector], usize::from(!is_column_major));
        let (mut warp, lanes) = (width, threads[fast].min(WARP));
        (warp[fast], warp[1 - fast]) = (width[fast] * lanes, width[1 - fast] * WARP / lanes);

        let (own_rows, elements) =
            (tiling.slice_rows as f64, (tiling.slice_rows * tiling.slice_columns) as f64);
        let runs =
            [tiling.slice_rows / width[0], tiling.slice_columns / width[1]].map(|it| it as f64);
        let dividing =
            |side: usize| if layout.axes[side].len() > 1 { DIVISION * runs[side] } else { 0.0 };
        let access = ACCESS[1] + if runs[0] > 1.0 { ACCESS[2] } else { 0.0 };
        let load = ACCESS[0] + access * runs[0] * runs[1] + dividing(1);
        // Down a column, each thread reads the values of all the waves.
        let waves = if is_column_major { threads[1].min(tiling.threads / WARP) } else { 0 };
        Self {
            multiprocessors: card.multiprocessors as f64,
            at_once: (card.multiprocessors * tiling.resident) as f64,
            bytes: rows * columns * layout.element_bytes,
            reads: given(0),
            writes: given(1),
            weights,
            weight_reads: weights * UNCACHED_WEIGHT * missed(weight_bytes)
                / rows.min(schedule.tile()[0] as f64),
            scattering: 1.0 + SCATTERED * (layout.spread(schedule.tile(), 64.0, 16.0) - 1.0),
            partial_sectors: 1.0
                + PART_OF_SECTOR * (layout.spread(warp, SECTOR_BYTES as f64, 0.0) - 1.0),
            lines: layout.spread(warp, LINE_BYTES, 0.0),
            start: START[0] + START[1] * own_rows + 2.0 * dividing(0),
            combine: work.reductions
                * COMBINE
                * own_rows
                * (threads[1].ilog2() as usize + waves) as f64,
            load: load * given(0),
            reduce: elements * work.per_element[0] + own_rows * ROW,
            write: load * (given(1) + weights)
                + elements * (work.per_element[1] + AFFINE * weights),
        }
    }

    /// The time, as the bytes that the card moves in it.
    pub fn cost(&self, schedule: &Schedule<'_>) -> f64 {
        let steps = schedule.steps(schedule.chunks);
        let first = Pass {
            chunks: schedule.chunks,
            instructions: self.start + self.combine + steps * (self.load + self.reduce),
            waiting: steps * schedule.load_latency(schedule.chunks),
            reads: self.reads,
            accesses: self.reads,
            ..Pass::default()
        };
        let cycles = match (schedule.partials() > 1, schedule.work.rewrites) {
            (false, false) => self.cycles(schedule, &first),
            (false, true) => self.cycles(schedule, &self.rewriting(schedule, first)),
            (true, false) => self.cycles(schedule, &first) + self.combining(schedule),
            (true, true) => {
                let middle = schedule.last_chunks.map_or(0.0, |_| self.combining(schedule));
                self.cycles(schedule, &first) + middle + self.cycles(schedule, &self.last(schedule))
            }
        };
        cycles * BYTES_PER_CYCLE * self.multiprocessors
    }

    /// The `first` pass, with a second in the same launch.
    fn rewriting(&self, schedule: &Schedule<'_>, first: Pass) -> Pass {
        let (steps, size) = (schedule.steps(1), schedule.matrix.element_bytes());
        let again = (steps - 1.0 - schedule.tiling.kept_tiles(size as usize) as f64).max(0.0);
        let block = schedule.tile()[0] as f64 * (schedule.matrix.lengths()[1] * size) as f64;
        let footprint = self.reads * self.bytes.min(self.at_once * block) * again / steps;
        Pass {
            instructions: first.instructions + steps * self.write + (steps - 1.0) * self.load,
            waiting: first.waiting * (1.0 + again / steps),
            reads: self.reads * (1.0 + again / steps * missed(footprint)) + self.weight_reads,
            writes: self.writes,
            accesses: self.reads * (2.0 - 1.0 / steps) + self.writes + self.weights,
            ..first
        }
    }

    /// The launch that writes, after those that find partial results.
    fn last(&self, schedule: &Schedule<'_>) -> Pass {
        let chunks = schedule.last_chunks.unwrap_or(schedule.chunks);
        let (steps, own_rows) = (schedule.steps(chunks), schedule.tiling.slice_rows as f64);
        let (partials, combine, lines) = match schedule.last_chunks {
            Some(_) => (1.0, 0.0, 0.0),
            None => {
                let each = tiles(schedule.partials(), schedule.threads[1]) as f64;
                (each, self.combine, each * PARTIAL_LINES * schedule.tile()[0] as f64)
            }
        };
        let latency = schedule.last_chunks.map_or(LOAD, |chunks| schedule.load_latency(chunks));
        Pass {
            chunks,
            instructions: self.start
                + combine
                + partials * own_rows * PARTIAL
                + steps * (self.load + self.write),
            waiting: steps * latency + partials * PARTIAL_LOAD,
            reads: self.reads * missed(self.reads * self.bytes) + self.weight_reads,
            writes: self.writes,
            accesses: self.reads + self.writes + self.weights,
            lines,
        }
    }

    /// The cycles of a launch that only combines partial results.
    fn combining(&self, schedule: &Schedule<'_>) -> f64 {
        let bytes = schedule.matrix.lengths()[0] as f64 * schedule.chunks as f64 * LINE_BYTES;
        let each = tiles(schedule.partials(), schedule.tiling.threads) as f64;
        LAUNCH + each * PARTIAL_LOAD + bytes / (BYTES_PER_CYCLE * self.multiprocessors)
    }

    fn cycles(&self, schedule: &Schedule<'_>, pass: &Pass) -> f64 {
        let rows = schedule.matrix.lengths()[0].max(1);
        let blocks = tiles(rows, schedule.tile()[0]) as f64 * pass.chunks as f64;
        let drift = 1.0 + DRIFT * (1.0 - 1.0 / schedule.steps(pass.chunks).sqrt());
        // These are of one block.
        let bytes = self.bytes / blocks;
        let moved =
            bytes * self.scattering * (pass.reads + pass.writes * self.partial_sectors * drift);
        let issue = pass.instructions * schedule.tiling.threads as f64 / ISSUED_PER_CYCLE;
        let l1 = pass.accesses * bytes * self.lines / LINE_BYTES + pass.lines;
        let latency = BLOCK + pass.waiting + DEPENDENT * pass.instructions + issue;

        let wave = |blocks: f64| {
            let each = blocks / self.multiprocessors;
            let limits =
                [moved * each / BYTES_PER_CYCLE, issue * each.ceil(), l1 * each.ceil(), latency];
            if blocks > 0.0 {
                limits.map(|it| it.powi(5)).iter().sum::<f64>().powf(0.2)
            } else {
                0.0
            }
        };
        if blocks < self.at_once {
            return LAUNCH + wave(blocks);
        }
        let (whole, rest) = ((blocks / self.at_once).floor(), blocks % self.at_once);
        LAUNCH
            + wave(self.at_once) * (whole + (1.0 - TAIL) * rest / self.at_once)
            + TAIL * wave(rest)
    }
}

impl Schedule<'_> {
    /// The mean of the tiles in each of that many `chunks`.
    fn steps(&self, chunks: i64) -> f64 {
        tiles(self.matrix.lengths()[1].max(1), self.tile()[1]) as f64 / chunks as f64
    }

    fn load_latency(&self, chunks: i64) -> f64 {
        if self.prefetches(chunks) { PREFETCHED_LOAD } else { LOAD }
    }
}
