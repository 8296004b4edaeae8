//! A tile in shared memory.

use core::cell::Cell;
use core::marker::PhantomData;

use super::transfer::{Places, Runs};
use super::{Block, Distribution, Fixed, Setup, Tile};
use crate::arch::{Gpu, Space, WIDEST_ACCESS};
use crate::element::Element;
use crate::instance::Extent;

/// A bit for each shared tile that has been read, and for each that has been written, since the
/// last barrier.
#[derive(Clone, Copy, Default)]
pub(super) struct Pending {
    reads: u32,
    writes: u32,
}

/// A tile of `Rows` by `Columns` in the block's shared memory. A kernel gets one by naming it among
/// its parameters.
///
/// A load or a store waits at a barrier only if an earlier one since the last barrier needs it, so a
/// kernel has no barriers of its own.
#[derive(Clone, Copy)]
pub struct SharedTile<'a, S: Setup, T, Rows, Columns, const TRANSPOSED: bool = false> {
    pub(super) block: Block<S>,
    pub(super) address: u32,
    /// The block's record and this tile's bit in it, unless the kernel places its own barriers.
    pub(super) guard: Option<(&'a Cell<Pending>, u32)>,
    pub(super) marker: PhantomData<(T, Rows, Columns)>,
}

/// The bytes from one row to the next. The padding puts eight rows in turn on different banks.
pub(crate) const fn pitch(columns: usize, element_bytes: usize) -> usize {
    (columns * element_bytes).next_multiple_of(WIDEST_ACCESS) | WIDEST_ACCESS
}

impl<'a, S: Setup, T, R, C> SharedTile<'a, S, T, R, C> {
    /// The one at `address`, which waits at no barrier.
    ///
    /// # Safety
    /// The launch has that memory, and the kernel keeps reads and writes of it apart.
    #[inline]
    pub(crate) unsafe fn at(block: Block<S>, address: u32) -> Self {
        Self { block, address, guard: None, marker: PhantomData }
    }

    /// The same memory, with its axes exchanged.
    #[inline]
    pub fn transposed(self) -> SharedTile<'a, S, T, C, R, true> {
        let Self { block, address, guard, .. } = self;
        SharedTile { block, address, guard, marker: PhantomData }
    }
}

impl<S: Setup, T: Element, R: Extent, C: Extent, const TRANSPOSED: bool>
    SharedTile<'_, S, T, R, C, TRANSPOSED>
{
    /// Replaces its elements with those of `tile`, converted to its type.
    #[inline]
    #[track_caller]
    pub fn store<U: Element>(
        self,
        tile: Tile<U, impl Distribution<Setup = S, Rows = R, Columns = C>>,
    ) {
        self.start(true);
        // SAFETY: the distribution has this tile's shape, and the launch has the memory.
        unsafe { tile.cast::<T>().write(&self.places(tile.distribution)) }
    }

    /// Its elements, in any distribution.
    #[inline]
    #[track_caller]
    pub fn load<D: Fixed<Setup = S, Rows = R, Columns = C>>(self) -> Tile<T, D> {
        self.start_reading();
        let distribution = D::of(self.block);
        // SAFETY: as in `store`.
        unsafe { Tile::read(distribution, &self.places(distribution), T::zero()) }
    }

    #[inline]
    #[track_caller]
    pub(super) fn start_reading(self) {
        self.start(false);
    }

    /// Records an access, after a barrier if one that is pending conflicts with it.
    #[inline]
    #[track_caller]
    fn start(self, is_write: bool) {
        let Some((record, bit)) = self.guard else { return };
        let mut pending = record.get();
        if (pending.writes | if is_write { pending.reads } else { 0 }) & bit != 0 {
            self.block.gpu.barrier();
            pending = Pending::default();
        }
        match is_write {
            true => pending.writes |= bit,
            false => pending.reads |= bit,
        }
        record.set(pending);
    }

    /// The address of an element.
    #[inline]
    pub(crate) fn address(self, row: u32, column: u32) -> u32 {
        self.address + self.offset(row, column)
    }

    /// The bytes across that many rows and columns. A constant one that is added last becomes part of an instruction.
    #[inline]
    pub(super) fn offset(self, row: u32, column: u32) -> u32 {
        let (row, column, columns) =
            if TRANSPOSED { (column, row, R::LENGTH) } else { (row, column, C::LENGTH) };
        row * pitch(columns, size_of::<T>()) as u32 + column * size_of::<T>() as u32
    }

    #[inline]
    fn places(
        self,
        distribution: impl Distribution,
    ) -> Places<impl Fn(usize, usize) -> (u64, bool)> {
        let at =
            move |i, j| self.address(distribution.coordinate(0, i), distribution.coordinate(1, j));
        Places {
            space: Space::Shared,
            runs: if TRANSPOSED { Runs::Scattered } else { Runs::Vectors },
            at: move |i, j| (at(i, j).into(), true),
        }
    }
}
