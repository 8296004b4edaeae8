//! Implicit GEMM on the WMMA of AMD's RDNA3.

use super::implicit::Windows;
pub use crate::grid::gemm::product::Tiling;
use crate::grid::gemm::tiled;
use crate::mma::Rdna3;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Windows, T, Rdna3<T>, C>;
