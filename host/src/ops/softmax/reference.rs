//! Softmax.

use ndarray::{ArrayD, ArrayViewD, Axis};

/// The logarithm of the softmax of `x` along `axis`.
///
/// # Panics
/// If `x` has no such axis.
pub fn log_softmax(x: ArrayViewD<'_, f64>, axis: usize) -> ArrayD<f64> {
    let mut y = x.to_owned();
    for mut row in y.lanes_mut(Axis(axis)) {
        let max = row.fold(f64::NEG_INFINITY, |max, &x| max.max(x));
        let log_sum = row.mapv(|x| (x - max).exp()).sum().ln();
        row.mapv_inplace(|x| x - max - log_sum);
    }
    y
}

/// The softmax of `x` along `axis`.
///
/// # Panics
/// If `x` has no such axis.
pub fn softmax(x: ArrayViewD<'_, f64>, axis: usize) -> ArrayD<f64> {
    log_softmax(x, axis).mapv_into(f64::exp)
}
