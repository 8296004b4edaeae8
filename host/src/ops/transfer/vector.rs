//! The offer of the kernel that walks both sides in the destination's order.

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::copy_vector::{Args, Tiling};
use tilekit_kernels::layout::Index;

use super::{Axis, Transfer};
use crate::Instance;
use crate::backend::Launch;
use crate::ops::choose::{Offer, TOO_MANY_BLOCKS, Verdict, require};

impl Transfer {
    pub(super) fn in_vectors<I: Index>(&self, instance: &'static Instance, tiling: &Tiling) -> Verdict {
        let (body, tail) = self.split_tail(tiling.vector);
        require(
            body.source.vectorises(body.axes.iter().map(Axis::read), tiling.vector)
                && body.destination.vectorises(body.axes.iter().map(Axis::written), tiling.vector),
            "its vectors need runs that are contiguous and aligned on both sides, in whole vectors",
        )?;
        let tile = [tiling.threads * tiling.registers()];
        let args = Args::<(), (), I> {
            source: body.source.view(body.reads(&body.axes)),
            destination: body.destination.view(body.writes(&body.axes)),
            tiles: Tiles::new([body.len()], tile).ok_or(TOO_MANY_BLOCKS)?,
            conversion: self.conversion,
        };
        let mut launches = vec![Launch::new(instance, args.tiles.grid, args, |args, tensors| {
            args.source.bind(tensors[0].address);
            args.destination.bind(tensors[1].address);
        })];
        launches.extend(tail.map(|tail| tail.launches()).transpose()?.into_iter().flatten());

        let scattered = self.fastest_read().is_some_and(|axis| axis > 0 && self.axes[0].source != 0);
        let cost = if scattered { 4.0 } else if tiling.vector == 1 { 1.3 } else { 1.0 };
        Ok(Offer { cost, launches })
    }

    /// A single run as its whole vectors, and what is left over.
    fn split_tail(&self, vector: usize) -> (Self, Option<Self>) {
        let (mut body, mut tail) = (self.clone(), self.clone());
        match self.axes[..] {
            [run] if run.length > vector as i64 && run.length % vector as i64 != 0 => {
                tail.axes[0].length %= vector as i64;
                body.axes[0].length -= tail.len();
                tail.source.offset += body.len() * run.source;
                tail.destination.offset += body.len() * run.destination;
                // Too short for this width, but not for every width: keep it to one more launch.
                tail.destination.alignment = 1;
                (body, Some(tail))
            }
            _ => (body, None),
        }
    }
}
