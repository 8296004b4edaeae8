//! The launches of one instance: how its threads are arranged, and into how many chunks rows are cut.

use arrayvec::ArrayVec;
use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::chunks::{Ahead, Chunks, Partials, Tiling};
use tilekit_kernels::layout::{Divisor, Strided};
use tilekit_kernels::tile::{MOST_DIVIDED, Tensor};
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
/// How far ahead blocks prefetch. It covers the latency of DRAM, and is little of the L2.
const LEAD_BYTES: i64 = 2 << 20;
/// A block that reads more than this keeps DRAM busy by itself.
const MOST_PREFETCHED: i64 = 64 << 10;

structures! {
    [I: Index] Tensor<I> { address, axes }
    [] Ahead { start, step, blocks }
    [] Partials { view, sharing }
    [I: Index] Chunks<I> { blocks, prefetching, ahead, columns, thread_bits, is_column_major, earlier, later }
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
    /// Where a launch between the first and the last combines the partial results, the chunks of a
    /// row in the last.
    pub last_chunks: Option<i64>,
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

        let runs = [tiling.slice_rows / tiling.cross_vector, tiling.slice_columns / tiling.vector];
        let can_divide = |matrix: &&Matrix| {
            (0..2).all(|side| runs[side] <= MOST_DIVIDED || matrix.is_linear(side))
        };
        let mut suited = suited.filter(can_divide).peekable();
        require(suited.peek().is_some(), "the reduced axes do not merge into one")?;

        let mut best = None::<Self>;
        let seed: u64 = std::env::var("TK_SEED").map_or(0, |s| s.parse().unwrap());
        let mut rng = seed.wrapping_mul(0x9E3779B97F4A7C15)
            ^ (tiling.slice_columns * 7 + tiling.slice_rows * 131) as u64
            ^ matrices[0].lengths()[0] as u64;
        for matrix in suited {
            let (model, [_, columns]) =
                (Model::new(matrix, tiling, work, &context.card), matrix.lengths());
            let is_column_major = if width > 1 { side == 0 } else { matrix.is_column_major() };
            for across in (0..=tiling.threads.ilog2()).map(|power| 1 << power) {
                let threads = [tiling.threads / across, across];
                let one = Self {
                    matrix,
                    tiling,
                    threads,
                    is_column_major,
                    chunks: 1,
                    last_chunks: None,
                    work,
                    cost: 0.0,
                };
                for one in one.cuts(&model) {
                    rng = rng.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                    let noise = if seed > 0 {
                        1.0 + 0.25 * (seed % 4) as f64 * (rng >> 40) as f64 / (1 << 24) as f64
                    } else {
                        1.0
                    };
                    let cost = model.cost(&one) * noise;
                    if one.workspace_bytes() <= Stream::WORKSPACE_BYTES
                        && best.is_none_or(|best| cost < best.cost)
                    {
                        best = Some(Self { cost, ..one });
                    }
                }
                if one.tile()[1] as i64 >= columns {
                    break;
                }
            }
        }
        if let Some(best) = &best {
            Model::new(best.matrix, tiling, work, &context.card)
                .dump(best, &context.instance.name());
        }
        best.ok_or("its partial results need too much workspace")
    }

    /// The ways worth pricing to cut its rows into chunks.
    fn cuts(self, model: &Model<'_>) -> ArrayVec<Self, 16> {
        let ([rows, columns], mut all) = (self.matrix.lengths(), ArrayVec::<Self, 16>::new());
        let fewest = |chunks: i64| tiles(columns, self.chunk(chunks.max(1)) as usize).max(1);
        // Whole waves of blocks leave no multiprocessor idle at the end.
        for waves in [0, 1, 2, 4] {
            let filling = waves * model.blocks_at_once() / tiles(rows.max(1), self.tile()[0]);
            let chunks = fewest(filling.max(tiles(columns, LONGEST_CHUNK as usize)));
            if all.last().is_some_and(|last| last.chunks == chunks) {
                continue;
            }
            let one = Self { chunks, ..self };
            all.push(one);
            if self.work.rewrites && one.partials() > 1 {
                let short = [1, 4].map(|steps| fewest(tiles(columns, steps * self.tile()[1])));
                all.extend(
                    [short[0], short[1], chunks].map(|it| Self { last_chunks: Some(it), ..one }),
                );
            }
        }
        all
    }

    /// The rows and the columns of a tile.
    pub fn tile(&self) -> [usize; 2] {
        [self.threads[0] * self.tiling.slice_rows, self.threads[1] * self.tiling.slice_columns]
    }

    /// The columns of each of that many `chunks` of a row.
    pub fn chunk(&self, chunks: i64) -> i64 {
        let (columns, width) = (self.matrix.lengths()[1].max(1), self.tile()[1]);
        tiles(tiles(columns, width), chunks as usize) * width as i64
    }

    /// The partial results of each reduction, which is one where there is a single launch.
    pub fn partials(&self) -> i64 {
        self.chunks * self.matrix.sharing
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

    /// Whether the blocks of a launch with that many `chunks` are short, and go through the input in
    /// the order of memory.
    pub fn prefetches(&self, chunks: i64) -> bool {
        let (columns, bytes) = (self.matrix.lengths()[1], self.matrix.element_bytes());
        let steps = self.matrix.axes(0)[1]
            .iter()
            .map(|(length, stride)| (length - 1) * stride)
            .sum::<i64>();
        let row = 1 + steps;
        self.work.rewrites
            && self.matrix.is_dense()
            && self.tile()[0] as i64 * self.chunk(chunks).min(columns) * bytes <= MOST_PREFETCHED
            && (row == columns || (chunks == 1 && row * bytes <= LEAD_BYTES / 2))
    }

    /// What such a launch prefetches, as it goes up (1) or down (-1) the input.
    fn ahead(&self, chunks: i64, direction: i64) -> Ahead {
        let lead: i64 = std::env::var("TK_LEAD").map_or(LEAD_BYTES, |s| s.parse().unwrap());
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
