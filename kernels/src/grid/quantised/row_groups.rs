//! The tile scheduler of a product whose rows are in groups, with sizes that only the device has.

use core::hint::cold_path;
use core::num::Wrapping;
use core::ops::Range;

use crate::arch::Gpu;
use crate::collective::{lane, scan_wave};
use crate::grid::indexing::index_list::Report;
use crate::grid::indexing::index_table::IndexTable;
use crate::layout::{Divisor, I32};

/// The rows of tiles in a raster group. They are taken column by column, so that blocks share their weights in L2.
const RASTER_HEIGHT: u32 = 8;

/// The work tiles, which are numbered group by group.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct RowGroups {
    /// If they are left out, all the rows are one group.
    pub sizes: IndexTable,
    pub count: u32,
    /// Those of the activations.
    pub rows: u32,
    /// The work tiles in each row of them.
    pub columns: Divisor<I32>,
    /// Where a size goes that is negative, or passes the last row. Its group is then empty, or ends there.
    pub report: Report,
}

/// A work tile.
pub(super) struct GroupTile {
    pub group: i32,
    /// From its first row to the end of its group.
    pub rows: Range<i32>,
    /// Counted in tiles.
    pub column: u32,
}

/// How far a search has come: a group, with the rows and the rows of tiles before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    group: u32,
    row: u32,
    tile: u32,
}

impl RowGroups {
    /// The work tile of that `number`, if tiles have that `height`. A cursor's numbers must not fall. Every lane must call it.
    #[inline]
    pub(super) fn find(
        &self,
        gpu: impl Gpu,
        cursor: &mut Cursor,
        number: u32,
        height: u32,
    ) -> Option<GroupTile> {
        let (tile, columns) =
            (self.columns.divide(Wrapping(number as i32)).0.0 as u32, self.columns.get().0 as u32);
        let (first, end) = match self.sizes.is_given() {
            true => self.group_of(gpu, cursor, tile, height)?,
            false => {
                (tile < self.rows.div_ceil(height)).then_some((Cursor::default(), self.rows))?
            }
        };
        let above = (tile - first.tile) / RASTER_HEIGHT * RASTER_HEIGHT;
        let within = number - (first.tile + above) * columns;
        let down = ((end - first.row).div_ceil(height) - above).clamp(1, RASTER_HEIGHT);
        let row = first.row + (above + within % down) * height;
        Some(GroupTile {
            group: first.group as i32,
            rows: row as i32..end as i32,
            column: within / down,
        })
    }

    /// The start of the group that has that row of tiles, and its end. Each lane looks at one group at a time.
    #[inline]
    fn group_of(
        &self,
        gpu: impl Gpu,
        cursor: &mut Cursor,
        tile: u32,
        height: u32,
    ) -> Option<(Cursor, u32)> {
        let (lane, plus) = (lane(gpu), |a: u32, b: u32| (a + b).min(self.rows));
        while cursor.group < self.count {
            let group = cursor.group + lane;
            let size = if group < self.count { self.sizes.read(gpu, group as i32, 0) } else { 0 };
            let end =
                plus(cursor.row, scan_wave(gpu, size.clamp(0, self.rows.into()) as u32, plus));
            let before = gpu.shuffle(end, lane.saturating_sub(1));
            let start = if lane == 0 { cursor.row } else { before };
            if size != i64::from(end - start) && self.report.address != 0 {
                cold_path();
                self.report.send(gpu, size, (self.rows - start + 1).into());
            }

            let tiles = (end - start).div_ceil(height);
            let end_tile = cursor.tile + scan_wave(gpu, tiles, |a, b| a + b);
            let (later, last) = (gpu.ballot(tile < end_tile), gpu.lanes() - 1);
            if later != 0 {
                let nth = later.trailing_zeros();
                let [row, tile, end] =
                    [start, end_tile - tiles, end].map(|own| gpu.shuffle(own, nth));
                *cursor = Cursor { group: cursor.group + nth, row, tile };
                return Some((*cursor, end));
            }
            let [row, tile] = [end, end_tile].map(|own| gpu.shuffle(own, last));
            *cursor = Cursor { group: cursor.group + gpu.lanes(), row, tile };
        }
        None
    }
}
