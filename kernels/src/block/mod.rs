//! One block's work.

mod copy;
#[doc(hidden)]
pub mod product;
mod ring;
#[doc(hidden)]
pub mod squares;
pub(crate) mod warpgroup;

pub use copy::{Copier, Tiling, copy};
#[doc(hidden)]
pub use ring::{Ring, RingLayout, Sharers, Stage};
