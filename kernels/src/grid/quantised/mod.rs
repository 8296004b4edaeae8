//! Linear layers whose weights are quantised or are those of several experts, and conversions to and from such types.
//!
//! The products take their work tiles from `RowGroups`, and share their scales and their epilogue. `linear_tma`
//! multiplies the weights as they lie. `linear_mma` and `linear_blocks` turn them into 16 bits in registers.

mod block_format;
mod block_layouts;
mod block_stage;
mod catalog;
#[doc(hidden)]
pub mod dequantise_blocks;
#[doc(hidden)]
pub mod linear_args;
#[doc(hidden)]
pub mod linear_blocks;
#[doc(hidden)]
pub mod linear_mma;
mod linear_scales;
mod linear_stage;
#[doc(hidden)]
pub mod linear_tma;
mod linear_wave;
#[doc(hidden)]
pub mod operand_rows;
#[doc(hidden)]
pub mod quantise_segments;
#[doc(hidden)]
pub mod row_groups;
mod weight_runs;

pub use block_format::BlockFormat;
#[doc(hidden)]
pub use block_layouts::{q4_0, q4_k, q5_k, q6_k, q8_0};
pub use catalog::Catalog;
