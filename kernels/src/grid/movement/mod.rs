//! Copies, im2col and col2im.

mod catalog;
pub mod col2im_gather;
pub mod col2im_scatter;
pub mod copy_any;
pub mod copy_box;
pub mod copy_gather;
pub mod copy_join;
#[doc(hidden)]
pub mod copy_nested;
#[doc(hidden)]
pub mod copy_realigned;
pub mod copy_skewed;
pub mod copy_split;
pub mod copy_transpose;
pub mod copy_vector;
#[doc(hidden)]
pub mod im2col_channels;
pub mod im2col_entries;
pub mod im2col_plain;
pub mod matrix;

pub use catalog::Catalog;
