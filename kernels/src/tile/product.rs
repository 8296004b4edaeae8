//! Products of tiles on the matrix cores.

use super::distribution::{ColumnLanes, RowLanes, WavesM, fragment};
use super::{Accumulator, Block, Distribution, Half, PerRow, Setup, SharedTile, Tile};
use crate::arch::{Access, Arch, Gpu, MatrixCores, Space, Words};
use crate::element::{pack, unpack};
use crate::instance::{Const, Extent, Over};
use crate::mma::wave::WaveAtom;

/// What can be the operand A, of `M` by `K`, of a product: a [`SharedTile`], or a [`Tile`] that has
/// the [`Accumulator`] distribution in a kernel with `waves_n = 1`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand A of `{M}` by `{K}` elements of `{T}`",
    note = "A is a `SharedTile`, or a `Tile` that is distributed as an `Accumulator`"
)]
pub trait OperandA<S, T, M, K>: Copy + sealed::Sealed {
    /// This wave's `nth` fragment along M, at a `step` along K.
    #[doc(hidden)]
    #[track_caller]
    fn fragment(self, nth: usize, step: usize, _: sealed::Token) -> Words;
}

mod sealed {
    pub trait Sealed {}
    /// Keeps other crates from asking for a fragment that a tile does not have.
    pub struct Token;
}

/// The rows and the columns that a lane holds of a fragment.
#[inline]
const fn held<S: Setup>() -> (usize, usize) {
    (16 / RowLanes::<S>::LENGTH, 16 / ColumnLanes::<S>::LENGTH)
}

/// The first row and the first column of this wave's part of an accumulator.
#[inline]
fn corner<S: Setup>(block: Block<S>, [rows, columns]: [usize; 2]) -> [u32; 2] {
    let wave = block.gpu.thread() % S::Threads::LENGTH as u32
        / (RowLanes::<S>::LENGTH * ColumnLanes::<S>::LENGTH) as u32;
    let (down, across) = (WavesM::<S>::LENGTH as u32, S::WavesN::LENGTH as u32);
    [wave / across * (rows as u32 / down), wave % across * (columns as u32 / across)]
}

impl<T: Copy, D: Distribution> sealed::Sealed for Tile<T, D> {}

impl<S: Setup, T: Half, M: Extent, K: Extent> OperandA<S, T, M, K>
    for Tile<T, Accumulator<S, M, K>>
{
    #[inline]
    fn fragment(self, nth: usize, step: usize, _: sealed::Token) -> Words {
        const {
            assert!(
                S::WavesN::LENGTH == 1,
                "an operand in registers needs `waves_n = 1`; or store it to a `SharedTile`"
            )
        };
        let ((rows, columns), mut values) = (held::<S>(), [T::zero(); 8]);
        for i in 0..rows * columns {
            values[i] = self.values[nth * rows + i / columns][step * columns + i % columns];
        }
        pack(&values)
    }
}

impl<S: Setup, T, R, C, const TRANSPOSED: bool> sealed::Sealed
    for SharedTile<'_, S, T, R, C, TRANSPOSED>
{
}

impl<S: Setup, T: Half, M: Extent, K: Extent, const TRANSPOSED: bool> OperandA<S, T, M, K>
    for SharedTile<'_, S, T, M, K, TRANSPOSED>
{
    #[inline]
    fn fragment(self, nth: usize, step: usize, _: sealed::Token) -> Words {
        self.start_reading();
        let first = corner(self.block, [M::LENGTH, 0])[0];
        let past = [16 * nth as u32, 16 * step as u32];
        load_fragment::<S, T>(self.block, (false, !TRANSPOSED), |row, k| {
            self.address_past([first + row, k], past)
        })
    }
}

/// A fragment from shared memory, given the `address` at each of its rows and terms.
#[inline]
#[track_caller]
fn load_fragment<S: Setup, T: Half>(
    block: Block<S>,
    (is_b, is_k_major): (bool, bool),
    address: impl Fn(u32, u32) -> u32,
) -> Words {
    let (gpu, lane) = (block.gpu, block.gpu.thread() % 32);
    if const { S::Atom::IS_NVIDIA } {
        // Each eight lanes point at the rows in memory of one 8x8 matrix, in the order of the instruction's registers.
        let (slow, fast) = (lane / 16 * 8, lane / 8 % 2 * 8);
        let (row, k) = if is_b { (slow, fast) } else { (fast, slow) };
        let at = if is_k_major { address(row + lane % 8, k) } else { address(row, k + lane % 8) };
        // SAFETY: the fragment is within a shared tile, whose rows are aligned.
        let [a, b, c, d] = unsafe { gpu.ldmatrix(at, !is_k_major) };
        return if is_b { [a, b, c, d] } else { [a, c, b, d] };
    }
    let ([rows, terms], count, mut values) = (fragment(block), held::<S>().1, [T::zero(); 8]);
    let width = if is_k_major { count } else { 1 };
    for nth in 0..count / width {
        let address = address(rows.first, terms.first + nth as u32).into();
        let access = Access { space: Space::Shared, address, bytes: 2 * width, wanted: true };
        // SAFETY: as above.
        unpack(unsafe { gpu.load(access) }, &mut values[nth..nth + width]);
    }
    pack(&values)
}

impl<S: Setup, M: Extent, N: Extent> Tile<f32, Accumulator<S, M, N>> {
    /// This tile plus the matrix product of `a` and `b`.
    #[inline]
    #[track_caller]
    #[must_use]
    pub fn mma<T: Half, K: Extent, const TRANSPOSED: bool>(
        mut self,
        a: impl OperandA<S, T, M, K>,
        b: SharedTile<'_, S, T, K, N, TRANSPOSED>,
    ) -> Self {
        const { assert!(K::LENGTH >= 16, "a product's tiles are at least 16 long along K") };
        const { Accumulator::<S, M, N>::check() };
        b.start_reading();
        let (gpu, first) = (b.block.gpu, corner(b.block, [0, N::LENGTH])[1]);
        let (rows, columns) = held::<S>();
        for step in 0..K::LENGTH / 16 {
            let mut of_a = Over::<Over<M, WavesM<S>>, Const<16>>::array(|_| [0; 8]);
            for m in 0..M::LENGTH / WavesM::<S>::LENGTH / 16 {
                of_a[m] = S::Atom::operand(gpu, a.fragment(m, step, sealed::Token), false);
            }
            for n in 0..N::LENGTH / S::WavesN::LENGTH / 16 {
                let past = [16 * step as u32, 16 * n as u32];
                let at = |column, k| b.address_past([k, first + column], past);
                let of_b = load_fragment::<S, T>(b.block, (true, TRANSPOSED), at);
                let of_b = S::Atom::operand(gpu, of_b, true);
                for m in 0..M::LENGTH / WavesM::<S>::LENGTH / 16 {
                    let place = |i: usize| (m * rows + i / columns, n * columns + i % columns);
                    let mut acc = [0.0; 8];
                    for i in 0..rows * columns {
                        acc[i] = self.values[place(i).0][place(i).1];
                    }
                    acc = S::Atom::multiply(gpu, T::FORMAT, of_a[m], of_b, acc);
                    for i in 0..rows * columns {
                        self.values[place(i).0][place(i).1] = acc[i];
                    }
                }
                // On AMD, LLVM would load all of B first, and run out of registers.
                if n % 2 == 1 || n + 1 == N::LENGTH / S::WavesN::LENGTH / 16 {
                    match gpu.arch() {
                        Arch::Gfx942 => gpu.end_mfmas(),
                        _ => gpu.scheduling_barrier(),
                    }
                }
            }
        }
        self
    }
}

impl<S: Setup, T: Copy, M: Extent, N: Extent> Tile<T, PerRow<Accumulator<S, M, N>>> {
    /// The same values, for the rows of an accumulator of another width. Nothing moves.
    #[inline]
    pub fn like<U: Copy, K: Extent>(
        self,
        model: Tile<U, Accumulator<S, M, K>>,
    ) -> Tile<T, PerRow<Accumulator<S, M, K>>> {
        Tile::from_registers(PerRow(model.distribution), |i, _| self.values[i][0])
    }
}
