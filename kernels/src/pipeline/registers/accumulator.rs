//! A thread's accumulator, and its epilogue.

use super::Product;
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::block;
use crate::element::{Element, Float, Real};
use crate::epilogue::{Epilogue, Finisher};
use crate::layout::{Batch, Descriptor, I32, Index, MatrixLayout, Pitched};
use crate::mma::Atom;
use crate::thread::{self, Registers, Walk};
use crate::view::{Destination, Shared, View};

/// The most elements that a thread finishes together, so that their addends' loads overlap.
const BATCH: usize = 16;

type AtomAcc<P> = <<P as Product>::Atom as Atom>::Sum;
type Sum<P> = <<P as Product>::Element as Float>::Sum;

/// `[out_row, out_column]` from `[row, column]`.
#[inline]
fn transpose<T>(is_transposed: bool, [row, column]: [T; 2]) -> [T; 2] {
    if is_transposed { [column, row] } else { [row, column] }
}

/// One thread's registers of a block's accumulator.
pub struct Accumulator<P: Product>(P::Registers<AtomAcc<P>>);

impl<P: Product> Accumulator<P> {
    #[inline]
    pub(super) fn zeros() -> Self {
        Self(Registers::zeros())
    }

    /// Those that one MMA atom adds to.
    #[inline]
    pub(super) fn of_product(&mut self, row: usize, column: usize) -> &mut [AtomAcc<P>] {
        let count = P::Atom::SHAPE.acc();
        &mut self.0.as_mut()[(row * P::TILING.rows(1) + column) * count..][..count]
    }

    /// Runs the epilogue on the tile at `corner`. A's rows are the output's rows, or its columns if
    /// `is_transposed`. The accumulator goes through shared memory a subtile at a time, so that
    /// neighbouring threads write neighbouring columns. Every thread of the block calls it.
    #[inline]
    pub fn finish<D: MatrixLayout>(
        mut self,
        gpu: impl Gpu,
        epilogue: Finisher<P::Element, D, impl Epilogue>,
        (batch, corner): (Batch, [D::Index; 2]),
        is_transposed: bool,
    ) {
        let (tiling, [rows, columns]) = (P::TILING, P::TILING.subtile());
        let spread = |tile| block::Tiling::across(tiling.threads(), tile, 1);
        let [out_rows, _] = epilogue.lengths();
        // This thread has `count` rows of each subtile, in one column.
        let count = rows * columns / tiling.threads();
        let [down, across] = match is_transposed {
            false => spread([rows, columns]).own_slice(gpu, [I32::ZERO; 2]),
            true => spread([columns, rows]).own_slice(gpu, [I32::ZERO; 2]),
        };
        let [pitch, step] = transpose(is_transposed, [tiling.subtile_pitch(), 1]);
        let own = View::<Sum<P>, Shared, _>::new(0, Pitched(pitch));
        let own = own.advanced((across * I32::count(step)).get());

        for subtile in 0..tiling.tile[0] / rows {
            gpu.barrier();
            let (repeat, past) =
                (subtile * rows / tiling.repeat(), subtile * rows % tiling.repeat());
            let own_subtile = tiling.first_row(gpu, 0, 0).get() as usize / rows;
            if rows == tiling.repeat() || own_subtile == past / rows {
                self.put(gpu, repeat, past);
            }
            gpu.barrier();
            let [out_row, out_column] =
                transpose(is_transposed, [corner[0] + Index::count(subtile * rows), corner[1]]);
            let out_column = out_column + Index::of(across.get());
            let remaining =
                (out_rows - out_row).max(Index::ZERO).min(Index::count(rows.max(columns)));
            let wanted = I32::count(count).min(I32::of(remaining.get()) - down);
            for first in wanted.steps_of(count.min(BATCH)).map(|nth| down + nth) {
                let (mut acc, slice) = ([Element::zero(); BATCH], [count.min(BATCH), 1]);
                thread::load(gpu, &own, [first, I32::ZERO], slice, Walk::rows(1), &mut acc);
                let at = [out_row + Index::of(first.get()), out_column];
                epilogue.write(gpu, batch, at, &mut acc[..slice[0]]);
            }
        }
    }

    /// Writes this thread's rows of one `repeat` of the distribution to the subtile, which starts
    /// `past` rows into that repeat.
    #[inline]
    fn put(&mut self, gpu: impl Gpu, repeat: usize, past: usize) {
        let (tiling, atom) = (P::TILING, P::Atom::SHAPE);
        let subtile =
            View::<Sum<P>, Shared, _>::new(0, Pitched(tiling.subtile_pitch()).contiguous::<1>());
        let (height, width, in_a_row) = (tiling.width(0), tiling.width(1), atom.acc() / atom.rows);
        for nth in 0..height * in_a_row {
            let row = repeat * height + nth / in_a_row;
            let sum = row % atom.rows * in_a_row + nth % in_a_row;
            let coords = P::Atom::acc_coords(gpu.thread() % atom.lanes as u32, sum);
            for column in (0..tiling.rows(1) / width).map(|repeat| repeat * width) {
                let mut vector = [Element::zero(); WIDEST_ACCESS];
                for i in 0..width {
                    vector[i] = Real::of(self.of_product(row / atom.rows, column + i)[sum]);
                }
                let at = |ab, nth| {
                    tiling.first_row(gpu, ab, coords[ab]) + I32::count(tiling.row(ab, nth))
                };
                let out_row = at(0, row % height) - I32::count(past);
                subtile.write(gpu, [out_row, at(1, column)], &vector[..width]);
            }
        }
    }
}
