//! The offer of the kernel that transposes tiles through shared memory.

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::copy_transpose::{Args, Tiling};
use tilekit_kernels::layout::Index;

use super::{Axis, Transfer};
use crate::Instance;
use crate::backend::Launch;
use crate::ops::choose::{Offer, TOO_MANY_BLOCKS, Verdict, require};
use crate::ops::waste;

fn volume(axes: &[Axis]) -> i64 {
    axes.iter().map(|axis| axis.length).product()
}

impl Transfer {
    pub(super) fn transposed<I: Index>(&self, instance: &'static Instance, tiling: &Tiling) -> Verdict {
        let [rows, columns] = self.as_matrix().ok_or("both sides run along the same axis")?;
        let reads = columns.iter().chain(&rows).map(Axis::read);
        let writes = rows.iter().chain(&columns).map(Axis::written);
        let lengths = [volume(&columns), volume(&rows)];
        require(
            lengths.iter().all(|length| length % tiling.vector as i64 == 0)
                && self.source.vectorises(reads, tiling.vector)
                && self.destination.vectorises(writes, tiling.vector),
            "its vectors need runs that are contiguous and aligned on both sides, in whole vectors",
        )?;
        let tile = [tiling.tile[1], tiling.tile[0]];
        let args = Args::<(), (), I> {
            source: self.source.view([self.reads(&rows), self.reads(&columns)]),
            destination: self.destination.view([self.writes(&columns), self.writes(&rows)]),
            tiles: Tiles::new(lengths, tile).ok_or(TOO_MANY_BLOCKS)?,
            conversion: self.conversion,
        };
        let launch = Launch::new(instance, args.tiles.grid, args, |args, tensors| {
            args.source.bind(tensors[0].address);
            args.destination.bind(tensors[1].address);
        });
        let waste = waste(lengths[0], tile[0]) * waste(lengths[1], tile[1]);
        let cost = waste.sqrt() * if tiling.vector == 1 { 1.4 } else { 1.03 };
        Ok(Offer { cost, launches: vec![launch] })
    }

    /// Deals the axes into rows, which start with the destination's fastest, and columns, which start
    /// with the source's. Each list has its fastest axis first.
    fn as_matrix(&self) -> Option<[Vec<Axis>; 2]> {
        /// Rows that are this long waste little in their last tile.
        const ENOUGH_ROWS: i64 = 256;
        let mut rest = self.axes.clone();
        let mut columns = vec![rest.remove(self.fastest_read().filter(|&axis| axis > 0)?)];
        let mut rows = vec![rest.remove(0)];
        while !rest.is_empty() {
            if volume(&rows) < ENOUGH_ROWS.min(volume(&columns)) {
                rows.push(rest.remove(0));
            } else {
                let next = (0..rest.len()).min_by_key(|&axis| rest[axis].source.abs())?;
                columns.push(rest.remove(next));
            }
        }
        Some([rows, columns])
    }
}
