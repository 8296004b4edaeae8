//! Maps, RoPE, random numbers, pooling, resizing and padding.
//!
//! In each, a thread works out a small tile of the output with no help from the others.

mod catalog;
mod formulas;
pub mod map_values;
#[doc(hidden)]
pub mod pixel_source;
pub mod pool_windows;
pub mod random_philox;
pub mod resample_bilinear;
pub mod resample_pixels;
pub mod rope_pairs;
#[doc(hidden)]
pub mod thread_tile;
mod tile_access;

pub use catalog::Catalog;
