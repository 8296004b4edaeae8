//! The reductions.

use ndarray::{ArrayD, ArrayViewD, Dimension, Slice};

use super::{Reduce, Reduction};
use crate::base::Result;

/// The `reduction` of `x` over `axes`, which stay with length 1. A maximum of nothing is NaN.
pub fn reduce(x: ArrayViewD<'_, f64>, reduction: Reduction, axes: &[isize]) -> Result<ArrayD<f64>> {
    let shape = Reduce::new(reduction, axes).output_shape(x.shape())?;
    Ok(ArrayD::from_shape_fn(&*shape, |index| {
        let row =
            x.slice_each_axis(|axis| match (shape[axis.axis.0], index.slice()[axis.axis.0]) {
                (1, _) => Slice::from(..),
                (_, at) => Slice::from(at..=at),
            });
        let sign = if matches!(reduction, Reduction::Min | Reduction::ArgMin) { -1.0 } else { 1.0 };
        let beats = |new: f64, old: f64| sign * new > sign * old || (new.is_nan() && !old.is_nan());
        let best =
            row.iter().enumerate().reduce(|old, new| if beats(*new.1, *old.1) { new } else { old });
        match reduction {
            Reduction::Sum => row.sum(),
            Reduction::Mean => row.sum() / row.len() as f64,
            Reduction::Max | Reduction::Min => best.map_or(f64::NAN, |best| *best.1),
            Reduction::ArgMax | Reduction::ArgMin => best.map_or(f64::NAN, |best| best.0 as f64),
        }
    }))
}
