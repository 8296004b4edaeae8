//! The descriptors that chains start from.

use super::{Descriptor, I32, Index, Place};

/// A length and a signed stride for each axis.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Strided<I, const R: usize> {
    /// Coordinates from 0 up to these are in bounds.
    pub lengths: [I; R],
    /// In elements.
    pub strides: [I; R],
}

impl<I: Index, const R: usize> Strided<I, R> {
    /// For lengths and offsets that fit `I`.
    pub fn new(lengths: [i64; R], strides: [i64; R]) -> Self {
        Self { lengths: lengths.map(I::of), strides: strides.map(I::of) }
    }
}

impl<I: Index, const R: usize> Descriptor<R> for Strided<I, R> {
    type Index = I;

    #[inline]
    fn place(&self, at: [I; R]) -> Place<I> {
        let mut place = Place { offset: I::ZERO, inside: true };
        for axis in 0..R {
            place.offset = place.offset + at[axis] * self.strides[axis];
            place.inside &= at[axis].within(self.lengths[axis]);
        }
        place
    }
}

/// A row-major tile for shared memory whose rows are shuffled, a vector at a time, so that both a
/// row and a column of `vector` x `vector` squares spread over all the banks.
#[derive(Clone, Copy, Debug)]
pub struct Swizzled {
    /// Rows and columns. The columns are a power of two.
    pub lengths: [usize; 2],
    /// The elements that stay together, a power of two.
    pub vector: usize,
}

impl Descriptor<2> for Swizzled {
    type Index = I32;
    const CONTIGUOUS: Option<usize> = Some(1);

    #[inline]
    fn place(&self, at: [I32; 2]) -> Place<I32> {
        let [row, column] = at.map(|at| at.0 as u32);
        let [rows, columns] = self.lengths.map(|length| length as u32);
        let shuffle = row & (columns - self.vector as u32);
        let offset = row.wrapping_mul(columns).wrapping_add(column ^ shuffle);
        Place { offset: I32::of(offset.into()), inside: (row < rows) & (column < columns) }
    }
}
