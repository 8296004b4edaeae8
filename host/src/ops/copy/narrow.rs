//! The candidates of the kernels that split a few interleaved channels into planes, and join them.

use tilekit_kernels::grid::{Tiles, copy_join as join, copy_split as split};

use super::problem::{Axis, NO_VECTORS, Transfer};
use crate::ops::axes::volume;
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Index, Refusal};

impl Transfer {
    pub(super) fn split<I: Index>(
        &self,
        tiling: &split::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (channels, pixels) = self.take_channels(self.fastest_read(), tiling.channels)?;
        let (packed, planar) =
            ([&channels, &pixels[..]].concat(), [&pixels[..], &channels].concat());
        require(
            volume(&pixels) % tiling.vector as i64 == 0
                && self.vectorises([&packed, &planar], [tiling.vector; 2]),
            NO_VECTORS,
        )?;
        let args = split::Args::<(), (), I> {
            source: self.source.view(self.reads(&packed)),
            destination: self.destination.view([self.writes(&pixels), self.writes(&channels)]),
            tiles: Tiles::new([volume(&pixels)], [tiling.threads * tiling.vector])
                .ok_or(TOO_MANY_BLOCKS)?,
            conversion: self.conversion,
        };
        let launch = launch!(context, args.tiles, args: source, destination);
        let cost = 1.03 + self.split_sectors(&pixels, 32 * tiling.vector);
        Ok(Candidate::new(cost, [launch]))
    }

    pub(super) fn join<I: Index>(
        &self,
        tiling: &join::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (channels, pixels) = self.take_channels(Some(0), tiling.channels)?;
        let planar = [&pixels[..], &channels].concat();
        require(
            volume(&pixels) % tiling.pixels as i64 == 0
                && self.vectorises([&planar, &self.axes], [tiling.pixels, tiling.vector]),
            NO_VECTORS,
        )?;
        let args = join::Args::<(), (), I> {
            source: self.source.view([self.reads(&pixels), self.reads(&channels)]),
            destination: self.destination.view(self.writes(&self.axes)),
            tiles: Tiles::new([volume(&pixels)], [tiling.threads * tiling.pixels])
                .ok_or(TOO_MANY_BLOCKS)?,
            conversion: self.conversion,
        };
        let launch = launch!(context, args.tiles, args: source, destination);
        // A thread that writes several vectors leaves gaps in each of its warp's stores.
        let gaps = if tiling.registers() > tiling.vector { 0.25 } else { 0.0 };
        let cost = 1.01
            + gaps
            + self.scattered_reads(&pixels)
            + self.split_sectors(&self.axes, 32 * tiling.vector);
        Ok(Candidate::new(cost, [launch]))
    }

    /// The narrow `axis`, and the others.
    fn take_channels(
        &self,
        axis: Option<usize>,
        length: usize,
    ) -> Result<([Axis; 1], Vec<Axis>), Refusal> {
        let is_narrow =
            |&axis: &usize| self.axes.len() > 1 && self.axes[axis].length == length as i64;
        let axis = axis.filter(is_narrow).ok_or("it interleaves another number of channels")?;
        let mut pixels = self.axes.clone();
        Ok(([pixels.remove(axis)], pixels))
    }
}
