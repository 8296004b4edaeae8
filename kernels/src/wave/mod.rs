//! What the threads of a warp or wave do together: multiply small matrices.
//!
//! A [`Unit`] multiplies a left factor `[row, depth]` by a right one `[column, depth]`. Along the
//! rows of each factor its lanes take *seats*. The lanes of one seat hold the same rows at
//! different depths. A tile's rows may be dealt to the seats in any way, as long as the sums are
//! collected in the same way.

mod fma;
mod mfma;
mod mma;
mod outlet;
mod slab;
mod wmma;

pub use fma::Fma;
pub use mfma::Mfma;
pub use mma::{Mma, Multiplicand};
pub use outlet::{OUTLET_BYTES, Outlet, STRIP};
pub use slab::{Reader, start_product};
pub use wmma::{Rdna3, Rdna4};

use crate::arch::{Arch, Format, Gpu};
use crate::element::{DType, Element, Float, Real, bf16, f16, pack, tf32};

/// The size of a [`Unit`]'s product.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The threads that take part.
    pub lanes: usize,
    /// Seats along the left and the right factor.
    pub seats: [usize; 2],
    /// The rows of the left factor that a seat has. Of the right factor it has one.
    pub rows: usize,
    /// Terms in each sum.
    pub depth: usize,
    /// The terms of a row that one lane holds.
    pub held: usize,
}

impl Shape {
    /// The sums that a lane holds.
    pub const fn sums(&self) -> usize {
        self.seats[0] * self.rows * self.seats[1] / self.lanes
    }
}

/// A type that some matrix instruction multiplies.
pub trait Formatted {
    /// The same, as a value.
    const FORMAT: Format;
}

macro_rules! formats {
    ($($type:ty: $format:ident),*) => {$(
        impl Formatted for $type {
            const FORMAT: Format = Format::$format;
        }
    )*};
}

formats!(f64: F64, f32: F32, tf32: Tf32, f16: F16, bf16: Bf16);

/// Whether a matrix instruction of `format` takes elements `T` as they lie in memory.
pub const fn is_native<T: Float>(format: Format) -> bool {
    matches!(
        (T::DTYPE, format),
        (Some(DType::F64), Format::F64)
            | (Some(DType::F32), Format::F32 | Format::Tf32)
            | (Some(DType::F16), Format::F16)
            | (Some(DType::Bf16), Format::Bf16)
    )
}

/// What a lane holds of one row of a factor: one value, or several terms packed in words.
pub trait Operand: Copy + 'static {
    /// Every term zero.
    fn zeros() -> Self;

    /// The one that holds `terms`.
    fn holding<T: Float>(gpu: impl Gpu, terms: &[T]) -> Self;
}

impl<R: Real> Operand for R {
    #[inline]
    fn zeros() -> Self {
        Element::zero()
    }

    #[inline]
    fn holding<T: Float>(gpu: impl Gpu, terms: &[T]) -> Self {
        Real::of(terms[0].widen(gpu))
    }
}

impl<const N: usize> Operand for [u32; N] {
    #[inline]
    fn zeros() -> Self {
        [0; N]
    }

    #[inline]
    fn holding<T: Float>(_: impl Gpu, terms: &[T]) -> Self {
        let in_a_vector = terms.len() / N.div_ceil(4);
        core::array::from_fn(|word| pack(&terms[word / 4 * in_a_vector..][..in_a_vector])[word % 4])
    }
}

/// Hardware that multiplies matrices, and the way that its lanes hold them.
pub trait Unit {
    /// What a lane holds of one row of a factor.
    type Operand: Operand;
    /// The type that it adds in.
    type Sum: Real;
    /// The size of one product.
    const SHAPE: Shape;
    /// The architectures that have it.
    const ARCHS: &'static [Arch];
    /// The format of its operands, where a catalog line chooses that apart from the elements' type.
    const FORMAT: Option<Format> = None;

    /// The seat and the group of depths at which `lane` holds the left (0) or the right (1) factor.
    fn factor_seat(lane: u32, side: usize) -> [u32; 2];

    /// The left and the right seat of a lane's `nth` sum. Its sums are divided evenly and in order
    /// among the rows of the left seat.
    fn sum_seats(lane: u32, nth: usize) -> [u32; 2];

    /// Adds one product to `sums`. Every lane must call it.
    fn multiply(
        gpu: impl Gpu,
        left: &[Self::Operand],
        right: Self::Operand,
        sums: &mut [Self::Sum],
    );
}
