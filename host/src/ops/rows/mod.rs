//! What softmax, the norms and the reductions share: their tensors as matrices whose rows are
//! reduced, and the launches that share those out.

mod cost;
mod launches;
mod matrix;
mod schedule;
mod spread;

pub(super) use schedule::LEAD_BYTES;

pub use cost::Work;
pub use launches::bind;
pub use matrix::Matrix;
pub use schedule::Schedule;

use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::Tolerance;
use crate::runtime::Kernels;

pub static KERNELS: Kernels = family!(rows, tilekit_images_rows);

/// The axis of `tensor` that `axis` names, counting from the end if it is negative. A tensor of rank
/// 0 counts as one of a single element.
pub fn axis_of(tensor: &TensorDesc, axis: isize) -> Result<usize> {
    let rank = tensor.shape().len().max(1) as isize;
    let refusal = || tensor.refuse("the axis", [axis as i128], "it counts from 0, or back from -1");
    (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize).ok_or_else(refusal)
}

/// Fails unless the named operand has the type and the shape of `x`.
pub fn check_like(operand: &'static str, x: &TensorDesc, found: &TensorDesc) -> Result<()> {
    Error::check_type(operand, x.dtype(), found.dtype())?;
    Error::check_shape(operand, x.shape(), found.shape())
}

/// That of arithmetic on `dtype` that loses so many units in the last place of f32, or of f64.
pub fn tolerance(dtype: DType, units: f64) -> Tolerance {
    let unit = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    Tolerance::relative(units * unit)
}
