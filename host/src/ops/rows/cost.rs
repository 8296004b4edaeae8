//! The time of a schedule, as the bytes that an H100 moves in it.

use tilekit_kernels::arch::SECTOR_BYTES;
use tilekit_kernels::grid::chunks::Tiling;

use super::matrix::Own;
use super::{Matrix, Schedule};
use crate::ops::cost::{overlapped, tiles, waste};
use crate::plan::Card;

/// What a kernel does.
pub struct Work {
    /// The operands that have an element for each of the input's, and those that may broadcast.
    pub whole: &'static [usize],
    pub broadcast: &'static [usize],
    /// Whether it goes over the input again, to write a result for each element.
    pub rewrites: bool,
    /// A thread's instructions for each element, and for each of its rows in each tile.
    pub per_element: f64,
    pub per_row: f64,
    /// The times that a row's threads combine their values.
    pub reductions: f64,
}

/// The loads that a multiprocessor keeps in flight to hide the latency of memory.
const BYTES_IN_FLIGHT: f64 = 32e3;
/// What a later pass finds in the L2, and what reading it there costs for each byte.
const CACHED_BYTES: f64 = 24e6;
const CACHED_COST: f64 = 0.2;
/// One more launch.
const LAUNCH: f64 = 6e6;
/// A thread's instructions: to start, for an access, and to divide a position among several axes.
const START: f64 = 300.0;
const ACCESS: f64 = 5.0;
const DIVISION: f64 = 14.0;
/// The instructions that a multiprocessor issues while its L1 serves one line.
const LINE: f64 = 128.0;
const LINE_BYTES: f64 = 128.0;
const WARP: usize = 32;

pub struct Model<'a> {
    work: &'a Work,
    lengths: [i64; 2],
    /// Those of the input, with strides in bytes.
    axes: [Own; 2],
    element_bytes: f64,
    /// The operands that are read, and those that are written, with an element for each of the input's.
    reads: f64,
    writes: f64,
    multiprocessors: f64,
    resident: usize,
}

impl<'a> Model<'a> {
    pub fn new(matrix: &Matrix, tiling: &Tiling, work: &'a Work, card: &Card) -> Self {
        let bytes = matrix.desc(0).map_or(1, |x| x.dtype().bytes()) as i64;
        let given = |parity| {
            work.whole
                .iter()
                .filter(|&&nth| nth % 2 == parity && matrix.desc(nth).is_some())
                .count()
        };
        Self {
            work,
            lengths: matrix.lengths().map(|length| length.max(1)),
            axes: matrix
                .axes(0)
                .map(|axes| axes.iter().map(|it| (it.0, it.1.abs() * bytes)).collect()),
            element_bytes: bytes as f64,
            reads: given(0) as f64,
            writes: given(1) as f64,
            multiprocessors: card.multiprocessors as f64,
            resident: tiling.resident,
        }
    }

    pub fn blocks_at_once(&self) -> i64 {
        (self.multiprocessors as usize * self.resident) as i64
    }

    pub fn dump(&self, s: &Schedule<'_>, name: &str) {
        if std::env::var("TK_SEED").is_err() {
            return;
        }
        let [w, _] = self.warp(s);
        println!(
            "{{\"f\":\"{name}\",\"len\":{:?},\"eb\":{},\"threads\":{:?},\"slice\":{:?},\"width\":{:?},\"res\":{},\"cm\":{},\"chunks\":{},\"chunk\":{},\"batch\":{},\"sharing\":{},\"middle\":{},\"axes\":{:?},\"s64\":{},\"s128\":{},\"s32\":{},\"wsec\":{},\"wline\":{},\"pe\":{}}}",
            self.lengths,
            self.element_bytes,
            s.threads,
            [s.tiling.slice_rows, s.tiling.slice_columns],
            [s.tiling.cross_vector, s.tiling.vector],
            self.resident,
            s.is_column_major,
            s.chunks,
            s.chunk(s.chunks),
            self.lengths[0],
            s.matrix.sharing,
            format!(
                "{},\"pf\":[{},{}],\"kept\":{}",
                s.last_chunks.unwrap_or(0),
                s.prefetches(s.chunks),
                s.prefetches(s.last_chunks.unwrap_or(s.chunks)),
                s.tiling.kept_tiles(self.element_bytes as usize)
            ),
            [self.axes[0].len(), self.axes[1].len()],
            self.spread(s.tile(), 64.0, 16.0),
            self.spread(s.tile(), 128.0, 0.0),
            self.spread(s.tile(), 32.0, 0.0),
            self.spread(w, 32.0, 0.0),
            self.spread(w, 128.0, 0.0),
            self.work.per_element
        );
    }

    pub fn cost(&self, schedule: &Schedule<'_>) -> f64 {
        let ([rows, columns], tile) = (self.lengths, schedule.tile());
        let bytes = rows as f64 * columns as f64 * self.element_bytes;
        let blocks = tiles(rows, tile[0]) as f64 * schedule.chunks as f64;
        let steps = (schedule.chunk(schedule.chunks) / tile[1] as i64) as f64;
        let is_split = schedule.partials() > 1;

        let at_once = self.blocks_at_once() as f64;
        let footprint =
            self.reads * bytes * if is_split { 1.0 } else { (at_once / blocks).min(1.0) };
        let footprint = (footprint - at_once * schedule.tiling.kept as f64 * 1024.0).max(1.0);
        let again = 1.0 - (1.0 - CACHED_COST) * (CACHED_BYTES / footprint).min(1.0);
        let is_reloaded = self.work.rewrites && (is_split || steps > 1.0);
        let reloads =
            if is_split { 1.0 } else { 1.0 - 1.0 / steps } * f64::from(u8::from(is_reloaded));

        // Neighbouring blocks share a piece of DRAM only if they run at much the same time.
        let [in_a_warp, width] = self.warp(schedule);
        let scattering = 1.0 + 0.5 * (self.spread(tile, 64.0, 16.0) - 1.0);
        let partial = 1.0 + 0.6 * (self.spread(in_a_warp, SECTOR_BYTES as f64, 0.0) - 1.0);
        let memory =
            bytes * scattering * (self.reads * (1.0 + reloads * again) + self.writes * partial);

        let passes = self.reads * (1.0 + reloads) + self.writes;
        let lines = self.spread(in_a_warp, LINE_BYTES, 0.0) * bytes / LINE_BYTES;
        let instructions =
            self.instructions(schedule, width, passes, blocks).max(LINE * passes * lines);

        // A wave of blocks takes as long as enough of them to hide the latency.
        let in_flight = bytes * self.reads / (blocks * steps);
        let enough = self.multiprocessors * (BYTES_IN_FLIGHT / in_flight).max(1.0);
        let wave =
            |blocks: f64| if blocks > 0.0 { (blocks.powi(3) + enough.powi(3)).cbrt() } else { 0.0 };
        let idling = ((blocks / at_once).floor() * wave(at_once) + wave(blocks % at_once)) / blocks;

        let launches = f64::from(u8::from(is_split) + u8::from(schedule.last_chunks.is_some()));
        let partials = if is_split {
            (rows * schedule.chunks) as f64 * 4.0 * SECTOR_BYTES as f64
        } else {
            0.0
        };
        let short = schedule.last_chunks.is_some_and(|it| schedule.prefetches(it));
        let many = if is_split && self.work.rewrites && schedule.last_chunks.is_none() {
            (schedule.partials() / schedule.threads[1] as i64) as f64 * 1e6
        } else {
            0.0
        };
        overlapped(memory * idling * if short { 0.93 } else { 1.0 }, instructions)
            + launches * LAUNCH
            + partials
            + many
    }

    /// The rows and the columns that one access of a warp reaches, and those of one thread's.
    fn warp(&self, schedule: &Schedule<'_>) -> [[usize; 2]; 2] {
        let width = [schedule.tiling.cross_vector, schedule.tiling.vector];
        let (fast, mut lanes) = (usize::from(!schedule.is_column_major), [0; 2]);
        lanes[fast] = schedule.threads[fast].min(WARP);
        lanes[1 - fast] = WARP / lanes[fast];
        [[0, 1].map(|side| lanes[side] * width[side]), width]
    }

    fn instructions(
        &self,
        schedule: &Schedule<'_>,
        width: [usize; 2],
        passes: f64,
        blocks: f64,
    ) -> f64 {
        let (Tiling { slice_rows, slice_columns, threads, .. }, tile) =
            (*schedule.tiling, schedule.tile());
        let lengths = self.lengths;
        let slots = (0..2).map(|side| lengths[side] as f64 * waste(lengths[side], tile[side]));
        let own = [slice_rows / width[0], slice_columns / width[1]].map(|count| count as f64);
        let divided: f64 =
            (0..2).filter(|&side| self.axes[side].len() > 1).map(|side| own[side]).sum();
        let per_tile = passes * (ACCESS * own[0] * own[1] + DIVISION * divided)
            + slice_rows as f64
                * (self.work.per_row + slice_columns as f64 * self.work.per_element);
        // Down a column, each thread reads the values of all the waves.
        let across = schedule.threads[1];
        let waves = if schedule.is_column_major { across.min(threads / WARP) } else { 0 };
        let combining = self.work.reductions * (3 * (across.ilog2() as usize + waves)) as f64;
        let per_block = START + slice_rows as f64 * (self.work.per_row + combining);
        slots.product::<f64>() / (slice_rows * slice_columns) as f64 * per_tile
            + blocks * threads as f64 * per_block
    }

    /// How many times its own bytes a box of the input takes in whole units of that many bytes, with
    /// `extra` more for each separate piece.
    fn spread(&self, counts: [usize; 2], unit: f64, extra: f64) -> f64 {
        let (mut axes, mut steps) = (Vec::new(), unit as i64);
        for (side, mut left) in counts.map(|count| count as f64).into_iter().enumerate() {
            for &(length, stride) in &self.axes[side] {
                let taken = left.min(length as f64);
                axes.push((taken, stride as f64));
                // The box starts at any multiple of this.
                steps |= if taken < length as f64 { stride * taken as i64 } else { 0 };
                left = (left / length as f64).max(1.0);
            }
        }
        axes.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (mut span, mut pieces, mut bytes) = (self.element_bytes, 1.0, self.element_bytes);
        for (count, stride) in axes {
            bytes *= count;
            if stride <= span.max(unit) {
                span += (count - 1.0) * stride;
            } else {
                (pieces, steps) = (pieces * count, steps | stride as i64);
            }
        }
        let alignment = (1 << steps.trailing_zeros()) as f64;
        (pieces * ((span / alignment).ceil() * alignment + unit - alignment + extra) / bytes)
            .max(1.0)
    }
}
