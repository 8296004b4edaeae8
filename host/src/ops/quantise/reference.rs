//! Quantising.

use crate::base::{DType, Rounding};
use crate::ops::reference::{convert, value};

/// The scale that `values` share when they are quantised to `dtype`, which is an fp8 type or i8.
pub fn scale_of(values: impl IntoIterator<Item = f32>, dtype: DType) -> f32 {
    let limit = value(
        dtype,
        convert(DType::F32, f32::MAX.to_bits().into(), dtype, Rounding::Nearest, true),
    );
    let largest = values.into_iter().map(f32::abs).max_by(f32::total_cmp).unwrap_or(0.0);
    if largest.is_nan() { largest } else { (largest / limit as f32).max(f32::MIN_POSITIVE) }
}

/// The encoding of `x` in `dtype`, with that `scale`.
pub fn quantise(x: f32, scale: f32, dtype: DType) -> u8 {
    let scaled = x * scale.recip();
    let scaled = if dtype.is_float() { scaled } else { scaled.round_ties_even() };
    convert(DType::F32, scaled.to_bits().into(), dtype, Rounding::Nearest, true) as u8
}
