//! Approximations of one to four instructions in f32. In f64 each is the accurate function.
//!
//! Subnormal arguments and results count as 0, and the last bits differ between vendors. These bounds
//! hold for every f32 on an H100:
//!
//! | Function | Error |
//! |---|---|
//! | [`recip`], [`sqrt`], [`rsqrt`] | 2 ulp |
//! | [`exp2`] | 3 ulp |
//! | [`exp`] | `3 + 1.25 * abs(x)` ulp |
//! | [`log2`], [`log`] | 4 ulp, or 2^-21 if that is more |
//! | [`tanh`] | 2^-21 |
//! | [`sin`], [`cos`] | 2^-20, from -π to π |

use core::f32::consts::{LN_2, LOG2_E};

use super::Floating;
use crate::arch::float;
use crate::element::cast;

macro_rules! approximations {
    ($($(#[$doc:meta])* $name:ident($x:ident) = $single:expr, $double:expr;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<F: Floating>($x: F) -> F {
            if const { size_of::<F>() == 4 } {
                let $x: f32 = cast($x);
                cast($single)
            } else {
                $double
            }
        }
    )*};
}

approximations! {
    /// `e^x`.
    exp(x) = float::exp2(x * LOG2_E), super::exp(x);
    /// `2^x`.
    exp2(x) = float::exp2(x), super::exp2(x);
    /// The natural logarithm.
    log(x) = float::log2(x) * LN_2, super::log(x);
    /// The logarithm to base 2.
    log2(x) = float::log2(x), super::log2(x);
    /// `1 / x`.
    recip(x) = float::recip(x), F::of(1) / x;
    /// The square root.
    sqrt(x) = float::square_root(x), super::sqrt(x);
    /// `1 / sqrt(x)`.
    rsqrt(x) = float::rsqrt(x), super::rsqrt(x);
    /// The sine.
    sin(x) = float::sin(x), super::sin(x);
    /// The cosine.
    cos(x) = float::cos(x), super::cos(x);
    /// The hyperbolic tangent.
    tanh(x) = super::fma(float::recip(float::exp2(x * (2.0 * LOG2_E)) + 1.0), -2.0, 1.0), super::tanh(x);
}

/// `a` times the [`recip`] of `b`.
#[inline]
pub fn div<F: Floating>(a: F, b: F) -> F {
    a * recip(b)
}
