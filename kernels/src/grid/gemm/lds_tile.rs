//! A 16-bit K tile in AMD's LDS, which is K-major whichever way its operand lies.

use crate::element::b16;
use crate::layout::{Descriptor, I32, Index, Place};
use crate::view::{Shared, View};

/// The K of a K tile.
pub const K_TILE: usize = 32;
/// The elements in 16 bytes.
pub const VECTOR: usize = 8;

/// `[row, k]`, as a plane of rows for each vector along K.
///
/// LDS has the banks for eight vectors. Three things spread the accesses over them:
///
/// - Planes start two vectors apart in the banks, for the stores of a K-major operand.
/// - Eight rows are [`interleaved`], for reads, which take four rows from each of two planes at once.
/// - Eight rows are padded by a vector, for the stores of an MN-major operand.
///
/// It has no XOR, so a thread's addresses are one register plus constants.
#[derive(Clone, Copy)]
pub struct LdsTile {
    /// A multiple of 64.
    pub rows: usize,
}

impl LdsTile {
    /// The elements from one plane to the next.
    const fn plane(self) -> usize {
        (self.rows + self.rows / 8 + 2) * VECTOR
    }

    /// Its size in bytes.
    pub const fn size(self) -> usize {
        self.plane() * K_TILE / VECTOR * size_of::<b16>()
    }

    /// The one at `address` from `corner` on, for coordinates that share no bit with the corner's.
    #[inline]
    pub fn at(self, address: u32, corner: [u32; 2]) -> View<b16, Shared, Self> {
        let corner = self.place(corner.map(|at| I32::of(at.into())));
        View::new(address.into(), self).advanced(corner.offset.get())
    }
}

/// The `nth` of the rows 0, 4, 1, 5, 2, 6, 3, 7, 8, 12 and so on.
#[inline]
pub fn interleaved(nth: u32) -> u32 {
    nth / 8 * 8 + nth % 2 * 4 + nth % 8 / 2
}

impl Descriptor<2> for LdsTile {
    type Index = I32;
    const CONTIGUOUS: Option<usize> = Some(1);

    #[inline]
    fn place(&self, at: [I32; 2]) -> Place<I32> {
        let ([row, k], vector) = (at.map(|at| at.0 as u32), VECTOR as u32);
        let slot = row / 8 * 9 + row % 4 * 2 + row / 4 % 2;
        let offset = k / vector * self.plane() as u32 + slot * vector + k % vector;
        Place { offset: I32::of(offset.into()), inside: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether eight vectors, which `lane` gives the row and the plane of, share no bank.
    fn is_spread(lane: impl Fn(u32) -> [u32; 2]) -> bool {
        [64, 128, 256].into_iter().all(|rows| {
            let bank = |[row, plane]: [u32; 2]| {
                let at = [row, plane * VECTOR as u32].map(|at| I32::of(at.into()));
                LdsTile { rows }.place(at).offset.0 as usize / VECTOR % 8
            };
            (0..8).fold(0u8, |banks, nth| banks | 1 << bank(lane(nth))) == u8::MAX
        })
    }

    #[test]
    fn reads_and_both_kinds_of_store_have_no_bank_conflict() {
        for first in (0..64).step_by(8) {
            for planes in [[0, 0], [0, 1], [1, 0], [2, 3], [3, 2], [0, 2], [3, 1]] {
                assert!(is_spread(|lane| [first + lane, planes[lane as usize / 4]]));
            }
            assert!(is_spread(|lane| [interleaved(first / 4 + lane / 4), lane % 4]));
            assert!(is_spread(|lane| [8 * lane + first / 8, 0]));
        }
    }
}
