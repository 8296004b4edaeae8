//! The candidates of the kernels that transpose tiles through shared memory.

use tilekit_kernels::grid::{
    Tiles, copy_realigned as realigned, copy_skewed as skewed, copy_transpose as aligned,
};
use tilekit_kernels::layout::{Divisor, Strided};

use super::problem::{Axis, NO_VECTORS, Transfer};
use crate::ops::axes::volume;
use crate::ops::cost::{tiles, waste};
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Index, Refusal};

/// The most of a source row that the skewed kernel reads before it moves down.
const RASTER_GROUP_BYTES: usize = 8192;

const SAME_AXIS: &str = "both sides run along the same axis";

impl Transfer {
    pub(super) fn transposed<I: Index>(
        &self,
        tiling: &aligned::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let [rows, columns] = self
            .as_matrix(|rows, columns, _| volume(rows) < volume(columns).min(256))
            .ok_or(SAME_AXIS)?;
        let (lengths, tile) = ([volume(&columns), volume(&rows)], [tiling.tile[1], tiling.tile[0]]);
        let orders = [[&columns[..], &rows].concat(), [&rows[..], &columns].concat()];
        require(
            lengths.iter().all(|length| length % tiling.vector as i64 == 0)
                && self.vectorises([&orders[0], &orders[1]], [tiling.vector; 2]),
            NO_VECTORS,
        )?;
        let idle = waste(lengths[0], tile[0]) * waste(lengths[1], tile[1]) - 1.0;
        let memory = 1.02
            + 0.05 * idle
            + self.scattered_reads(&columns)
            + self.split_sectors(&rows, tile[1]);
        let is_cut = tile[1] * self.destination.dtype.bytes() < 128 && lengths[1] > tile[1] as i64;
        let memory = memory + if is_cut { self.short_tile_rows(tile[1]) } else { 0.0 };
        let cost = self.cost(memory + self.short_tile_rows(tile[0]), 10.0 * (1.0 + idle));
        context.within(cost)?;

        let args = aligned::Args::<(), (), I> {
            source: self.source.view([self.reads(&rows), self.reads(&columns)]),
            destination: self.destination.view([self.writes(&columns), self.writes(&rows)]),
            tiles: Tiles::new(lengths, tile).ok_or(TOO_MANY_BLOCKS)?,
            conversion: self.conversion,
        };
        let launch = launch!(context, args.tiles, args: source, destination);
        Ok(Candidate::new(cost, [launch]))
    }

    pub(super) fn skewed<I: Index>(
        &self,
        tiling: &skewed::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        // Each end of a column cuts a sector, so these rows grow longer.
        let contiguous = |rows: &[Axis], _: &[Axis], next: &Axis| {
            next.destination == volume(rows) && volume(rows) < 1024
        };
        let [rows, columns] = self.as_matrix(contiguous).ok_or(SAME_AXIS)?;
        require(rows[0].destination == 1, "the destination is not contiguous along any axis")?;
        let lengths = [volume(&columns), volume(&rows) + tiling.skew() as i64 - 1];
        let tile = [tiling.tile[1], tiling.tile[0]];
        let work = waste(lengths[0], tile[0]) * waste(lengths[1], tile[1]) * lengths[1] as f64
            / volume(&rows) as f64;
        let memory = 1.08 + self.scattered_reads(&columns) + self.split_sectors(&rows, usize::MAX);
        let cost = self.cost(memory + self.short_tile_rows(tile[0]), 27.0 * work);
        context.within(cost)?;

        let group = self.group_columns(lengths[0], tile[0]);
        let counts = [tiles(lengths[0], group), lengths[1], group as i64];
        let args = skewed::Args::<(), (), I> {
            source: self.source.view([self.reads(&rows), self.reads(&columns)]),
            destination: self.destination.view(self.writes(&columns)),
            rows: I::of(volume(&rows)),
            tiles: Tiles::new(counts, [1, tile[1], tile[0]]).ok_or(TOO_MANY_BLOCKS)?,
            group_columns: I::of(group as i64),
            conversion: self.conversion,
        };
        let launch = launch!(context, args.tiles, args: source, destination);
        Ok(Candidate::new(cost, [launch]))
    }

    pub(super) fn realigned<I: Index>(
        &self,
        tiling: &realigned::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let across = self.fastest_read().filter(|&axis| axis > 0).ok_or(SAME_AXIS)?;
        let mut others = self.axes.clone();
        let (column, row) = (others.remove(across), others.remove(0));
        require(
            (column.source, row.destination) == (1, 1)
                && self.axes.iter().all(|axis| axis.source > 0),
            "it needs each side contiguous along one axis, and no stride to be negative",
        )?;
        require(self.has_dense_source, "the source has gaps")?;
        let (vector, [height, most]) = (tiling.vector as i64, tiling.tile);
        let width = tiles(column.length, tiles(column.length, most) as usize);
        let (vectors, slid) =
            (tiles(width + vector - 1, tiling.vector), row.length + tiling.skew() as i64 - 1);
        // Eight lanes read shared memory a vector of rows apart.
        let conflicts = (1 << (row.source | 8).trailing_zeros()) as f64;
        let work = waste(slid, height) * slid as f64 / row.length as f64;
        let overfetch = (vectors * vector) as f64 / width as f64;
        let instructions =
            work * (4.0 + conflicts + 200.0 / width as f64) * waste(width, tiling.threads / 8);
        let memory = 1.07 + 0.03 * overfetch + self.split_sectors(&[row], usize::MAX);
        let cost = self.cost(memory, instructions);
        context.within(cost)?;

        let group = self.group_columns(column.length, width as usize);
        let counts = [volume(&others), tiles(column.length, group), slid, group as i64];
        let args = realigned::Args::<(), I> {
            source: self.source.view(self.reads(&others)),
            destination: self.destination.view(self.writes(&others)),
            matrix: Strided::new([row.length, column.length], [row.source, column.destination]),
            span: I::of(self.reach(|axis| axis.source) + 1),
            tiles: Tiles::new(counts, [1, 1, height, width as usize]).ok_or(TOO_MANY_BLOCKS)?,
            group_columns: I::of(group as i64),
            width: I::of(width),
            vectors: Divisor::new(vectors),
        };
        Ok(Candidate::new(cost, [launch!(context, args.tiles, args: source, destination)]))
    }

    /// The columns of a raster group, in whole tiles of that `width`.
    fn group_columns(&self, columns: i64, width: usize) -> usize {
        let groups = (columns as usize * self.source.dtype.bytes()).div_ceil(RASTER_GROUP_BYTES);
        (columns as usize).div_ceil(groups).next_multiple_of(width)
    }

    /// The cost of accesses in pieces as short as a tile's `columns`.
    fn short_tile_rows(&self, columns: usize) -> f64 {
        4.0 / (columns * self.source.dtype.bytes()) as f64
    }

    /// Divides the axes into rows, which start with the destination's fastest, and columns, which
    /// start with the source's. Each list has its fastest axis first. The rows take the
    /// destination's next axis only if `may_follow` allows.
    fn as_matrix(
        &self,
        may_follow: impl Fn(&[Axis], &[Axis], &Axis) -> bool,
    ) -> Option<[Vec<Axis>; 2]> {
        /// Columns that are this long read whole cache lines.
        const ENOUGH_COLUMNS: i64 = 48;
        let mut rest = self.axes.clone();
        let mut columns = vec![rest.remove(self.fastest_read().filter(|&axis| axis > 0)?)];
        let mut rows = vec![rest.remove(0)];
        while !rest.is_empty() {
            let next = (0..rest.len()).min_by_key(|&axis| rest[axis].source.abs())?;
            // When both want the same axis, the shorter has it. The last axis of all goes to the
            // columns if they are short, to fill the tiles.
            let columns_need = (next == 0 || rest.len() == 1)
                && volume(&columns) < ENOUGH_COLUMNS.min(volume(&rows));
            if !columns_need && may_follow(&rows, &columns, &rest[0]) {
                rows.push(rest.remove(0));
            } else {
                columns.push(rest.remove(next));
            }
        }
        Some([rows, columns])
    }
}
