//! The launches of Hopper's kernels, and the tensor maps that they read and write through.

use std::array::from_fn;
use std::mem::offset_of;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::{Grid, Persistent};
use tilekit_kernels::layout::{Index, Slab};

use super::launches::Division;
use super::product::{Matrix, Product};
use crate::Instance;
use crate::backend::{Launch, Machine};
use crate::ops::choose::NARROW_LIMIT;

/// The rows of a warp's strip of the output.
const STRIP: usize = 16;

/// How many clusters of `blocks` run at once. A cluster lies within one group of multiprocessors,
/// and groups come in pairs of them but not in fours.
pub fn clusters(machine: &Machine, blocks: usize) -> usize {
    let usable =
        if blocks > 2 { machine.multiprocessors * 10 / 11 } else { machine.multiprocessors };
    (usable / blocks).max(1)
}

impl Product {
    /// The map of `matrix`, whose second axis is contiguous, if the copy engine can reach it.
    fn map(&self, matrix: Matrix, lines: usize) -> Option<TensorMap> {
        let [outer, middle, inner] = from_fn(|axis| (self.batch[axis], matrix.batch_strides[axis]));
        let axes = [(matrix.lengths[0], matrix.strides[0]), inner, middle, outer];
        let bytes = |stride: i64| stride * matrix.element_bytes as i64;
        let fits = |length| (1..=NARROW_LIMIT).contains(&length);
        let applies = matrix.is_aligned(WIDEST_ACCESS / matrix.element_bytes)
            && fits(matrix.lengths[1])
            && (matrix.lengths[0] == 1 || matrix.strides[0] != 0)
            && axes
                .iter()
                .all(|&(length, stride)| fits(length) && (0..1 << 40).contains(&bytes(stride)));
        let length = |(length, stride): (i64, i64)| if stride == 0 { 1 } else { length as u64 };
        applies.then(|| TensorMap {
            address: 0,
            lengths: from_fn(|axis| {
                axis.checked_sub(1).map_or(matrix.lengths[1] as u64, |i| length(axes[i]))
            }),
            strides: axes.map(|(_, stride)| (bytes(stride) as u64).max(WIDEST_ACCESS as u64)),
            lines: lines as u32,
            element_bytes: matrix.element_bytes as u32,
        })
    }

    /// The map that stores the output, or the parts of a split in place of its last batch axis.
    pub fn output_map(&self, splits: i64) -> Option<TensorMap> {
        let (mut matrix, mut whole) = (self.written(splits), *self);
        if splits > 1 {
            (whole.batch[2], matrix.batch_strides[2]) = (splits, self.rows()[0] * self.rows()[1]);
        }
        // Lines that end within a vector are left to stores that are sure to keep the gap after
        // them.
        let is_whole = matrix.vectorises(WIDEST_ACCESS / matrix.element_bytes);
        whole.map(matrix, STRIP).filter(|_| is_whole && (splits == 1 || self.batch[2] == 1))
    }

    /// The map that loads a factor's slabs, each block of its sharers taking a part.
    pub fn factor_map(&self, division: &Division, side: usize) -> Option<TensorMap> {
        let (rows, along_depth) = (division.tile[side], division.along_depth[side]);
        let slab = Slab { rows, bytes: self.dtype.bytes(), along_depth };
        let factor = self.factors[side].transposed_if(!along_depth);
        self.map(factor, slab.box_lines() / division.cluster[1 - side])
    }

    /// As [`multiply`](Self::multiply), with no more blocks than run at once.
    pub fn multiply_persistently<I: Index>(
        &self,
        instance: &'static Instance,
        division: Division,
        machine: &Machine,
    ) -> Result<Launch, &'static str> {
        let (product, bind) = self.arguments::<I>(division)?;
        let (splits, parts) = (self.splits(division.chunk), product.parts.tiles.grid);
        let loads_boxes = instance.kernel() == "gemm_tma";
        let [left, right] =
            [0, 1].map(|side| self.factor_map(&division, side).filter(|_| loads_boxes));
        let maps = [left, right, self.output_map(splits)];
        let parts = parts.width as usize * parts.height as usize;
        let clusters = clusters(machine, instance.cluster).min(parts);
        let args = Persistent::<(), I> {
            maps: maps.map(Option::unwrap_or_default),
            stores_boxes: maps[2].is_some(),
            clusters: clusters as u32,
            stance: division.cluster.map(usize::ilog2),
            product,
        };

        let grid = Grid { width: (clusters * instance.cluster) as u32, height: 1 };
        let operands =
            [self.factors[0], self.factors[1], self.written(splits)].map(|matrix| matrix.operand);
        let launch = Launch::new(instance, grid, args, move |args, binding| {
            bind(&mut args.product, binding);
            for (map, operand) in args.maps.iter_mut().zip(operands) {
                map.address = binding.operands[operand].address;
            }
        });
        let offset = |nth| offset_of!(Persistent<(), I>, maps) + nth * size_of::<TensorMap>();
        Ok(Launch {
            workspace_bytes: self.workspace_bytes(splits),
            maps: (0..maps.len()).filter(|&nth| maps[nth].is_some()).map(offset).collect(),
            ..launch
        })
    }
}
