//! What a `#[kernel]` and its launch agree on.

use super::Template;
use crate::element::DType;
use crate::layout::{Divisor, I32};

/// The axes and the parameters of one instance of a `#[kernel]`.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// Its file and its line.
    pub site: &'static str,
    /// Those of the grid, the slowest first, and then the others.
    pub axes: &'static [AxisSignature],
    /// In the order of its parameters.
    pub tensors: &'static [TensorSignature],
    /// How many scalars it takes.
    pub scalars: usize,
}

/// A named axis, which has one length in all the tensors that have it.
#[derive(Clone, Copy, Debug)]
pub struct AxisSignature {
    /// Its name in the source.
    pub name: &'static str,
    /// A tile's length along it.
    pub tile: usize,
    /// Whether each tile along it has blocks of its own.
    pub is_in_grid: bool,
}

/// A parameter that is a tensor.
#[derive(Clone, Copy, Debug)]
pub struct TensorSignature {
    /// Its name in the source.
    pub name: &'static str,
    /// The type of its elements.
    pub dtype: DType,
    /// The numbers of its axes.
    pub axes: &'static [usize],
    /// Whether it is written.
    pub is_output: bool,
}

/// The arguments of any `#[kernel]`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Arguments<const AXES: usize, const TENSORS: usize, const SCALARS: usize> {
    /// The blocks in a row of the launch, and those that have work.
    pub blocks: [u32; 2],
    /// The tiles along each axis of the grid.
    pub tiles: [Divisor<I32>; AXES],
    /// The length of each axis.
    pub lengths: [i64; AXES],
    /// In the order of the signature's.
    pub tensors: [TensorArgument<AXES>; TENSORS],
    /// Their bits.
    pub scalars: [u64; SCALARS],
}

/// Where a tensor is.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct TensorArgument<const AXES: usize> {
    /// Of its first element.
    pub address: u64,
    /// In bytes, for each axis of the kernel. It is 0 for one that the tensor lacks.
    pub strides: [i64; AXES],
    /// A power of two that divides the address of every row, or 0 if rows are not contiguous.
    pub alignment: u32,
}

/// A `#[kernel]` with its arguments, whose tensors are of type `X`. Calling the kernel's function on
/// the host gives one, and `tilekit::Stream::launch` runs it.
#[derive(Debug)]
#[must_use = "a call does nothing until it is launched"]
pub struct Call<'a, X, const AXES: usize, const TENSORS: usize, const SCALARS: usize> {
    #[doc(hidden)]
    pub name: &'static str,
    #[doc(hidden)]
    pub template: Template,
    #[doc(hidden)]
    pub tensors: [&'a X; TENSORS],
    #[doc(hidden)]
    pub scalars: [u64; SCALARS],
}
