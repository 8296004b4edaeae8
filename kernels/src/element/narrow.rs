//! The floats narrower than f32, in software.

use super::{Conversion, DType, Rounding};

/// How a narrow float encodes its values.
#[derive(Clone, Copy)]
pub(super) struct Format {
    /// The position of the sign bit.
    sign: u32,
    /// Bits after the point.
    fraction: u32,
    bias: u32,
    /// The encoding of the largest finite value.
    largest: u32,
    /// Whether the encoding after `largest` is infinity.
    infinite: bool,
    /// The NaN that conversions produce. Where it is the sign bit alone, zero has no sign.
    nan: u32,
}

const F32_INFINITY: u32 = f32::INFINITY.to_bits();

impl Format {
    /// The format of `dtype`, if it is a narrow float.
    #[inline]
    pub(super) fn of(dtype: DType) -> Option<Self> {
        let (sign, fraction, bias, largest, infinite, nan) = match dtype {
            DType::F16 => (15, 10, 15, 0x7bff, true, 0x7fff),
            DType::Bf16 => (15, 7, 127, 0x7f7f, true, 0x7fff),
            DType::F8E4M3 => (7, 3, 7, 0x7e, false, 0x7f),
            DType::F8E5M2 => (7, 2, 15, 0x7b, true, 0x7f),
            DType::F8E4M3Fnuz => (7, 3, 8, 0x7f, false, 0x80),
            DType::F8E5M2Fnuz => (7, 2, 16, 0x7f, false, 0x80),
            _ => return None,
        };
        Some(Self { sign, fraction, bias, largest, infinite, nan })
    }

    /// The value that `bits` encode, which f32 holds exactly.
    #[inline]
    pub(super) fn widen(self, bits: u32) -> f32 {
        if self.bias == 127 {
            return f32::from_bits(bits << 16);
        }
        let (sign, magnitude) = (bits >> self.sign << 31, bits & ((1 << self.sign) - 1));
        let aligned = f32::from_bits(sign | magnitude << (23 - self.fraction));
        if self.infinite && magnitude == self.largest + 1 {
            f32::from_bits(sign | F32_INFINITY)
        } else if magnitude > self.largest || bits == self.nan {
            f32::NAN
        } else {
            // Scaling by the difference of the biases normalises subnormals too.
            aligned * f32::from_bits((254 - self.bias) << 23)
        }
    }

    /// The encoding of `value`, rounded once.
    #[inline]
    pub(super) fn narrow(self, value: f32, how: Conversion) -> u32 {
        let (sign, magnitude) = (value.to_bits() >> 31 << self.sign, value.abs().to_bits());
        let is_fp8 = self.sign == 7;
        let truncate = how.rounding == Rounding::TowardZero && !is_fp8;

        // Rebias the exponent. Below the normal range that leaves the bare significand, which
        // loses one more bit for each step down.
        let least_normal = 128 - self.bias;
        let exponent = (magnitude >> 23).clamp(1, least_normal);
        let exact = magnitude - ((exponent - 1) << 23);
        let dropped = (23 - self.fraction + least_normal - exponent).min(31);
        let to_even = (1 << (dropped - 1)) - 1 + (exact >> dropped & 1);
        let rounded = (exact + if truncate { 0 } else { to_even }) >> dropped;

        let clamp = if is_fp8 { how.saturate } else { truncate && magnitude != F32_INFINITY };
        if magnitude > F32_INFINITY {
            self.nan
        } else if rounded == 0 && self.nan == 1 << self.sign {
            0
        } else if rounded <= self.largest || clamp {
            sign | rounded.min(self.largest)
        } else if self.infinite {
            sign | (self.largest + 1)
        } else {
            self.nan
        }
    }
}

/// Rounds to odd: toward zero, with the last bit set if anything was lost. Rounding the result to a
/// narrow float then gives what rounding `value` itself would.
#[inline]
pub(super) fn float_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let (before, after) = (value.abs(), f64::from(nearest.abs()));
    let lost = !value.is_nan() && before != after;
    f32::from_bits((nearest.to_bits() - u32::from(after > before)) | u32::from(lost))
}

/// As [`float_to_odd`], for an integer.
#[inline]
pub(super) fn integer_to_odd(value: i64) -> f32 {
    let magnitude = value.unsigned_abs();
    let below = (1 << 40u32.saturating_sub(magnitude.leading_zeros())) - 1;
    let odd = ((magnitude | ((magnitude & below) + below)) & !below) as f32;
    if value < 0 { -odd } else { odd }
}
