//! An f32 as a sum of narrower terms.

use super::{Conversion, bf16, convert};
use crate::arch::Gpu;

/// Three terms of each of two values, the largest first. They add up to the value exactly, unless
/// it is under 2^-110, where the last term passes bf16's smallest. An infinity's later terms are
/// NaN.
///
/// The first term is truncated, so that it cannot overflow. The second is rounded, so that the
/// third has either sign, and the products that are left out cancel.
#[inline]
pub fn split(gpu: impl Gpu, values: [f32; 2]) -> [[bf16; 2]; 3] {
    let cut = |values: [f32; 2]| values.map(|value| bf16((value.to_bits() >> 16) as u16));
    let less = |values: [f32; 2], part: [bf16; 2]| {
        [0, 1].map(|i| values[i] - f32::from_bits(u32::from(part[i].0) << 16))
    };
    let first = cut(values);
    let rest = less(values, first);
    let second = convert(gpu, rest, Conversion::DEFAULT);
    [first, second, cut(less(rest, second))]
}
