//! Which bytes of a kernel's arguments are fields, and which are padding that nothing initialises.

use std::mem::offset_of;
use std::ops::Range;

use tilekit_kernels::arch::TensorMap;
use tilekit_kernels::block::product::Factor;
use tilekit_kernels::element::Conversion;
use tilekit_kernels::grid::{self, Persistent, Tiles, copy_gather, matrix, product};
use tilekit_kernels::layout::{
    self, Axes, Batched, Cover, Divisor, Flattened, I32, I64, Merged, Radix, Run, Slide, Strided,
    Unfolded,
};
use tilekit_kernels::thread::{Epilogue, Scaling};
use tilekit_kernels::view::View;

use crate::{DType, Rounding};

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

/// Arguments whose layout only their kernel knows.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Opaque<A>(pub A);

// SAFETY: it lists nothing.
unsafe impl<A: Copy + Send + Sync + 'static> Fields for Opaque<A> {
    fn list(_: usize, _: &mut Vec<Range<usize>>) {}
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
        unsafe impl<$($generics)*> Fields for $type {}
    )*};
}

/// For structures, each with all of its fields: leaving one out does not compile.
macro_rules! structures {
    ($([$($generics:tt)*] $type:ty { $($field:ident),* })*) => {$(
        // SAFETY: it lists each field at its own offset.
        unsafe impl<$($generics)*> Fields for $type {
            fn list(offset: usize, bytes: &mut Vec<Range<usize>>) {
                let _is_complete = |Self { $($field: _),* }| ();
                $(list_field(|all: Self| all.$field, offset + offset_of!(Self, $field), bytes);)*
            }
        }
    )*};
}

fn list_field<S, F: Fields>(_: fn(S) -> F, offset: usize, bytes: &mut Vec<Range<usize>>) {
    F::list(offset, bytes);
}

/// The index type of a launch.
pub trait Index: layout::Index + Fields {}
impl<I: layout::Index + Fields> Index for I {}

dense! {
    [] bool, [] u32, [] u64, [] i64, [] f64, [] DType, [] Rounding, [] I32, [] I64,
    [I: Index] Axes<I>,
    [I: Index] Cover<I>,
    [I: Index] Divisor<I>,
    [I: Index] Merged<I>,
    [I: Index] Run<I>,
    [I: Index] Slide<I>,
    [I: Index] Unfolded<I>,
    [I: Index] copy_gather::Rows<I>,
    [I: Index] matrix::Matrix<I>,
    [I: Index] product::Parts<I>,
    [I: Index, const N: usize] Radix<I, N>,
    [I: Index, const N: usize] Strided<I, N>,
    [I: Index, const N: usize] Tiles<I, N>,
    [I: Index] Flattened<Merged<I>>,
    [I: Index] Flattened<Merged<I>, Strided<I, 1>>,
}

structures! {
    [] Conversion { rounding, saturate }
    [] Scaling { alpha, beta, relu }
    [] TensorMap { address, lengths, strides, lines, element_bytes }
    [D: Fields] Batched<D> { strides, member }
    [S: Fields] Factor<S> { source, along_depth }
    [D: Fields] Epilogue<(), D> { scaling, addends, is_wide, has_vectors, views }
    [I: Index, F: Fields, O: Fields] product::Args<(), I, F, O> { parts, factors, is_turned, epilogue }
    [I: Index, F: Fields, O: Fields] Persistent<(), I, F, O> { maps, is_mapped, clusters, stance, product }
    [I: Index] grid::col2im_gather::Args<(), I> { columns, image, covers, pixels, tiles, accumulate }
    [I: Index] grid::col2im_scatter::Args<(), I> { columns, image, matrix }
    [I: Index] grid::conv_direct::Args<(), I> {
        blocks, tiles, teams, steps, taken, leap, ahead, slides, units, spreads, image, filter,
        epilogue
    }
    [I: Index] grid::copy_any::Args<I> { source, destination, tiles, from, to, conversion }
    [I: Index] grid::copy_box::Args<(), (), I> { source, destination, staged, tiles, last, conversion }
    [I: Index] grid::copy_box::Runs<I> { boxes, splits, starts, stride, sizes, sharers }
    [I: Index] copy_gather::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] grid::copy_join::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] grid::copy_skewed::Args<(), (), I> { source, destination, rows, tiles, band, conversion }
    [I: Index] grid::copy_split::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] grid::copy_transpose::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] grid::copy_vector::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] grid::gemm_sum::Args<(), I> { tiles, parts, epilogue }
    [I: Index] grid::im2col_entries::Args<(), I> {
        image, columns, slides, members, plane_steps, entries, tiles
    }
    [I: Index] grid::im2col_plain::Args<(), I> { image, columns, matrix }
}
