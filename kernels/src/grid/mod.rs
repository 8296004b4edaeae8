//! Whole kernels.
//!
//! Each kernel's module has its `Tiling` and its `Instance`. Kernels build on the layers and on
//! this module's shared parts, and not on each other, so an edit to one rebuilds only its images.

pub mod col2im_gather;
pub mod col2im_scatter;
#[doc(hidden)]
pub mod conv;
pub mod conv_async;
pub mod conv_direct;
pub mod conv_gather;
#[doc(hidden)]
pub mod conv_hopper;
mod conv_patch;
pub mod conv_vector;
pub mod copy_any;
pub mod copy_box;
pub mod copy_gather;
pub mod copy_join;
pub mod copy_skewed;
pub mod copy_split;
pub mod copy_transpose;
pub mod copy_vector;
pub mod gemm_async;
pub mod gemm_outer;
pub mod gemm_split;
pub mod gemm_sum;
pub mod gemm_tma;
pub mod gemm_vector;
pub mod im2col_entries;
pub mod im2col_plain;
pub mod matrix;
mod persistent;
#[doc(hidden)]
pub mod product;
#[doc(hidden)]
pub mod staged;
mod tiled;
mod tiles;
mod units;

#[doc(hidden)]
pub use persistent::Persistent;
pub use tiles::{Grid, Tiles};
pub use units::*;
