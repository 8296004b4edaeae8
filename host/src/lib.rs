//! GPU kernels written in Rust, with no vendor toolkit: GEMM, convolution, col2im, im2col, N-d
//! copies and conversions.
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

mod backend;
mod catalog;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod device;
mod dice;
mod draft;
mod driver;
mod element;
#[cfg(feature = "emulator")]
mod emulator;
mod error;
mod fields;
mod function;
mod graph;
mod images;
pub mod interop;
mod ops;
pub mod reference;
mod stream;
mod tensor;
mod tiling;
mod timing;
mod tuning;

pub use catalog::{Instance, Kernels, instances};
pub use device::{Device, MemoryInfo, Selector};
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use function::Function;
pub use graph::Graph;
pub use ops::{
    Col2Im, Col2ImAlgorithm, Columns, Conv, ConvAlgorithm, ConvPass, ConvPlan, CopyOp, Epilogue,
    Gemm, GemmGeometry, GemmPlan, Im2Col, Plan, Precision, Window,
};
pub use stream::{Event, PinnedBuffer, Stream};
pub use tensor::{Tensor, TensorDesc};
pub use tilekit_kernels::arch::Arch;
pub use tilekit_kernels::element::{DType, Rounding};
pub use tiling::Tiling;
pub use tuning::{Contest, Trial, Tuning};
pub use {half, ndarray, tilekit_kernels as kernels};
