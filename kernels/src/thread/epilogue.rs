//! From finished sums to the result.

use super::{Walk, load, store};
use crate::arch::Gpu;
use crate::element::{Conversion, Element, Float, Real};
use crate::layout::{Batch, Batched, Descriptor};
use crate::view::{Input, Output, Source, View};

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

/// `output = relu(alpha * sum + beta * output + bias + residual)`, worked out in `T::Sum`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Epilogue<T, D> {
    /// `[line, position]`, the positions being the closer in memory.
    pub output: View<T, Output, Batched<D>>,
    /// The bias and the residual, with the output's axes.
    pub addends: [View<T, Input, Batched<D>>; 2],
    /// The factors.
    pub scaling: Scaling,
    /// Which of the addends there are.
    pub adds: [bool; 2],
    /// Whether the three views hold `T::Sum` rather than `T`.
    pub is_wide: bool,
}

impl<T: Float, D: Descriptor<2>> Epilogue<T, D> {
    /// Finishes one position of `N` lines from `first` on.
    #[inline]
    pub fn write<const N: usize>(
        &self,
        gpu: impl Gpu,
        batch: Batch,
        first: [D::Index; 2],
        sums: [T::Sum; N],
    ) {
        if size_of::<T>() < size_of::<T::Sum>() && self.is_wide {
            self.write_as::<T::Sum, N>(gpu, batch, first, sums);
        } else {
            self.write_as::<T, N>(gpu, batch, first, sums);
        }
    }

    #[inline]
    fn write_as<U: Float, const N: usize>(
        &self,
        gpu: impl Gpu,
        batch: Batch,
        first: [D::Index; 2],
        mut sums: [T::Sum; N],
    ) {
        let Scaling { alpha, beta, relu } = self.scaling;
        let output = self.output.cast::<U>().member(batch);
        for i in 0..N {
            sums[i] = sums[i] * Real::of(alpha);
        }
        if beta != 0.0 {
            add(gpu, &output, first, beta, &mut sums);
        }
        for which in 0..2 {
            if self.adds[which] {
                add(gpu, &self.addends[which].cast::<U>().member(batch), first, 1.0, &mut sums);
            }
        }
        for i in 0..N {
            if relu && sums[i] < Element::zero() {
                sums[i] = Element::zero();
            }
        }
        store(gpu, &output.converting(Conversion::DEFAULT), first, [N, 1], Walk::rows(1), &sums);
    }
}

#[inline]
fn add<S: Source<2, Element: Float>, R: Real, const N: usize>(
    gpu: impl Gpu,
    source: &S,
    first: [S::Index; 2],
    factor: f64,
    sums: &mut [R; N],
) {
    let mut terms = [S::Element::zero(); N];
    load(gpu, source, first, [N, 1], Walk::rows(1), &mut terms);
    for i in 0..N {
        sums[i] = sums[i].plus_product(gpu, R::of(factor), R::of(terms[i].widen(gpu)));
    }
}
