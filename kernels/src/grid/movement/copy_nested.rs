//! [`copy_gather`] for a source whose rows are too short for a vector. Two axes make up a row.

use super::copy_gather;
pub use super::copy_gather::Tiling;

/// The kernel from elements `S` to elements `D`, with tiling `C`.
pub type Instance<S = (), D = (), C = ()> = copy_gather::Instance<S, D, C, true>;
