//! Descriptors whose costly part is already worked out.
//!
//! A chain of transforms finds each place from scratch. Where a thread goes on to visit many places
//! in a straight line, it finds the first that way and steps through the rest with one of these.

use super::{Descriptor, Index, Place};

/// Evenly spaced elements.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Run<I> {
    /// The offset of the first.
    pub start: I,
    /// From one to the next.
    pub stride: I,
    /// How many are in bounds.
    pub length: I,
}

impl<I: Index> Run<I> {
    /// Starts at `first`, and is empty if that is out of bounds.
    #[inline]
    pub fn new(first: Place<I>, stride: I, length: I) -> Self {
        Self { start: first.offset, stride, length: if first.inside { length } else { I::ZERO } }
    }
}

impl<I: Index> Descriptor<1> for Run<I> {
    type Index = I;

    #[inline]
    fn place(&self, [at]: [I; 1]) -> Place<I> {
        Place { offset: self.start + at * self.stride, inside: at.within(self.length) }
    }
}

/// Up to [`MOST`](Self::MOST) runs side by side, as `[position, run]`. They live in registers, so
/// the run's number must be a constant.
#[derive(Clone, Copy, Debug)]
pub struct Bundle<I>([Run<I>; 32]);

impl<I: Index> Bundle<I> {
    /// The most runs.
    pub const MOST: usize = 32;

    /// `count` runs, each from `run`.
    #[inline]
    pub fn new(count: usize, run: impl Fn(usize) -> Run<I>) -> Self {
        let mut runs = [Run { start: I::ZERO, stride: I::ZERO, length: I::ZERO }; 32];
        for i in 0..count {
            runs[i] = run(i);
        }
        Self(runs)
    }
}

impl<I: Index> Descriptor<2> for Bundle<I> {
    type Index = I;

    #[inline]
    fn place(&self, [at, run]: [I; 2]) -> Place<I> {
        self.0[run.get() as usize % Self::MOST].place([at])
    }
}
