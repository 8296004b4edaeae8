//! The epilogue: from an accumulator to the output.

use core::array::from_fn;

use super::{Walk, store};
use crate::arch::Gpu;
use crate::element::{Conversion, Element, Float, Real};
use crate::layout::{Batch, Batched, Descriptor, Index, MatrixLayout};
use crate::view::{Output, Source, View};

/// The most terms that are read together, so that their loads overlap.
const TOGETHER: usize = 32;

/// The part of an [`Epilogue`] that may change from one launch of a plan to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Scaling {
    /// Multiplies the accumulator.
    pub alpha: f64,
    /// Multiplies what the output held. If it is 0, the output is not read.
    pub beta: f64,
    /// Whether negative results become 0. NaN stays NaN.
    pub relu: bool,
}

impl Scaling {
    /// Writes the accumulator as they are.
    pub const NONE: Self = Self { alpha: 1.0, beta: 0.0, relu: false };
}

/// `output = relu(alpha * acc + bias + residual + beta * output)`, worked out in `T::Sum`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Epilogue<T, D> {
    /// The operands.
    pub scaling: Scaling,
    /// How many of the bias and the residual there are.
    pub addends: u32,
    /// Whether the views hold `T::Sum` rather than `T`.
    pub is_wide: bool,
    /// Whether the rows of every view, as a matrix, are whole and aligned vectors of 16 bytes.
    pub has_vectors: bool,
    /// The output and then the addends, with the same axes. As matrices they are `[row, column]`,
    /// transposed if need be so that the output's columns are the closer in memory.
    pub views: [View<T, Output, Batched<D>>; 3],
}

impl<T: Float, D: Copy> Epilogue<T, D> {
    /// Whether the result is of `T::Sum`, and that is not `T`.
    #[inline]
    pub fn widens(&self) -> bool {
        size_of::<T>() < size_of::<T::Sum>() && self.is_wide
    }

    /// The output's rows and columns.
    #[inline]
    pub fn lengths(&self) -> [D::Index; 2]
    where
        D: MatrixLayout,
    {
        self.views[0].descriptor().member.lengths()
    }

    /// The output from `corner` on, if it holds `U`.
    #[inline]
    pub fn output<U, const R: usize>(
        &self,
        batch: Batch,
        corner: [D::Index; R],
    ) -> View<U, Output, impl Descriptor<R, Index = D::Index>>
    where
        D: Descriptor<R>,
    {
        self.views[0].cast::<U>().member(batch).map(|all| (*all).starting_at(corner))
    }

    /// Finishes `acc` and writes it along the first axis, from `first` on.
    #[inline]
    pub fn write<const R: usize>(
        &self,
        gpu: impl Gpu,
        batch: Batch,
        first: [D::Index; R],
        acc: &mut [T::Sum],
    ) where
        D: Descriptor<R>,
    {
        let (start, walk, how) = ([Index::ZERO; R], Walk::rows(1), Conversion::DEFAULT);
        let along = |count, others| from_fn(|axis| if axis == 0 { count } else { others });
        let (at, slice) = (|nth| along(nth, 0), along(acc.len(), 1));
        self.scale(acc);
        if self.widens() {
            self.add_terms::<T::Sum, R>(gpu, batch, first, at, acc);
            self.activate(acc);
            store(gpu, &self.output::<T::Sum, R>(batch, first), start, slice, walk, acc);
        } else {
            self.add_terms::<T, R>(gpu, batch, first, at, acc);
            self.activate(acc);
            store(gpu, &self.output::<T, R>(batch, first).converting(how), start, slice, walk, acc);
        }
    }

    /// The first step: alpha.
    #[inline]
    pub fn scale(&self, acc: &mut [T::Sum]) {
        for i in 0..acc.len() {
            acc[i] = acc[i] * Real::of(self.scaling.alpha);
        }
    }

    /// Whether there is anything to add.
    #[inline]
    pub fn has_terms(&self) -> bool {
        self.addends > 0 || self.scaling.beta != 0.0
    }

    /// What multiplies the `nth` view, if it is added.
    #[inline]
    pub fn coefficient(&self, nth: u32) -> Option<T::Sum> {
        let beta = self.scaling.beta;
        if nth == 0 {
            (beta != 0.0).then(|| Real::of(beta))
        } else {
            (nth <= self.addends).then(|| Real::of(1.0))
        }
    }

    /// The second step, for views that hold `U`. `at` gives each element's distance from `corner`.
    #[inline]
    pub fn add_terms<U: Float, const R: usize>(
        &self,
        gpu: impl Gpu,
        batch: Batch,
        corner: [D::Index; R],
        at: impl Fn(usize) -> [usize; R],
        acc: &mut [T::Sum],
    ) where
        D: Descriptor<R>,
    {
        let beta = self.scaling.beta;
        for view in u32::from(beta == 0.0)..self.addends + 1 {
            let coefficient = Real::of(if view == 0 { beta } else { 1.0 });
            let view = self.views[(view as usize).min(2)].cast::<U>().member(batch);
            let view = view.map(|all| (*all).starting_at(corner));
            for first in (0..acc.len().div_ceil(TOGETHER)).map(|batch| batch * TOGETHER) {
                let (mut terms, count) = ([[U::zero()]; TOGETHER], TOGETHER.min(acc.len() - first));
                for i in 0..count {
                    view.read(gpu, at(first + i).map(Index::count), &mut terms[i]);
                }
                for i in 0..count {
                    let (sum, term) = (&mut acc[first + i], Real::of(terms[i][0].widen(gpu)));
                    *sum = sum.plus_product(gpu, coefficient, term);
                }
            }
        }
    }

    /// The last step: ReLU.
    #[inline]
    pub fn activate(&self, acc: &mut [T::Sum]) {
        if self.scaling.relu {
            for i in 0..acc.len() {
                acc[i] = if acc[i] < Element::zero() { Element::zero() } else { acc[i] };
            }
        }
    }
}
