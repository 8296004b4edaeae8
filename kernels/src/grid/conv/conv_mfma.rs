//! Implicit GEMM on the MFMA of AMD's CDNA, in waves of 64.

use super::implicit::Windows;
pub use crate::grid::gemm::product::Tiling;
use crate::grid::gemm::tiled;
use crate::mma::Mfma;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Windows, T, Mfma<T>, C>;
