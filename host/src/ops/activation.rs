//! The activations of an epilogue.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use tilekit_kernels::epilogue;

/// The last step of an [`Epilogue`](crate::Epilogue). NaN stays NaN.
///
/// In f32, SiLU and the GELUs are within `2^-21 * abs(x)` of their formulas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// `max(x, 0)`.
    Relu,
    /// `x * (1 + erf(x / sqrt(2))) / 2`.
    Gelu,
    /// `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
    GeluTanh,
    /// `x / (1 + exp(-x))`.
    Silu,
}

impl Activation {
    /// Its formula in f64, to check results against.
    pub fn reference(self, x: f64) -> f64 {
        match self {
            Self::Relu if x < 0.0 => 0.0,
            Self::Relu => x,
            Self::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
            Self::GeluTanh => {
                0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
            }
            Self::Silu => x / (1.0 + (-x).exp()),
        }
    }

    pub(super) fn argument(self) -> epilogue::Activation {
        match self {
            Self::Relu => epilogue::Activation::RELU,
            Self::Gelu => epilogue::Activation::GELU,
            Self::GeluTanh => epilogue::Activation::GELU_TANH,
            Self::Silu => epilogue::Activation::SILU,
        }
    }
}
