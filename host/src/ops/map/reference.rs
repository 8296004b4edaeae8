//! Maps.

use super::Elementwise::{self, *};
use crate::ops::Activation;

/// A function of one element of each input, with `alpha` and `beta`. True is 1.
pub fn map(function: Elementwise, [a, b, c]: [f64; 3], [alpha, beta]: [f64; 2]) -> f64 {
    match function {
        Fill => alpha,
        Neg => -a,
        Abs => a.abs(),
        Recip => a.recip(),
        Sqr => a * a,
        Sqrt => a.sqrt(),
        Rsqrt => a.sqrt().recip(),
        Exp => a.exp(),
        Log => a.ln(),
        Sin => a.sin(),
        Cos => a.cos(),
        Tanh => a.tanh(),
        Erf => libm::erf(a),
        Ceil => a.ceil(),
        Floor => a.floor(),
        Round => a.round_ties_even(),
        RoundAway => a.round(),
        Sign => f64::from(i8::from(a > 0.0) - i8::from(a < 0.0)),
        Relu => Activation::Relu.reference(a),
        Sigmoid => (1.0 + (-a).exp()).recip(),
        Silu => Activation::Silu.reference(a),
        Gelu => Activation::Gelu.reference(a),
        GeluTanh => Activation::GeluTanh.reference(a),
        Elu if a < 0.0 => alpha * a.exp_m1(),
        Elu => a,
        Affine => a.mul_add(alpha, beta),
        Powf => a.powf(alpha),
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Div => a / b,
        Min | Max if a.is_nan() || b.is_nan() => f64::NAN,
        Min => a.min(b),
        Max => a.max(b),
        Pow => a.powf(b),
        Swiglu => Activation::Silu.reference(a) * b,
        Where => [c, b][usize::from(a != 0.0)],
        _ => compare(function, a, b).into(),
    }
}

/// The same for integers, before the result wraps to their type.
///
/// # Panics
/// If the function is only of floats.
pub fn map_integers(function: Elementwise, [a, b, c]: [i64; 3], [alpha, beta]: [i64; 2]) -> i64 {
    match function {
        Fill => alpha,
        Neg => a.wrapping_neg(),
        Abs => a.wrapping_abs(),
        Sqr => a.wrapping_mul(a),
        Ceil | Floor | Round | RoundAway => a,
        Sign => a.signum(),
        Relu => a.max(0),
        Affine => a.wrapping_mul(alpha).wrapping_add(beta),
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Div if b == 0 => 0,
        Div => a.wrapping_div(b),
        Min => a.min(b),
        Max => a.max(b),
        Where => [c, b][usize::from(a != 0)],
        _ => compare(function, a, b).into(),
    }
}

fn compare<T: PartialOrd>(function: Elementwise, a: T, b: T) -> u8 {
    u8::from(match function {
        Eq => a == b,
        Ne => a != b,
        Lt => a < b,
        Le => a <= b,
        Gt => a > b,
        Ge => a >= b,
        _ => panic!("{} is not defined for these", function.name()),
    })
}
