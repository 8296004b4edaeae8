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
    pub(super) layout: SharedLayout,
    /// The block's record and this tile's bit in it, unless the kernel places its own barriers.
    pub(super) guard: Option<(&'a Cell<Pending>, u32)>,
    pub(super) marker: PhantomData<(T, Rows, Columns)>,
}

/// How a tile puts eight rows in turn on different banks.
#[derive(Clone, Copy)]
pub(crate) enum SharedLayout {
    /// With a vector of padding after each row.
    Padded,
    /// The vectors of each 128 bytes are XORed with the row's number. The tile and its rows are multiples of 128 bytes.
    /// `cp.async` needs this: into padded rows it reads half as much again from the L2.
    Swizzled,
}

impl SharedLayout {
    /// The bytes of that many rows.
    pub const fn bytes(self, rows: usize, row_bytes: usize) -> usize {
        rows * match self {
            Self::Padded => row_bytes.next_multiple_of(WIDEST_ACCESS) | WIDEST_ACCESS,
            Self::Swizzled => row_bytes,
        }
    }

    /// The address of a row and a byte in the tile at `start`, and a constant `past` those that shares no bit with them.
    /// The constant becomes part of an instruction.
    #[inline]
    pub fn address(self, (start, row_bytes): (u32, usize), at: [u32; 2], past: [u32; 2]) -> u32 {
        let (pitch, swizzle) =
            (self.bytes(1, row_bytes) as u32, |row: u32| row % 8 * WIDEST_ACCESS as u32);
        match self {
            Self::Padded => start + at[0] * pitch + at[1] + (past[0] * pitch + past[1]),
            Self::Swizzled => {
                let own = start + ((at[0] * pitch + at[1]) ^ swizzle(at[0]));
                (own ^ ((past[1] % 128) ^ swizzle(past[0])))
                    + (past[0] * pitch + past[1] / 128 * 128)
            }
        }
    }
}

impl<'a, S: Setup, T, R, C> SharedTile<'a, S, T, R, C> {
    /// The one at `address`, which waits at no barrier.
    ///
    /// # Safety
    /// The launch has that memory, and the kernel keeps reads and writes of it apart.
    #[inline]
    pub(crate) unsafe fn at(block: Block<S>, address: u32, layout: SharedLayout) -> Self {
        Self { block, address, layout, guard: None, marker: PhantomData }
    }

    /// The same memory, with its axes exchanged.
    #[inline]
    pub fn transposed(self) -> SharedTile<'a, S, T, C, R, true> {
        let Self { block, address, layout, guard, .. } = self;
        SharedTile { block, address, layout, guard, marker: PhantomData }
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
        self.address_past([row, column], [0; 2])
    }

    /// That of the element a constant `past` the one `at`, which shares no bit with it.
    #[inline]
    pub(super) fn address_past(self, at: [u32; 2], past: [u32; 2]) -> u32 {
        let in_memory = |[row, column]: [u32; 2]| {
            let [row, column] = if TRANSPOSED { [column, row] } else { [row, column] };
            [row, column * size_of::<T>() as u32]
        };
        let row_bytes = size_of::<T>() * if TRANSPOSED { R::LENGTH } else { C::LENGTH };
        self.layout.address((self.address, row_bytes), in_memory(at), in_memory(past))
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
