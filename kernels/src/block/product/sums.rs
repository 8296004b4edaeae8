//! A thread's sums, and their way out of the block.

use super::{Factor, Product};
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::block;
use crate::element::{Element, Float, Real};
use crate::layout::{Batch, Descriptor, I32, Index, Pitched, Strided};
use crate::thread::{self, Epilogue, Registers, Walk};
use crate::view::{Destination, Shared, View};
use crate::wave::Unit;

/// The sums that a thread finishes together, so that their loads overlap.
pub(super) const BATCH: usize = 4;

type UnitSum<P> = <<P as Product>::Unit as Unit>::Sum;
type Sum<P> = <<P as Product>::Element as Float>::Sum;

/// One thread's part of a block's sums.
pub struct Sums<P: Product>(P::Registers<UnitSum<P>>);

impl<P: Product> Sums<P> {
    #[inline]
    pub(super) fn zeros() -> Self {
        Self(Registers::zeros())
    }

    /// Those that one product of the unit adds to.
    #[inline]
    pub(super) fn of_product(&mut self, row: usize, column: usize) -> &mut [UnitSum<P>] {
        let count = P::Unit::SHAPE.sums();
        &mut self.0.as_mut()[(row * P::TILING.rows(1) + column) * count..][..count]
    }

    /// Finishes the tile at `corner`, whose rows are among the epilogue's `lines`, or its positions if
    /// `is_turned`. It goes through shared memory a band at a time, so that neighbouring threads
    /// write neighbouring positions. Every thread of the block calls it.
    #[inline]
    pub fn finish<D: Descriptor<2>>(
        mut self,
        gpu: impl Gpu,
        (epilogue, lines): (&Epilogue<P::Element, D>, D::Index),
        (batch, corner): (Batch, [D::Index; 2]),
        is_turned: bool,
    ) {
        let (tiling, [rows, columns]) = (P::TILING, P::TILING.band());
        let order = Factor { source: (), along_depth: !is_turned };
        let spread = |tile| block::Tiling::across(tiling.threads(), tile, 1);
        let seat = match is_turned {
            false => spread([rows, columns]).own_slice(gpu, [I32::ZERO; 2]),
            true => spread([columns, rows]).own_slice(gpu, [I32::ZERO; 2]),
        };
        let strides = order.at(I32::count(tiling.band_pitch()), I32::ONE);
        let lengths = order.at(rows, columns).map(I32::count);
        let band = View::<Sum<P>, Shared, _>::new(0, Strided { lengths, strides });

        for deal in 0..tiling.tile[0] / rows {
            gpu.barrier();
            self.put(gpu, deal);
            gpu.barrier();
            let [line, position] = order.at(corner[0] + Index::count(deal * rows), corner[1]);
            let left = (lines - line).min(Index::count(rows.max(columns))).max(Index::ZERO);
            let count = I32::count(rows * columns / tiling.threads());
            for nth in count.min(I32::of(left.get()) - seat[0]).steps_of(BATCH) {
                let (at, mut sums) = ([seat[0] + nth, seat[1]], [Element::zero(); BATCH]);
                thread::load(gpu, &band, at, [BATCH, 1], Walk::rows(1), &mut sums);
                let first = [line + Index::of(at[0].get()), position + Index::of(at[1].get())];
                epilogue.write(gpu, batch, first, sums);
            }
        }
    }

    /// Writes one deal of this thread's rows to the band.
    #[inline]
    fn put(&mut self, gpu: impl Gpu, deal: usize) {
        let (tiling, unit) = (P::TILING, P::Unit::SHAPE);
        let band =
            View::<Sum<P>, Shared, _>::new(0, Pitched(tiling.band_pitch()).contiguous::<1>());
        let (height, width, in_a_row) = (tiling.width(0), tiling.width(1), unit.sums() / unit.rows);
        for nth in 0..height * in_a_row {
            let row = deal * height + nth / in_a_row;
            let sum = row % unit.rows * in_a_row + nth % in_a_row;
            let seats = P::Unit::sum_seats(gpu.thread() % unit.lanes as u32, sum);
            for column in (0..tiling.rows(1) / width).map(|deal| deal * width) {
                let mut vector = [Element::zero(); WIDEST_ACCESS];
                for i in 0..width {
                    vector[i] = Real::of(self.of_product(row / unit.rows, column + i)[sum]);
                }
                let at = |side, nth| {
                    tiling.first_row(gpu, side, seats[side]) + I32::count(tiling.row(side, nth))
                };
                band.write(gpu, [at(0, row % height), at(1, column)], &vector[..width]);
            }
        }
    }
}
