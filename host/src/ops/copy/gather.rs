//! The candidates of the kernel that fills a contiguous destination from rows of any kind.

use tilekit_kernels::arch::SECTOR_BYTES;
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::copy_gather::{Args, Rows, Tiling};
use tilekit_kernels::layout::{Divisor, Run};

use super::cost::{placing, run};
use super::problem::Transfer;
use crate::ops::axes::volume;
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Index, Refusal};

impl Transfer {
    pub(super) fn gathered<I: Index>(
        &self,
        tiling: &Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        self.gathered_along::<I>(1, tiling, context)
    }

    pub(super) fn nested<I: Index>(
        &self,
        tiling: &Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        self.gathered_along::<I>(2, tiling, context)
    }

    /// With that many axes in a row.
    fn gathered_along<I: Index>(
        &self,
        count: usize,
        tiling: &Tiling,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let rows = self
            .axes
            .split_at_checked(count)
            .filter(|(row, _)| volume(row) >= tiling.vector as i64);
        let (along, rest) = rows.ok_or("the rows are shorter than its vectors")?;
        let (row, outer) = (along[0], along[count - 1]);
        require(
            run(&self.axes, |axis| axis.destination) == self.len(),
            "the destination is not contiguous",
        )?;
        let instructions =
            4.0 + 6.0 * count as f64 + (30.0 + 2.0 * placing(rest)) / tiling.vector as f64;
        // A warp's reads are a vector apart, and so touch that many times the lines.
        let spread = if row.source.abs() > 1 { tiling.vector as f64 } else { 1.0 };
        // But if the source's own fastest axis comes round soon, the block uses as much of those
        // lines as that axis covers.
        let (before, from_fastest) = self.axes.split_at(self.fastest_read().unwrap_or(0));
        let covered = run(from_fastest, |axis| axis.source) * self.source.dtype.bytes() as i64;
        let cached = 0.2 + 0.004 * volume(before) as f64 + 16.0 / covered as f64;
        let memory = 1.04 + (spread * self.scattered_reads(&self.axes)).min(cached);
        let cost = self.cost(memory, instructions);
        context.within(cost)?;

        let source = Rows {
            starts: self.reads(rest),
            length: Divisor::new(volume(along)),
            stride: I::of(row.source),
        };
        let slid = self.len() + (SECTOR_BYTES / self.destination.dtype.bytes()) as i64 - 1;
        let args = Args::<(), (), I> {
            source: self.source.view(source),
            destination: self.destination.view(Run {
                start: I::ZERO,
                stride: I::ONE,
                length: I::of(self.len()),
            }),
            tiles: Tiles::new([slid], [tiling.threads * tiling.registers()])
                .ok_or(TOO_MANY_BLOCKS)?,
            conversion: self.conversion,
            inner: Divisor::new(row.length),
            carry: I::of(outer.source - row.length * row.source),
        };
        let launch = launch!(context, args.tiles, args: source, destination);
        Ok(Candidate::new(cost, [launch]))
    }
}
