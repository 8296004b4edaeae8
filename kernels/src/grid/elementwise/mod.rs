//! Maps, RoPE, random numbers, pooling, resizing and padding.
//!
//! In each, a thread works out a small tile of the output with no help from the others.

mod catalog;
mod formulas;
#[doc(hidden)]
pub mod map_values;
#[doc(hidden)]
pub mod pixel_source;
#[doc(hidden)]
pub mod pool_windows;
#[doc(hidden)]
pub mod random_philox;
#[doc(hidden)]
pub mod resample_bilinear;
#[doc(hidden)]
pub mod resample_pixels;
#[doc(hidden)]
pub mod rope_pairs;
#[doc(hidden)]
pub mod thread_tile;
mod tile_access;

pub use catalog::Catalog;
