//! Tensors seen as matrices, and an image seen as its column matrix.
//!
//! These are what [`unfold`](super::unfold) and two merges give, arranged so that a place is the
//! sum of what its row adds and what its column adds. A thread that keeps its rows then finds each
//! of them once, and pays four instructions for an entry's offset and bounds.

use core::array::from_fn;
use core::hint::select_unpredictable;
use core::ops::Add;

use super::{Descriptor, Divisor, Index, MatrixLayout, Place, Strided};

/// What some axes add to a place.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Shift<I> {
    /// In elements.
    pub offset: I,
    /// The three spatial coordinates, in the fields of a [`Frame`].
    pub pixel: I,
}

impl<I: Index> Shift<I> {
    const NONE: Self = Self { offset: I::ZERO, pixel: I::ZERO };

    #[inline]
    fn times(self, count: I) -> Self {
        Self { offset: self.offset * count, pixel: self.pixel * count }
    }
}

impl<I: Index> Add for Shift<I> {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { offset: self.offset + other.offset, pixel: self.pixel + other.pixel }
    }
}

/// One axis of a [`Flattened`].
pub trait Course: Copy {
    /// The type of its positions.
    type Index: Index;

    /// Positions from 0 up to this are in bounds.
    fn length(&self) -> Self::Index;

    /// What a position that is not negative adds to the offset.
    fn offset(&self, position: Self::Index) -> Self::Index;
}

impl<I: Index> Course for Strided<I, 1> {
    type Index = I;

    #[inline]
    fn length(&self) -> I {
        self.lengths[0]
    }

    #[inline]
    fn offset(&self, position: I) -> I {
        position * self.strides[0]
    }
}

/// Four axes as one, the last running fastest.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Merged<I> {
    length: I,
    /// Of the last three axes.
    lengths: [Divisor<I>; 3],
    /// For each axis, its step less a whole run along the next. With these, a shift is a sum of
    /// quotients and needs no remainder.
    carries: [Shift<I>; 4],
}

impl<I: Index> Merged<I> {
    /// For `lengths` whose product fits.
    pub fn new(lengths: [i64; 4], steps: [Shift<I>; 4]) -> Self {
        let divisors: [Divisor<I>; 3] = from_fn(|axis| Divisor::new(lengths[1 + axis].max(1)));
        let carry = |axis: usize| match divisors.get(axis) {
            Some(next) => steps[axis] + steps[axis + 1].times(-next.get()),
            None => steps[axis],
        };
        Self { length: I::of(lengths.iter().product()), lengths: divisors, carries: from_fn(carry) }
    }

    /// Its last axis, which is the whole of it if the others have length 1.
    #[inline]
    pub fn last(&self) -> Strided<I, 1> {
        Strided { lengths: [self.length], strides: [self.carries[3].offset] }
    }

    /// `start` moved to `position`, or `past` if that is out of bounds. The choice also keeps
    /// the sum whole: LLVM would mix its terms with another axis's, and hold a register for each
    /// pair.
    #[inline]
    fn shift(&self, mut position: I, start: Shift<I>, past: Shift<I>) -> Shift<I> {
        let (is_inside, mut shift) =
            (position.within(self.length), start + self.carries[3].times(position));
        for axis in (0..3).rev() {
            (position, _) = self.lengths[axis].divide(position);
            shift = shift + self.carries[axis].times(position);
        }
        Shift {
            offset: select_unpredictable(is_inside, shift.offset, past.offset),
            pixel: select_unpredictable(is_inside, shift.pixel, past.pixel),
        }
    }
}

impl<I: Index> Course for Merged<I> {
    type Index = I;

    #[inline]
    fn length(&self) -> I {
        self.length
    }

    #[inline]
    fn offset(&self, position: I) -> I {
        self.shift(position, Shift::NONE, Shift::NONE).offset
    }
}

/// A tensor as a matrix: its rows, and its columns.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Flattened<R, C = R>(pub R, pub C);

impl<R: Course, C: Course<Index = R::Index>> Descriptor<2> for Flattened<R, C> {
    type Index = R::Index;

    #[inline]
    fn place(&self, [row, column]: [R::Index; 2]) -> Place<R::Index> {
        Place {
            offset: self.0.offset(row) + self.1.offset(column),
            inside: row.within(self.0.length()) & column.within(self.1.length()),
        }
    }
}

impl<R: Course, C: Course<Index = R::Index>> MatrixLayout for Flattened<R, C> {
    const HAS_EVEN_ROWS: bool = false;

    #[inline]
    fn lengths(&self) -> [R::Index; 2] {
        [self.0.length(), self.1.length()]
    }
}

/// An image's bounds, for coordinates that are packed into one number.
///
/// Each axis has a field with a guard bit on top. A negative coordinate borrows from that bit, and
/// one past the end carries into it once the slack is added. The two highest bits count the matrix
/// axes that are out of bounds.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Frame<I> {
    slack: I,
    guards: I,
}

impl<I: Index> Frame<I> {
    /// For coordinates of a magnitude under `reaches`, which are at least the `sizes`. Gives what a
    /// step along each axis adds to the number too, or nothing if the fields do not fit.
    pub fn new(sizes: [i64; 3], reaches: [i64; 3]) -> Option<(Self, [i64; 3])> {
        let (mut slack, mut guards, mut units, mut used) = (0, 3 << (I::BITS - 2), [0; 3], 0);
        for axis in 0..3 {
            let width = (reaches[axis] as u64).next_power_of_two().ilog2();
            // A coordinate that is always 0, and in bounds, needs no field.
            if width == 0 && sizes[axis] == 1 {
                continue;
            } else if used + width + 1 > I::BITS - 2 {
                return None;
            }
            units[axis] = 1 << used;
            slack |= ((1 << width) - sizes[axis]) << used;
            guards |= 1 << (used + width);
            used += width + 1;
        }
        Some((Self { slack: I::of(slack), guards: I::of(guards) }, units))
    }
}

/// A [`Flattened`] whose axes move over an image, and may leave it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Unfolded<I> {
    /// The moves from the `origin`.
    pub matrix: Flattened<Merged<I>>,
    /// The first entry, which is often in the padding.
    pub origin: Shift<I>,
    /// The image's bounds.
    pub frame: Frame<I>,
}

impl<I: Index> Descriptor<2> for Unfolded<I> {
    type Index = I;

    #[inline]
    fn place(&self, [row, column]: [I; 2]) -> Place<I> {
        let past = Shift { offset: I::ZERO, pixel: I::of(1 << (I::BITS - 2)) };
        let row = self.matrix.0.shift(row, Shift::NONE, past);
        let column = self.matrix.1.shift(column, self.origin, past);
        let (near, far) = (row.pixel + column.pixel, row.pixel + (column.pixel + self.frame.slack));
        let inside = (near.get() | far.get()) & self.frame.guards.get() == 0;
        Place { offset: row.offset + column.offset, inside }
    }
}
