//! Implicit GEMM on the plain FMA units, which every architecture has.

use super::implicit::Windows;
use crate::element::Float;
pub use crate::grid::gemm::product::Tiling;
use crate::grid::gemm::tiled;
use crate::mma::Fma;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Windows, T, Fma<<T as Float>::Sum>, C>;
