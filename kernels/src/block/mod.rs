//! One block's work.

mod copy;
pub mod product;

pub use copy::{Copier, Tiling, copy};
