//! A linear layer.

use ndarray::{Array2, ArrayView2, ArrayView3, s};

use crate::base::{Error, Result};

/// The rows of `x` `[M, K]`, in groups of those `sizes`, times the transposes of `w` `[groups, N, K]`. The result has only the
/// groups' rows. Dequantise the operands, or multiply in their scales, first.
pub fn linear(
    x: ArrayView2<'_, f64>,
    w: ArrayView3<'_, f64>,
    sizes: &[usize],
) -> Result<Array2<f64>> {
    let (groups, n, k) = w.dim();
    let rows = sizes.iter().fold(0, |rows: usize, &size| rows.saturating_add(size));
    Error::check_shape("size list", &[groups], &[sizes.len()])?;
    Error::check_shape("input", &[rows.max(x.nrows()), k], x.shape())?;
    let (mut y, mut first) = (Array2::zeros([rows, n]), 0);
    for (w, &size) in w.outer_iter().zip(sizes) {
        let own = s![first..first + size, ..];
        y.slice_mut(own).assign(&x.slice(own).dot(&w.t()));
        first += size;
    }
    Ok(y)
}
