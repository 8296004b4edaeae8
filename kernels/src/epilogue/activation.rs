//! The activations, which are run-time values.
//!
//! SiLU and both GELUs are `x * sigmoid(x * P(x^2))` for some polynomial `P`, so one copy of the code
//! serves all three. In f32 the error is under `2^-21 * abs(x)`.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E, SQRT_2};

use crate::element::{Real, cast};
use crate::math::{self, fast};

const TERMS: usize = 7;
/// From this `x^2` on, either GELU's sigmoid is within 2^-30 of 0 or 1, and `P` is held constant.
const SATURATED: f32 = 36.0;
/// The `P` of GELU's tanh form.
const TANH: [f64; 2] = [SQRT_2 * FRAC_2_SQRT_PI, SQRT_2 * FRAC_2_SQRT_PI * 0.044715];
/// The exact GELU's: a minimax fit, whose sigmoid is within 2^-25 of the normal distribution function.
const EXACT: [f64; TERMS] = [
    1.59576988,
    7.26661682e-2,
    -6.51899463e-5,
    -1.10612389e-4,
    7.92948958e-6,
    -2.64526705e-7,
    3.51234242e-9,
];

/// A function of each element. All keep NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Activation {
    /// Whether negative results become 0.
    pub is_relu: bool,
    /// The terms of `P`, which are 0 if there is no sigmoid.
    pub terms: u32,
    /// Their coefficients times `-log2(e)`, the constant first.
    pub coefficients: [f32; TERMS],
}

impl Activation {
    /// `x`.
    pub const NONE: Self = Self::sigmoid_of(&[]);
    /// `max(x, 0)`.
    pub const RELU: Self = Self { is_relu: true, ..Self::NONE };
    /// `x * sigmoid(x)`.
    pub const SILU: Self = Self::sigmoid_of(&[1.0]);
    /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
    pub const GELU_TANH: Self = Self::sigmoid_of(&TANH);
    /// `x * (1 + erf(x / sqrt(2))) / 2`.
    pub const GELU: Self = Self::sigmoid_of(&EXACT);

    const fn sigmoid_of(polynomial: &[f64]) -> Self {
        let (mut coefficients, mut nth) = ([0.0; TERMS], 0);
        while nth < polynomial.len() {
            coefficients[nth] = (-LOG2_E * polynomial[nth]) as f32;
            nth += 1;
        }
        Self { is_relu: false, terms: polynomial.len() as u32, coefficients }
    }

    /// Applies it to each of `acc`.
    #[inline]
    pub fn apply<F: Real>(&self, acc: &mut [F]) {
        if self.is_relu {
            (0..acc.len())
                .for_each(|i| acc[i] = if acc[i] < F::zero() { F::zero() } else { acc[i] });
        } else if const { size_of::<F>() == 8 } {
            // That is a lot of code in f64, so the elements rotate through one copy of it, in a loop
            // whose length the compiler cannot know.
            for _ in 0..self.terms.div_ceil(TERMS as u32) * acc.len() as u32 {
                let last = cast(self.in_f64(cast(acc[0])));
                (1..acc.len()).for_each(|i| acc[i - 1] = acc[i]);
                acc[acc.len() - 1] = last;
            }
        } else if self.terms > 0 {
            (0..acc.len()).for_each(|i| acc[i] = cast(self.in_f32(cast(acc[i]))));
        }
    }

    #[inline]
    fn in_f32(&self, x: f32) -> f32 {
        let (square, mut exponent) = (math::min(x * x, SATURATED), self.coefficients[TERMS - 1]);
        for nth in (0..TERMS - 1).rev() {
            exponent = math::fma(exponent, square, self.coefficients[nth]);
        }
        fast::div(x, 1.0 + fast::exp2(x * exponent))
    }

    #[inline]
    fn in_f64(&self, x: f64) -> f64 {
        let logit = match self.terms {
            1 => x,
            2 => x * math::fma(TANH[1], x * x, TANH[0]),
            _ => return 0.5 * x * (1.0 + math::erf(x * FRAC_1_SQRT_2)),
        };
        x / (1.0 + math::exp(-logit))
    }
}
