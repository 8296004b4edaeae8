//! Host arrays of f64 as tensors of any type.

use tilekit::ndarray::{ArrayD, ArrayViewD};
use tilekit::{DType, Stream, Tensor};

use super::hash;

/// Seeded eighths from -4 to 4, which every float type holds.
pub fn eighths(shape: &[usize], seed: usize) -> ArrayD<f64> {
    let mut positions = seed << 32..;
    ArrayD::from_shape_simple_fn(shape, || {
        (hash(positions.next().unwrap()) % 65) as f64 / 8.0 - 4.0
    })
}

pub fn converted(stream: &Stream, tensor: &Tensor, dtype: DType) -> Tensor {
    let mut new = stream.empty_of(dtype, tensor.shape()).unwrap();
    stream.copy(tensor, &mut new).unwrap();
    new
}

pub fn put(stream: &Stream, array: &ArrayD<f64>, dtype: DType) -> Tensor {
    converted(stream, &stream.upload(array).unwrap(), dtype)
}

pub fn get(stream: &Stream, tensor: &Tensor) -> ArrayD<f64> {
    stream.download(&converted(stream, tensor, DType::F64)).unwrap()
}

/// Asserts that each element is within `slack` of the expected one, or is the same NaN or infinity.
#[track_caller]
pub fn assert_near(stream: &Stream, tensor: &Tensor, expected: ArrayViewD<'_, f64>, slack: f64) {
    let found = get(stream, tensor);
    assert_eq!(found.shape(), expected.shape());
    for ((index, &found), &expected) in found.indexed_iter().zip(&expected) {
        let is_near = (found - expected).abs() <= slack
            || found == expected
            || (found.is_nan() && expected.is_nan());
        assert!(is_near, "{index:?} is {found}, not {expected}, on {}", stream.device());
    }
}
