//! Conversion between any two types.

use super::narrow::{Format, float_to_odd, integer_to_odd};
use super::{DType, Element};
use crate::arch::{self, Converter, Gpu, Packing};

/// How a value that f16 or bf16 cannot hold is rounded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Rounding {
    /// To the nearest value, and to the even one at a tie.
    #[default]
    Nearest,
    /// Toward zero.
    TowardZero,
}

/// The options of a conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Conversion {
    /// Applies to f16 and bf16 results.
    pub rounding: Rounding,
    /// Whether an fp8 result that is too large becomes the largest finite value.
    pub saturate: bool,
}

impl Conversion {
    /// To nearest, saturating.
    pub const DEFAULT: Self = Self { rounding: Rounding::Nearest, saturate: true };
}

/// Converts two values at once, which is one instruction where the hardware packs its results.
///
/// Floats round once and keep subnormals. Integer results follow Rust's `as`.
#[inline]
pub fn convert<S: Element, D: Element>(gpu: impl Gpu, pair: [S; 2], how: Conversion) -> [D; 2] {
    convert_on(gpu, pair, how)
}

/// One value as another type, by the rules of [`convert`] and [`Conversion::DEFAULT`].
#[inline]
pub fn cast<D: Element>(value: impl Element) -> D {
    convert_on(arch::converter(), [value; 2], Conversion::DEFAULT)[0]
}

#[inline]
fn convert_on<S: Element, D: Element>(
    gpu: impl Converter,
    pair: [S; 2],
    how: Conversion,
) -> [D; 2] {
    let bits = pair.map(S::to_bits);
    let bits = match (S::DTYPE, D::DTYPE) {
        (Some(from), Some(to)) => convert_bits(gpu, from, to, bits, how),
        _ => bits,
    };
    bits.map(D::from_bits)
}

/// [`convert`] for types that are known only at run time.
#[inline(always)]
pub fn convert_bits(
    gpu: impl Converter,
    from: DType,
    to: DType,
    pair: [u64; 2],
    how: Conversion,
) -> [u64; 2] {
    if from == to {
        return pair;
    }
    let values = pair.map(|bits| Value::decode(gpu, from, bits));
    let Some(format) = Format::of(to) else {
        return values.map(|value| value.cast(to));
    };
    let values = values.map(Value::to_odd);
    match narrow_in_hardware(gpu, to, values, how) {
        Some(pair) => pair.map(u64::from),
        None => values.map(|value| format.narrow(value, how).into()),
    }
}

#[inline]
fn narrow_in_hardware(
    gpu: impl Converter,
    to: DType,
    values: [f32; 2],
    how: Conversion,
) -> Option<[u16; 2]> {
    let packing = match (to, how.rounding) {
        (DType::F16, Rounding::Nearest) => Packing::F16,
        (DType::F16, Rounding::TowardZero) => Packing::F16TowardZero,
        (DType::Bf16, Rounding::Nearest) => Packing::Bf16,
        (DType::Bf16, Rounding::TowardZero) => Packing::Bf16TowardZero,
        (DType::F8E4M3, _) if how.saturate => Packing::E4M3,
        (DType::F8E5M2, _) if how.saturate => Packing::E5M2,
        _ => return None,
    };
    gpu.narrow(packing, values)
}

/// Any element, held exactly in the cheapest type that can.
#[derive(Clone, Copy)]
enum Value {
    Single(f32),
    Double(f64),
    Integer(i64),
    /// Of 16 bits at most, so that f32 holds it too.
    Short(i32),
}

impl Value {
    #[inline(always)]
    fn decode(gpu: impl Converter, from: DType, bits: u64) -> Self {
        if let Some(format) = Format::of(from) {
            let in_hardware = match from {
                DType::F16 => gpu.widen(Packing::F16, bits as u16),
                DType::F8E4M3 => gpu.widen(Packing::E4M3, bits as u16),
                DType::F8E5M2 => gpu.widen(Packing::E5M2, bits as u16),
                _ => None,
            };
            return Self::Single(in_hardware.unwrap_or_else(|| format.widen(bits as u32)));
        }
        match from {
            DType::F32 => Self::Single(f32::from_bits(bits as u32)),
            DType::F64 => Self::Double(f64::from_bits(bits)),
            DType::I8 => Self::Short((bits as i8).into()),
            DType::U8 => Self::Short((bits as u8).into()),
            DType::I16 => Self::Short((bits as i16).into()),
            DType::I32 => Self::Integer((bits as i32).into()),
            _ => Self::Integer(bits as i64),
        }
    }

    /// An f32 that rounds to any narrow float as the value itself does.
    #[inline(always)]
    fn to_odd(self) -> f32 {
        match self {
            Self::Single(x) => x,
            Self::Double(x) => float_to_odd(x),
            Self::Integer(x) => integer_to_odd(x),
            Self::Short(x) => x as f32,
        }
    }

    /// The bits of `self as T`, for the types that Rust has.
    #[inline(always)]
    fn cast(self, to: DType) -> u64 {
        macro_rules! cast {
            ($type:ty) => {
                match self {
                    Self::Single(x) => x as $type,
                    Self::Double(x) => x as $type,
                    Self::Integer(x) => x as $type,
                    Self::Short(x) => x as $type,
                }
            };
        }
        match to {
            DType::F32 => cast!(f32).to_bits().into(),
            DType::F64 => cast!(f64).to_bits(),
            DType::I8 => (cast!(i8) as u8).into(),
            DType::U8 => cast!(u8).into(),
            DType::I16 => (cast!(i16) as u16).into(),
            DType::I32 => (cast!(i32) as u32).into(),
            DType::U32 => cast!(u32).into(),
            _ => cast!(i64) as u64,
        }
    }
}
