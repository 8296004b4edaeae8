//! Number types, their packing into vectors, and conversions.

// The names follow Rust's own `f32`, and are those of the catalog and the command line.
#![allow(non_camel_case_types)]

mod convert;
mod dtype;
mod narrow;
mod real;
mod split;

#[doc(hidden)]
pub use convert::convert_bits;
pub use convert::{Conversion, Rounding, cast, convert};
pub use dtype::DType;
pub use real::Real;
pub(crate) use split::split;

use crate::arch::{Gpu, Words};

/// Something that kernels load and store.
pub trait Element: Copy + 'static {
    /// What its bits mean, or `None` for plain bits, which are moved but never converted.
    const DTYPE: Option<DType>;

    /// The element that the low bits encode.
    fn from_bits(bits: u64) -> Self;

    /// Its encoding, extended with zeros.
    fn to_bits(self) -> u64;

    /// The element with every bit clear.
    fn zero() -> Self {
        Self::from_bits(0)
    }
}

macro_rules! elements {
    ($($type:ty: $dtype:expr, |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Element for $type {
            const DTYPE: Option<DType> = $dtype;

            #[inline]
            fn from_bits($bits: u64) -> Self {
                $from
            }

            #[inline]
            fn to_bits(self) -> u64 {
                let $value = self;
                u64::from($to)
            }
        }
    )*};
}

macro_rules! stored {
    ($($(#[$doc:meta])* $name:ident($bits:ty): $dtype:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub $bits);

        elements!($name: $dtype, |bits| Self(bits as $bits), |x| x.0;);
    )*};
}

elements! {
    f32: Some(DType::F32), |bits| f32::from_bits(bits as u32), |x| f32::to_bits(x);
    f64: Some(DType::F64), |bits| f64::from_bits(bits), |x| f64::to_bits(x);
    u8: Some(DType::U8), |bits| bits as u8, |x| x;
    i8: Some(DType::I8), |bits| bits as i8, |x| x as u8;
    i16: Some(DType::I16), |bits| bits as i16, |x| x as u16;
    u32: Some(DType::U32), |bits| bits as u32, |x| x;
    i32: Some(DType::I32), |bits| bits as i32, |x| x as u32;
    i64: Some(DType::I64), |bits| bits as i64, |x| x as u64;
}

stored! {
    /// The bits of an IEEE binary16.
    f16(u16): Some(DType::F16);
    /// The bits of a bfloat16.
    bf16(u16): Some(DType::Bf16);
    /// The bits of an fp8 E4M3FN.
    f8e4m3(u8): Some(DType::F8E4M3);
    /// The bits of an fp8 E5M2.
    f8e5m2(u8): Some(DType::F8E5M2);
    /// Any 8-bit type.
    b8(u8): None;
    /// Any 16-bit type.
    b16(u16): None;
    /// Any 32-bit type.
    b32(u32): None;
    /// Any 64-bit type.
    b64(u64): None;
}

/// An f32 that a matrix unit reads only the top 19 bits of.
#[derive(Clone, Copy, Debug)]
pub struct tf32(pub f32);

/// Stands for the element of a view whose type is a run-time value.
#[derive(Clone, Copy, Debug)]
pub enum any {}

/// A type that kernels add up.
pub trait Float: Element {
    /// The type that sums are kept in.
    type Sum: Real;

    /// The same value as a [`Sum`](Self::Sum).
    #[inline]
    fn widen(self, gpu: impl Gpu) -> Self::Sum {
        convert(gpu, [self; 2], Conversion::DEFAULT)[0]
    }
}

impl Float for f64 {
    type Sum = f64;
}
impl Float for f32 {
    type Sum = f32;
}
impl Float for f16 {
    type Sum = f32;
}
impl Float for bf16 {
    type Sum = f32;
}

/// A type with an atomic add on every architecture.
pub trait AtomicAdd: Float {}
impl AtomicAdd for f32 {}
impl AtomicAdd for f64 {}

/// An integer with [atomic updates](crate::view::View::update).
pub trait AtomicInteger: Element {}
impl AtomicInteger for u32 {}
impl AtomicInteger for i32 {}
impl AtomicInteger for i64 {}

/// Lays out up to 16 bytes of elements as they lie in memory.
#[inline]
#[doc(hidden)]
pub fn pack<T: Element>(values: &[T]) -> Words {
    let mut words = [0; 4];
    for (i, value) in values.iter().enumerate() {
        let (byte, bits) = (i * size_of::<T>(), value.to_bits());
        words[byte / 4] |= (bits as u32) << (byte % 4 * 8);
        if size_of::<T>() == 8 {
            words[byte / 4 + 1] = (bits >> 32) as u32;
        }
    }
    words
}

/// The inverse of [`pack`].
#[inline]
#[doc(hidden)]
pub fn unpack<T: Element>(words: Words, values: &mut [T]) {
    for (i, value) in values.iter_mut().enumerate() {
        let byte = i * size_of::<T>();
        let high = if size_of::<T>() == 8 { words[byte / 4 + 1] } else { 0 };
        *value = T::from_bits(u64::from(high) << 32 | u64::from(words[byte / 4] >> (byte % 4 * 8)));
    }
}
