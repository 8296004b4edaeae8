//! One block's work.

mod copy;

pub use copy::{Copier, Tiling, copy};
