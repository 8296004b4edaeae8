//! GEMM on the plain FMA units, which every architecture has.

pub use super::product::Tiling;
use super::tiled::{self, Matrices};
use crate::element::Float;
use crate::mma::Fma;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, C> = tiled::Instance<Matrices, T, Fma<<T as Float>::Sum>, C>;
