//! Devices, drivers, memory, streams, tensors and graphs. Nothing here names an operation.

pub(crate) mod backend;
mod call;
mod catalog;
mod device;
mod driver;
#[cfg(feature = "emulator")]
pub(crate) mod emulator;
mod function;
mod graph;
mod images;
pub mod interop;
mod stream;
pub(crate) mod tensor;
mod tiling;

pub use catalog::{Instance, Kernels};
pub use device::{Device, MemoryInfo, Selector};
pub use function::Function;
pub use graph::Graph;
pub use stream::{Event, Stream};
pub use tensor::Tensor;
pub use tiling::Tiling;
