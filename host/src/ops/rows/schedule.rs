//! The launches of one instance: how its threads are arranged, and into how many chunks rows are cut.

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::chunks::{Chunks, Partials, Tiling};
use tilekit_kernels::layout::{Divisor, Strided};
use tilekit_kernels::tile::Tensor;
use tilekit_kernels::view::View;

use super::cost::Model;
use super::{Matrix, Work};
use crate::ops::cost::tiles;
use crate::plan::fields::structures;
use crate::plan::search::{TOO_MANY_BLOCKS, require};
use crate::plan::{Binding, Candidate, Context, Index, Launch, Refusal, WORKSPACE};
use crate::runtime::Stream;

/// The most numbers in a partial result, and the bytes of each.
const NUMBERS: i64 = 3;
const SLOT_BYTES: i64 = 8;
/// A block counts its columns in 32 bits.
const LONGEST_CHUNK: i64 = 1 << 30;
/// A launch of its own combines partial results, where each thread would otherwise take more.
const MOST_PARTIALS: i64 = 4;

structures! {
    [I: Index] Tensor<I> { address, axes }
    [] Partials { view, sharing }
    [I: Index] Chunks<I> { blocks, columns, threads, is_column_major, earlier, later }
}

/// One way to run a matrix.
#[derive(Clone, Copy)]
pub struct Schedule<'a> {
    pub matrix: &'a Matrix,
    pub tiling: &'a Tiling,
    /// A block's threads along the rows and along the columns.
    pub threads: [usize; 2],
    pub is_column_major: bool,
    /// Those of a row.
    pub chunks: i64,
    work: &'a Work,
    cost: f64,
}

impl<'a> Schedule<'a> {
    /// The cheapest, for any of some `matrices` that stand for one problem.
    pub fn best(
        matrices: &'a [Matrix],
        tiling: &'a Tiling,
        work: &'a Work,
        context: &Context,
    ) -> Result<Self, Refusal> {
        let (side, width) =
            if tiling.cross_vector > 1 { (0, tiling.cross_vector) } else { (1, tiling.vector) };
        let has_vectors = |matrix: &&Matrix| {
            let whole = work.whole.iter().all(|&nth| matrix.has_vectors(nth, side, width));
            let is_fit = |&nth: &usize| {
                matrix.has_vectors(nth, side, width) || matrix.repeats(nth, side, width)
            };
            let has_result = work.rewrites || side == 1 || matrix.has_vectors(1, side, width);
            width == 1 || (whole && has_result && work.broadcast.iter().all(is_fit))
        };
        let mut suited = matrices.iter().filter(has_vectors).peekable();
        require(
            suited.peek().is_some(),
            "the tensors are not in whole, aligned vectors of its width",
        )?;

        let mut best = None::<Self>;
        for matrix in suited {
            let (model, [rows, columns]) =
                (Model::new(matrix, tiling, work, &context.card), matrix.lengths());
            let is_column_major = if width > 1 { side == 0 } else { matrix.is_column_major() };
            for across in (0..=tiling.threads.ilog2()).map(|power| 1 << power) {
                let threads = [tiling.threads / across, across];
                let one =
                    Self { matrix, tiling, threads, is_column_major, chunks: 1, work, cost: 0.0 };
                let [height, length] = one.tile();
                // Whole waves of blocks leave no multiprocessor idle at the end.
                let filling =
                    [0, 1, 2, 4].map(|waves| waves * model.blocks_at_once() / tiles(rows, height));
                let mut counts = Vec::from(filling.map(|chunks| {
                    let chunks = chunks.max(tiles(columns, LONGEST_CHUNK as usize)).max(1);
                    tiles(columns, Self { chunks, ..one }.chunk() as usize).max(1)
                }));
                counts.dedup();
                for one in counts.into_iter().map(|chunks| Self { chunks, ..one }) {
                    let cost = model.cost(&one);
                    if one.workspace_bytes() <= Stream::WORKSPACE_BYTES
                        && best.is_none_or(|best| cost < best.cost)
                    {
                        best = Some(Self { cost, ..one });
                    }
                }
                if length as i64 >= columns {
                    break;
                }
            }
        }
        best.ok_or("its partial results need too much workspace")
    }

    /// The rows and the columns of a tile.
    pub fn tile(&self) -> [usize; 2] {
        [self.threads[0] * self.tiling.slice_rows, self.threads[1] * self.tiling.slice_columns]
    }

    /// The columns of a chunk.
    pub fn chunk(&self) -> i64 {
        let (columns, width) = (self.matrix.lengths()[1].max(1), self.tile()[1]);
        tiles(tiles(columns, width), self.chunks as usize) * width as i64
    }

    /// The partial results of each reduction, which is one where there is a single launch.
    pub fn partials(&self) -> i64 {
        self.chunks * self.matrix.sharing
    }

    /// Whether a launch between the first and the last combines the partial results.
    pub fn has_middle_launch(&self) -> bool {
        self.work.rewrites && self.partials() > MOST_PARTIALS * self.threads[1] as i64
    }

    fn workspace_bytes(&self) -> usize {
        let slots =
            self.matrix.lengths()[0].saturating_mul((self.chunks + 1) * NUMBERS * SLOT_BYTES);
        if self.partials() > 1 { slots as usize } else { 0 }
    }

    /// The candidate whose launches `launch` makes, each from its share-out.
    pub fn candidate<I: Index>(
        &self,
        context: &Context,
        launch: impl Fn(Chunks<I>) -> Launch,
    ) -> Result<Candidate, Refusal> {
        if context.is_estimate {
            return Ok(Candidate::new(self.cost, []));
        }
        let ([rows, columns], sharing, none) =
            (self.matrix.lengths(), self.matrix.sharing, partials(0, [0, 0], 1));
        let whole =
            self.share_out(self.threads, [rows, self.chunks], [columns, self.chunk()], none)?;
        if self.partials() == 1 {
            return Ok(Candidate::new(self.cost, [launch(whole)]));
        }

        let (reductions, count) = (rows / sharing, self.partials());
        let mut all = vec![Chunks { later: partials(0, [rows, self.chunks], 1), ..whole }];
        // Few rows have as many threads as they have partial results, and many rows a few each.
        let across = (count as usize).next_power_of_two().min(self.tiling.threads);
        let threads = [self.tiling.threads / across, across];
        let combining =
            self.share_out(threads, [reductions, 1], [0, 0], partials(0, [reductions, count], 1))?;
        if self.has_middle_launch() {
            let past = NUMBERS * rows * self.chunks;
            all.push(Chunks { later: partials(past, [reductions, 1], 1), ..combining });
            all.push(Chunks { earlier: partials(past, [reductions, 1], sharing), ..whole });
        } else if self.work.rewrites {
            all.push(Chunks { earlier: partials(0, [reductions, count], sharing), ..whole });
        } else {
            all.push(combining);
        }
        let launches =
            all.into_iter().map(|chunks| launch(chunks).workspace(self.workspace_bytes()));
        Ok(Candidate::new(self.cost, launches))
    }

    fn share_out<I: Index>(
        &self,
        threads: [usize; 2],
        [rows, chunks]: [i64; 2],
        columns: [i64; 2],
        earlier: Partials,
    ) -> Result<Chunks<I>, Refusal> {
        let mut counts = [tiles(rows, threads[0] * self.tiling.slice_rows), chunks];
        if self.is_column_major && columns[1] > 0 {
            counts.reverse();
        }
        Ok(Chunks {
            blocks: Tiles::new(counts, [1, 1]).ok_or(TOO_MANY_BLOCKS)?,
            columns: columns.map(I::of),
            threads: threads.map(|count| count as u32),
            is_column_major: self.is_column_major && columns[1] > 0,
            earlier,
            later: partials(0, [0, 0], 1),
        })
    }
}

/// Those that start `first` slots into the workspace.
fn partials(first: i64, [rows, chunks]: [i64; 2], sharing: i64) -> Partials {
    let layout = Strided::new([NUMBERS, rows, chunks], [rows * chunks, chunks, 1]);
    Partials { view: View::new(first * SLOT_BYTES, layout), sharing: Divisor::new(sharing) }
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
