//! Select, gather, scatter, cumulative sums and sorting: the operations along one axis.

mod catalog;
pub mod cumsum_lanes;
pub mod index_gather;
#[doc(hidden)]
pub mod index_list;
pub mod index_scatter;
#[doc(hidden)]
pub mod index_table;
mod sort_items;
pub mod sort_merge;

pub use catalog::Catalog;
