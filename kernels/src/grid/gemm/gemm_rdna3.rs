//! GEMM on the WMMA of AMD's RDNA3.

pub use super::product::Tiling;
use super::tiled::{self, Matrices};
use crate::mma::Rdna3;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Matrices, T, Rdna3<T>, C>;
