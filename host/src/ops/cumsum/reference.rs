//! Cumulative sums.

use ndarray::{ArrayD, ArrayViewD, Axis};

/// The cumulative sum of `x` along `axis`.
///
/// # Panics
/// If `x` has no such axis.
pub fn cumsum(x: ArrayViewD<'_, f64>, axis: usize) -> ArrayD<f64> {
    let mut y = x.to_owned();
    y.accumulate_axis_inplace(Axis(axis), |before, own| *own += before);
    y
}
