//! GEMM on the WMMA of AMD's RDNA3.

use super::double_buffered;
pub use super::product::Tiling;
use crate::mma::Rdna3;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = double_buffered::Instance<T, Rdna3<T>, C>;
