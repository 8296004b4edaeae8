//! GEMM on NVIDIA's `mma.sync`, with the elements multiplied as `M`.
//!
//! Hopper's f64 tensor cores have the peak of its f32 FMA units and need a sixteenth of their
//! instructions, which leaves issue slots for all the loads. So they multiply f32 too. The products
//! are then exact, and the accumulator is f64.

pub use super::product::Tiling;
use super::tiled::{self, Matrices};
use crate::mma::MmaSync;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T, M, C> = tiled::Instance<Matrices, T, MmaSync<M>, C>;
