//! The shared tile that NVIDIA's tensor cores and TMA agree on.

use super::{Descriptor, I32, Index, Place};
use crate::arch::WIDEST_ACCESS;

/// Some rows of an operand by 128 bytes of K, in shared memory at a multiple of 1,024 bytes.
///
/// Shared memory has one 128-byte row for each of the operand's. A K-major operand has its own rows
/// there. An MN-major one is cut into square swizzle atoms, with one K in each 128-byte row. Within
/// such a row, the 16-byte vectors are XORed with the row's number, so that eight rows share no
/// bank.
///
/// As a descriptor it is `[smem_row, smem_column]`. The boxes of its tensor map and its matrix
/// descriptor follow from the same three fields.
#[derive(Clone, Copy, Debug)]
pub struct KTile {
    /// The operand's rows.
    pub rows: usize,
    /// The size of an element.
    pub bytes: usize,
    /// Whether K is the contiguous axis.
    pub k_major: bool,
}

impl KTile {
    /// The size of a row of shared memory.
    pub const ROW_BYTES: usize = 128;
    /// The rows after which the swizzle repeats.
    pub const PERIOD: usize = 8;
    /// The MMA instructions that cover its K.
    pub const STEPS: usize = 4;

    /// Its K, which is also the side of a swizzle atom.
    pub const fn k(&self) -> usize {
        Self::ROW_BYTES / self.bytes
    }

    /// Its size in bytes.
    pub const fn size(&self) -> usize {
        self.rows * Self::ROW_BYTES
    }

    /// The most rows of shared memory that are evenly spaced in the operand too, and so make one
    /// TMA box.
    pub const fn box_rows(&self) -> usize {
        if self.k_major { self.rows } else { self.k() }
    }

    /// The K tile at `address` from `corner` on, for coordinates that share no bit with the corner's.
    /// Each place then takes one instruction, and no register to keep it in.
    #[inline]
    pub fn beyond(self, address: u32, corner: [I32; 2]) -> impl Descriptor<2, Index = I32> {
        Beyond(self, I32::of((address / self.bytes as u32).into()) + self.place(corner).offset)
    }

    /// Hopper's matrix descriptor for one step of the K tile that is `offset` bytes past `address`.
    #[inline]
    pub fn descriptor(&self, address: u32, offset: usize, step: usize) -> u64 {
        let atom = self.k() * Self::ROW_BYTES;
        let step = step * if self.k_major { Self::ROW_BYTES } else { atom } / Self::STEPS;
        Self::descriptor_at(address, offset + step, atom)
    }

    /// The one that starts `offset` bytes past `address`. If it is MN-major, its swizzle atoms are `apart` along
    /// M or N.
    #[inline]
    pub(crate) fn descriptor_at(address: u32, offset: usize, apart: usize) -> u64 {
        const SWIZZLE_OF_128_BYTES: u64 = 1 << 62;
        let [start, apart, period] =
            [offset, apart, Self::PERIOD * Self::ROW_BYTES].map(|bytes| bytes as u32 / 16);
        SWIZZLE_OF_128_BYTES
            | u64::from(period) << 32
            | u64::from(address / 16 + (apart << 16 | start))
    }
}

impl Descriptor<2> for KTile {
    type Index = I32;
    const CONTIGUOUS: Option<usize> = Some(1);

    #[inline]
    fn place(&self, [smem_row, smem_column]: [I32; 2]) -> Place<I32> {
        let swizzle =
            (smem_row & I32::count(Self::PERIOD - 1)) * I32::count(WIDEST_ACCESS / self.bytes);
        Place { offset: smem_row * I32::count(self.k()) + (smem_column ^ swizzle), inside: true }
    }
}

#[derive(Clone, Copy)]
struct Beyond(KTile, I32);

impl Descriptor<2> for Beyond {
    type Index = I32;
    const CONTIGUOUS: Option<usize> = Some(1);

    #[inline]
    fn place(&self, at: [I32; 2]) -> Place<I32> {
        Place { offset: self.1 ^ self.0.place(at).offset, inside: true }
    }
}
