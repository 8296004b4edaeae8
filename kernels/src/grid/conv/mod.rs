//! Convolution: implicit GEMM, and the direct kernel.

#[doc(hidden)]
pub mod buffered;
mod catalog;
#[doc(hidden)]
pub mod conv_1d;
pub mod conv_async;
#[doc(hidden)]
pub mod conv_buffered_mfma;
#[doc(hidden)]
pub mod conv_buffered_rdna3;
#[doc(hidden)]
pub mod conv_buffered_rdna4;
pub mod conv_direct;
pub mod conv_fma;
pub mod conv_gather;
#[doc(hidden)]
pub mod conv_grouped;
pub mod conv_mfma;
pub mod conv_mma;
#[doc(hidden)]
pub mod conv_narrow;
#[doc(hidden)]
pub mod conv_ragged;
pub mod conv_rdna3;
pub mod conv_rdna4;
#[doc(hidden)]
pub mod conv_split;
pub mod conv_vector;
#[doc(hidden)]
pub mod implicit;
mod patch;
#[doc(hidden)]
pub mod warp_specialised;

pub use catalog::Catalog;
