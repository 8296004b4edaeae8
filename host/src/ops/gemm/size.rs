//! The size of a product, and its division into work tiles.

use std::array::from_fn;
use std::ops::RangeInclusive;

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::gemm::persistent::Overlap;
use tilekit_kernels::grid::gemm::scheduler::TileScheduler;
use tilekit_kernels::layout::Divisor;

use crate::base::DType;
use crate::ops::cost::tiles;
use crate::ops::epilogue::Placement;
use crate::plan::search::{INDEX_32_LIMIT, TOO_MANY_BLOCKS, require};
use crate::plan::{Index, Refusal};

/// The most rows in a raster group. The 132 blocks of an H100 then cover about as many rows as
/// columns.
pub const RASTER_ROWS: usize = 2048;
/// More splits than this take longer to reduce than they save.
pub const MOST_SPLITS: i64 = 512;

/// How an instance divides a product.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// A block's tile: M, N and the K of a K tile.
    pub tile: [usize; 3],
    /// Whether each operand is K-major.
    pub k_major: [bool; 2],
    /// A cluster's blocks along M and N.
    pub cluster: [usize; 2],
    /// The K of each split, in whole K tiles.
    pub split_length: i64,
    /// Whether the kernel takes the tile's rows at run time.
    pub has_any_rows: bool,
    /// Only the kernels that load by TMA heed it.
    pub overlap: Overlap,
}

/// What a plan chooses besides the instance and the split: the tile's rows, and a cluster's blocks
/// along M.
pub type Shape = [usize; 2];

impl Schedule {
    /// With no cluster, and K not yet split.
    pub fn new(tile: [usize; 3], k_major: [bool; 2]) -> Self {
        Self {
            tile,
            k_major,
            cluster: [1, 1],
            split_length: 0,
            has_any_rows: false,
            overlap: Overlap::None,
        }
    }

    /// Those of a split.
    pub fn k_tiles(&self) -> f64 {
        self.split_length as f64 / self.tile[2] as f64
    }

    pub fn shape(&self) -> Shape {
        [self.tile[0], self.cluster[0]]
    }
}

#[derive(Clone, Copy)]
pub struct GemmSize {
    pub dtype: DType,
    pub batch: [i64; 3],
    /// M and N.
    pub rows: [i64; 2],
    pub k: i64,
    /// The elements of both operands that come from memory.
    pub read: f64,
}

impl GemmSize {
    pub fn members(&self) -> i64 {
        self.batch.iter().product()
    }

    /// The entries of the result.
    pub fn len(&self) -> i64 {
        self.members() * self.rows[0] * self.rows[1]
    }

    /// The bytes of the operands and the result.
    pub fn bytes(&self) -> f64 {
        (self.read + self.len() as f64) * self.dtype.bytes() as f64
    }

    /// The size of a partial sum.
    pub fn acc_bytes(&self) -> usize {
        self.dtype.bytes().max(4)
    }

    /// Where the partial sums of a split-K are, if they start `start` bytes into the workspace.
    pub fn partials(&self, start: usize) -> Placement {
        Placement::in_workspace(start, self.acc_bytes())
    }

    pub fn splits(&self, split_length: i64) -> i64 {
        tiles(self.k, split_length as usize).max(1)
    }

    /// Each length that a split has for some number of `splits`, from the longest down.
    pub fn split_lengths(
        &self,
        k_tile: usize,
        splits: RangeInclusive<i64>,
    ) -> impl Iterator<Item = i64> + use<> {
        let (k_tiles, (fewest, most)) = (tiles(self.k, k_tile).max(1), splits.into_inner());
        // From the K tiles of one split length to the fewest splits that have fewer, and then to
        // their K tiles.
        let each = move |splits: i64| (splits <= most).then(|| tiles(k_tiles, splits as usize));
        let next = move |&last: &i64| each((last > 1).then(|| tiles(k_tiles, last as usize - 1))?);
        std::iter::successors(each(fewest), next).map(move |k_tiles| k_tiles * k_tile as i64)
    }

    /// The most splits that `workspace_bytes` hold, each of at least one K tile.
    pub fn most_splits(&self, k_tile: usize, workspace_bytes: usize) -> i64 {
        let held = (workspace_bytes / self.acc_bytes()).min(INDEX_32_LIMIT as usize);
        (held as i64 / self.len()).clamp(1, tiles(self.k, k_tile).max(1))
    }

    pub fn workspace_bytes(&self, splits: i64) -> usize {
        if splits > 1 { (splits * self.len()) as usize * self.acc_bytes() } else { 0 }
    }

    /// The clusters' tiles along M and N.
    pub fn tiles(&self, schedule: &Schedule) -> [i64; 2] {
        from_fn(|ab| tiles(self.rows[ab], schedule.tile[ab] * schedule.cluster[ab]))
    }

    /// Those of the whole batch.
    pub fn output_tiles(&self, schedule: &Schedule) -> f64 {
        let [down, across] = self.tiles(schedule);
        (self.members() * down * across) as f64
    }

    pub fn scheduler<I: Index>(&self, schedule: Schedule) -> Result<TileScheduler<I>, Refusal> {
        let ([outer, middle, inner], [down, across]) = (self.batch, self.tiles(&schedule));
        let counts = [outer, middle, inner, self.splits(schedule.split_length), down * across];
        let blocks: f64 = counts.iter().map(|&count| count as f64).product();
        require(I::BITS == 64 || blocks <= INDEX_32_LIMIT as f64, "it needs 64-bit offsets")?;
        let height = tiles(
            down,
            tiles(down, RASTER_ROWS.div_ceil(schedule.tile[0] * schedule.cluster[0])) as usize,
        );
        let last_raster_group = tiles(down, height as usize) - 1;
        Ok(TileScheduler {
            tiles: Tiles::new(counts, [1; 5]).ok_or(TOO_MANY_BLOCKS)?,
            raster_group: Divisor::new(height * across),
            heights: [height, down - last_raster_group * height].map(Divisor::new),
            last_raster_group: I::of(last_raster_group),
            k: I::of(self.k),
            split_length: I::of(schedule.split_length),
        })
    }
}
