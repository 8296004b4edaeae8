//! Select, gather, scatter, cumulative sums and sorting: the operations along one axis.

mod catalog;
#[doc(hidden)]
pub mod cumsum_lanes;
#[doc(hidden)]
pub mod index_gather;
#[doc(hidden)]
pub mod index_list;
#[doc(hidden)]
pub mod index_scatter;
#[doc(hidden)]
pub mod index_table;
mod sort_items;
#[doc(hidden)]
pub mod sort_merge;

pub use catalog::Catalog;
