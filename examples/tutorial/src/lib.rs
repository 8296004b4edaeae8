#![forbid(unsafe_code)]

use tilekit::{Epilogue, Gemm, Kernels, Result, Stream, Tensor};

pub static KERNELS: Kernels = tilekit::include_kernels!(tutorial_kernels::Catalog);

pub fn bias_silu(stream: &Stream, x: &Tensor, bias: &Tensor, scale: f32) -> Result<Tensor> {
    let mut y = stream.empty_of(x.dtype(), x.shape())?;
    stream.launch(&KERNELS, tutorial_kernels::bias_silu(x, bias, &mut y, scale))?;
    Ok(y)
}

pub fn softmax(stream: &Stream, x: &Tensor) -> Result<Tensor> {
    let mut y = stream.empty_of(x.dtype(), x.shape())?;
    stream.launch(&KERNELS, tutorial_kernels::softmax(x, &mut y))?;
    Ok(y)
}

pub fn matmul(stream: &Stream, a: &Tensor, b: &Tensor, c: &mut Tensor) -> Result<()> {
    stream.launch(&KERNELS, tutorial_kernels::matmul(a, b, c))
}

/// `stream` is one of `device.with_kernels(&KERNELS)`.
pub fn capped_logits(stream: &Stream, x: &Tensor, w: &Tensor, y: &mut Tensor) -> Result<()> {
    Gemm::new().epilogue::<tutorial_kernels::SoftCap>().run(stream, x, w, y, &Epilogue::new())
}
