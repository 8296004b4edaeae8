//! GEMM on the MFMA of AMD's CDNA, in waves of 64.

use super::double_buffered;
pub use super::product::Tiling;
use crate::mma::Mfma;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = double_buffered::Instance<T, Mfma<T>, C>;
