//! How operands reach the matrix cores, and how the accumulator leaves them.

mod epilogue_store;
pub mod registers;
mod stages;
mod store_map;
pub mod swizzle_atom;
mod unfolding;
mod warp_specialised;
pub(crate) mod warpgroup;

pub(crate) use epilogue_store::shift;
pub use epilogue_store::{EPILOGUE_BYTES, EpilogueStore, SUBTILE_ROWS};
pub use stages::{Multicast, Pipeline, PipelineLayout, Stage};
pub use store_map::StoreMap;
pub use unfolding::Unfolding;
pub use warp_specialised::{Fill, MOST_BYTES, WarpSpecialised};
