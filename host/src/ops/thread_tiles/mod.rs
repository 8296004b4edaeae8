//! What the operations share whose threads each take a tile of a matrix: the threads' order, and the
//! operands as the kernels take them.

mod image;

pub use image::Planes;
use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::chunks::Ahead;
use tilekit_kernels::grid::thread_tile::{Spaced, Spacing, ThreadTiles, Tiling};
use tilekit_kernels::layout::{Divisor, Radix};
use tilekit_kernels::tile::Tensor;

use super::cost::tiles;
use super::rows::{LEAD_BYTES, Matrix};
use crate::base::{DType, Result, TensorDesc};
use crate::plan::fields::{dense, structures};
use crate::plan::search::{INDEX_32_LIMIT, TOO_LARGE, TOO_MANY_BLOCKS, require};
use crate::plan::{Binding, Index, Refusal};
use crate::runtime::Kernels;

pub static ELEMENTWISE: Kernels = family!(elementwise, tilekit_images_elementwise);
pub static INDEXING: Kernels = family!(indexing, tilekit_images_indexing);

pub const NO_VECTORS: Refusal = "its vectors need elements that are contiguous and aligned";

/// What one block may prefetch. More is evicted before it is read.
const MOST_PREFETCHED: i64 = 48 << 10;

dense!([] Spacing, [I: Index] ThreadTiles<I>);
structures!([I: Index] Spaced<I> { tensor, spacing, period });

/// One digit of a thread's number: how many values it has, and the rows and columns from each to the next.
pub type Digit = (i64, [usize; 2]);
pub const NO_DIGIT: Digit = (1, [0; 2]);

/// The share-out with those `digits`, the last fastest, and those `steps` between a thread's runs.
pub fn share_out<I: Index>(
    matrix: &Matrix,
    tiling: &Tiling,
    digits: [Digit; 4],
    steps: [usize; 2],
) -> Result<ThreadTiles<I>, Refusal> {
    let (counts, lengths) = (digits.map(|digit| digit.0), matrix.lengths());
    let threads: i64 = counts.iter().product();
    // A spare thread's rows start past the last.
    require(I::BITS == 64 || threads.max(2 * lengths[0]) <= INDEX_32_LIMIT, TOO_LARGE)?;
    Ok(ThreadTiles {
        blocks: Tiles::new([threads], [tiling.threads]).ok_or(TOO_MANY_BLOCKS)?,
        threads: Radix::new(counts),
        moves: [0, 1].map(|side| digits.map(|digit| I::count(digit.1[side]))),
        steps: steps.map(I::count),
        lengths: lengths.map(I::of),
    })
}

/// Neighbouring threads take neighbouring columns.
pub fn along_columns<I: Index>(
    matrix: &Matrix,
    tiling: &Tiling,
) -> Result<ThreadTiles<I>, Refusal> {
    let ([rows, columns], &Tiling { slice_rows, slice_columns, vector, .. }) =
        (matrix.lengths(), tiling);
    let most = if slice_columns == vector { usize::MAX } else { tiling.threads };
    let lanes = (tiles(columns, slice_columns) as usize).min(most);
    let (down, width) = ((tiles(rows, slice_rows), [slice_rows, 0]), lanes * slice_columns);
    let digits = [NO_DIGIT, down, (tiles(columns, width), [0, width]), (lanes as i64, [0, vector])];
    share_out(matrix, tiling, digits, [1, lanes * vector])
}

/// Neighbouring threads take neighbouring rows.
pub fn along_rows<I: Index>(matrix: &Matrix, tiling: &Tiling) -> Result<ThreadTiles<I>, Refusal> {
    let ([rows, columns], &Tiling { slice_columns, cross_vector, .. }) = (matrix.lengths(), tiling);
    let lanes = tiles(rows, tiling.slice_rows);
    let across = (tiles(columns, slice_columns), [0, slice_columns]);
    let digits = [NO_DIGIT, NO_DIGIT, across, (lanes, [cross_vector, 0])];
    share_out(matrix, tiling, digits, [lanes as usize * cross_vector, tiling.vector])
}

impl Matrix {
    /// How the runs of a thread's tile lie in an operand.
    pub fn spacing(&self, operand: usize, tiling: &Tiling) -> Spacing {
        let (side, width) =
            (usize::from(tiling.cross_vector == 1), tiling.vector * tiling.cross_vector);
        if width == 1 || self.desc(operand).is_none() {
            return Spacing::Vectors;
        }
        let mut axes = self.axes(operand);
        // A kernel takes the ragged end of a single axis by elements.
        if let [(length, _)] = &mut axes[side][..] {
            *length = tiles(*length, width) * width as i64;
        }
        match axes[side].first() {
            Some(&(length, 0)) if length % width as i64 == 0 => Spacing::Repeats,
            _ if self.has_vectors_in(operand, &axes, side, width) => {
                let is_dense = side == 1 && axes[1].len() == 1 && self.lengths()[0] == 1;
                if is_dense { Spacing::Dense } else { Spacing::Vectors }
            }
            _ => Spacing::Scattered,
        }
    }

    pub fn spaced<I: Index>(&self, operand: usize, tiling: &Tiling) -> Spaced<I> {
        let fastest = self.axes(operand)[usize::from(tiling.cross_vector == 1)].first().copied();
        let period = Divisor::new(fastest.map_or(1, |axis| axis.0.max(1)));
        Spaced { tensor: self.tensor(operand), spacing: self.spacing(operand, tiling), period }
    }

    pub fn require_vectors(&self, operand: usize, tiling: &Tiling) -> Result<(), Refusal> {
        require(
            matches!(self.spacing(operand, tiling), Spacing::Dense | Spacing::Vectors),
            NO_VECTORS,
        )
    }

    /// Refuses unless a kernel can move an operand's columns by any multiple of `strides`, as a `Source`.
    pub fn require_source(
        &self,
        operand: usize,
        strides: &[i64],
        tiling: &Tiling,
    ) -> Result<(), Refusal> {
        let width = tiling.cross_vector;
        let are_whole = strides.iter().all(|stride| stride % width as i64 == 0);
        require(width == 1 || (are_whole && self.has_vectors(operand, 0, width)), NO_VECTORS)
    }
}

/// What each block prefetches of an `input`, if that has no gaps and lies in the order of the `output`, which
/// the blocks go through. A thread has too few loads in flight to keep DRAM busy while it computes.
pub fn ahead<I: Index>(input: &TensorDesc, output: &TensorDesc, all: &ThreadTiles<I>) -> Ahead {
    let (bytes, vector) = (input.bytes() as i64, WIDEST_ACCESS as i64);
    let share = tiles(bytes, (all.blocks.total().get() * vector) as usize) * vector;
    let is_in_order = || {
        let order = |desc: &TensorDesc| {
            let mut axes =
                Vec::from_iter((0..desc.shape().len()).filter(|&axis| desc.shape()[axis] > 1));
            axes.sort_by_key(|&axis| desc.strides()[axis]);
            axes
        };
        input.span() == (0..input.len() as i64)
            && output.span().start == 0
            && order(input) == order(output)
    };
    if bytes < 2 * LEAD_BYTES || share > MOST_PREFETCHED || !is_in_order() {
        return Ahead::default();
    }
    let blocks = u32::try_from((bytes - LEAD_BYTES - vector) / share).unwrap_or(0);
    Ahead { start: LEAD_BYTES, step: share as i32, blocks }
}

/// Gives each tensor the address of the operand of that number.
pub fn bind<I, S, const N: usize>(tensors: [(&mut Tensor<I>, usize); N], binding: &Binding<'_, S>) {
    for (tensor, operand) in tensors {
        tensor.address = tensor.address.wrapping_add(binding.address(operand));
    }
}

/// The axis along which a tensor's elements are the closest in memory, if it has two that are apart.
pub fn fastest_axis(desc: &TensorDesc) -> Option<usize> {
    let apart = desc.axes().enumerate().filter(|(_, (_, stride))| *stride != 0);
    apart.min_by_key(|(_, (_, stride))| stride.abs()).map(|(axis, _)| axis)
}

/// A view of `desc` with another `shape` of its rank, in which the axes that are `held` stay at 0.
pub fn held(
    desc: &TensorDesc,
    shape: &[usize],
    is_held: impl Fn(usize) -> bool,
) -> Result<TensorDesc> {
    let stride = |(axis, (_, stride))| if is_held(axis) { 0 } else { stride as isize };
    let strides = Vec::from_iter(desc.axes().enumerate().map(stride));
    Ok(TensorDesc::new(desc.dtype(), shape)?
        .with_strides(strides)?
        .with_alignment(desc.alignment()))
}

/// The integer type whose instances move the bits of `dtype`.
pub fn integer_like(dtype: DType) -> DType {
    match dtype.bytes() {
        1 => DType::U8,
        2 => DType::I16,
        4 => DType::I32,
        _ => DType::I64,
    }
}

/// The type that the arithmetic on `dtype` is done in.
pub fn computed_as(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::Bf16) { DType::F32 } else { dtype }
}
