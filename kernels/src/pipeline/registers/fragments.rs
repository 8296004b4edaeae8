//! A thread's fragments of A and B, for one step of a K tile.

use super::tiling::{MOST_K_PER_LANE, MOST_ROWS, SharedTile};
use super::{Accumulator, Product};
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::Element;
use crate::layout::{I32, Index};
use crate::mma::{Atom, Fragment};
use crate::view::Source;

pub(super) struct Fragments<P: Product>([[<P::Atom as Atom>::Fragment; MOST_ROWS]; 2]);

impl<P: Product> Fragments<P> {
    #[inline]
    pub fn zeros() -> Self {
        Self([[Fragment::zeros(); MOST_ROWS]; 2])
    }

    /// Where this thread's fragments of an operand start.
    #[inline]
    pub fn source(gpu: impl Gpu, ab: usize) -> SharedTile<P::Element> {
        let [coord, group] = P::Atom::operand_coord(gpu.thread() % P::TILING.atom.lanes as u32, ab);
        let k = group * P::TILING.atom.k_per_lane as u32;
        P::TILING.shared(ab, [I32::of(k.into()), P::TILING.first_row(gpu, ab, coord)])
    }

    /// Each read gives several rows at one K, so a fragment that spans several K is gathered from
    /// several reads.
    #[inline]
    pub fn read(gpu: impl Gpu, sources: &[SharedTile<P::Element>; 2], step: usize) -> Self {
        let (tiling, mut fragments) = (P::TILING, Self::zeros());
        for ab in 0..2 {
            let (width, k_per_lane) = (tiling.width(ab), tiling.atom.k_per_lane);
            let mut vector = [Element::zero(); WIDEST_ACCESS / 4];
            let mut terms = [[Element::zero(); MOST_K_PER_LANE]; WIDEST_ACCESS / 4];
            for repeat in 0..tiling.rows(ab) / width {
                for term in 0..k_per_lane {
                    let at = [step * tiling.atom.k + term, tiling.row(ab, repeat * width)];
                    sources[ab].read(gpu, at.map(I32::count), &mut vector[..width]);
                    (0..width).for_each(|i| terms[i][term] = vector[i]);
                }
                for i in 0..width {
                    fragments.0[ab][repeat * width + i] =
                        Fragment::holding(gpu, &terms[i][..k_per_lane]);
                }
            }
        }
        fragments
    }

    /// Adds the product of every row of A with every row of B.
    #[inline]
    pub fn multiply(&self, gpu: impl Gpu, acc: &mut Accumulator<P>) {
        let (tiling, [a, b]) = (P::TILING, &self.0);
        let (height, columns) = (tiling.atom.rows, tiling.rows(1));
        for row in 0..tiling.rows(0) / height {
            for nth in 0..columns {
                // In serpentine order, each instruction shares a fragment with the one before.
                let column = if row % 2 == 0 { nth } else { columns - 1 - nth };
                let a = &a[row * height..][..height];
                P::Atom::multiply(gpu, a, b[column], acc.of_product(row, column));
            }
        }
    }
}
