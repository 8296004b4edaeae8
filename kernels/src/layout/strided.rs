//! The descriptors that chains start from.

use core::array::from_fn;

use super::{Descriptor, I32, Index, MatrixLayout, Place};
use crate::arch::{SECTOR_BYTES, WIDEST_ACCESS};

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

    #[inline]
    fn starting_at(self, corner: [I; R]) -> impl Descriptor<R, Index = I> {
        let lengths = from_fn(|axis| self.lengths[axis] - corner[axis]);
        Rest { start: self.place(corner).offset, rest: Self { lengths, ..self } }
    }
}

impl<I: Index> MatrixLayout for Strided<I, 2> {
    const HAS_EVEN_ROWS: bool = true;

    #[inline]
    fn lengths(&self) -> [I; 2] {
        self.lengths
    }
}

/// A [`Strided`] from some corner on. Past its end, the lengths are negative.
#[derive(Clone, Copy)]
struct Rest<I, const R: usize> {
    start: I,
    rest: Strided<I, R>,
}

impl<I: Index, const R: usize> Descriptor<R> for Rest<I, R> {
    type Index = I;

    #[inline]
    fn place(&self, at: [I; R]) -> Place<I> {
        let inside =
            (0..R).fold(true, |inside, axis| inside & (at[axis] < self.rest.lengths[axis]));
        Place { offset: self.start + self.rest.place(at).offset, inside }
    }
}

/// A row-major tile for shared memory, by the distance between its rows. It has no bounds.
#[derive(Clone, Copy, Debug)]
pub struct Pitched(pub usize);

impl Descriptor<2> for Pitched {
    type Index = I32;

    #[inline]
    fn place(&self, [row, column]: [I32; 2]) -> Place<I32> {
        Place { offset: row * I32::count(self.0) + column, inside: true }
    }
}

/// As [`Pitched`], with vectors along its rows, and every fourth row a vector further on. Given a
/// pitch of an odd number of sectors, eight rows in turn then start on eight different banks.
#[derive(Clone, Copy, Debug)]
pub struct Staggered {
    /// The distance between rows.
    pub pitch: usize,
    /// The elements in 16 bytes.
    pub vector: usize,
}

impl Staggered {
    /// For rows of `columns` elements of size `bytes`.
    pub const fn new(columns: usize, bytes: usize) -> Self {
        let sectors = (columns * bytes).div_ceil(SECTOR_BYTES) | 1;
        Self { pitch: sectors * SECTOR_BYTES / bytes, vector: WIDEST_ACCESS / bytes }
    }

    /// The offset of the start of `row`.
    pub const fn start(&self, row: usize) -> usize {
        row * self.pitch + row / 4 * self.vector
    }
}

impl Descriptor<2> for Staggered {
    type Index = I32;
    const CONTIGUOUS: Option<usize> = Some(1);

    #[inline]
    fn place(&self, [row, column]: [I32; 2]) -> Place<I32> {
        let skew = (row >> 2) * I32::count(self.vector);
        Place { offset: row * I32::count(self.pitch) + skew + column, inside: true }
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

/// Another descriptor's offsets, permuted within each row of shared memory's banks by a hash of the
/// row. No stride then puts a whole warp on a few banks, which suits strides that are run-time
/// values.
#[derive(Clone, Copy, Debug)]
pub struct Scrambled<D> {
    /// The offsets before scrambling.
    pub inner: D,
    /// The size of an element.
    pub bytes: usize,
}

impl<D: Descriptor<R>, const R: usize> Descriptor<R> for Scrambled<D> {
    type Index = D::Index;

    #[inline]
    fn place(&self, at: [D::Index; R]) -> Place<D::Index> {
        let Place { offset, inside } = self.inner.place(at);
        let (offset, in_a_bank) = (offset.get() as u32, (4 / self.bytes as u32).max(1));
        let hash = (offset >> 5 ^ offset >> 10) & (31 * in_a_bank);
        Place { offset: Index::of((offset ^ hash).into()), inside }
    }
}
