//! Loading an operand from global memory to shared memory, through registers.

use super::Product;
use super::tiling::{MOST_FETCHED, SharedTile};
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::Element;
use crate::layout::{Descriptor, I32, Index};
use crate::thread::{self, Walk};
use crate::view::{Awaited, View};

/// An operand, with the axis that is the closer in memory last. Which that is, is a run-time value,
/// so one instance serves every transposition.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Operand<S> {
    /// `[row, k]` or `[k, row]`.
    pub source: S,
    /// Whether it is the first of those.
    pub k_major: bool,
}

impl<S> Operand<S> {
    /// The source's coordinate of a row and a K.
    #[inline]
    pub fn at<I>(&self, row: I, k: I) -> [I; 2] {
        if self.k_major { [row, k] } else { [k, row] }
    }

    /// The same operand through another source.
    #[inline]
    pub fn map<U>(&self, transform: impl FnOnce(&S) -> U) -> Operand<U> {
        Operand { source: transform(&self.source), k_major: self.k_major }
    }
}

/// One thread's share in loading the K tiles of an operand.
pub trait Loader {
    /// Starts reading the next K tile into registers.
    fn load_global(&mut self, gpu: impl Gpu);

    /// Writes the fetched K tile to shared memory. The next will go `further` elements on.
    fn store_shared(&mut self, gpu: impl Gpu, further: i64);
}

/// A [`Loader`] of A (0) or B (1), in vectors along its contiguous axis.
pub struct VectorLoader<P: Product, D: Descriptor<2>, const AB: usize> {
    operand: Operand<View<P::Element, Awaited, D>>,
    /// The corner of its slice of the next K tile.
    strided: D::Index,
    contiguous: D::Index,
    registers: [P::Element; MOST_FETCHED],
    /// Where that slice goes.
    shared: SharedTile<P::Element>,
}

impl<P: Product, D: Descriptor<2>, const AB: usize> VectorLoader<P, D, AB> {
    /// Rows of one vector each, for a K-major operand and an MN-major one alike.
    const SLICE: [usize; 2] = P::TILING.load_global(AB, true).slice;

    /// Starts at `row` and `k`.
    #[inline]
    pub fn new(
        gpu: impl Gpu,
        operand: Operand<View<P::Element, Awaited, D>>,
        row: D::Index,
        k: D::Index,
    ) -> Self {
        let [down, across] = match operand.k_major {
            true => const { P::TILING.load_global(AB, true) }.own_slice(gpu, [I32::ZERO; 2]),
            false => const { P::TILING.load_global(AB, false) }.own_slice(gpu, [I32::ZERO; 2]),
        };
        let [strided, contiguous] = operand.at(row, k);
        Self {
            operand,
            strided: strided + Index::of(down.get()),
            contiguous: contiguous + Index::of(across.get()),
            registers: [Element::zero(); _],
            shared: P::TILING.shared(AB, operand.at(across, down)),
        }
    }
}

impl<P: Product, D: Descriptor<2>, const AB: usize> Loader for VectorLoader<P, D, AB> {
    #[inline]
    fn load_global(&mut self, gpu: impl Gpu) {
        let (corner, walk) = ([self.strided, self.contiguous], Walk::rows(Self::SLICE[1]));
        let slice = self.operand.source.map(|all| (*all).starting_at(corner).contiguous::<1>());
        thread::load(gpu, &slice, [Index::ZERO; 2], Self::SLICE, walk, &mut self.registers);
        let [down, across] = self.operand.at(Index::ZERO, Index::count(P::TILING.tile[2]));
        (self.strided, self.contiguous) = (self.strided + down, self.contiguous + across);
    }

    #[inline]
    fn store_shared(&mut self, gpu: impl Gpu, further: i64) {
        let (corner, slice @ [rows, vector]) = ([I32::ZERO; 2], Self::SLICE);
        if self.operand.k_major {
            // The thread has neighbouring rows, so the transposing stores are vectors too.
            let transposed = self.shared.map(|tile| tile.permute([1, 0]).contiguous::<0>());
            let vector = rows.min(WIDEST_ACCESS / size_of::<P::Element>());
            let walk = Walk { order: [1, 0], vector };
            thread::store(gpu, &transposed, corner, slice, walk, &self.registers);
        } else {
            thread::store(gpu, &self.shared, corner, slice, Walk::rows(vector), &self.registers);
        }
        self.shared = self.shared.advanced(further);
    }
}
