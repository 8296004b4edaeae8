//! The epilogue's arguments, and its steps on a thread's part of the accumulator.

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Activation, Epilogue};
use crate::arch::Gpu;
use crate::element::{Conversion, Element, Float, Real, cast};
use crate::layout::{Batch, Batched, Descriptor, Index, MatrixLayout};
use crate::thread::{Walk, store};
use crate::view::{Output, Source, View};

/// The output's place among the views.
pub const OUTPUT: u32 = 0;
/// The bias's.
pub const BIAS: u32 = 1;
/// The residual's.
pub const RESIDUAL: u32 = 2;
/// The most elements of a view that are read together, so that their loads overlap.
const TOGETHER: usize = 32;

/// The part of the arguments that may change from one launch of a plan to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Scaling {
    /// Multiplies the accumulator.
    pub alpha: f64,
    /// Multiplies what the output held.
    pub beta: f64,
    /// The last step.
    pub activation: Activation,
}

impl Scaling {
    /// Writes the accumulator as it is.
    pub const NONE: Self = Self { alpha: 1.0, beta: 0.0, activation: Activation::NONE };
}

/// The arguments of an [`Epilogue`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct EpilogueArgs<T, D> {
    /// The scalars.
    pub scaling: Scaling,
    /// A bit for each view that is read.
    pub reads: u32,
    /// A bit for each view that holds `T::Sum` rather than `T`.
    pub wide: u32,
    /// Whether what the output held multiplies the product, as a gate, and is not added to it.
    pub is_gated: bool,
    /// Whether [`Epilogue::finish`] applies. It does not to partial sums, or to a gated product.
    pub finishes: bool,
    /// Whether the rows of every view, as a matrix, are whole and aligned vectors of 16 bytes.
    pub has_vectors: bool,
    /// The output, the bias and the residual, with the same axes. One that is absent repeats the one
    /// before. As matrices they are `[row, column]`, transposed if need be so that the output's
    /// columns are the closer in memory.
    pub views: [View<T, Output, Batched<D>>; 3],
}

impl<T: Float, D: Copy> EpilogueArgs<T, D> {
    /// With the epilogue that a tiling names.
    #[inline]
    pub fn with<E: Epilogue>(&self, epilogue: PhantomData<E>) -> Finisher<'_, T, D, E> {
        Finisher { args: self, epilogue }
    }
}

/// Runs epilogue `E`.
pub struct Finisher<'a, T, D, E> {
    /// Its arguments.
    pub args: &'a EpilogueArgs<T, D>,
    epilogue: PhantomData<E>,
}

/// Calls a step of `E` on values of `T::Sum`, which is not known to be `Floating`.
macro_rules! step {
    ($step:ident($($value:expr),*)) => {
        match const { size_of::<T::Sum>() } {
            4 => cast(E::$step::<f32>($(cast($value)),*)),
            _ => cast(E::$step::<f64>($(cast($value)),*)),
        }
    };
}

impl<T: Float, D: Copy, E: Epilogue> Finisher<'_, T, D, E> {
    /// Whether a view holds `T::Sum`, and that is not `T`.
    #[inline]
    pub fn is_wide(&self, view: u32) -> bool {
        size_of::<T>() < size_of::<T::Sum>() && self.args.wide >> view & 1 == 1
    }

    /// Whether it reads no view and has no sigmoid. A path that has checked this is left with little
    /// code.
    #[inline]
    pub fn is_light(&self) -> bool {
        self.args.reads == 0 && self.args.scaling.activation.terms == 0
    }

    /// Whether it is light, and neither scales nor has ReLU. Only [`Epilogue::finish`] is then left.
    #[inline]
    pub fn is_plain(&self) -> bool {
        let Scaling { alpha, activation, .. } = self.args.scaling;
        self.is_light() && alpha == 1.0 && !activation.is_relu
    }

    /// Whether the last view is read, and has rows of `T` that are worth prefetching.
    #[inline]
    pub fn can_prefetch(&self) -> bool {
        self.args.reads != 0 && self.args.has_vectors && !self.is_wide(RESIDUAL)
    }

    /// The output's rows and columns.
    #[inline]
    pub fn lengths(&self) -> [D::Index; 2]
    where
        D: MatrixLayout,
    {
        self.args.views[0].descriptor().member.lengths()
    }

    /// A view from `corner` on, if it holds `U`.
    #[inline]
    pub fn view<U, const R: usize>(
        &self,
        view: u32,
        batch: Batch,
        corner: [D::Index; R],
    ) -> View<U, Output, impl Descriptor<R, Index = D::Index> + use<T, D, E, U, R>>
    where
        D: Descriptor<R>,
    {
        let member = self.args.views[view.min(RESIDUAL) as usize].cast::<U>().member(batch);
        member.map(|all| (*all).starting_at(corner))
    }

    /// Every step but the rounding. `read(view, first, values)` gives a view's elements for those of
    /// `acc` from `first` on, up to `together` at a time.
    #[inline]
    pub fn apply(
        &self,
        gpu: impl Gpu,
        acc: &mut [T::Sum],
        together: usize,
        mut read: impl FnMut(u32, usize, &mut [T::Sum]),
    ) {
        let EpilogueArgs { scaling, mut reads, is_gated, .. } = *self.args;
        let (alpha, beta) = (Real::of(scaling.alpha), Real::of(scaling.beta));
        (0..acc.len()).for_each(|i| acc[i] = acc[i] * alpha);
        while reads != 0 {
            let view = reads.trailing_zeros();
            reads &= reads - 1;
            for first in (0..acc.len().div_ceil(together)).map(|nth| nth * together) {
                let count = together.min(acc.len() - first);
                let (acc, values) = (&mut acc[first..], &mut [Element::zero(); TOGETHER][..count]);
                read(view, first, values);
                let each = 0..count;
                match view {
                    BIAS => each.for_each(|i| acc[i] = step!(bias(acc[i], values[i]))),
                    RESIDUAL => each.for_each(|i| acc[i] = step!(residual(acc[i], values[i]))),
                    _ if is_gated => each.for_each(|i| acc[i] = acc[i] * values[i]),
                    _ => each.for_each(|i| acc[i] = acc[i].plus_product(gpu, beta, values[i])),
                }
            }
        }
        self.finish(acc);
        scaling.activation.apply(acc);
    }

    /// The step [`Epilogue::finish`].
    #[inline]
    pub fn finish(&self, acc: &mut [T::Sum]) {
        if self.args.finishes {
            (0..acc.len()).for_each(|i| acc[i] = step!(finish(acc[i])));
        }
    }

    /// Reads `values` of a view one by one. `at` gives each one's distance from `corner`.
    #[inline]
    pub fn read<const R: usize>(
        &self,
        gpu: impl Gpu,
        (view, batch, corner): (u32, Batch, [D::Index; R]),
        at: impl Fn(usize) -> [usize; R],
        values: &mut [T::Sum],
    ) where
        D: Descriptor<R>,
    {
        match self.is_wide(view) {
            true => read_each(gpu, &self.view::<T::Sum, R>(view, batch, corner), at, values),
            false => read_each(gpu, &self.view::<T, R>(view, batch, corner), at, values),
        }
    }

    /// [`apply`](Self::apply), with each element [`read`](Self::read) alone.
    #[inline]
    pub fn apply_each<const R: usize>(
        &self,
        gpu: impl Gpu,
        (batch, corner): (Batch, [D::Index; R]),
        at: impl Fn(usize) -> [usize; R],
        acc: &mut [T::Sum],
    ) where
        D: Descriptor<R>,
    {
        self.apply(gpu, acc, TOGETHER, |view, first, values| {
            self.read(gpu, (view, batch, corner), |nth| at(first + nth), values);
        });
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
        let (start, walk) = ([Index::ZERO; R], Walk::rows(1));
        let along = |count, others| from_fn(|axis| if axis == 0 { count } else { others });
        let slice = along(acc.len(), 1);
        self.apply_each(gpu, (batch, first), |nth| along(nth, 0), acc);
        if self.is_wide(OUTPUT) {
            store(gpu, &self.view::<T::Sum, R>(OUTPUT, batch, first), start, slice, walk, acc);
        } else {
            let output = self.view::<T, R>(OUTPUT, batch, first).converting(Conversion::DEFAULT);
            store(gpu, &output, start, slice, walk, acc);
        }
    }
}

/// Issues every load before it widens any, since that waits for the load.
#[inline]
fn read_each<U: Float, S: Real, const R: usize>(
    gpu: impl Gpu,
    view: &View<U, Output, impl Descriptor<R>>,
    at: impl Fn(usize) -> [usize; R],
    values: &mut [S],
) {
    let mut elements = [[U::zero()]; TOGETHER];
    (0..values.len()).for_each(|i| view.read(gpu, at(i).map(Index::count), &mut elements[i]));
    (0..values.len()).for_each(|i| values[i] = Real::of(elements[i][0].widen(gpu)));
}
