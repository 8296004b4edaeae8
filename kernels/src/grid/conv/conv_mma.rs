//! Implicit GEMM on NVIDIA's `mma.sync`, with the elements multiplied as `M`.

use super::implicit::Windows;
pub use crate::grid::gemm::product::Tiling;
use crate::grid::gemm::tiled;
use crate::mma::MmaSync;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, M, C> = tiled::Instance<Windows, T, MmaSync<M>, C>;
