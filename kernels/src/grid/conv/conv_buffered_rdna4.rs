//! 16-bit implicit GEMM on the WMMA of AMD's RDNA4, through two stages of LDS.

use super::buffered;
pub use crate::grid::gemm::product::Tiling;
use crate::mma::Rdna4;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = buffered::Instance<T, Rdna4<T>, C>;
