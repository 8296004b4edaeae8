//! Whole kernels.
//!
//! Each kernel's module has its `Args`, its `Tiling` and its `Instance`. Kernels build on the layers
//! and on this module's shared parts, never on each other: the builder relies on that to rebuild
//! only the family that changed.

pub mod col2im_gather;
pub mod col2im_scatter;
pub mod copy_transpose;
pub mod copy_vector;
pub mod im2col_entries;
pub mod im2col_plain;
pub mod im2col_windows;
pub mod matrix;
pub mod planes;
mod tiles;

pub use tiles::{Grid, Tiles};
