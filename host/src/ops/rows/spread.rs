//! How much more than its own bytes a box of a matrix takes in sectors or lines.

use arrayvec::ArrayVec;
use tilekit_kernels::layout::MAX_RANK;

use super::Matrix;
use super::matrix::Own;

/// The axes of an input, with strides in bytes.
pub struct Layout {
    pub axes: [Own; 2],
    pub element_bytes: f64,
}

impl Layout {
    pub fn of(matrix: &Matrix) -> Self {
        let bytes = matrix.element_bytes();
        let in_bytes = |axes: Own| axes.iter().map(|it| (it.0, it.1.abs() * bytes)).collect();
        Self { axes: matrix.axes(0).map(in_bytes), element_bytes: bytes as f64 }
    }

    /// How many times its own bytes a box of the input takes in whole units of that many bytes, with
    /// `extra` more for each separate piece.
    pub fn spread(&self, counts: [usize; 2], unit: f64, extra: f64) -> f64 {
        let (mut axes, mut steps) = (ArrayVec::<_, { 2 * MAX_RANK }>::new(), unit as i64);
        for (side, mut left) in counts.map(|count| count as f64).into_iter().enumerate() {
            for &(length, stride) in &self.axes[side] {
                let taken = left.min(length as f64);
                axes.push((taken, stride as f64));
                // The box starts at any multiple of this.
                steps |= if taken < length as f64 { stride * taken as i64 } else { 0 };
                left = (left / length as f64).max(1.0);
            }
        }
        axes.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));
        let (mut span, mut pieces, mut bytes) = (self.element_bytes, 1.0, self.element_bytes);
        for (count, stride) in axes {
            bytes *= count;
            if stride <= span.max(unit) {
                span += (count - 1.0) * stride;
            } else {
                (pieces, steps) = (pieces * count, steps | stride as i64);
            }
        }
        let alignment = (1 << steps.trailing_zeros()) as f64;
        (pieces * ((span / alignment).ceil() * alignment + unit - alignment + extra) / bytes)
            .max(1.0)
    }
}
