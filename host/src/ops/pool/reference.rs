//! Pooling.

use ndarray::{Dimension, indices};

use super::Pool;
use crate::base::Result;

/// The element of the output at `index`, for an image of that shape whose elements `pixel` gives. A maximum
/// comes with its index.
#[doc(hidden)]
pub fn pool(
    op: &Pool,
    image: &[usize],
    index: &[usize],
    pixel: impl Fn(&[usize]) -> f64,
) -> Result<(f64, i64)> {
    let sweeps = op.sweeps(image)?;
    let (mut sum, mut count, mut best) = (0.0, 0.0, (f64::NEG_INFINITY, -1));
    for tap in indices(Vec::from_iter(sweeps.iter().map(|sweep| sweep.filter))) {
        let (mut at, mut is_padded, mut is_pixel) = (index.to_vec(), true, true);
        for (axis, (sweep, tap)) in sweeps.iter().zip(tap.slice()).enumerate() {
            let padded = index[2 + axis] * sweep.stride + tap * sweep.dilation;
            at[2 + axis] = padded.wrapping_sub(sweep.pad);
            is_padded &= padded < sweep.padded;
            is_pixel &= at[2 + axis] < image[2 + axis];
        }
        count += f64::from(u8::from(if op.counts_pad { is_padded } else { is_pixel }));
        if is_pixel {
            let value = pixel(&at);
            sum += value;
            if best.1 < 0 || value > best.0 || value.is_nan() {
                best =
                    (value, (2..at.len()).fold(0, |all, axis| all * image[axis] + at[axis]) as i64);
            }
        }
    }
    Ok(if op.is_max { best } else { (sum / count, -1) })
}
