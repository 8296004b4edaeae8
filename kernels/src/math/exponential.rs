//! Exponentials, logarithms, and the functions made of them.

use core::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::coefficients::{ERF, EXP, EXP2, LOG, LOG_ERFC, TANH};
use super::floating::{by_width, format, nearest, terms, two_to, with_sign};
use super::{Floating, abs, fma};

pub(super) const LN_2_TERMS: [f64; 3] = [LN_2, 2.3190468138462996e-17, 0.0];

/// `x` within `limit` of zero. NaN stays.
#[inline]
fn clamped<F: Floating>(x: F, limit: F) -> F {
    if abs(x) > limit { with_sign(limit, x) } else { x }
}

/// `x * 2^exponent`, in two steps, so that it may overflow or be subnormal.
#[inline]
fn scaled<F: Floating>(x: F, exponent: i32) -> F {
    x * two_to(exponent >> 1) * two_to(exponent.wrapping_sub(exponent >> 1))
}

/// `e^x`.
#[inline]
pub fn exp<F: Floating>(x: F) -> F {
    exp_of_sum(x, F::of(-0.0))
}

/// `e^(x + low)`, where `low` is under an ulp of `x`.
#[inline]
pub(super) fn exp_of_sum<F: Floating>(x: F, low: F) -> F {
    let x = clamped(x, F::of(by_width::<F, _>(110, 760)));
    let ((whole, exponent), [high_ln_2, low_ln_2, _]) =
        (nearest(x * F::of(LOG2_E)), terms::<F>(LN_2_TERMS));
    let rest = fma(whole, -high_ln_2, x) + fma(whole, -low_ln_2, low);
    scaled(fma(EXP.at(rest), rest, F::of(1)), exponent)
}

/// `2^x`.
#[inline]
pub fn exp2<F: Floating>(x: F) -> F {
    let x = clamped(x, F::of(by_width::<F, _>(160, 1100)));
    let (whole, exponent) = nearest(x);
    scaled(fma(EXP2.at(x - whole), x - whole, F::of(1)), exponent)
}

/// `m` from √½ to √2, and `e`, such that a positive and finite `x` is `m * 2^e`.
#[inline]
pub(super) fn decompose<F: Floating>(x: F) -> (F, F) {
    let (fraction, bias) = format::<F>();
    let boost = if x < two_to(1 - bias) { fraction as i32 } else { 0 };
    let bits = (x * two_to(boost)).to_bits();
    let exponent = bits.wrapping_sub(F::of(FRAC_1_SQRT_2).to_bits()) as i64 >> fraction;
    let mantissa = F::from_bits(bits.wrapping_sub((exponent as u64) << fraction));
    (mantissa, crate::element::cast((exponent as i32).wrapping_sub(boost)))
}

/// The logarithm that `combine` makes of `f`, `ln(1 + f) - f` and `e`, where `x` is `(1 + f) * 2^e`.
#[inline]
fn logarithm<F: Floating>(x: F, combine: impl Fn(F, F, F) -> F) -> F {
    let (mantissa, exponent) = decompose(x);
    let f = mantissa - F::of(1);
    let result = combine(f, LOG.at(f) * f * f, exponent);
    let special = if x < F::zero() {
        F::of(f32::NAN)
    } else if x == F::zero() {
        F::LOWEST
    } else {
        x
    };
    if (x > F::zero()) & (x < F::HIGHEST) { result } else { special }
}

/// The natural logarithm.
#[inline]
pub fn log<F: Floating>(x: F) -> F {
    let [high, low, _] = terms::<F>(LN_2_TERMS);
    logarithm(x, |f, rest, exponent| fma(exponent, high, f + fma(exponent, low, rest)))
}

/// The logarithm to base 2.
#[inline]
pub fn log2<F: Floating>(x: F) -> F {
    let scale = F::of(LOG2_E);
    logarithm(x, |f, rest, exponent| exponent + fma(f, scale, rest * scale))
}

/// The hyperbolic tangent.
#[inline]
pub fn tanh<F: Floating>(x: F) -> F {
    let (size, one) = (abs(x), F::of(1));
    let small = fma(TANH.at(x * x) * (x * x), size, size);
    let large = one - F::of(2) / (exp(size + size) + one);
    with_sign(if size < F::of(0.625) { small } else { large }, x)
}

/// The error function.
#[inline]
pub fn erf<F: Floating>(x: F) -> F {
    // From there on it rounds to 1.
    let (size, one) = (abs(clamped(x, F::of(by_width::<F, _>(4, 6)))), F::of(1));
    let small = fma(ERF.at(size * size), size, size);
    with_sign(if size < one { small } else { one - exp(LOG_ERFC.at(size - one)) }, x)
}
