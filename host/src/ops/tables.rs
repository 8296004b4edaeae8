//! Operands that kernels reach by their strides in bytes.

use tilekit_kernels::grid::index_table::IndexTable;

use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::fields::structures;

structures!([] IndexTable { address, strides, dtype });

/// The strides in bytes of a tensor that broadcasts to `rank` axes, and then zeros.
pub fn byte_strides<const N: usize>(desc: Option<&TensorDesc>, rank: usize) -> [i64; N] {
    let mut all = [0; N];
    if let Some(desc) = desc {
        let own = desc.axes().map(|(_, stride)| stride * desc.dtype().bytes() as i64);
        all[..rank].iter_mut().rev().zip(own.rev()).for_each(|(to, stride)| *to = stride);
    }
    all
}

/// Indices of that `rank`, with no address.
pub fn index_table(desc: Option<&TensorDesc>, rank: usize) -> IndexTable {
    IndexTable {
        address: 0,
        strides: byte_strides(desc, rank),
        dtype: desc.map_or(DType::I32, TensorDesc::dtype),
    }
}

/// Fails unless the `operand` is a list of that `length`, of a type that indices have.
pub fn check_list(operand: &'static str, desc: &TensorDesc, length: usize) -> Result<()> {
    match desc.dtype() {
        DType::U8 | DType::U32 | DType::I32 | DType::I64 => {
            Error::check_shape(operand, &[length], desc.shape())
        }
        other => Err(Error::invalid(format!("the {operand} is u8, u32, i32 or i64, not {other}"))),
    }
}
