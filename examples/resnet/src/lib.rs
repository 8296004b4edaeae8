//! ResNet-18 on tilekit: convolutions, pooling and a GEMM.

pub mod network;
pub mod picture;
pub mod weights;

use tilekit::{DType, Result, Stream, Tensor};

/// A new `[N, C, H, W]` that is channels-last in memory.
pub fn channels_last(stream: &Stream, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let memory: Vec<_> = [0, 2, 3, 1].iter().filter_map(|&axis| shape.get(axis).copied()).collect();
    stream.zeros_of(dtype, memory)?.permute([0, 3, 1, 2])
}
