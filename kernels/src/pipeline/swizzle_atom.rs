//! Threads that fill a 16-bit [`KTile`] from any descriptor.

use super::registers::Operand;
use crate::arch::Gpu;
use crate::element::Element;
use crate::layout::{Descriptor, I32, Index, KTile};
use crate::view::{Awaited, Shared, View};

/// The rows and the columns of a 16-bit swizzle atom.
pub const ATOM_SIZE: usize = 64;

/// How some threads divide a swizzle atom. Each takes a piece of every few rows, in one column. An
/// atom covers the same rows of shared memory whether the operand is K-major or MN-major, so only
/// its corner in the source depends on that.
#[derive(Clone, Copy)]
pub struct SwizzleAtom {
    /// The elements of a piece.
    width: usize,
    /// The rows that the threads cover at once: whole periods of the swizzle.
    down: usize,
    coord: [I32; 2],
}

impl SwizzleAtom {
    /// Whether `threads` can divide an atom into pieces of `width`.
    pub const fn fits(threads: usize, width: usize) -> bool {
        let down = threads * width / ATOM_SIZE;
        down.is_power_of_two() && KTile::PERIOD <= down && down <= ATOM_SIZE
    }

    /// This thread's share, as one of `threads` that start at a multiple of that number.
    #[inline]
    pub fn new(gpu: impl Gpu, threads: usize, width: usize) -> Self {
        let (thread, across) = (gpu.thread() % threads as u32, (ATOM_SIZE / width) as u32);
        let coord = [thread / across, thread % across * width as u32].map(|at| I32::of(at.into()));
        Self { width, down: threads * width / ATOM_SIZE, coord }
    }

    /// The pieces that a thread has in each atom.
    pub const fn pieces(&self) -> usize {
        ATOM_SIZE / self.down
    }

    /// This thread's pieces of the atom at `row` and `k`, as `[piece, element]`. They read as zeros
    /// unless they are `wanted`.
    #[inline]
    pub fn source<T, D: Descriptor<2>>(
        &self,
        operand: &Operand<View<T, Awaited, D>>,
        [row, k]: [D::Index; 2],
        wanted: bool,
    ) -> View<T, Awaited, impl Descriptor<2, Index = D::Index> + use<T, D>> {
        let ([smem_row, smem_column], coord) =
            (operand.at(row, k), self.coord.map(|at| Index::of(at.get())));
        let (corner, zero, one) =
            ([smem_row + coord[0], smem_column + coord[1]], Index::ZERO, Index::ONE);
        let steps = [[Index::count(self.down), zero], [zero, one]];
        let lengths = [Index::count(ATOM_SIZE), Index::count(if wanted { self.width } else { 0 })];
        operand.source.map(|all| {
            (*all)
                .starting_at(corner)
                .embed([zero; 2], steps)
                .slice([zero; 2], lengths)
                .contiguous::<1>()
        })
    }

    /// Where those pieces go in the `nth` atom of the K tile at `address`.
    #[inline]
    pub fn destination<T: Element>(
        &self,
        address: u32,
        nth: usize,
    ) -> View<T, Shared, impl Descriptor<2, Index = I32> + use<T>> {
        let k_tile = KTile { rows: ATOM_SIZE, bytes: size_of::<T>(), k_major: true };
        let first = k_tile.place(self.coord).offset.0 as u32 * k_tile.bytes as u32;
        let pieces = crate::layout::Pitched(self.down * ATOM_SIZE).contiguous::<1>();
        View::new((address + first + (nth * k_tile.size()) as u32).into(), pieces)
    }
}
