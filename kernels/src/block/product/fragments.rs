//! A thread's part of both factors at one step of a slab.

use super::tiling::{MOST_HELD, MOST_ROWS, Staged};
use super::{Product, Sums};
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::Element;
use crate::layout::{I32, Index};
use crate::view::Source;
use crate::wave::{Operand, Unit};

pub(super) struct Fragments<P: Product>([[<P::Unit as Unit>::Operand; MOST_ROWS]; 2]);

impl<P: Product> Fragments<P> {
    #[inline]
    pub fn zeros() -> Self {
        Self([[Operand::zeros(); MOST_ROWS]; 2])
    }

    /// Where this thread's part of a factor starts.
    #[inline]
    pub fn source(gpu: impl Gpu, side: usize) -> Staged<P::Element> {
        let [seat, group] = P::Unit::factor_seat(gpu.thread() % P::TILING.unit.lanes as u32, side);
        let depth = group * P::TILING.unit.held as u32;
        P::TILING.staged(side, [I32::of(depth.into()), P::TILING.first_row(gpu, side, seat)])
    }

    /// Each read is one depth of several rows, so an operand of several terms is a column of them.
    #[inline]
    pub fn read(gpu: impl Gpu, sources: &[Staged<P::Element>; 2], step: usize) -> Self {
        let (tiling, mut fragments) = (P::TILING, Self::zeros());
        for side in 0..2 {
            let (width, held) = (tiling.width(side), tiling.unit.held);
            let mut vector = [Element::zero(); WIDEST_ACCESS / 4];
            let mut terms = [[Element::zero(); MOST_HELD]; WIDEST_ACCESS / 4];
            for deal in 0..tiling.rows(side) / width {
                for term in 0..held {
                    let at = [step * tiling.unit.depth + term, tiling.row(side, deal * width)];
                    sources[side].read(gpu, at.map(I32::count), &mut vector[..width]);
                    (0..width).for_each(|i| terms[i][term] = vector[i]);
                }
                for i in 0..width {
                    fragments.0[side][deal * width + i] = Operand::holding(gpu, &terms[i][..held]);
                }
            }
        }
        fragments
    }

    /// Adds the product of every left row with every right one.
    #[inline]
    pub fn multiply(&self, gpu: impl Gpu, sums: &mut Sums<P>) {
        let (tiling, [left, right]) = (P::TILING, &self.0);
        let (height, columns) = (tiling.unit.rows, tiling.rows(1));
        for row in 0..tiling.rows(0) / height {
            for nth in 0..columns {
                // Going to and fro, each product shares an operand with the last.
                let column = if row % 2 == 0 { nth } else { columns - 1 - nth };
                let left = &left[row * height..][..height];
                P::Unit::multiply(gpu, left, right[column], sums.of_product(row, column));
            }
        }
    }
}
