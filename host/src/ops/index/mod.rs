//! Select, gather, scatter, scatter-add and index-add.

mod gather;
pub(super) mod reference;
mod scatter;

pub use gather::Gather;
pub use scatter::Scatter;
use tilekit_kernels::grid::index_list::{IndexList, Report};
use tilekit_kernels::grid::thread_tile::{ThreadTiles, Tiling};

use super::rows::{self, Matrix};
pub(super) use super::thread_tiles::INDEXING as KERNELS;
use super::thread_tiles::{NO_VECTORS, along_columns, along_rows, fastest_axis};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::fields::{dense, structures};
use crate::plan::{Index, Refusal};

dense!([] Report);
structures!([I: Index] IndexList<I> { tensor, dtype, length, stride, largest, report });

/// Indices, and the axis of a tensor that they are of.
struct Indexed {
    /// With the tensor's rank.
    indices: TensorDesc,
    axis: usize,
    length: i64,
    stride: i64,
    /// Past this, an index is padding.
    largest: i64,
}

impl Indexed {
    /// Indices of rank 1 lie along the axis.
    fn new(x: &TensorDesc, indices: &TensorDesc, axis: isize, is_padded: bool) -> Result<Self> {
        let largest = match indices.dtype() {
            DType::U8 => u8::MAX.into(),
            DType::U32 => u32::MAX.into(),
            DType::I32 => i32::MAX.into(),
            DType::I64 => i64::MAX,
            other => {
                return Err(Error::invalid(format!(
                    "indices are u8, u32, i32 or i64, not {other}"
                )));
            }
        };
        let (rank, axis) = (x.shape().len(), rows::axis_of(x, axis)?);
        let (Some((length, stride)), true) =
            (x.axes().nth(axis), [1, rank].contains(&indices.shape().len()))
        else {
            return Err(refuse_shape(
                x,
                "the shape of indices",
                indices,
                "they have one axis, or as many as the tensor",
            ));
        };
        let indices = match *indices.shape() {
            [count] => indices.reshaped(&Vec::from_iter(
                (0..rank).map(|nth| if nth == axis { count } else { 1 }),
            ))?,
            _ => indices.clone(),
        };
        Ok(Self { indices, axis, length, stride, largest: largest - i64::from(is_padded) })
    }

    fn are_bytes(&self) -> bool {
        self.indices.dtype() == DType::U8
    }

    /// Fails unless `part` has the rank of `x`, and is no longer along any other axis.
    fn check_within(&self, x: &TensorDesc, what: &'static str, part: &TensorDesc) -> Result<()> {
        let mut lengths = part.shape().iter().zip(x.shape()).enumerate();
        match part.shape().len() == x.shape().len()
            && lengths.all(|(nth, (own, most))| own <= most || nth == self.axis)
        {
            true => Ok(()),
            false => {
                Err(refuse_shape(x, what, part, "off the axis, no length is over the tensor's"))
            }
        }
    }

    /// The `operands` as a matrix, of which the first gives the shape and the order. For a tiling with
    /// vectors, its rows are an axis along which the indices do not change.
    fn arrange<I: Index>(
        &self,
        operands: &[&TensorDesc],
        tiling: &Tiling,
    ) -> Result<(Matrix, ThreadTiles<I>), Refusal> {
        let is_constant = |&axis: &usize| {
            axis != self.axis && self.indices.axes().nth(axis).is_some_and(|own| own.1 == 0)
        };
        let rows = (tiling.cross_vector > 1)
            .then(|| fastest_axis(operands[0]).filter(is_constant).ok_or(NO_VECTORS))
            .transpose()?;
        let matrix = Matrix::new(&Vec::from_iter(operands.iter().copied().map(Some)), |axis| {
            Some(axis) != rows
        })
        .sorted(1);
        let tiles = if rows.is_some() {
            along_rows(&matrix, tiling)
        } else {
            along_columns(&matrix, tiling)
        }?;
        Ok((matrix, tiles))
    }

    /// As a kernel takes them, if they are that `operand` of `matrix`.
    fn list<I: Index>(&self, matrix: &Matrix, operand: usize) -> IndexList<I> {
        let (tensor, dtype) = (matrix.tensor(operand), self.indices.dtype());
        IndexList {
            tensor,
            dtype,
            length: self.length,
            stride: I::of(self.stride),
            largest: self.largest,
            report: Report::default(),
        }
    }
}

fn refuse_shape(
    x: &TensorDesc,
    what: &'static str,
    found: &TensorDesc,
    rule: &'static str,
) -> Error {
    x.refuse(what, found.shape().iter().map(|&length| length as i128), rule)
}
