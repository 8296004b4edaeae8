//! The order of attention's work tiles.

use crate::grid::Grid;
use crate::layout::{Divisor, I32, Index};

/// A *unit* is a batch, a split of the keys and a head, and has some tiles of queries. Units go in sections
/// whose keys fit the L2 together. A section takes one tile of each of its units before the next of any.
///
/// Under a causal mask later tiles take longer. Sections run up and down them alternately, and the last one
/// down, so the work changes smoothly and ends with the shortest.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct QueryOrder {
    /// The launch.
    pub grid: Grid,
    pub(super) work_tiles: u32,
    query_tiles: I32,
    /// The work tiles of a whole section.
    section: Divisor<I32>,
    /// The units of a whole section, and of the last one.
    units: [Divisor<I32>; 2],
    last_section: I32,
    heads: Divisor<I32>,
    pub(super) splits: Divisor<I32>,
}

/// Which part of the problem a work tile is.
pub(super) struct WorkTile {
    pub batch: i32,
    pub split: i32,
    pub head: i32,
    pub query_tile: i32,
}

impl QueryOrder {
    /// With a block for each work tile, if there are not too many. All counts are positive.
    pub fn new([batch, splits, heads, query_tiles]: [i64; 4], section: i64) -> Option<Self> {
        let units = batch.checked_mul(splits)?.checked_mul(heads)?;
        let work_tiles = i32::try_from(units.checked_mul(query_tiles)?).ok()? as u32;
        let section = section.min(units);
        let last_section = (units - 1) / section;
        Some(Self {
            grid: Grid::new(work_tiles.into())?,
            work_tiles,
            query_tiles: I32::of(query_tiles),
            section: Divisor::new(section * query_tiles),
            units: [section, units - last_section * section].map(Divisor::new),
            last_section: I32::of(last_section),
            heads: Divisor::new(heads),
            splits: Divisor::new(splits),
        })
    }

    #[inline]
    pub(super) fn at(&self, number: u32) -> WorkTile {
        let (section, within) = self.section.divide(I32::of(number.into()));
        let (step, unit) = match section == self.last_section {
            false => self.units[0].divide(within),
            true => self.units[1].divide(within),
        };
        let descends = (self.last_section - section).0 & 1 == 0;
        let query_tile = if descends { self.query_tiles - I32::ONE - step } else { step };
        let (rest, head) = self.heads.divide(section * self.units[0].get() + unit);
        let (batch, split) = self.splits.divide(rest);
        WorkTile { batch: batch.0, split: split.0, head: head.0, query_tile: query_tile.0 }
    }
}
