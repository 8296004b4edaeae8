//! GPU kernels written in Rust, with no vendor toolkit: GEMM, quantised and grouped products, convolution, attention, maps,
//! norms, reductions, indexing, sorting, pooling, col2im, im2col, N-d copies and conversions.
//!
//! ```
//! use tilekit::{Col2Im, Device, Window, ndarray::Array3};
//!
//! let device = Device::auto()?; // a GPU if there is one, else the emulator
//! let stream = device.stream()?;
//! let columns = stream.upload(&Array3::<f32>::ones([2, 3 * 9, 8 * 8]))?;
//! let mut image = stream.zeros::<f32>([2, 3, 8, 8])?;
//! let window = Window::new([3, 3]).pad([1, 1]);
//!
//! // One call, whose plan is cached.
//! stream.col2im(&columns, &mut image, &window)?;
//! assert_eq!(stream.download::<f32>(&image)?[[0, 0, 4, 4]], 9.0);
//!
//! // An explicit plan, whose `run` only enqueues.
//! let classic = "tile=128x128,slice=8x8,vector=1".parse()?;
//! let plan = Col2Im::new(window).tiling(classic).plan(&device, columns.desc(), image.desc())?;
//! plan.run(&stream, &columns, &mut image)?;
//! assert_eq!(stream.download::<f32>(&image)?[[0, 0, 0, 0]], 4.0);
//! # Ok::<(), tilekit::Error>(())
//! ```

// Each module uses only those before it in this order: base, runtime, plan, ops, transfer, tune.
mod base;
mod ops;
pub mod plan;
mod runtime;
mod transfer;
mod tune;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

pub use base::{Element, Error, ErrorKind, Result, TensorDesc};
pub use ops::*;
pub use plan::tuning::Tuning;
pub use runtime::{
    Device, Event, Function, Graph, Instance, Kernels, MemoryInfo, Selector, Stream, Tensor,
    Tiling, interop,
};
pub use tilekit_kernels::arch::Arch;
pub use tilekit_kernels::element::{DType, Rounding};
pub use transfer::PinnedBuffer;
pub use tune::{Contest, Trial, bench};
pub use {half, ndarray, tilekit_kernels as kernels};
