//! `pow`. Its exponential multiplies the error of its logarithm by up to 745, so the logarithm is
//! found in twice the precision.

use super::coefficients::ATANH;
use super::exponential::{LN_2_TERMS, decompose, exp_of_sum};
use super::floating::{terms, with_sign};
use super::{Floating, abs, fma, trunc};

/// A number, and what rounding it has left over.
#[derive(Clone, Copy)]
struct DoubleWord<F>(F, F);

impl<F: Floating> DoubleWord<F> {
    #[inline]
    fn constant(value: [f64; 3]) -> Self {
        let [high, low, _] = terms(value);
        Self(high, low)
    }

    /// For an `other` that is no larger, unless this is 0.
    #[inline]
    fn plus(self, other: Self) -> Self {
        let high = self.0 + other.0;
        Self(high, self.0 - high + other.0 + (self.1 + other.1))
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        let high = self.0 * other.0;
        Self(high, fma(self.1, other.0, fma(self.0, other.1, fma(self.0, other.0, -high))))
    }
}

/// Of a positive, finite `x`. The logarithm of `m` is `2 atanh(s)`, where `s = (m - 1) / (m + 1)`.
#[inline]
fn log<F: Floating>(x: F) -> DoubleWord<F> {
    let ((mantissa, exponent), exact) = (decompose(x), |x| DoubleWord(x, F::zero()));
    let f = mantissa - F::of(1);
    let divisor = exact(F::of(2)).plus(exact(f));
    let inverse = F::of(1) / divisor.0;
    let high = f * inverse;
    let s = DoubleWord(high, fma(-high, divisor.1, fma(-high, divisor.0, f)) * inverse);

    let (square, third) =
        (s.times(s), DoubleWord::constant([1.0 / 3.0, 1.850371707708594e-17, 0.0]));
    let series = third.plus(exact(ATANH.at(square.0) * square.0));
    let atanh = s.plus(square.times(s).times(series));
    let whole = DoubleWord::constant(LN_2_TERMS).times(exact(exponent));
    whole.plus(DoubleWord(atanh.0 + atanh.0, atanh.1 + atanh.1))
}

/// `x^y`, with the special cases of C's `pow`.
#[inline]
pub fn pow<F: Floating>(x: F, y: F) -> F {
    let (size, zero, one) = (abs(x), F::zero(), F::of(1));
    let DoubleWord(high, low) = log(size).times(DoubleWord(y, zero));
    let magnitude = if (size == one) | (y == zero) {
        one
    } else if size.partial_cmp(&y).is_none() {
        x + y
    } else if (size == zero) | (size == F::HIGHEST) | (abs(high) > F::of(750)) {
        if (size > one) == (y > zero) { F::HIGHEST } else { zero }
    } else {
        exp_of_sum(high, low)
    };
    let is_whole = |y: F| trunc(y) == y;
    if is_whole(y) {
        if is_whole(y * F::of(0.5)) { magnitude } else { with_sign(magnitude, x) }
    } else if (x < zero) & (x > F::LOWEST) {
        F::of(f32::NAN)
    } else {
        magnitude
    }
}
