//! Which bytes of a kernel's arguments are fields, and which are padding that nothing initialises.

use std::ops::Range;

use tilekit_kernels::arch::TensorMap;
use tilekit_kernels::element::Conversion;
use tilekit_kernels::epilogue::{Activation, EpilogueArgs, Scaling};
use tilekit_kernels::grid::{Grid, Tiles};
use tilekit_kernels::layout::{
    self, Axes, Batched, Cover, Divisor, Flattened, I32, I64, Merged, Radix, Run, Slide, Strided,
    Unfolded,
};
use tilekit_kernels::pipeline::Unfolding;
use tilekit_kernels::pipeline::registers::Operand;
use tilekit_kernels::view::View;

use crate::base::{DType, Rounding};

/// A part of a kernel's arguments.
///
/// # Safety
/// Every byte that it lists is initialised in every value of the type.
pub unsafe trait Fields: Copy + Send + Sync + 'static {
    /// Lists the bytes of its fields, for a value at that `offset`. By default that is all of them.
    fn list(offset: usize, bytes: &mut Vec<Range<usize>>) {
        bytes.push(offset..offset + size_of::<Self>());
    }
}

// SAFETY: an array is its elements, with nothing between them.
unsafe impl<T: Fields, const N: usize> Fields for [T; N] {
    fn list(offset: usize, bytes: &mut Vec<Range<usize>>) {
        (0..N).for_each(|nth| T::list(offset + nth * size_of::<T>(), bytes));
    }
}

// SAFETY: a view is `repr(C)`: an address, and then its descriptor.
unsafe impl<T: Send + Sync + 'static, M: Send + Sync + 'static, D: Fields> Fields for View<T, M, D>
where
    Self: Copy,
{
    fn list(offset: usize, bytes: &mut Vec<Range<usize>>) {
        u64::list(offset, bytes);
        D::list(offset + size_of::<u64>().next_multiple_of(align_of::<D>()), bytes);
    }
}

/// For types with no padding.
macro_rules! dense {
    ($([$($generics:tt)*] $type:ty),* $(,)?) => {$(
        // SAFETY: it is one number, or indices with nothing between them.
        unsafe impl<$($generics)*> $crate::plan::fields::Fields for $type {}
    )*};
}

/// For structures, each with all of its fields: leaving one out does not compile.
macro_rules! structures {
    ($([$($generics:tt)*] $type:ty { $($field:ident),* })*) => {$(
        // SAFETY: it lists each field at its own offset.
        unsafe impl<$($generics)*> $crate::plan::fields::Fields for $type {
            fn list(offset: usize, bytes: &mut Vec<std::ops::Range<usize>>) {
                let _is_complete = |Self { $($field: _),* }| ();
                $({
                    let offset = offset + std::mem::offset_of!(Self, $field);
                    $crate::plan::fields::list_field(|all: Self| all.$field, offset, bytes);
                })*
            }
        }
    )*};
}
pub(crate) use {dense, structures};

pub fn list_field<S, F: Fields>(_: fn(S) -> F, offset: usize, bytes: &mut Vec<Range<usize>>) {
    F::list(offset, bytes);
}

/// The type of the coordinates and offsets of an instance: `I32` or `I64`.
pub trait Index: layout::Index + Fields {}
impl<I: layout::Index + Fields> Index for I {}

dense! {
    [] bool, [] u32, [] i32, [] u64, [] i64, [] f32, [] f64, [] DType, [] Rounding, [] I32, [] I64,
    [] Grid, [] Unfolding,
    [I: Index] Axes<I>,
    [I: Index] Cover<I>,
    [I: Index] Divisor<I>,
    [I: Index] Merged<I>,
    [I: Index] Run<I>,
    [I: Index] Slide<I>,
    [I: Index] Unfolded<I>,
    [I: Index, const N: usize] Radix<I, N>,
    [I: Index, const N: usize] Strided<I, N>,
    [I: Index, const N: usize] Tiles<I, N>,
    [I: Index] Flattened<Merged<I>>,
    [I: Index] Flattened<Merged<I>, Strided<I, 1>>,
}

structures! {
    [] Conversion { rounding, saturate }
    [] Activation { is_relu, terms, coefficients }
    [] Scaling { alpha, beta, activation }
    [] TensorMap { address, lengths, strides, box_rows, element_bytes, spatial_axes, lower, upper, steps }
    [D: Fields] Batched<D> { strides, member }
    [S: Fields] Operand<S> { source, k_major }
    [D: Fields] EpilogueArgs<(), D> { scaling, reads, wide, is_gated, finishes, has_vectors, views }
}
