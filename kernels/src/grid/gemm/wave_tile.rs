//! A wave's share of a product on AMD's 16x16x16 atoms: its fragments and its accumulator.
//!
//! The atom is given B first, so it computes the transpose. A lane then holds one row of each 16, in
//! runs of four columns, which it writes straight from its registers.

use core::ops::Range;

use super::lds_tile::{LdsTile, VECTOR, interleaved};
use super::product::Tiling;
use super::scheduler::WorkTile;
use crate::arch::Gpu;
use crate::element::{Conversion, Element, Float, Real, b16, pack};
use crate::instance::Tiled;
use crate::layout::{Batch, Descriptor, I32, Index, Strided};
use crate::mma::Atom;
use crate::thread::{self, Epilogue, Registers, Walk};
use crate::view::Source;

/// The rows of an operand that one atom multiplies.
pub const ATOM_ROWS: usize = 16;
/// The most atoms along an operand in one wave.
pub const MOST_ATOMS: usize = 8;
/// The neighbouring columns that a lane holds.
const RUN: usize = 4;
/// The atoms along K in a K tile.
const STEPS: usize = 2;

/// The registers of a wave with atom `U`, whose fragments are that many `WORDS`.
pub struct WaveTile<U: Atom, C: Tiled<Tiling>, const WORDS: usize> {
    /// Those of one K tile of A and of B, for each 16 rows.
    fragments: [[[[u32; WORDS]; STEPS]; MOST_ATOMS]; 2],
    acc: C::Registers<U::Sum>,
}

impl<U: Atom<Fragment = [u32; WORDS]>, C: Tiled<Tiling>, const WORDS: usize> WaveTile<U, C, WORDS> {
    #[inline]
    pub fn zeros() -> Self {
        Self { fragments: [[[[0; WORDS]; STEPS]; MOST_ATOMS]; 2], acc: Registers::zeros() }
    }

    /// The atoms along an operand.
    const fn atoms(ab: usize) -> usize {
        C::TILING.tile[ab] / C::TILING.waves[ab] / ATOM_ROWS
    }

    /// The first (0) or the second (1) half of them.
    #[inline]
    fn half(ab: usize, half: usize) -> Range<usize> {
        half * Self::atoms(ab) / 2..(half + 1) * Self::atoms(ab) / 2
    }

    /// The row of an operand's tile at a lane coordinate of the first atom in `thread`'s wave. The
    /// halves of an RDNA3 wave get alternate coordinates of the result, so B's rows are interleaved
    /// to make runs.
    #[inline]
    fn row(thread: u32, ab: usize, coord: u32) -> u32 {
        let (wave, across) = (thread / U::SHAPE.lanes as u32, C::TILING.waves[1] as u32);
        let first = [wave / across, wave % across][ab] * (Self::atoms(ab) * ATOM_ROWS) as u32;
        first + if WORDS == 8 && ab == 1 { interleaved(coord) } else { coord }
    }

    /// Reads one `half` of its rows of the K tiles of A and B at `addresses`. A lane takes
    /// neighbouring K for all the steps, which permutes K alike in both operands.
    #[inline]
    pub fn read(&mut self, gpu: impl Gpu, addresses: [u32; 2], half: usize) {
        let [coord, group] = U::operand_coord(gpu.thread() % U::SHAPE.lanes as u32, 0);
        for ab in 0..2 {
            let own =
                [Self::row(gpu.thread(), ab, coord), group * (STEPS * U::SHAPE.k_per_lane) as u32];
            let lds = LdsTile { rows: C::TILING.tile[ab] }.at(addresses[ab], own);
            for atom in Self::half(ab, half) {
                let words = self.fragments[ab][atom].as_flattened_mut();
                for nth in 0..STEPS * WORDS / 4 {
                    let mut vector = [b16(0); VECTOR];
                    lds.read(gpu, [atom * ATOM_ROWS, nth * VECTOR].map(I32::count), &mut vector);
                    (0..4).for_each(|i| words[4 * nth + i] = pack(&vector)[i]);
                }
            }
        }
    }

    /// Adds the products of one half of A's rows and one half of B's.
    #[inline]
    pub fn multiply(&mut self, gpu: impl Gpu, halves: [usize; 2]) {
        let ([a, b], count) = (&self.fragments, U::SHAPE.acc());
        for step in 0..STEPS {
            for down in Self::half(0, halves[0]) {
                for across in Self::half(1, halves[1]) {
                    let acc = &mut self.acc.as_mut()[(down * Self::atoms(1) + across) * count..];
                    U::multiply(gpu, &[b[across][step]], a[down][step], &mut acc[..count]);
                }
            }
        }
    }

    /// Runs the epilogue. That is large, so it loops over the atoms along A and rotates the
    /// accumulator instead of being unrolled.
    #[inline]
    pub fn finish<T: Float>(
        mut self,
        gpu: impl Gpu,
        epilogue: &Epilogue<T, Strided<C::Index, 2>>,
        WorkTile { batch, corner, .. }: &WorkTile<C::Index>,
    ) {
        gpu.end_mfmas();
        let (acc, count) = (self.acc.as_mut(), Self::atoms(1) * U::SHAPE.acc());
        let [column, row] = U::acc_coords(gpu.thread() % U::SHAPE.lanes as u32, 0);
        let [row, column] = [0, 1].map(|ab| {
            corner[ab] + Index::of(Self::row(gpu.thread(), ab, [row, column][ab]).into())
        });
        let rows = epilogue.lengths()[0].min(Index::count(Self::atoms(0) * ATOM_ROWS));
        for down in rows.steps_of(ATOM_ROWS) {
            let mut sums = [Element::zero(); 8 * MOST_ATOMS];
            (0..count).for_each(|i| sums[i] = Real::of(acc[i]));
            let (corner, sums) = ((*batch, [row + down, column]), &mut sums[..count]);
            match (epilogue.widens(), epilogue.has_vectors) {
                (false, true) => Self::write::<T, T>(gpu, epilogue, corner, RUN, sums),
                (false, false) => Self::write::<T, T>(gpu, epilogue, corner, 1, sums),
                (true, true) => Self::write::<T, T::Sum>(gpu, epilogue, corner, RUN, sums),
                (true, false) => Self::write::<T, T::Sum>(gpu, epilogue, corner, 1, sums),
            }
            (count..Self::atoms(0) * count).for_each(|i| acc[i - count] = acc[i]);
        }
    }

    /// Finishes a lane's `sums` of one row, for views that hold `E` in vectors of `width`.
    #[inline]
    fn write<T: Float, E: Float>(
        gpu: impl Gpu,
        epilogue: &Epilogue<T, Strided<C::Index, 2>>,
        (batch, corner): (Batch, [C::Index; 2]),
        width: usize,
        sums: &mut [T::Sum],
    ) {
        // Every lane's runs are spaced as the first lane's are.
        let start = |run: usize| {
            let (atom, nth) = (RUN * run / U::SHAPE.acc(), RUN * run % U::SHAPE.acc());
            atom * ATOM_ROWS + Self::row(0, 1, U::acc_coords(0, nth)[0]) as usize
        };
        let (at, walk) = (|run| [0, start(run)].map(Index::count), Walk::rows(width));
        let row = |nth: u32| {
            let view = epilogue.views[(nth as usize).min(2)].cast::<E>().member(batch);
            view.map(|all| (*all).starting_at(corner).contiguous::<1>())
        };
        epilogue.scale(sums);
        for nth in 0..epilogue.addends + 1 {
            let Some(coefficient) = epilogue.coefficient(nth) else { continue };
            let mut terms = [E::zero(); 8 * MOST_ATOMS];
            for run in 0..sums.len() / RUN {
                thread::load(gpu, &row(nth), at(run), [1, RUN], walk, &mut terms[RUN * run..]);
            }
            for i in 0..sums.len() {
                sums[i] = sums[i].plus_product(gpu, coefficient, Real::of(terms[i].widen(gpu)));
            }
        }
        epilogue.activate(sums);
        let output = row(0).converting(Conversion::DEFAULT);
        for run in 0..sums.len() / RUN {
            thread::store(gpu, &output, at(run), [1, RUN], walk, &sums[RUN * run..]);
        }
    }
}
