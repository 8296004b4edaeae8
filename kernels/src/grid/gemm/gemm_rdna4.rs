//! GEMM on the WMMA of AMD's RDNA4.

pub use super::product::Tiling;
use super::tiled::{self, Matrices};
use crate::mma::Rdna4;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Matrices, T, Rdna4<T>, C>;
