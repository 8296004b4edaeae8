//! The loader for operands whose addresses are costly to compute, as an unfolded image's are.

use super::tiling::{MOST_FETCHED, SharedTile};
use super::{Loader, Operand, Product};
use crate::arch::Gpu;
use crate::element::Element;
use crate::layout::{Descriptor, I32, Index, along};
use crate::thread::{self, Walk};
use crate::view::{Awaited, View};

/// The threads along an operand's rows.
const ACROSS: usize = 16;

/// A [`Loader`] of A (0) or B (1), from a source that is `[row, k]` whichever axis is contiguous. A
/// thread has many rows, whose addresses it computes once, and few K, which are new in each K tile.
/// Neighbouring threads are neighbours along the axis that is closer in memory.
pub struct GatherLoader<P: Product, D: Descriptor<2>, const AB: usize> {
    source: View<P::Element, Awaited, D>,
    /// Its first row, and its first K of the next K tile.
    corner: [D::Index; 2],
    registers: [P::Element; MOST_FETCHED],
    shared: SharedTile<P::Element>,
}

impl<P: Product, D: Descriptor<2>, const AB: usize> GatherLoader<P, D, AB> {
    /// The threads along K.
    const DOWN: usize = P::TILING.threads() / ACROSS;
    /// A thread's lengths along K and along the rows.
    const SLICE: [usize; 2] = [P::TILING.tile[2] / Self::DOWN, P::TILING.tile[AB] / ACROSS];

    /// Starts at `row` and `k`.
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        operand: Operand<View<P::Element, Awaited, D>>,
        row: D::Index,
        k: D::Index,
    ) -> Self {
        const { assert!(Self::SLICE[0] * Self::SLICE[1] > 0, "a thread has no share of a K tile") };
        let (thread, across, down) = (gpu.thread(), ACROSS as u32, Self::DOWN as u32);
        let coord = match operand.k_major {
            true => [thread / down, thread % down],
            false => [thread % across, thread / across],
        };
        let coord = coord.map(i64::from);
        Self {
            source: operand.source,
            corner: [row + Index::of(coord[0]), k + Index::of(coord[1])],
            registers: [Element::zero(); _],
            shared: P::TILING.shared(AB, [coord[1], coord[0]].map(I32::of)),
        }
    }
}

impl<P: Product, D: Descriptor<2>, const AB: usize> Loader for GatherLoader<P, D, AB> {
    #[inline]
    fn load_global(&mut self, gpu: impl Gpu) {
        let steps = [along(1, Index::count(Self::DOWN)), along(0, Index::count(ACROSS))];
        let own = self.source.map(|all| all.embed(self.corner, steps));
        thread::load(gpu, &own, [Index::ZERO; 2], Self::SLICE, Walk::rows(1), &mut self.registers);
        self.corner[1] = self.corner[1] + Index::count(P::TILING.tile[2]);
    }

    #[inline]
    fn store_shared(&mut self, gpu: impl Gpu, further: i64) {
        let steps = [along(0, I32::count(Self::DOWN)), along(1, I32::count(ACROSS))];
        let own = self.shared.map(|tile| tile.embed([I32::ZERO; 2], steps));
        thread::store(gpu, &own, [I32::ZERO; 2], Self::SLICE, Walk::rows(1), &self.registers);
        self.shared = self.shared.advanced(further);
    }
}
