//! tilekit's operations on candle's tensors.
//!
//! On a CUDA device each one runs on candle's own stream and reads its inputs where they lie, with
//! their offsets and strides. On the CPU it is tilekit's host reference, which is slow. Results are
//! contiguous, and gradients flow through all of them.
//!
//! ```
//! use candle_core::{DType, Device, Tensor};
//! use tilekit_candle::tilekit::{Conv, Window};
//!
//! let device = Device::cuda_if_available(0)?;
//! let image = Tensor::ones((1, 2, 4, 4), DType::F32, &device)?;
//! let weights = Tensor::ones((8, 1, 3, 3), DType::F32, &device)?;
//! let conv = Conv::new(Window::new([3, 3]).pad([1, 1])).groups(2);
//! let output = tilekit_candle::conv(&image, &weights, &conv)?;
//! assert_eq!(output.dims(), [1, 8, 4, 4]);
//! assert_eq!(output.max_all()?.to_scalar::<f32>()?, 9.0);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod cpu;
#[cfg(gpu = "cuda")]
mod cuda;
#[cfg(gpu)]
mod gpu;
mod op;

use candle_core::{DType, Error, Result, Tensor};
pub use tilekit;
use tilekit::{Conv, ConvPass, Window};

use op::{Binary, Op, Unary};

/// The forward pass of `conv`, for an image `[N, C, spatial...]` and weights
/// `[K, C / groups, filter...]`.
pub fn conv(image: &Tensor, weights: &Tensor, conv: &Conv) -> Result<Tensor> {
    let conv = conv.clone().pass(ConvPass::Forward);
    let shape = conv.output_shape(image.dims(), conv.out_channels(weights.dims()));
    Op::new(Binary::Conv(Box::new(conv)), shape.map_err(Error::wrap)?).apply(image, weights)
}

/// `conv`, transposed, for weights `[C, K / groups, filter...]`. The output is `output_pad` longer
/// at the end of each axis.
pub fn conv_transpose(
    image: &Tensor,
    weights: &Tensor,
    conv: &Conv,
    output_pad: impl AsRef<[usize]>,
) -> Result<Tensor> {
    self::conv(image, weights, &conv.clone().transposed(output_pad))
}

/// The columns of an image `[N, C, spatial...]`, in the window's order.
pub fn im2col(image: &Tensor, window: &Window) -> Result<Tensor> {
    let shape = window.columns_shape(image.dims()).map_err(Error::wrap)?;
    image.apply_op1(Op::new(Unary::Im2Col(window.clone()), shape))
}

/// Sums `columns` into an image of that `shape`.
pub fn col2im(columns: &Tensor, shape: impl AsRef<[usize]>, window: &Window) -> Result<Tensor> {
    columns.apply_op1(Op::new(Unary::Col2Im(window.clone()), shape.as_ref()))
}

/// A contiguous copy of any view.
pub fn copy(source: &Tensor) -> Result<Tensor> {
    cast(source, source.dtype())
}

/// A contiguous copy of any view, converted in the same pass. Floats round once, to nearest even,
/// and integer results follow Rust's `as`.
pub fn cast(source: &Tensor, dtype: DType) -> Result<Tensor> {
    source.apply_op1(Op::new(Unary::Cast(dtype), source.dims()))
}

/// `[..., m, k]` times `[..., k, n]`. The batch axes broadcast, and must merge into three or fewer.
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (Some((left, &[m, _])), Some((right, &[_, n]))) =
        (a.dims().split_last_chunk(), b.dims().split_last_chunk())
    else {
        candle_core::bail!("matmul needs matrices, not {:?} and {:?}", a.dims(), b.dims());
    };
    let batch =
        candle_core::Shape::from(left).broadcast_shape_binary_op(&right.into(), "matmul")?;
    // As views, candle sums their gradients over the batch.
    let whole =
        |all: &Tensor| all.broadcast_as(batch.clone().extend(&all.dims()[all.rank() - 2..]));
    Op::new(Binary::Matmul, [batch.dims(), &[m, n]].concat()).apply(&whole(a)?, &whole(b)?)
}
