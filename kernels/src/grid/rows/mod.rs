//! Softmax, norms and reductions.
//!
//! Each sees its tensors as matrices whose columns are the axes that it reduces, whichever way those
//! lie in memory.

mod catalog;
#[doc(hidden)]
pub mod chunks;
#[doc(hidden)]
pub mod norm_rows;
#[doc(hidden)]
pub mod reduce_rows;
#[doc(hidden)]
pub mod softmax_rows;

pub use catalog::Catalog;
