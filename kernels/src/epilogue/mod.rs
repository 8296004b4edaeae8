//! The epilogue of a product: from the accumulator to the output.

mod activation;
mod finisher;

#[doc(hidden)]
pub use activation::Activation;
#[doc(hidden)]
pub use finisher::{BIAS, EpilogueArgs, Finisher, OUTPUT, RESIDUAL, Scaling};

use crate::math::Floating;

/// What a GEMM does with each element of its product, in f32 or f64. The steps are in this order:
///
/// 1. `alpha * product + beta * C`
/// 2. [`bias`](Self::bias), if there is one
/// 3. [`residual`](Self::residual), if there is one
/// 4. [`finish`](Self::finish)
/// 5. the activation that the host asks for, and one rounding to the type of C
///
/// A line of a [`catalog!`](crate::catalog!) that ends in `=> Type` builds a shipped kernel with that
/// epilogue.
///
/// ```
/// use tilekit_kernels::epilogue::Epilogue;
/// use tilekit_kernels::math::{Floating, fast};
///
/// /// Keeps logits within 30 of 0.
/// pub struct SoftCap;
///
/// impl Epilogue for SoftCap {
///     fn finish<F: Floating>(x: F) -> F {
///         F::of(30) * fast::tanh(x * F::of(1.0 / 30.0))
///     }
/// }
///
/// tilekit_kernels::catalog! {
///     gemm_tma::<bf16, bf16> { tile: [128, 256], cluster: 2 } => SoftCap
///     gemm_sum::<bf16> { lines: 4, parts: 4 } => SoftCap
/// }
/// # fn main() {}
/// ```
pub trait Epilogue: 'static {
    /// Takes in the element of the bias. By default it is added.
    #[inline]
    fn bias<F: Floating>(x: F, bias: F) -> F {
        x + bias
    }

    /// Takes in the element of the residual. By default it is added.
    #[inline]
    fn residual<F: Floating>(x: F, residual: F) -> F {
        x + residual
    }

    /// The last step before the activation. By default it changes nothing.
    #[inline]
    fn finish<F: Floating>(x: F) -> F {
        x
    }
}

/// The epilogue of the shipped instances, which has every default.
pub struct Linear;

impl Epilogue for Linear {}
