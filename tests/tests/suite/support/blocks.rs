//! Weights in GGUF's blocks, and tensors of any type from numbers.

use tilekit::ndarray::ArrayD;
use tilekit::{BlockFormat, DType, Stream, Tensor, reference};

use super::{download_bits, encode, hash, upload_bits};

/// That many blocks of random bits, whose weights are all under 500 and not all tiny.
pub fn random_blocks(format: BlockFormat, count: usize) -> Vec<u8> {
    let block =
        |nth: usize| Vec::from_iter((0..format.bytes()).map(|at| hash(nth * 300 + at) as u8));
    let is_tame = |block: &Vec<u8>| {
        let weights = reference::dequantise(format, block);
        weights.iter().all(|weight| weight.abs() < 500.0)
            && weights.iter().any(|weight| weight.abs() > 1.0)
    };
    (0..).map(block).filter(is_tame).take(count).flatten().collect()
}

/// With `value` at each row-major position.
pub fn tensor_of(
    stream: &Stream,
    dtype: DType,
    shape: &[usize],
    value: impl Fn(usize) -> f64,
) -> Tensor {
    let bits = Vec::from_iter((0..shape.iter().product()).map(|at| encode(dtype, value(at))));
    upload_bits(stream, dtype, &bits).reshape(shape).unwrap()
}

pub fn values_of(stream: &Stream, tensor: &Tensor) -> ArrayD<f64> {
    let values = download_bits(stream, tensor)
        .into_iter()
        .map(|bits| reference::value(tensor.dtype(), bits));
    ArrayD::from_shape_vec(tensor.shape(), values.collect()).unwrap()
}
