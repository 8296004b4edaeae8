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
use crate::epilogue::{Epilogue, Finisher, OUTPUT};
use crate::instance::Tiled;
use crate::layout::{Descriptor, I32, Index, MatrixLayout};
use crate::mma::Atom;
use crate::thread::{self, Registers, Walk};
use crate::view::{Output, Source, View};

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
        epilogue: Finisher<T, impl MatrixLayout<Index = C::Index>, impl Epilogue>,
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
            let (corner, sums) = ([row + down, column], &mut sums[..count]);
            // Each type and width of a view has its own loads and stores.
            macro_rules! by_layout {
                ($function:ident, $view:ident, $values:ident) => {{
                    let row = epilogue.view::<T, 2>($view, *batch, corner);
                    let wide = epilogue.view::<T::Sum, 2>($view, *batch, corner);
                    match (epilogue.is_wide($view), epilogue.args.has_vectors) {
                        (false, true) => Self::$function(gpu, row, RUN, $values),
                        (false, false) => Self::$function(gpu, row, 1, $values),
                        (true, true) => Self::$function(gpu, wide, RUN, $values),
                        (true, false) => Self::$function(gpu, wide, 1, $values),
                    }
                }};
            }
            epilogue.apply(gpu, sums, count, |view, _, values| by_layout!(load, view, values));
            by_layout!(store, OUTPUT, sums);
            (count..Self::atoms(0) * count).for_each(|i| acc[i - count] = acc[i]);
        }
    }

    /// Where a lane's `nth` run starts in its row. Every lane's are spaced as the first lane's are.
    #[inline]
    fn run(nth: usize) -> [C::Index; 2] {
        let (atom, sum) = (RUN * nth / U::SHAPE.acc(), RUN * nth % U::SHAPE.acc());
        [0, atom * ATOM_ROWS + Self::row(0, 1, U::acc_coords(0, sum)[0]) as usize].map(Index::count)
    }

    /// Reads a lane's `values` of one row, in vectors of `width`.
    #[inline]
    fn load<E: Float, S: Real>(
        gpu: impl Gpu,
        row: View<E, Output, impl Descriptor<2, Index = C::Index>>,
        width: usize,
        values: &mut [S],
    ) {
        let (row, mut all) = (row.map(|all| (*all).contiguous::<1>()), [E::zero(); 8 * MOST_ATOMS]);
        for nth in 0..values.len() / RUN {
            thread::load(
                gpu,
                &row,
                Self::run(nth),
                [1, RUN],
                Walk::rows(width),
                &mut all[RUN * nth..],
            );
        }
        (0..values.len()).for_each(|i| values[i] = Real::of(all[i].widen(gpu)));
    }

    /// The inverse of [`load`](Self::load).
    #[inline]
    fn store<E: Float, S: Real>(
        gpu: impl Gpu,
        row: View<E, Output, impl Descriptor<2, Index = C::Index>>,
        width: usize,
        values: &[S],
    ) {
        let row = row.map(|all| (*all).contiguous::<1>()).converting(Conversion::DEFAULT);
        for nth in 0..values.len() / RUN {
            thread::store(
                gpu,
                &row,
                Self::run(nth),
                [1, RUN],
                Walk::rows(width),
                &values[RUN * nth..],
            );
        }
    }
}
