//! [`gemm_swapped`] for the gated form, in one launch. Each consumer multiplies A by 64 rows of both
//! Bs, so a thread holds an element's gate and what that multiplies.

use super::gemm_swapped;
pub use super::gemm_swapped::Tiling;

/// The kernel for 16-bit elements `T`, with tiling `C`, whose consumers each have 128 rows of B.
pub type Instance<T = (), C = ()> = gemm_swapped::Instance<T, T, C, true>;
