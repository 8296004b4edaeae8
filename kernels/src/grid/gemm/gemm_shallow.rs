//! [`gemm_tma`] with half the stages, so that an SM holds two blocks. One block's epilogue then
//! hides behind the other's loads, which pays when K is short.

use super::gemm_tma;
pub use super::gemm_tma::Tiling;

/// The kernel for elements `T` multiplied as `M`, with tiling `C`, whose tile has 64 rows.
pub type Instance<T = (), M = (), C = ()> = gemm_tma::Instance<T, M, C, 2>;
