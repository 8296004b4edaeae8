//! How blocks share out a matrix whose rows are reduced.
//!
//! A block takes one chunk of the columns of some rows, a tile at a time. Where a row has several
//! chunks, one launch leaves each chunk's partial result in the workspace, and the next combines them.

use core::hint::cold_path;
use core::marker::PhantomData;

use crate::arch::{Access, Arch, Gpu, Space, WIDEST_ACCESS};
use crate::collective::scratch_bytes;
use crate::element::Element;
use crate::grid::Tiles;
use crate::instance::{Extent, Extents, Tiled, tiling};
use crate::layout::{Divisor, I32, Index, Strided};
use crate::tile::{Arranged, Block, Distribution, PerRow, Rows, Slices, Tensor, Tile, check_slice};
use crate::view::{Destination, Output, Source, View};

tiling! {
    /// What a thread holds of a tile. How many threads share a row is a run-time value.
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
        /// The KiB of shared memory in which a long row's first tiles wait for the second pass.
        kept: usize = 0,
        /// The blocks that a multiprocessor holds. On Hopper it caps their registers.
        resident: usize = 1,
    }
    extents(threads, slice_rows, slice_columns, cross_vector, vector);
}

impl Tiling {
    /// Its tiles hold all that is in registers.
    pub const fn registers(&self) -> usize {
        0
    }

    /// The shared memory that its reductions and its kept tiles take.
    pub const fn shared_bytes(&self) -> usize {
        scratch_bytes(self.threads) + (self.kept << 10)
    }

    /// The tiles that it keeps, of elements of that size.
    pub const fn kept_tiles(&self, element_bytes: usize) -> usize {
        (self.kept << 10) / (self.threads * self.slice_rows * self.slice_columns * element_bytes)
    }

    /// Only Hopper has enough shared memory to keep a long row. Many narrow accesses pay only on
    /// NVIDIA, which predicates them: on AMD each is a branch.
    pub(super) const fn archs(&self) -> &'static [Arch] {
        let accesses = self.slice_rows * self.slice_columns / (self.vector * self.cross_vector);
        match (self.kept, accesses) {
            (1.., _) => &[Arch::Sm90a],
            (_, 17..) => &[Arch::Sm75, Arch::Sm80, Arch::Sm90a],
            _ => Arch::ALL,
        }
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        let slice = [self.slice_rows, self.slice_columns];
        check_slice(self.threads, slice, [self.cross_vector, self.vector]);
    }
}

/// A launch's share-out.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Chunks<I> {
    /// A block for each chunk of each tile's rows.
    pub blocks: Tiles<I, 2>,
    /// The blocks that prefetch their first tile while the launch before ends.
    pub prefetching: I,
    /// What each block prefetches for those that come after it.
    pub ahead: Ahead,
    /// The columns of the matrix, and those of a chunk, which is whole tiles.
    pub columns: [I; 2],
    /// A block's threads along the rows and along the columns, as powers of two.
    pub thread_bits: [u32; 2],
    /// Whether neighbouring threads and blocks take neighbouring rows, not columns.
    pub is_column_major: bool,
    /// The partial results that stand in for the matrix, if there are any.
    pub earlier: Partials,
    /// Where this launch's go, if it is not the last.
    pub later: Partials,
}

/// Bytes of the input, from its first element, which blocks bring into the L2 in equal shares.
///
/// A block has no loads in flight while it reduces and stores. This keeps DRAM busy meanwhile.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Ahead {
    /// Where the first block's share starts.
    pub start: i64,
    /// From each share to the next, in whole vectors.
    pub step: i32,
    /// The blocks that have one.
    pub blocks: u32,
}

/// A few numbers for each chunk of each row.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Partials {
    /// `[number, row, chunk]`, in slots of 8 bytes.
    pub view: View<i64, Output, Strided<I32, 3>>,
    /// The neighbouring rows of the matrix that have one row of these.
    pub sharing: Divisor<I32>,
}

impl Partials {
    /// Whether there are any.
    #[inline]
    pub fn is_given(&self) -> bool {
        self.chunks() > 0
    }

    #[inline]
    fn chunks(&self) -> u32 {
        self.view.descriptor().lengths[2].0 as u32
    }
}

/// One block's part.
pub(super) struct Chunk<'a, T, I: Index, D: Distribution> {
    all: &'a Chunks<I>,
    /// This thread's rows of the matrix, whose elements are `T`.
    pub x: Rows<'a, I, D>,
    element: PhantomData<T>,
    pub distribution: D,
    /// The first row and the first column that this thread has of it.
    pub origin: (I, I),
    /// Its place in its rows.
    number: I,
    /// The columns of a tile, and how many tiles it has.
    width: I,
    tiles: u32,
    /// Those that it keeps in shared memory.
    kept: u32,
}

impl<I: Index> Chunks<I> {
    /// Whether this block is one that the grid has over.
    #[inline]
    pub(super) fn is_spare(&self, gpu: impl Gpu) -> bool {
        self.blocks.number(gpu) >= self.blocks.total()
    }

    /// This block's part of the matrix `x` of `T`, once the launches before have ended.
    #[inline]
    pub(super) fn own<'a, T: Element, C: Tiled<Tiling> + Extents, G: Gpu>(
        &'a self,
        gpu: G,
        x: &'a Tensor<I>,
    ) -> Chunk<'a, T, I, Slices<G, C>> {
        let (threads @ [down, across], [columns, chunk]) = (self.threads(), self.columns);
        let apart = if self.is_column_major { [1, down] } else { [across, 1] };
        let distribution = Arranged::new(Block::new(gpu), threads, apart);
        let first = |axis| I::of(distribution.coordinate(axis, 0).into());

        // A later launch starts where the one before ended, which is what the L2 still holds.
        let (number, last) = (self.blocks.number(gpu), self.blocks.total() - I::ONE);
        let [slow, fast] =
            self.blocks.at(if self.earlier.is_given() { last - number } else { number });
        let [rows, number_in_row] = if self.is_column_major { [fast, slow] } else { [slow, fast] };
        let [height, width] = [down * C::E1::LENGTH as u32, across * C::E2::LENGTH as u32];
        let (row, column) = (rows * I::of(height.into()), number_in_row * chunk);
        let (origin, length) = ((row + first(0), column + first(1)), (columns - column).min(chunk));

        let own_rows = x.rows(distribution, origin.0);

        gpu.admit_next_launch();
        if number < self.prefetching {
            cold_path();
            own_rows.prefetch::<T>(origin.1);
        }
        gpu.await_earlier_launches();
        let Ahead { start, step, blocks } = self.ahead;
        let address = x.address.wrapping_add_signed(start + number.get() * i64::from(step));
        gpu.prefetch_l2_bulk(Access {
            space: Space::Input,
            address: address & !(WIDEST_ACCESS as u64 - 1),
            bytes: step.unsigned_abs() as usize,
            wanted: (gpu.thread() == 0) & (number.get() < blocks.into()),
        });
        Chunk {
            all: self,
            x: own_rows,
            element: PhantomData,
            distribution,
            origin,
            number: number_in_row,
            width: I::of(width.into()),
            tiles: (length.get() as u32 + width - 1) >> width.trailing_zeros(),
            kept: const { C::TILING.kept_tiles(size_of::<T>()) } as u32,
        }
    }

    #[inline]
    fn threads(&self) -> [u32; 2] {
        self.thread_bits.map(|bits| 1 << (bits % 16))
    }
}

impl<X: Element, I: Index, D: Distribution> Chunk<'_, X, I, D> {
    /// A tile with one `value` for each row.
    #[inline]
    pub fn per_row<T: Element>(&self, value: T) -> Tile<T, PerRow<D>> {
        Tile::splat(PerRow(self.distribution), value)
    }

    /// This thread's rows of another tensor.
    #[inline]
    pub fn rows<'t>(&self, tensor: &'t Tensor<I>) -> Rows<'t, I, D> {
        tensor.rows(self.distribution, self.origin.0)
    }

    /// The same for its first column alone.
    #[inline]
    pub fn column<'t>(&self, tensor: &'t Tensor<I>) -> Rows<'t, I, PerRow<D>> {
        tensor.rows(PerRow(self.distribution), self.origin.0)
    }

    /// This thread's first column of each tile to reduce. Earlier partial results leave none.
    #[inline]
    pub fn tiles(&self) -> impl Iterator<Item = I> {
        let count = if self.all.earlier.is_given() { 0 } else { self.tiles };
        self.walk(self.origin.1 - self.width, self.width, count)
    }

    /// The same for every tile, the last first. In this order the tiles that are loaded again are the
    /// likeliest to be in a cache.
    #[inline]
    pub fn tiles_again(&self) -> impl Iterator<Item = I> {
        let end = self.origin.1 + I::of(self.tiles.into()) * self.width;
        self.walk(end, I::ZERO - self.width, self.tiles)
    }

    /// Whether the first of [`tiles_again`](Self::tiles_again) has just been reduced.
    #[inline]
    pub fn holds_a_tile(&self) -> bool {
        !self.all.earlier.is_given()
    }

    #[inline]
    fn walk(&self, mut column: I, step: I, count: u32) -> impl Iterator<Item = I> {
        (0..count).map(move |_| {
            column = column + step;
            column
        })
    }

    /// One of [`tiles`](Self::tiles), with `fill` past the end.
    #[inline]
    #[track_caller]
    pub fn load(&self, at: I, fill: X) -> Tile<X, D> {
        let tile = self.x.load(at, fill);
        if self.slot(at) < self.kept && self.tiles > 1 {
            tile.store_to_slot(self.slot(at));
        }
        tile
    }

    /// The same for one of [`tiles_again`](Self::tiles_again).
    #[inline]
    #[track_caller]
    pub fn load_again(&self, at: I, fill: X) -> Tile<X, D> {
        match self.slot(at) < self.kept && self.tiles > 1 && self.holds_a_tile() {
            true => Tile::load_from_slot(self.distribution, self.slot(at)),
            false => self.x.load(at, fill),
        }
    }

    #[inline]
    fn slot(&self, at: I) -> u32 {
        (at - self.origin.1).get() as u32 >> self.width.get().trailing_zeros()
    }

    /// Combines what the threads of each row have found. If a launch before has done so, each has
    /// the whole result.
    #[inline(always)]
    #[track_caller]
    pub fn combine<T: Element>(
        &self,
        values: Tile<T, PerRow<D>>,
        combine: impl Fn(T, T) -> T,
    ) -> Tile<T, PerRow<D>> {
        if self.is_combined() { values } else { values.across_threads(combine) }
    }

    #[inline]
    fn is_combined(&self) -> bool {
        self.all.earlier.chunks() == 1
    }

    /// How far a thread's `nth` row (0) or column (1) is from its first.
    #[inline]
    pub fn distance(&self, axis: usize, nth: usize) -> i64 {
        (self.distribution.coordinate(axis, nth) - self.distribution.coordinate(axis, 0)).into()
    }

    /// The chunks whose earlier partial results are this thread's to combine.
    #[inline]
    pub fn earlier(&self) -> impl Iterator<Item = u32> {
        let own = self.distribution.coordinate(1, 0) / D::RUNS[1] as u32;
        let mut next = if self.is_combined() { 0 } else { own };
        core::iter::from_fn(move || {
            let chunk = next;
            next += self.all.threads()[1];
            (chunk < self.all.earlier.chunks()).then_some(chunk)
        })
    }

    /// One `number` of an earlier partial result, for each row.
    #[inline]
    pub fn load_partial<T: Element>(&self, number: usize, chunk: u32) -> Tile<T, PerRow<D>> {
        Tile::from_registers(PerRow(self.distribution), |i, _| {
            let (Partials { view, sharing }, mut bits) = (&self.all.earlier, [0]);
            let at = [I32::count(number), sharing.divide(self.own_row(i)).0, I32::of(chunk.into())];
            view.read(self.distribution.block().gpu, at, &mut bits);
            T::from_bits(bits[0] as u64)
        })
    }

    /// Stores one `number` of this chunk's partial result.
    #[inline]
    pub fn store_partial<T: Element>(&self, number: usize, values: Tile<T, PerRow<D>>) {
        let is_first = values.distribution().is_first_copy();
        let chunk = I32::of(if is_first { self.number.get() } else { -1 });
        for i in 0..D::OwnRows::LENGTH {
            let bits = [values.register(i, 0).to_bits() as i64];
            self.all.later.view.write(
                self.distribution.block().gpu,
                [I32::count(number), self.own_row(i), chunk],
                &bits,
            );
        }
    }

    #[inline]
    fn own_row(&self, nth: usize) -> I32 {
        I32::of(self.origin.0.get() + self.distance(0, nth))
    }
}
