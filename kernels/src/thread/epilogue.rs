//! From finished sums to the result.

use super::{Walk, store};
use crate::arch::Gpu;
use crate::element::{Conversion, Element, Float, Real};
use crate::layout::{Batch, Batched, Descriptor, Index};
use crate::view::{Output, Source, View};

/// The part of an [`Epilogue`] that may change from one launch of a plan to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Scaling {
    /// Multiplies the sum.
    pub alpha: f64,
    /// Multiplies what the output held. If it is 0, the output is not read.
    pub beta: f64,
    /// Whether negative results become 0. NaN stays NaN.
    pub relu: bool,
}

impl Scaling {
    /// Writes the sums as they are.
    pub const NONE: Self = Self { alpha: 1.0, beta: 0.0, relu: false };
}

/// `output = relu(alpha * sum + bias + residual + beta * output)`, worked out in `T::Sum`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Epilogue<T, D> {
    /// The factors.
    pub scaling: Scaling,
    /// How many of the bias and the residual there are.
    pub addends: u32,
    /// Whether the views hold `T::Sum` rather than `T`.
    pub is_wide: bool,
    /// The output and then the addends, each `[line, position]`. The output's positions are the
    /// closer in memory.
    pub views: [View<T, Output, Batched<D>>; 3],
}

impl<T: Float, D: Descriptor<2>> Epilogue<T, D> {
    /// Whether the result is of `T::Sum`, and that is not `T`.
    #[inline]
    pub fn widens(&self) -> bool {
        size_of::<T>() < size_of::<T::Sum>() && self.is_wide
    }

    /// The output from `corner` on, if it holds `U`.
    #[inline]
    pub fn output<U>(
        &self,
        batch: Batch,
        corner: [D::Index; 2],
    ) -> View<U, Output, impl Descriptor<2, Index = D::Index>> {
        self.views[0].cast::<U>().member(batch).map(|all| (*all).starting_at(corner))
    }

    /// Finishes and writes one position of up to 32 lines from `first` on.
    #[inline]
    pub fn write(&self, gpu: impl Gpu, batch: Batch, first: [D::Index; 2], sums: &mut [T::Sum]) {
        let (start, walk, how) = ([Index::ZERO; 2], Walk::rows(1), Conversion::DEFAULT);
        self.scale(sums);
        if self.widens() {
            self.add_terms::<T::Sum>(gpu, batch, first, |line| [line, 0], sums);
            self.activate(sums);
            store(gpu, &self.output::<T::Sum>(batch, first), start, [sums.len(), 1], walk, sums);
        } else {
            self.add_terms::<T>(gpu, batch, first, |line| [line, 0], sums);
            self.activate(sums);
            store(
                gpu,
                &self.output::<T>(batch, first).converting(how),
                start,
                [sums.len(), 1],
                walk,
                sums,
            );
        }
    }

    /// The first step: alpha.
    #[inline]
    pub fn scale(&self, sums: &mut [T::Sum]) {
        for i in 0..sums.len() {
            sums[i] = sums[i] * Real::of(self.scaling.alpha);
        }
    }

    /// Whether there is anything to add.
    #[inline]
    pub fn has_terms(&self) -> bool {
        self.addends > 0 || self.scaling.beta != 0.0
    }

    /// The second step, on up to 32 sums, for views that hold `U`. `at` gives each sum's distance
    /// from `corner`.
    #[inline]
    pub fn add_terms<U: Float>(
        &self,
        gpu: impl Gpu,
        batch: Batch,
        corner: [D::Index; 2],
        at: impl Fn(usize) -> [usize; 2],
        sums: &mut [T::Sum],
    ) {
        let beta = self.scaling.beta;
        for view in u32::from(beta == 0.0)..self.addends + 1 {
            let factor = Real::of(if view == 0 { beta } else { 1.0 });
            let view = self.views[(view as usize).min(2)].cast::<U>().member(batch);
            let view = view.map(|all| (*all).starting_at(corner));
            let mut terms = [[U::zero()]; 32];
            for i in 0..sums.len() {
                view.read(gpu, at(i).map(Index::count), &mut terms[i]);
            }
            for i in 0..sums.len() {
                sums[i] = sums[i].plus_product(gpu, factor, Real::of(terms[i][0].widen(gpu)));
            }
        }
    }

    /// The last step: ReLU.
    #[inline]
    pub fn activate(&self, sums: &mut [T::Sum]) {
        if self.scaling.relu {
            for i in 0..sums.len() {
                sums[i] = if sums[i] < Element::zero() { Element::zero() } else { sums[i] };
            }
        }
    }
}
