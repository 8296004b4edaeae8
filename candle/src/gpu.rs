//! The operations on a GPU, with either of candle's backends.

use candle_core::backend::BackendStorage;
use candle_core::{CudaStorage, Layout, Result};
use tilekit::Epilogue;

#[cfg(gpu = "cuda")]
use crate::cuda::run;
use crate::op::{Binary, Op, Unary};

pub type Input<'a> = (&'a CudaStorage, &'a Layout);

pub fn unary(op: &Op<Unary>, input: Input<'_>) -> Result<CudaStorage> {
    let result = (op.kind.gives(input.0.dtype()), &op.shape);
    run([input], result, |stream, inputs, output| match &op.kind {
        Unary::Im2Col(window) => stream.im2col(&inputs[0], output, window),
        Unary::Col2Im(window) => stream.col2im(&inputs[0], output, window),
        Unary::Cast(_) => stream.copy(&inputs[0], output),
    })
}

pub fn binary(op: &Op<Binary>, inputs: [Input<'_>; 2]) -> Result<CudaStorage> {
    run(inputs, (inputs[0].0.dtype(), &op.shape), |stream, inputs, output| match &op.kind {
        Binary::Conv(conv) => conv.run(stream, &inputs[0], &inputs[1], output, &Epilogue::new()),
        Binary::Matmul => stream.gemm(&inputs[0], &inputs[1], output, &Epilogue::new()),
    })
}

/// A patched candle's storage is tilekit's already.
#[cfg(gpu = "tilekit")]
fn run<const N: usize>(
    inputs: [Input<'_>; N],
    (to, shape): (candle_core::DType, &candle_core::Shape),
    work: impl FnOnce(&tilekit::Stream, &[tilekit::Tensor], &mut tilekit::Tensor) -> tilekit::Result<()>,
) -> Result<CudaStorage> {
    let views =
        inputs.iter().map(|(storage, layout)| Ok(candle_core::cuda::view(storage, layout)?.tensor));
    let tensors = views.collect::<Result<Vec<_>>>()?;
    Ok(inputs[0]
        .0
        .device()
        .produce(crate::op::dtype(to)?, shape.dims(), |stream, y| work(stream, &tensors, y))?)
}
