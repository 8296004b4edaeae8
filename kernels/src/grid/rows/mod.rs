//! Softmax, norms and reductions.
//!
//! Each sees its tensors as matrices whose columns are the axes that it reduces, whichever way those
//! lie in memory.

mod catalog;
#[doc(hidden)]
pub mod chunks;
pub mod norm_rows;
pub mod reduce_rows;
pub mod softmax_rows;

pub use catalog::Catalog;
