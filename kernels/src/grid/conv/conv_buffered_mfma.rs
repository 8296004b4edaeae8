//! 16-bit implicit GEMM on the MFMA of AMD's CDNA, through two stages of LDS.

use super::buffered;
pub use crate::grid::gemm::product::Tiling;
use crate::mma::Mfma;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = buffered::Instance<T, Mfma<T>, C>;
