//! Arithmetic and elementary functions.
//!
//! The functions here are made of IEEE operations alone, so they give the same bits on every GPU and
//! on the emulator. Over the whole range, and with subnormals, their errors in units in the last
//! place (ulp) are at most:
//!
//! | Function | f32 | f64 |
//! |---|--:|--:|
//! | the roundings, [`min`], [`max`] | 0 | 0 |
//! | `/`, [`sqrt`], [`fma`] | 0.5 | 0.5 |
//! | [`exp`], [`exp2`], [`log`], [`log2`], [`rsqrt`], [`sin`], [`cos`], [`tanh`], [`erf`] | 2 | 4 |
//! | [`pow`] | 3 | 4 |
//!
//! [`fast`] has the hardware's approximations.

mod coefficients;
mod exponential;
pub mod fast;
mod floating;
mod number;
mod power;
mod trigonometric;

pub use exponential::{erf, exp, exp2, log, log2, tanh};
pub use floating::{Floating, abs, ceil, floor, fma, round, round_away, rsqrt, sqrt, trunc};
pub use number::{Number, max, min};
pub use power::pow;
pub use trigonometric::{cos, sin};
