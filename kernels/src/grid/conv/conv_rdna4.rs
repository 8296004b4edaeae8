//! Implicit GEMM on the WMMA of AMD's RDNA4.

use super::implicit::Windows;
pub use crate::grid::gemm::product::Tiling;
use crate::grid::gemm::tiled;
use crate::mma::Rdna4;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Windows, T, Rdna4<T>, C>;
