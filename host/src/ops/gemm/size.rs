//! The size of a product, and its division among blocks.

use std::array::from_fn;
use std::ops::RangeInclusive;

use tilekit_kernels::grid::product::Parts;
use tilekit_kernels::grid::{Tiles, gemm_sum};
use tilekit_kernels::layout::Divisor;

use super::cost;
use crate::backend::Machine;
use crate::fields::Index;
use crate::ops::choose::{NARROW_LIMIT, TOO_MANY_BLOCKS, require};
use crate::ops::tiles;
use crate::{DType, Instance, instances};

/// The most rows in a band. About as many rows as columns then run together.
const BAND_ROWS: usize = 2048;
/// More parts than this take longer to add up than they save.
pub const MOST_SPLITS: i64 = 512;

/// How a kernel takes a product.
#[derive(Clone, Copy)]
pub struct Division {
    /// The rows of each factor that a block takes, and the depth that it reads at a time.
    pub tile: [usize; 3],
    /// Whether each factor lies along the depth.
    pub along_depth: [bool; 2],
    /// A cluster's blocks along each factor.
    pub cluster: [usize; 2],
    /// The depth of each split, in whole slabs.
    pub chunk: i64,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub dtype: DType,
    pub batch: [i64; 3],
    /// Of the left and the right factor.
    pub rows: [i64; 2],
    pub depth: i64,
    /// The elements of both factors that come from memory.
    pub read: f64,
}

impl Size {
    pub fn members(&self) -> i64 {
        self.batch.iter().product()
    }

    /// The entries of the result.
    pub fn len(&self) -> i64 {
        self.members() * self.rows[0] * self.rows[1]
    }

    /// The size of a partial sum.
    pub fn sum_bytes(&self) -> usize {
        self.dtype.bytes().max(4)
    }

    pub fn splits(&self, chunk: i64) -> i64 {
        tiles(self.depth, chunk as usize).max(1)
    }

    /// Each depth that a part has for some number of `splits`, from the deepest down.
    pub fn chunks(
        &self,
        slab: usize,
        splits: RangeInclusive<i64>,
    ) -> impl Iterator<Item = i64> + use<> {
        let (slabs, (fewest, most)) = (tiles(self.depth, slab).max(1), splits.into_inner());
        // From the slabs of a part to the fewest splits whose parts have fewer, and then to theirs.
        let each = move |splits: i64| (splits <= most).then(|| tiles(slabs, splits as usize));
        let next = move |&last: &i64| each((last > 1).then(|| tiles(slabs, last as usize - 1))?);
        std::iter::successors(each(fewest), next).map(move |slabs| slabs * slab as i64)
    }

    /// The most parts that `workspace_bytes` hold, each of at least one slab.
    pub fn most_splits(&self, slab: usize, workspace_bytes: usize) -> i64 {
        let room = (workspace_bytes / self.sum_bytes()).min(NARROW_LIMIT as usize);
        (room as i64 / self.len()).clamp(1, tiles(self.depth, slab).max(1))
    }

    pub fn workspace_bytes(&self, splits: i64) -> usize {
        if splits > 1 { (splits * self.len()) as usize * self.sum_bytes() } else { 0 }
    }

    /// The clusters' tiles along each factor.
    pub fn tiles(&self, division: &Division) -> [i64; 2] {
        from_fn(|side| tiles(self.rows[side], division.tile[side] * division.cluster[side]))
    }

    pub fn parts<I: Index>(&self, division: Division) -> Result<Parts<I>, &'static str> {
        let ([outer, middle, inner], [down, across]) = (self.batch, self.tiles(&division));
        let counts = [outer, middle, inner, self.splits(division.chunk), down * across];
        let blocks: f64 = counts.iter().map(|&count| count as f64).product();
        require(I::BITS == 64 || blocks <= NARROW_LIMIT as f64, "it needs 64-bit offsets")?;
        let height = tiles(
            down,
            tiles(down, BAND_ROWS.div_ceil(division.tile[0] * division.cluster[0])) as usize,
        );
        let last_band = tiles(down, height as usize) - 1;
        Ok(Parts {
            tiles: Tiles::new(counts, [1; 5]).ok_or(TOO_MANY_BLOCKS)?,
            band: Divisor::new(height * across),
            heights: [height, down - last_band * height].map(Divisor::new),
            last_band: I::of(last_band),
            depth: I::of(self.depth),
            chunk: I::of(division.chunk),
        })
    }

    /// The best instance to add up that many parts, or the one that is `asked` for.
    pub fn summing(
        &self,
        splits: i64,
        asked: Option<&Instance>,
        machine: &Machine,
    ) -> Result<(&'static Instance, &'static gemm_sum::Tiling), &'static str> {
        let allowed = |instance: &&'static Instance| {
            instance.reads(self.dtype) && asked.is_none_or(|asked| asked.name() == instance.name())
        };
        let cost = |tiling| cost::of_summing(self, splits, tiling, machine);
        (instances().iter().filter(allowed))
            .filter_map(|instance| Some((instance, instance.tiling_as()?)))
            .min_by(|a, b| cost(a.1).total_cmp(&cost(b.1)))
            .ok_or("nothing adds up its parts")
    }
}
