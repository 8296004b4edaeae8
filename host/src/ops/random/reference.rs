//! Random numbers.

use std::f64::consts::TAU;

use super::{Kind, Random, RandomScalars};
use crate::base::DType;

/// The four words that Philox4x32-10 gives for a counter of four, the lowest first, under a key of two.
#[doc(hidden)]
pub fn philox(mut words: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (low, high) = words[0].carrying_mul(0xd251_1f53, 0);
        let (other_low, other_high) = words[2].carrying_mul(0xcd9e_8d57, 0);
        words = [other_high ^ words[1] ^ key[0], other_low, high ^ words[3] ^ key[1], low];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

/// The element at a row-major `position` of a tensor of `dtype`, before it is rounded to that.
#[doc(hidden)]
pub fn random(op: &Random, scalars: RandomScalars, dtype: DType, position: u64) -> f64 {
    let (RandomScalars { seed, counter, parameters: [first, second] }, each) =
        (scalars, if dtype == DType::F64 { 2 } else { 4 });
    let (counter, nth) = (counter.wrapping_add(position / each), (position % each) as usize);
    let words =
        philox([counter as u32, (counter >> 32) as u32, 0, 0], [seed as u32, (seed >> 32) as u32]);
    let fraction = |nth: usize| match dtype {
        DType::F64 => {
            ((u64::from(words[2 * nth + 1]) << 32 | u64::from(words[2 * nth])) >> 11) as f64
                / 2f64.powi(53)
        }
        _ => f64::from(words[nth] >> 8) / 2f64.powi(24),
    };
    match op.kind {
        Kind::Bits => words[nth].into(),
        Kind::Uniform => first + (second - first) * fraction(nth),
        Kind::Normal => {
            let (radius, (sin, cos)) = (
                (-2.0 * (-fraction(nth & !1)).ln_1p()).sqrt(),
                (TAU * fraction(nth | 1)).sin_cos(),
            );
            first + second * radius * [cos, sin][nth % 2]
        }
    }
}
