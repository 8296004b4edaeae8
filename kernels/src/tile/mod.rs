//! Tiles, on which a kernel is a few lines of safe code.
//!
//! A [`Tile`] is a matrix in the registers of a block's threads, and its [`Distribution`] says which
//! thread holds what. A `#[kernel]` loads tiles from its [`In`]s, computes, and stores to its [`Out`]s.
//! Its source reads as that of the whole block.
//!
//! ```
//! use tilekit_kernels::tile::*;
//!
//! #[kernel(grid(M = 4), loops(N = 1024), threads = 256, vector = 8)]
//! pub fn rms_norm<T: Float>(block: Block, x: In<T, M, N>, w: In<T, N>, y: Out<T, M, N>, eps: f32) {
//!     let mut squares = block.splat(0f32);
//!     for x in x.across() {
//!         let x = x.load_or(0f32);
//!         squares = x.mul_add(x, squares);
//!     }
//!     let scale = (squares.row_sum() / x.lengths()[1] as f32 + eps).rsqrt();
//!     for ((x, w), y) in x.across().zip(w.across()).zip(y.across()) {
//!         let x = x.load_or(0f32);
//!         y.store(x * scale * w.load_like(x).cast::<f32>());
//!     }
//! }
//! # fn main() {}
//! ```
//!
//! # What is proved
//!
//! For a kernel with no `unsafe`, the types and the launch's checks prove that:
//!
//! - every access is aligned, and within a tensor of the launch or a tile of shared memory;
//! - no input is written, and no element of an output is reached by two blocks;
//! - the tiles in an operation agree in their shapes, element types and distributions.
//!
//! The builder proves that it cannot panic. Three mistakes are left to the emulator, which stops at
//! each with its line. On a GPU they give wrong values or a hang, and touch no other memory:
//!
//! - loading a [`SharedTile`] before storing to it;
//! - reaching one element of an output twice, with a store, in two different distributions;
//! - reducing, multiplying or using a shared tile in a branch that depends on an element's value.

mod arithmetic;
mod block;
#[doc(hidden)]
pub mod definition;
mod distribution;
mod product;
mod registers;
mod shared;
mod slots;
mod tensor;
mod transfer;
mod view;

pub(crate) use block::Config;
pub use block::{Block, Setup};
pub use distribution::{Accumulator, Axis, Blocked, Distribution, Fixed, PerColumn, PerRow};
pub(crate) use distribution::{Arranged, Slices, check_slice};
pub use product::OperandA;
pub use registers::{Operand, Tile};
pub(crate) use shared::SharedLayout;
pub use shared::SharedTile;
pub(crate) use tensor::Rows;
#[doc(hidden)]
pub use tensor::{MOST_DIVIDED, Tensor};
pub(crate) use transfer::{Places, Runs};
pub use view::{Fills, In, Out, TileView};

pub use crate::element::{Element, Float, bf16, f16};
pub use crate::instance::{Const, Extent};
#[cfg(feature = "macros")]
pub use crate::kernel;
pub use crate::math;
pub use crate::mma::wave::Half;
