//! candle's GPU backend, on tilekit.
//!
//! `cargo tilekit patch-candle` makes candle-core depend on this crate, so it cannot name candle's types. A
//! short file in the patched copy forwards each of candle's methods to a [`View`]. The two change together, and
//! nothing here is for other programs.
#![doc(hidden)]

mod attention;
mod device;
mod images;
mod indices;
mod quantised;
mod rows;
mod storage;
mod values;

pub use device::{Device, DeviceId};
pub use images::Convolution;
pub use quantised::{Routing, Weights};
pub use rows::Turn;
pub use storage::{Storage, View};
pub use tilekit;
pub use values::function_named;
