//! The arguments with which a schedule's launches share out their matrix.

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::chunks::{Ahead, Chunks, Partials};
use tilekit_kernels::layout::{Divisor, Strided};
use tilekit_kernels::tile::Tensor;
use tilekit_kernels::view::View;

use super::Schedule;
use super::schedule::{LEAD_BYTES, NUMBERS, SLOT_BYTES};
use crate::ops::cost::tiles;
use crate::plan::fields::structures;
use crate::plan::search::TOO_MANY_BLOCKS;
use crate::plan::{Binding, Candidate, Context, Index, Launch, Refusal, WORKSPACE};

structures! {
    [I: Index] Tensor<I> { address, axes }
    [] Ahead { start, step, blocks }
    [] Partials { view, sharing }
    [I: Index] Chunks<I> { blocks, prefetching, ahead, columns, thread_bits, is_column_major, earlier, later }
}

impl Schedule<'_> {
    /// The candidate whose launches `launch` makes, each from its share-out.
    pub fn candidate<I: Index>(
        &self,
        context: &Context,
        launch: impl Fn(Chunks<I>) -> Launch,
    ) -> Result<Candidate, Refusal> {
        if context.is_estimate {
            return Ok(Candidate::new(self.cost, []));
        }
        let all = self.share_outs(context)?.into_iter();
        Ok(Candidate::new(self.cost, all.map(|it| launch(it).workspace(self.workspace_bytes()))))
    }

    fn share_outs<I: Index>(&self, context: &Context) -> Result<Vec<Chunks<I>>, Refusal> {
        let ([rows, columns], sharing) = (self.matrix.lengths(), self.matrix.sharing);
        let cut =
            |chunks| self.share_out::<I>(self.threads, rows, chunks, [columns, self.chunk(chunks)]);
        let (whole, at_once) =
            (cut(self.chunks)?, context.card.multiprocessors * self.tiling.resident);
        let first = Chunks {
            prefetching: I::of(at_once as i64),
            ahead: self.ahead(self.chunks, 1),
            ..whole
        };
        if self.partials() == 1 {
            return Ok(vec![first]);
        }

        // Those that start `first` slots into the workspace, with `count` for each `unit` of rows.
        let partials = |first: i64, unit: i64, count: i64, sharing| {
            let layout =
                Strided::new([NUMBERS, rows / unit, count], [rows / unit * count, count, 1]);
            Partials { view: View::new(first * SLOT_BYTES, layout), sharing: Divisor::new(sharing) }
        };
        let (count, past) = (self.partials(), NUMBERS * rows * self.chunks);
        // Few rows have as many threads as they have partial results, and many rows a few each.
        let across = (count as usize).next_power_of_two().min(self.tiling.threads);
        let threads = [self.tiling.threads / across, across];
        let combining = Chunks {
            earlier: partials(0, sharing, count, 1),
            ..self.share_out(threads, rows / sharing, 1, [0, 0])?
        };
        let first = Chunks { later: partials(0, 1, self.chunks, 1), ..first };
        Ok(if let Some(chunks) = self.last_chunks {
            let middle = Chunks { later: partials(past, sharing, 1, 1), ..combining };
            let (earlier, ahead) = (partials(past, sharing, 1, sharing), self.ahead(chunks, -1));
            vec![first, middle, Chunks { earlier, ahead, ..cut(chunks)? }]
        } else if self.work.rewrites {
            vec![first, Chunks { earlier: partials(0, sharing, count, sharing), ..whole }]
        } else {
            vec![first, combining]
        })
    }

    /// What a launch with that many `chunks` prefetches, as it goes up (1) or down (-1) the input.
    fn ahead(&self, chunks: i64, direction: i64) -> Ahead {
        // A block of several tiles needs only the first of them at once.
        let lead = LEAD_BYTES / (self.chunk(chunks) / self.tile()[1] as i64);
        let [rows, columns] = self.matrix.lengths();
        let (bytes, vector) = (rows * columns * self.matrix.element_bytes(), WIDEST_ACCESS as i64);
        if bytes < 2 * lead || !self.prefetches(chunks) {
            return Ahead::default();
        }
        let share = tiles(bytes, (tiles(rows, self.tile()[0]) * chunks * vector) as usize) * vector;
        Ahead {
            start: if direction > 0 { lead } else { bytes - lead - share },
            step: (direction * share) as i32,
            blocks: u32::try_from((bytes - lead - vector) / share).unwrap_or(0),
        }
    }

    /// One with no partial results.
    fn share_out<I: Index>(
        &self,
        threads: [usize; 2],
        rows: i64,
        chunks: i64,
        columns: [i64; 2],
    ) -> Result<Chunks<I>, Refusal> {
        let is_column_major = self.is_column_major && columns[1] > 0;
        let mut counts = [tiles(rows, threads[0] * self.tiling.slice_rows), chunks];
        if is_column_major {
            counts.reverse();
        }
        let none =
            Partials { view: View::new(0, Strided::new([0; 3], [0; 3])), sharing: Divisor::new(1) };
        Ok(Chunks {
            blocks: Tiles::new(counts, [1, 1]).ok_or(TOO_MANY_BLOCKS)?,
            prefetching: I::ZERO,
            ahead: Ahead::default(),
            columns: columns.map(I::of),
            thread_bits: threads.map(usize::ilog2),
            is_column_major,
            earlier: none,
            later: none,
        })
    }
}

/// Gives a launch's arguments their addresses. The `tensors` are the operands, in order.
pub fn bind<I, const N: usize>(
    chunks: &mut Chunks<I>,
    tensors: [&mut Tensor<I>; N],
    binding: &Binding<'_>,
) {
    chunks.earlier.view.bind(binding.address(WORKSPACE));
    chunks.later.view.bind(binding.address(WORKSPACE));
    tensors.into_iter().enumerate().for_each(|(nth, one)| one.address = binding.address(nth));
}
