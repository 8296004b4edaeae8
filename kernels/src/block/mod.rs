//! One block's work.

mod copy;
pub mod product;
mod ring;
pub mod squares;
pub mod warpgroup;

pub use copy::{Copier, Tiling, copy};
pub use ring::{Ring, RingLayout, Sharers, Stage};
