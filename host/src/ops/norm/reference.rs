//! The norms, without their weights and biases, which `ndarray`'s operators apply.

use ndarray::{ArrayD, ArrayViewD};

/// Each run of `length` elements of `x`, in row-major order, normalised.
fn normalised(
    x: ArrayViewD<'_, f64>,
    length: usize,
    is_centred: bool,
    epsilon: f64,
) -> ArrayD<f64> {
    let mut y = x.as_standard_layout().into_owned();
    for row in y.as_slice_mut().expect("it is row-major").chunks_mut(length.max(1)) {
        let mean = if is_centred { row.iter().sum::<f64>() / length as f64 } else { 0.0 };
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / length as f64;
        row.iter_mut().for_each(|x| *x = (*x - mean) / (variance + epsilon).sqrt());
    }
    y
}

/// The layer norm of `x` over `axis` and the axes after it.
pub fn layer_norm(x: ArrayViewD<'_, f64>, axis: usize, epsilon: f64) -> ArrayD<f64> {
    normalised(x.view(), x.shape().iter().skip(axis).product(), true, epsilon)
}

/// The RMS norm of `x` over `axis` and the axes after it.
pub fn rms_norm(x: ArrayViewD<'_, f64>, axis: usize, epsilon: f64) -> ArrayD<f64> {
    normalised(x.view(), x.shape().iter().skip(axis).product(), false, epsilon)
}

/// The group norm of `x`, which is `[N, C, ...]`.
///
/// # Panics
/// If `groups` is 0.
pub fn group_norm(x: ArrayViewD<'_, f64>, groups: usize, epsilon: f64) -> ArrayD<f64> {
    normalised(x.view(), x.shape().iter().skip(1).product::<usize>() / groups, true, epsilon)
}
