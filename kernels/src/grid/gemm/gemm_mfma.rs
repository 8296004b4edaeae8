//! GEMM on the MFMA of AMD's CDNA, in waves of 64.

pub use super::product::Tiling;
use super::tiled::{self, Matrices};
use crate::mma::Mfma;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Matrices, T, Mfma<T>, C>;
