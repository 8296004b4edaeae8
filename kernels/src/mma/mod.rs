//! MMA atoms: one matrix instruction each, with the distribution of its operands over the lanes.
//!
//! An [`Atom`] multiplies A `[m, k]` by B `[n, k]`, so both operands have rows that run along K. A
//! lane's *coordinate* says which of an operand's rows it holds. Lanes with the same coordinate
//! hold the same rows at different K. A tile's rows may be distributed over the coordinates in any
//! way, as long as the accumulator is read back in the same way.

mod fma;
mod mfma;
mod mma_sync;
mod shared;
pub mod wave;
mod wmma;

pub use fma::Fma;
pub use mfma::Mfma;
pub use mma_sync::{MmaInput, MmaSync, MmaSyncK8};
pub use shared::{FragmentLoader, wgmma};
pub use wmma::{Rdna3, Rdna4};

use crate::arch::{Arch, Format, Gpu};
use crate::element::{DType, Element, Float, Real, bf16, f16, pack, tf32};
use crate::instance::Math;

/// The size of an [`Atom`].
#[derive(Clone, Copy, Debug)]
pub struct AtomShape {
    /// The threads that take part.
    pub lanes: usize,
    /// The lane coordinates along M and along N.
    pub coords: [usize; 2],
    /// The rows of A at one coordinate. B has one.
    pub rows: usize,
    /// The K of one instruction.
    pub k: usize,
    /// The terms of a row that one lane holds.
    pub k_per_lane: usize,
}

impl AtomShape {
    /// The accumulator that a lane holds.
    pub const fn acc(&self) -> usize {
        self.coords[0] * self.rows * self.coords[1] / self.lanes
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

/// What a lane holds of one row of an operand: one value, or several terms packed in words.
pub trait Fragment: Copy + 'static {
    /// Every term zero.
    fn zeros() -> Self;

    /// The one that holds `terms`.
    fn holding<T: Float>(gpu: impl Gpu, terms: &[T]) -> Self;
}

impl<R: Real> Fragment for R {
    #[inline]
    fn zeros() -> Self {
        Element::zero()
    }

    #[inline]
    fn holding<T: Float>(gpu: impl Gpu, terms: &[T]) -> Self {
        Real::of(terms[0].widen(gpu))
    }
}

impl<const N: usize> Fragment for [u32; N] {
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

/// A matrix instruction, and the distribution of its operands and its accumulator over the lanes.
pub trait Atom {
    /// What a lane holds of one row of an operand.
    type Fragment: Fragment;
    /// The type that it adds in.
    type Sum: Real;
    /// Its size.
    const SHAPE: AtomShape;
    /// The architectures that have it.
    const ARCHS: &'static [Arch];
    /// Its instruction.
    const MATH: Math;

    /// The coordinate of `lane` in A (0) or B (1), and which group of K it holds there.
    fn operand_coord(lane: u32, ab: usize) -> [u32; 2];

    /// The coordinates along M and N of a lane's `nth` accumulator register. Its registers are
    /// divided evenly and in order among the rows of A at its coordinate.
    fn acc_coords(lane: u32, nth: usize) -> [u32; 2];

    /// Adds one product to `acc`. Every lane must call it.
    fn multiply(gpu: impl Gpu, a: &[Self::Fragment], b: Self::Fragment, acc: &mut [Self::Sum]);
}
