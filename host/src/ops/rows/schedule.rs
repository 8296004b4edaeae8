//! How an instance's threads are arranged, and into how many chunks rows are cut.

use arrayvec::ArrayVec;
use tilekit_kernels::grid::chunks::Tiling;
use tilekit_kernels::tile::MOST_DIVIDED;

use super::cost::Model;
use super::spread::Layout;
use super::{Matrix, Work};
use crate::ops::cost::tiles;
use crate::plan::search::require;
use crate::plan::{Card, Context, Refusal};
use crate::runtime::Stream;

/// The most numbers in a partial result, and the bytes of each.
pub const NUMBERS: i64 = 3;
pub const SLOT_BYTES: i64 = 8;
/// A block counts its columns in 32 bits.
const LONGEST_CHUNK: i64 = 1 << 30;
/// How far ahead blocks prefetch. It covers the latency of DRAM, and is little of the L2.
pub const LEAD_BYTES: i64 = 1600 << 10;
/// What the blocks of a multiprocessor may prefetch. More is evicted before they read it.
const MOST_PREFETCHED: i64 = 96 << 10;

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
    pub work: &'a Work,
    /// The elements that a row spans, if the input is dense.
    dense_row: Option<i64>,
    pub cost: f64,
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
        for matrix in suited {
            let (layout, dense_row) = (Layout::of(matrix), matrix.dense_row());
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
                    dense_row,
                    cost: 0.0,
                };
                let model = Model::new(&one, &layout, &context.card);
                for one in one.cuts(&context.card) {
                    let cost = model.cost(&one);
                    if one.workspace_bytes() <= Stream::WORKSPACE_BYTES
                        && best.is_none_or(|best| cost < best.cost)
                    {
                        best = Some(Self { cost, ..one });
                    }
                }
                if one.tile()[1] as i64 >= matrix.lengths()[1] {
                    break;
                }
            }
        }
        best.ok_or("its partial results need too much workspace")
    }

    /// The ways worth pricing to cut its rows into chunks.
    fn cuts(self, card: &Card) -> ArrayVec<Self, 16> {
        let ([rows, columns], mut all) = (self.matrix.lengths(), ArrayVec::<Self, 16>::new());
        let fewest = |chunks: i64| tiles(columns, self.chunk(chunks.max(1)) as usize).max(1);
        // Whole waves of blocks leave no multiprocessor idle at the end. Kept tiles need whole rows.
        for waves in [0, 1, 2, 4].into_iter().take(if self.tiling.kept > 0 { 1 } else { 4 }) {
            let filling = waves * (card.multiprocessors * self.tiling.resident) as i64
                / tiles(rows.max(1), self.tile()[0]);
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

    pub fn workspace_bytes(&self) -> usize {
        let slots =
            self.matrix.lengths()[0].saturating_mul((self.chunks + 1) * NUMBERS * SLOT_BYTES);
        if self.partials() > 1 { slots as usize } else { 0 }
    }

    /// Whether the blocks of a launch with that many `chunks` are short, and go through the input in
    /// the order of memory.
    pub fn prefetches(&self, chunks: i64) -> bool {
        let (columns, bytes) = (self.matrix.lengths()[1], self.matrix.element_bytes());
        let block = (self.tile()[0] as i64 * bytes).saturating_mul(self.chunk(chunks).min(columns));
        let is_in_order = |row: i64| row == columns || (chunks == 1 && row * bytes <= LEAD_BYTES);
        self.work.rewrites
            && block <= MOST_PREFETCHED / self.tiling.resident as i64
            && self.dense_row.is_some_and(is_in_order)
    }
}
