//! [`conv_gather`] for f32 in split precision, whose channels are last. Its producers read vectors.

use super::conv_gather;
pub use super::conv_gather::Tiling;
use crate::pipeline::warpgroup::SPLIT_WIDTH;

/// The kernel for elements `T` multiplied as `M`, with tiling `C`.
pub type Instance<T = (), M = (), C = ()> = conv_gather::Instance<T, M, C, SPLIT_WIDTH>;
