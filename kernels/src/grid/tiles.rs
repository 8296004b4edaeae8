//! Which tile is a block's own.

use core::array::from_fn;

use crate::arch::Gpu;
use crate::layout::{Index, Radix};

/// A launch's blocks, folded into rows so that neither axis passes a vendor's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Grid {
    /// Blocks in a row.
    pub width: u32,
    /// Rows.
    pub height: u32,
}

impl Grid {
    /// HIP needs blocks times threads under 2^32 on each axis, and a block has up to 1024 threads.
    const MAX_WIDTH: u64 = (1 << 22) - 1;
    /// CUDA's limit.
    const MAX_HEIGHT: u64 = 65_535;

    /// At least `blocks` blocks, and fewer than one spare for each row, if a launch holds that
    /// many.
    pub fn new(blocks: u64) -> Option<Self> {
        let height = blocks.div_ceil(Self::MAX_WIDTH).max(1);
        let width = blocks.div_ceil(height);
        (height <= Self::MAX_HEIGHT).then_some(Self { width: width as u32, height: height as u32 })
    }
}

/// The tiles that cover a problem of rank `R`, one for each block, in row-major order.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tiles<I, const R: usize> {
    /// The launch that covers them.
    pub grid: Grid,
    counts: Radix<I, R>,
}

impl<I: Index, const R: usize> Tiles<I, R> {
    /// Covers positive `lengths` with tiles of `tile`, if one launch can.
    pub fn new(lengths: [i64; R], tile: [usize; R]) -> Option<Self> {
        let counts: [i64; R] = from_fn(|axis| (lengths[axis] - 1) / tile[axis] as i64 + 1);
        let grid = Grid::new(counts.iter().product::<i64>() as u64)?;
        Some(Self { grid, counts: Radix::new(counts) })
    }

    /// The corner of this block's tile. A spare block's lies past the end of the first axis.
    #[inline]
    pub fn origin(&self, gpu: impl Gpu, tile: [usize; R]) -> [I; R] {
        let at = self.counts.split(self.number(gpu));
        from_fn(|axis| at[axis] * I::count(tile[axis]))
    }

    /// This block's number.
    #[inline]
    pub fn number(&self, gpu: impl Gpu) -> I {
        let [column, row] = gpu.block().map(|block| I::of(block.into()));
        row * I::of(self.grid.width.into()) + column
    }

    /// The tile of that number, counted in tiles along each axis, if there is one.
    #[inline]
    pub fn get(&self, number: I) -> Option<[I; R]> {
        (number < self.total()).then(|| self.at(number))
    }

    /// How many tiles there are.
    #[inline]
    pub fn total(&self) -> I {
        self.counts.total()
    }

    /// As [`get`](Self::get), for a number under the total.
    #[inline]
    pub fn at(&self, number: I) -> [I; R] {
        self.counts.split(number)
    }
}
