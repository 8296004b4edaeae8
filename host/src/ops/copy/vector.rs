//! The candidates of the kernels that walk both sides in the destination's order.

use tilekit_kernels::grid::copy_vector::{Args, Tiling};
use tilekit_kernels::grid::{Tiles, copy_any};

use super::cost::placing;
use super::problem::{NO_VECTORS, Transfer};
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Index, Refusal};

impl Transfer {
    pub(super) fn in_vectors<I: Index>(
        &self,
        tiling: &Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let cost = self.cost_in_order(tiling.vector, 2.0);
        context.within(cost)?;
        let (body, tail) = self.split_tail(tiling.vector);
        require(body.vectorises([&body.axes; 2], [tiling.vector; 2]), NO_VECTORS)?;
        let tile = [tiling.threads * tiling.registers()];
        let args = Args::<(), (), I> {
            source: body.source.view(body.reads(&body.axes)),
            destination: body.destination.view(body.writes(&body.axes)),
            tiles: Tiles::new([body.len()], tile).ok_or(TOO_MANY_BLOCKS)?,
            conversion: self.conversion,
        };
        let mut launches = vec![launch!(context, args.tiles, args: source, destination)];
        launches.extend(tail.map(|tail| tail.launches(context)).transpose()?.into_iter().flatten());
        Ok(Candidate::new(cost, launches))
    }

    pub(super) fn in_any_types<I: Index>(
        &self,
        tiling: &copy_any::Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let cost = self.cost_in_order(1, 200.0);
        context.within(cost)?;
        let args = copy_any::Args::<I> {
            source: self.source.view(self.reads(&self.axes)),
            destination: self.destination.view(self.writes(&self.axes)),
            tiles: Tiles::new([self.len()], [tiling.threads * tiling.runs])
                .ok_or(TOO_MANY_BLOCKS)?,
            from: self.source.dtype,
            to: self.destination.dtype,
            conversion: self.conversion,
        };
        let launch = launch!(context, args.tiles, args: source, destination);
        Ok(Candidate::new(cost, [launch]))
    }

    /// The cost of going through the destination in order, in accesses of `vector` elements that
    /// take `conversion` instructions each.
    fn cost_in_order(&self, vector: usize, conversion: f64) -> f64 {
        let memory =
            1.0 + self.scattered_reads(&self.axes) + self.split_sectors(&self.axes, 32 * vector);
        self.cost(memory, (24.0 + placing(&self.axes)) / vector as f64 + conversion)
    }

    /// A single run as its whole vectors, and what is left over.
    fn split_tail(&self, vector: usize) -> (Self, Option<Self>) {
        match self.axes[..] {
            [run] if run.length > vector as i64 && run.length % vector as i64 != 0 => {
                let [body, mut tail] = self.split_at(0, run.length - run.length % vector as i64);
                // It may suit a shorter vector, and have a tail of its own. Keep it to one launch.
                tail.source.alignment = 1;
                (body, Some(tail))
            }
            _ => (self.clone(), None),
        }
    }
}
