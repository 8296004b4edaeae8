//! A thread's sums, and their way out of the block.

use super::Product;
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::block;
use crate::element::{Element, Float, Real};
use crate::layout::{Batch, Descriptor, I32, Index, Matrix, Pitched};
use crate::thread::{self, Epilogue, Registers, Walk};
use crate::view::{Destination, Shared, View};
use crate::wave::Unit;

/// The most sums that a thread finishes together, so that their loads overlap.
const BATCH: usize = 16;

type UnitSum<P> = <<P as Product>::Unit as Unit>::Sum;
type Sum<P> = <<P as Product>::Element as Float>::Sum;

/// `[line, position]` from `[row, column]`.
#[inline]
fn turn<T>(is_turned: bool, [row, column]: [T; 2]) -> [T; 2] {
    if is_turned { [column, row] } else { [row, column] }
}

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

    /// Finishes the tile at `corner`, whose rows are among the epilogue's lines, or its positions
    /// if `is_turned`. It goes through shared memory a band at a time, so that neighbouring threads
    /// write neighbouring positions. Every thread of the block calls it.
    #[inline]
    pub fn finish<D: Matrix>(
        mut self,
        gpu: impl Gpu,
        epilogue: &Epilogue<P::Element, D>,
        (batch, corner): (Batch, [D::Index; 2]),
        is_turned: bool,
    ) {
        let (tiling, [rows, columns]) = (P::TILING, P::TILING.band());
        let spread = |tile| block::Tiling::across(tiling.threads(), tile, 1);
        let [lines, _] = epilogue.lengths();
        // This thread has `count` lines of each band, at one position.
        let count = rows * columns / tiling.threads();
        let [down, across] = match is_turned {
            false => spread([rows, columns]).own_slice(gpu, [I32::ZERO; 2]),
            true => spread([columns, rows]).own_slice(gpu, [I32::ZERO; 2]),
        };
        let [pitch, step] = turn(is_turned, [tiling.band_pitch(), 1]);
        let own = View::<Sum<P>, Shared, _>::new(0, Pitched(pitch));
        let own = own.advanced((across * I32::count(step)).get());

        for band in 0..tiling.tile[0] / rows {
            gpu.barrier();
            let (deal, past) = (band * rows / tiling.deal(), band * rows % tiling.deal());
            let own_band = tiling.first_row(gpu, 0, 0).get() as usize / rows;
            if rows == tiling.deal() || own_band == past / rows {
                self.put(gpu, deal, past);
            }
            gpu.barrier();
            let [line, position] =
                turn(is_turned, [corner[0] + Index::count(band * rows), corner[1]]);
            let position = position + Index::of(across.get());
            let left = (lines - line).max(Index::ZERO).min(Index::count(rows.max(columns)));
            let wanted = I32::count(count).min(I32::of(left.get()) - down);
            for first in wanted.steps_of(count.min(BATCH)).map(|nth| down + nth) {
                let (mut sums, slice) = ([Element::zero(); BATCH], [count.min(BATCH), 1]);
                thread::load(gpu, &own, [first, I32::ZERO], slice, Walk::rows(1), &mut sums);
                let at = [line + Index::of(first.get()), position];
                epilogue.write(gpu, batch, at, &mut sums[..slice[0]]);
            }
        }
    }

    /// Writes one deal of this thread's rows to the band, which starts `past` rows into that.
    #[inline]
    fn put(&mut self, gpu: impl Gpu, deal: usize, past: usize) {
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
                let line = at(0, row % height) - I32::count(past);
                band.write(gpu, [line, at(1, column)], &vector[..width]);
            }
        }
    }
}
