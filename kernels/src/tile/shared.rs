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
    pub(super) bit: u32,
    pub(super) pending: &'a Cell<Pending>,
    pub(super) marker: PhantomData<(T, Rows, Columns)>,
}

/// The bytes from one row to the next. The padding puts eight rows in turn on different banks.
pub(super) const fn pitch(columns: usize, element_bytes: usize) -> usize {
    (columns * element_bytes).next_multiple_of(WIDEST_ACCESS) | WIDEST_ACCESS
}

impl<'a, S: Setup, T, R, C> SharedTile<'a, S, T, R, C> {
    /// The same memory, with its axes exchanged.
    #[inline]
    pub fn transposed(self) -> SharedTile<'a, S, T, C, R, true> {
        let Self { block, address, bit, pending, .. } = self;
        SharedTile { block, address, bit, pending, marker: PhantomData }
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
        let Pending { reads, writes } = self.after(|pending| pending.reads | pending.writes);
        self.pending.set(Pending { reads, writes: writes | self.bit });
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
        let Pending { reads, writes } = self.after(|pending| pending.writes);
        self.pending.set(Pending { reads: reads | self.bit, writes });
    }

    /// What is pending after a barrier, which is left out unless this tile is among the `hazards`.
    #[inline]
    #[track_caller]
    fn after(self, hazards: impl Fn(Pending) -> u32) -> Pending {
        if hazards(self.pending.get()) & self.bit == 0 {
            return self.pending.get();
        }
        self.block.gpu.barrier();
        Pending::default()
    }

    /// The address of an element.
    #[inline]
    pub(super) fn address(self, row: u32, column: u32) -> u32 {
        let (row, column, columns) =
            if TRANSPOSED { (column, row, R::LENGTH) } else { (row, column, C::LENGTH) };
        self.address + row * pitch(columns, size_of::<T>()) as u32 + column * size_of::<T>() as u32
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
