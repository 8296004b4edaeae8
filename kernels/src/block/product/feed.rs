//! A factor's way from global memory to shared memory.

use super::Product;
use super::tiling::{MOST_FETCHED, Staged};
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::Element;
use crate::layout::{Descriptor, I32, Index};
use crate::thread::{self, Walk};
use crate::view::{Awaited, View};

/// A factor, with the axis that is the closer in memory last. Which that is, is a run-time value,
/// so one instance serves every transposition.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Factor<S> {
    /// `[row, depth]` or `[depth, row]`.
    pub source: S,
    /// Whether it is the first of those.
    pub along_depth: bool,
}

impl<S> Factor<S> {
    /// The source's coordinate of a row and a depth.
    #[inline]
    pub fn at<I>(&self, row: I, depth: I) -> [I; 2] {
        if self.along_depth { [row, depth] } else { [depth, row] }
    }

    /// The same factor through another source.
    #[inline]
    pub fn map<U>(&self, transform: impl FnOnce(&S) -> U) -> Factor<U> {
        Factor { source: transform(&self.source), along_depth: self.along_depth }
    }
}

/// One thread's part in bringing in the slabs of a factor.
pub trait Feed {
    /// Starts reading the next slab into registers.
    fn fetch(&mut self, gpu: impl Gpu);

    /// Writes the fetched slab to shared memory. The next will go `further` elements on.
    fn stash(&mut self, gpu: impl Gpu, further: i64);
}

/// A [`Feed`] of the left (0) or the right (1) factor, in vectors along its lines.
pub struct Lines<P: Product, D: Descriptor<2>, const SIDE: usize> {
    factor: Factor<View<P::Element, Awaited, D>>,
    /// The corner of its slice of the next slab.
    line: D::Index,
    position: D::Index,
    registers: [P::Element; MOST_FETCHED],
    /// Where that slice goes.
    staged: Staged<P::Element>,
}

impl<P: Product, D: Descriptor<2>, const SIDE: usize> Lines<P, D, SIDE> {
    /// Lines of one vector each, whichever way the factor lies.
    const SLICE: [usize; 2] = P::TILING.fetch(SIDE, true).slice;

    /// Starts at `row` and `depth`.
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        factor: Factor<View<P::Element, Awaited, D>>,
        row: D::Index,
        depth: D::Index,
    ) -> Self {
        let [down, across] = match factor.along_depth {
            true => const { P::TILING.fetch(SIDE, true) }.own_slice(gpu, [I32::ZERO; 2]),
            false => const { P::TILING.fetch(SIDE, false) }.own_slice(gpu, [I32::ZERO; 2]),
        };
        let [line, position] = factor.at(row, depth);
        Self {
            factor,
            line: line + Index::of(down.get()),
            position: position + Index::of(across.get()),
            registers: [Element::zero(); _],
            staged: P::TILING.staged(SIDE, factor.at(across, down)),
        }
    }
}

impl<P: Product, D: Descriptor<2>, const SIDE: usize> Feed for Lines<P, D, SIDE> {
    #[inline]
    fn fetch(&mut self, gpu: impl Gpu) {
        let (corner, walk) = ([self.line, self.position], Walk::rows(Self::SLICE[1]));
        let slice = self.factor.source.map(|all| (*all).starting_at(corner).contiguous::<1>());
        thread::load(gpu, &slice, [Index::ZERO; 2], Self::SLICE, walk, &mut self.registers);
        let [down, across] = self.factor.at(Index::ZERO, Index::count(P::TILING.tile[2]));
        (self.line, self.position) = (self.line + down, self.position + across);
    }

    #[inline]
    fn stash(&mut self, gpu: impl Gpu, further: i64) {
        let (corner, slice @ [lines, vector]) = ([I32::ZERO; 2], Self::SLICE);
        if self.factor.along_depth {
            // The thread's lines are neighbouring rows, so they go out as vectors too.
            let turned = self.staged.map(|tile| tile.permute([1, 0]).contiguous::<0>());
            let vector = lines.min(WIDEST_ACCESS / size_of::<P::Element>());
            let walk = Walk { order: [1, 0], vector };
            thread::store(gpu, &turned, corner, slice, walk, &self.registers);
        } else {
            thread::store(gpu, &self.staged, corner, slice, Walk::rows(vector), &self.registers);
        }
        self.staged = self.staged.advanced(further);
    }
}
