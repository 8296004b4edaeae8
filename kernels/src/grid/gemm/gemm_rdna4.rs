//! GEMM on the WMMA of AMD's RDNA4.

use super::double_buffered;
pub use super::product::Tiling;
use crate::mma::Rdna4;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = double_buffered::Instance<T, Rdna4<T>, C>;
