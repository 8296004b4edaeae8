//! f32 and f64, and what is exact in them.

use core::ops::{Div, Neg, Sub};

use super::Number;
use crate::arch::float;
use crate::element::Real;

/// f32 or f64.
#[diagnostic::on_unimplemented(
    message = "maths is done in f32 or f64, not in `{Self}`",
    note = "`cast::<f32>()` the tile first"
)]
pub trait Floating:
    Number + Real + Sub<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
}

impl Floating for f32 {}
impl Floating for f64 {}

/// `single` in f32, and `double` in f64.
#[inline]
pub(super) const fn by_width<F, T: Copy>(single: T, double: T) -> T {
    if size_of::<F>() == 4 { single } else { double }
}

macro_rules! instructions {
    ($($(#[$doc:meta])* $name:ident($($argument:ident),*) = $instruction:ident;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<F: Floating>($($argument: F),*) -> F {
            if const { size_of::<F>() == 4 } {
                F::from_bits(float::f32::$instruction($(f32::from_bits($argument.to_bits() as u32)),*).to_bits().into())
            } else {
                F::of(float::f64::$instruction($($argument.into()),*))
            }
        }
    )*};
}

instructions! {
    /// `a * b + c`, rounded once.
    fma(a, b, c) = mul_add;
    /// The square root.
    sqrt(x) = sqrt;
    /// The whole number at or below `x`.
    floor(x) = floor;
    /// The whole number at or above `x`.
    ceil(x) = ceil;
    /// `x` without its fraction.
    trunc(x) = trunc;
    /// The nearest whole number, and the even one at a tie.
    round(x) = round_ties_even;
}

/// The nearest whole number, and the one farther from zero at a tie.
#[inline]
pub fn round_away<F: Floating>(x: F) -> F {
    let whole = trunc(x);
    if abs(x - whole) >= F::of(0.5) { whole + with_sign(F::of(1), x) } else { whole }
}

/// `1 / sqrt(x)`.
#[inline]
pub fn rsqrt<F: Floating>(x: F) -> F {
    F::of(1) / sqrt(x)
}

/// The magnitude.
#[inline]
pub fn abs<F: Floating>(x: F) -> F {
    with_sign(x, F::of(1))
}

/// `x` with the sign of `model`.
#[inline]
pub(super) fn with_sign<F: Floating>(x: F, model: F) -> F {
    let sign = F::of(-0.0).to_bits();
    F::from_bits(x.to_bits() & !sign | model.to_bits() & sign)
}

/// The bits of the fraction, and the bias of the exponent.
#[inline]
pub(super) const fn format<F>() -> (u32, i32) {
    by_width::<F, _>((23, 127), (52, 1023))
}

/// `2^exponent`, which is a normal number.
#[inline]
pub(super) fn two_to<F: Floating>(exponent: i32) -> F {
    let (fraction, bias) = format::<F>();
    F::from_bits((exponent.wrapping_add(bias) as u64) << fraction)
}

/// The whole number nearest to `x`, which is under 2^22 in f32 and 2^51 in f64, and its low bits.
/// Adding a large constant finds both without the slow conversion instructions.
#[inline]
pub(super) fn nearest<F: Floating>(x: F) -> (F, i32) {
    let large = F::of(1.5) * two_to(format::<F>().0 as i32);
    let sum = x + large;
    (sum - large, sum.to_bits().wrapping_sub(large.to_bits()) as i32)
}

/// A constant as a sum of three terms, each the nearest to what the earlier ones leave.
#[inline]
pub(super) fn terms<F: Floating>([high, low, lowest]: [f64; 3]) -> [F; 3] {
    let first = F::of(high);
    let rest = high - first.into();
    let second = F::of(rest + low);
    [first, second, F::of(rest - second.into() + low + lowest)]
}

/// The coefficients of one approximation, for each width.
#[derive(Clone, Copy)]
pub(super) struct Polynomial {
    pub single: &'static [f32],
    pub double: &'static [f64],
}

impl Polynomial {
    /// By Horner's rule.
    #[inline(always)]
    pub fn at<F: Floating>(self, x: F) -> F {
        let count = by_width::<F, _>(self.single.len(), self.double.len());
        let term = |nth: usize| -> F {
            if size_of::<F>() == 4 { F::of(self.single[nth]) } else { F::of(self.double[nth]) }
        };
        let mut sum = term(count - 1);
        for step in 2..count + 1 {
            sum = fma(sum, x, term(count - step));
        }
        sum
    }
}
