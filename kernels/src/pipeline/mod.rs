//! How operands reach the matrix cores, and how the accumulator leaves them.

mod epilogue_store;
pub mod registers;
mod stages;
pub mod swizzle_atom;
pub(crate) mod warpgroup;

pub use epilogue_store::{EPILOGUE_BYTES, EpilogueStore, SUBTILE_ROWS};
pub use stages::{Multicast, Pipeline, PipelineLayout, Stage};
