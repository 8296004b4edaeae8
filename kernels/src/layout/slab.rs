//! The tile of a factor that NVIDIA's matrix units and copy engine agree on.

use super::{Descriptor, I32, Index, Place};
use crate::arch::WIDEST_ACCESS;

/// Some rows of a factor, 128 bytes deep, in shared memory at a multiple of 1,024 bytes.
///
/// It is as many lines of 128 bytes as it has rows. A factor that lies along the depth has a row in
/// each line. One that lies along its rows is cut into squares, with a depth in each line. Within a
/// line, the 16-byte vectors are swizzled by the line's number, so that eight lines share no bank.
///
/// As a descriptor it is `[line, position]`. The boxes of its tensor map and its matrix descriptor
/// follow from the same three fields.
#[derive(Clone, Copy, Debug)]
pub struct Slab {
    /// The factor's rows.
    pub rows: usize,
    /// The size of an element.
    pub bytes: usize,
    /// Whether each line is a row.
    pub along_depth: bool,
}

impl Slab {
    /// The size of a line.
    pub const LINE_BYTES: usize = 128;
    /// The lines after which the swizzle repeats.
    pub const PERIOD: usize = 8;
    /// The products of a matrix unit that cover its depth.
    pub const STEPS: usize = 4;

    /// Its depth, and the side of a square.
    pub const fn depth(&self) -> usize {
        Self::LINE_BYTES / self.bytes
    }

    /// Its size in bytes.
    pub const fn size(&self) -> usize {
        self.rows * Self::LINE_BYTES
    }

    /// The most lines that are evenly spaced in the factor too, and so make one box.
    pub const fn box_lines(&self) -> usize {
        if self.along_depth { self.rows } else { self.depth() }
    }

    /// The slab at `address` from `corner` on, for coordinates that share no bit with the corner's.
    /// Each place then takes one instruction, and no register to keep it in.
    #[inline]
    pub fn beyond(self, address: u32, corner: [I32; 2]) -> impl Descriptor<2, Index = I32> {
        Beyond(self, I32::of((address / self.bytes as u32).into()) + self.place(corner).offset)
    }

    /// Hopper's matrix descriptor for one step of the slab that is `offset` bytes past `address`.
    #[inline]
    pub fn descriptor(&self, address: u32, offset: usize, step: usize) -> u64 {
        const SWIZZLE_OF_128_BYTES: u64 = 1 << 62;
        let square = self.depth() * Self::LINE_BYTES;
        let step = step * if self.along_depth { Self::LINE_BYTES } else { square } / Self::STEPS;
        let [start, square, period] =
            [offset + step, square, Self::PERIOD * Self::LINE_BYTES].map(|bytes| bytes as u32 / 16);
        SWIZZLE_OF_128_BYTES
            | u64::from(period) << 32
            | u64::from(address / 16 + (square << 16 | start))
    }
}

impl Descriptor<2> for Slab {
    type Index = I32;
    const CONTIGUOUS: Option<usize> = Some(1);

    #[inline]
    fn place(&self, [line, position]: [I32; 2]) -> Place<I32> {
        let swizzle =
            (line & I32::count(Self::PERIOD - 1)) * I32::count(WIDEST_ACCESS / self.bytes);
        Place { offset: line * I32::count(self.depth()) + (position ^ swizzle), inside: true }
    }
}

#[derive(Clone, Copy)]
struct Beyond(Slab, I32);

impl Descriptor<2> for Beyond {
    type Index = I32;
    const CONTIGUOUS: Option<usize> = Some(1);

    #[inline]
    fn place(&self, at: [I32; 2]) -> Place<I32> {
        Place { offset: self.1 ^ self.0.place(at).offset, inside: true }
    }
}
