//! Descriptors whose rank is a run-time value.

use super::{Descriptor, Divisor, Index, Place};

/// The most axes that a tensor has.
pub const MAX_RANK: usize = 8;

/// Up to this many, dividing by a length of 1 is cheaper than a branch around it.
const ALWAYS_DIVIDED: usize = 2;

/// Up to [`MAX_RANK`] strided axes merged into one. Its cost follows the axes in use, so one
/// instance serves every rank. Chain it by reference: a copy indexed at run time would need a
/// stack.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Axes<I> {
    /// The fastest axis first.
    lengths: [Divisor<I>; MAX_RANK],
    strides: [I; MAX_RANK],
    /// The axes before the slowest, which needs no division.
    divided: I,
    slowest_stride: I,
    total: I,
}

impl<I: Index> Axes<I> {
    /// From each axis's positive length and its stride, the fastest axis first. Neighbours whose
    /// strides nest become one.
    pub fn new(axes: impl IntoIterator<Item = (i64, i64)>) -> Self {
        let (mut lengths, mut strides, mut last) = ([1; MAX_RANK], [0i64; MAX_RANK], 0);
        for (length, stride) in axes.into_iter().filter(|&(length, _)| length > 1) {
            if lengths[last] > 1 && strides[last].checked_mul(lengths[last]) != Some(stride) {
                last += 1;
            }
            if lengths[last] == 1 {
                strides[last] = stride;
            }
            lengths[last] *= length;
        }
        let total = I::of(lengths.iter().product());
        lengths[last] = 1;
        Self {
            lengths: lengths.map(Divisor::new),
            strides: strides.map(I::of),
            divided: I::count(last),
            slowest_stride: I::of(strides[last]),
            total,
        }
    }

    /// How many positions there are.
    #[inline]
    pub fn total(&self) -> I {
        self.total
    }

    /// The stride of the fastest axis, and whether that is the only one.
    #[inline]
    pub fn fastest(&self) -> (I, bool) {
        (self.strides[0], self.divided == I::ZERO)
    }

    /// The offsets of several `positions`, which it overwrites. One loop over the axes serves them all.
    #[inline(always)]
    pub fn offsets(&self, positions: &mut [I], offsets: &mut [I]) {
        for i in 0..positions.len() {
            offsets[i] = I::ZERO;
        }
        for axis in 0..self.divided.get() as u32 {
            let (length, stride) =
                (self.lengths[axis as usize % MAX_RANK], self.strides[axis as usize % MAX_RANK]);
            for i in 0..positions.len() {
                let (quotient, at) = length.divide(positions[i]);
                (positions[i], offsets[i]) = (quotient, offsets[i] + at * stride);
            }
        }
        for i in 0..positions.len() {
            offsets[i] = offsets[i] + positions[i] * self.slowest_stride;
        }
    }

    /// Has no position in bounds, and so reads as zeros.
    pub fn empty() -> Self {
        Self { total: I::ZERO, ..Self::new([]) }
    }
}

impl<I: Index> Descriptor<1> for Axes<I> {
    type Index = I;

    #[inline]
    fn place(&self, [position]: [I; 1]) -> Place<I> {
        let (mut rest, mut offset) = (position, I::ZERO);
        let mut step = |axis: usize| {
            let (quotient, at) = self.lengths[axis].divide(rest);
            (rest, offset) = (quotient, offset + at * self.strides[axis]);
        };
        (0..ALWAYS_DIVIDED).for_each(&mut step);
        (ALWAYS_DIVIDED as u32..self.divided.get() as u32)
            .for_each(|i| step(i as usize % MAX_RANK));
        Place { offset: offset + rest * self.slowest_stride, inside: position.within(self.total) }
    }
}

/// A matrix, with one group of axes for its rows and another for its columns.
impl<I: Index> Descriptor<2> for [Axes<I>; 2] {
    type Index = I;

    #[inline]
    fn place(&self, [row, column]: [I; 2]) -> Place<I> {
        self[0].place([row]) + self[1].place([column])
    }
}
