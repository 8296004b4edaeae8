//! How threads share out a matrix, each taking a tile of its own.
//!
//! The plan says which of a tensor's axes are the rows and which the columns, and in what order the
//! threads go through them. So one instance serves every rank and layout.

pub use super::tile_access::{Spaced, Spacing};
use crate::arch::Gpu;
use crate::element::{Element, bf16, f16};
use crate::grid::Tiles;
use crate::instance::{Extent, Extents, tiling};
use crate::layout::{Index, Radix};
use crate::math::Number;
use crate::tile::{Arranged, Block, Distribution, PerColumn, Slices, Tile, check_slice};

tiling! {
    /// A thread's tile.
    pub struct Tiling {
        /// Its rows.
        slice_rows: usize = 1,
        /// Its columns.
        slice_columns: usize = 1,
        /// The neighbouring columns in each access.
        vector: usize = 1,
        /// The neighbouring rows in each access, where it is the rows that are contiguous.
        cross_vector: usize = 1,
        /// Those of a block.
        threads: usize = 256,
        /// The blocks that a multiprocessor holds. On Hopper it caps their registers.
        resident: usize = 4,
    }
    extents(threads, slice_rows, slice_columns, cross_vector, vector);
}

impl Tiling {
    /// The elements of its tile.
    pub const fn registers(&self) -> usize {
        self.slice_rows * self.slice_columns
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        let slice = [self.slice_rows, self.slice_columns];
        check_slice(self.threads, slice, [self.cross_vector, self.vector]);
    }
}

/// A type that is stored, with the one that its arithmetic is done in.
pub trait Computed: Element {
    /// f32 for a 16-bit float, and otherwise itself.
    type As: Number;
}

macro_rules! computed {
    ($($type:ty => $as:ty),*) => {$(impl Computed for $type { type As = $as; })*};
}
computed!(f16 => f32, bf16 => f32, f32 => f32, f64 => f64);
computed!(u8 => u8, i16 => i16, u32 => u32, i32 => i32, i64 => i64);

/// A launch's share-out.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ThreadTiles<I> {
    /// Its blocks.
    pub blocks: Tiles<I, 1>,
    /// The digits of a thread's number.
    pub threads: Radix<I, 4>,
    /// The rows, and the columns, by which each digit moves its tile.
    pub moves: [[I; 4]; 2],
    /// From one of a thread's runs of rows, or of columns, to the next.
    pub steps: [I; 2],
    /// The matrix's rows and columns.
    pub lengths: [I; 2],
}

/// One thread's tile.
#[derive(Clone, Copy)]
pub(crate) struct ThreadTile<'a, I, D> {
    pub all: &'a ThreadTiles<I>,
    pub distribution: D,
    /// Its first row and column.
    pub first: [I; 2],
}

impl<I: Index> ThreadTiles<I> {
    /// This thread's, once the launches before have ended. A spare thread's is past the last row.
    #[inline]
    pub(crate) fn own<C: Extents, G: Gpu>(&self, gpu: G) -> ThreadTile<'_, I, Slices<G, C>> {
        let number = self.blocks.number(gpu) * I::count(C::E0::LENGTH) + I::of(gpu.thread().into());
        let digits = self.threads.split(number);
        let first =
            |axis: usize| (0..4).fold(I::ZERO, |sum, i| sum + digits[i] * self.moves[axis][i]);
        let is_spare = number >= self.threads.total();
        let first = if is_spare { [self.lengths[0], I::ZERO] } else { [first(0), first(1)] };
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        let distribution = Arranged::new(Block::new(gpu), [1; 2], [1; 2]);
        ThreadTile { all: self, distribution, first }
    }
}

impl<'a, I: Index, D: Distribution> ThreadTile<'a, I, D> {
    /// Its `nth` row (0) or column (1).
    #[inline]
    pub fn position(&self, axis: usize, nth: usize) -> I {
        let run = D::RUNS[axis];
        self.first[axis] + I::count(nth / run) * self.all.steps[axis] + I::count(nth % run)
    }

    /// Whether that is in the matrix.
    #[inline]
    pub fn has(&self, axis: usize, nth: usize) -> bool {
        self.position(axis, nth) < self.all.lengths[axis]
    }

    /// A tile that is `value` everywhere.
    #[inline]
    pub fn splat<T: Copy>(&self, value: T) -> Tile<T, D> {
        Tile::from_registers(self.distribution, |_, _| value)
    }

    /// A value for each of its columns, from the column's number in the tile.
    #[inline]
    pub fn per_column<T: Copy>(&self, value: impl Fn(usize) -> T) -> Tile<T, PerColumn<D>> {
        Tile::from_registers(PerColumn(self.distribution), |_, j| value(j))
    }

    /// Its first row alone.
    #[inline]
    pub fn columns(&self) -> ThreadTile<'a, I, PerColumn<D>> {
        ThreadTile { all: self.all, distribution: PerColumn(self.distribution), first: self.first }
    }

    /// Its first run alone, in a distribution that has one.
    #[inline]
    pub fn first_run<Run: Distribution>(&self, distribution: Run) -> ThreadTile<'a, I, Run> {
        ThreadTile { all: self.all, distribution, first: self.first }
    }
}

impl<T: Copy, D: Distribution> Tile<T, D> {
    /// A tile like it, from the value at each of a thread's rows and columns.
    #[inline]
    pub(crate) fn map_registers<U: Copy>(&self, value: impl Fn(usize, usize) -> U) -> Tile<U, D> {
        Tile::from_registers(self.distribution(), value)
    }
}
