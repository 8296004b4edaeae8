//! The matrix product.

use ndarray::{ArrayD, ArrayViewD, Axis, Dimension, Ix2, indices};

use crate::base::host_array;
use crate::base::{Error, Result};

/// `a` `[..., m, k]` times `b` `[..., k, n]`, each broadcast to the batch axes of the result's
/// `shape`. Widen narrower types to f64 first.
pub fn gemm(
    a: ArrayViewD<'_, f64>,
    b: ArrayViewD<'_, f64>,
    shape: impl AsRef<[usize]>,
) -> Result<ArrayD<f64>> {
    let shape = shape.as_ref();
    let refuse = || Error::Product {
        a: a.shape().into(),
        b: b.shape().into(),
        c: shape.into(),
        rule: "the shapes are [..., m, k], [..., k, n] and [..., m, n]",
    };
    let (batch, &[m, n]) = shape.split_last_chunk().ok_or_else(refuse)?;
    let k = *a.shape().last().ok_or_else(refuse)?;
    let a = a.broadcast([batch, &[m, k]].concat()).ok_or_else(refuse)?;
    let b = b.broadcast([batch, &[k, n]].concat()).ok_or_else(refuse)?;

    let mut product = host_array(shape)?;
    for index in indices(batch) {
        let matrix = |all: &ArrayViewD<'_, f64>| {
            let one = index.slice().iter().fold(all.view(), |v, &i| v.index_axis_move(Axis(0), i));
            one.into_dimensionality::<Ix2>().expect("two axes are left").to_owned()
        };
        let mut to =
            index.slice().iter().fold(product.view_mut(), |v, &i| v.index_axis_move(Axis(0), i));
        to.assign(&matrix(&a).dot(&matrix(&b)));
    }
    Ok(product)
}
