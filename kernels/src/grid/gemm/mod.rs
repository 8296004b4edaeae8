//! GEMM, and the main loops that convolution shares.

mod catalog;
#[doc(hidden)]
pub mod double_buffered;
pub mod gemm_async;
pub mod gemm_fma;
pub mod gemm_gated;
pub mod gemm_gather;
pub mod gemm_mfma;
pub mod gemm_mma;
pub mod gemm_outer;
pub mod gemm_rdna3;
pub mod gemm_rdna4;
pub mod gemm_shallow;
pub mod gemm_split;
pub mod gemm_sum;
pub mod gemm_swapped;
pub mod gemm_tiny;
pub mod gemm_tma;
pub mod gemm_vector;
pub mod gemm_warp;
pub(super) mod lds_tile;
#[doc(hidden)]
pub mod multistage;
mod per_thread;
#[doc(hidden)]
pub mod persistent;
#[doc(hidden)]
pub mod product;
#[doc(hidden)]
pub mod scheduler;
#[doc(hidden)]
pub mod tiled;
mod transposed_store;
pub(super) mod wave_tile;
pub(super) mod word_loader;

pub use catalog::Catalog;
