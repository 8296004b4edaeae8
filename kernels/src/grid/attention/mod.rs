//! The forward pass of attention.
//!
//! Each kernel takes a `QueryTile` through tiles of keys: it multiplies Q by K, turns the products into scores,
//! folds them into an `OnlineSoftmax`, and multiplies the weights by V. The kernels differ in how they load and
//! multiply.

mod async_product;
#[doc(hidden)]
pub mod attention_args;
#[doc(hidden)]
pub mod attention_fma;
#[doc(hidden)]
pub mod attention_join;
#[doc(hidden)]
pub mod attention_mma;
mod attention_scores;
mod attention_store;
#[doc(hidden)]
pub mod attention_tma;
mod catalog;
mod kv_pipeline;
#[doc(hidden)]
pub mod kv_sequence;
mod online_softmax;
#[doc(hidden)]
pub mod query_order;
mod query_tile;

pub use catalog::Catalog;
