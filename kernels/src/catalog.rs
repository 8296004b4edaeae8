//! The instances that tilekit ships.
//!
//! Each family has its table in `grid/FAMILY/catalog.rs`. To add a tiling, add a line there and run
//! `cargo xtask build-kernels`. Where several instances suit a problem equally well, the earlier
//! one is chosen.

#[doc(hidden)]
pub use crate as __tilekit_kernels;
pub use crate::grid::Catalog;
