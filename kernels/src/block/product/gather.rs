//! A factor's way to shared memory, where places are costly to find.

use super::tiling::{MOST_FETCHED, Staged};
use super::{Factor, Feed, Product};
use crate::arch::Gpu;
use crate::element::Element;
use crate::layout::{Descriptor, I32, Index, along};
use crate::thread::{self, Walk};
use crate::view::{Awaited, View};

/// The threads along a factor's rows.
const ACROSS: usize = 16;

/// A [`Feed`] of the left (0) or the right (1) factor, from a source that is `[row, depth]`
/// whichever way it lies. A thread has many rows, which stay the same, and few depths, which are
/// new in each slab. Neighbouring threads are neighbours along the axis that is closer in memory.
pub struct Gather<P: Product, D: Descriptor<2>, const SIDE: usize> {
    source: View<P::Element, Awaited, D>,
    /// Its first row, and its first depth of the next slab.
    corner: [D::Index; 2],
    registers: [P::Element; MOST_FETCHED],
    staged: Staged<P::Element>,
}

impl<P: Product, D: Descriptor<2>, const SIDE: usize> Gather<P, D, SIDE> {
    /// The threads along the depth.
    const DOWN: usize = P::TILING.threads() / ACROSS;
    /// A thread's depths and rows.
    const SLICE: [usize; 2] = [P::TILING.tile[2] / Self::DOWN, P::TILING.tile[SIDE] / ACROSS];

    /// Starts at `row` and `depth`.
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        factor: Factor<View<P::Element, Awaited, D>>,
        row: D::Index,
        depth: D::Index,
    ) -> Self {
        const { assert!(Self::SLICE[0] * Self::SLICE[1] > 0, "a thread has no part of a slab") };
        let (thread, across, down) = (gpu.thread(), ACROSS as u32, Self::DOWN as u32);
        let seat = match factor.along_depth {
            true => [thread / down, thread % down],
            false => [thread % across, thread / across],
        };
        let seat = seat.map(i64::from);
        Self {
            source: factor.source,
            corner: [row + Index::of(seat[0]), depth + Index::of(seat[1])],
            registers: [Element::zero(); _],
            staged: P::TILING.staged(SIDE, [seat[1], seat[0]].map(I32::of)),
        }
    }
}

impl<P: Product, D: Descriptor<2>, const SIDE: usize> Feed for Gather<P, D, SIDE> {
    #[inline]
    fn fetch(&mut self, gpu: impl Gpu) {
        let steps = [along(1, Index::count(Self::DOWN)), along(0, Index::count(ACROSS))];
        let own = self.source.map(|all| all.embed(self.corner, steps));
        thread::load(gpu, &own, [Index::ZERO; 2], Self::SLICE, Walk::rows(1), &mut self.registers);
        self.corner[1] = self.corner[1] + Index::count(P::TILING.tile[2]);
    }

    #[inline]
    fn stash(&mut self, gpu: impl Gpu, further: i64) {
        let steps = [along(0, I32::count(Self::DOWN)), along(1, I32::count(ACROSS))];
        let own = self.staged.map(|tile| tile.embed([I32::ZERO; 2], steps));
        thread::store(gpu, &own, [I32::ZERO; 2], Self::SLICE, Walk::rows(1), &self.registers);
        self.staged = self.staged.advanced(further);
    }
}
