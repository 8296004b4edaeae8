//! [`conv_direct`] for filters of any size: the last step along each axis leaves out the taps that the
//! filter does not have.

use super::conv_direct;
pub use super::conv_direct::Tiling;

/// The kernel for elements `T`, with tiling `C`.
pub type Instance<T = (), C = ()> = conv_direct::Instance<T, C, true>;
