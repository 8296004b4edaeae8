//! Where a correlation's sums go: to the output, or in parts to the workspace and then there.

use std::array::from_fn;

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::grid::{Tiles, gemm_sum};
use tilekit_kernels::layout::{Batched, I32, Strided};
use tilekit_kernels::thread::{Epilogue, Scaling};
use tilekit_kernels::view::View;

use super::correlation::{
    Axis, Correlation, IMAGE, OUTPUT, Placement, coalesced, stretches, strided, volume,
};
use crate::backend::{Launch, Machine};
use crate::ops::binary::{WORKSPACE, bind_epilogue};
use crate::ops::choose::TOO_MANY_BLOCKS;

/// In the axes of a sum, the parts take the image's place.
const PARTS: usize = IMAGE;

/// The part of the workspace that a split may use, in bytes.
#[derive(Clone, Copy)]
pub struct Room {
    pub start: usize,
    pub bytes: usize,
}

impl Correlation {
    /// Whether the output's rows are closer in memory than its channels.
    pub fn is_turned(&self) -> bool {
        let touched = |axes: &[Axis]| {
            let count = volume(axes).clamp(1, 16);
            stretches(axes, OUTPUT, count, self.dtype.bytes(), 32) / count as f64
        };
        touched(&self.merged()[0]) < touched(&[self.channels])
    }

    /// An epilogue whose views have a `batch` of those axes and each a `member`, and their places
    /// in a binding. Its splits are one whole output apart. A kernel that reads terms in vectors
    /// gives the axes of its `matrix`.
    pub fn epilogue<D: Copy>(
        &self,
        batch: [Axis; 3],
        matrix: Option<[[Axis; 4]; 2]>,
        member: impl Fn(usize) -> D,
    ) -> (Epilogue<(), D>, [usize; 3]) {
        let given: Vec<_> = (OUTPUT..5).filter(|&tensor| self.tensors[tensor].is_some()).collect();
        let tensors: [_; 3] = from_fn(|nth| given[nth.min(given.len() - 1)]);
        let view = |tensor: usize| {
            let Placement { start, element_bytes, .. } = self.placement(tensor);
            let [outer, middle, inner] = batch.map(|axis| axis.strides[tensor]);
            let strides =
                [outer, middle, inner, self.size().len()].map(|n| n * element_bytes as i64);
            View::new(start, Batched { strides, member: member(tensor) })
        };
        let has_vectors = |tensor| {
            let width = WIDEST_ACCESS / self.placement(tensor).element_bytes;
            matrix.is_some_and(|[lines, positions]| {
                self.vectorises(tensor, &positions, lines.iter().chain(&batch), width)
            })
        };
        let epilogue = Epilogue {
            scaling: Scaling::NONE,
            addends: given.len() as u32 - 1,
            is_wide: self.placement(OUTPUT).element_bytes > self.dtype.bytes(),
            has_vectors: tensors.into_iter().all(has_vectors),
            views: tensors.map(view),
        };
        (epilogue, tensors.map(|tensor| self.placement(tensor).operand))
    }

    /// The launch that `multiply` makes, which is followed by a sum if there are several `splits`.
    pub fn launches(
        &self,
        splits: i64,
        room: Room,
        machine: &Machine,
        multiply: impl FnOnce(&Self) -> Result<Launch, &'static str>,
    ) -> Result<Vec<Launch>, &'static str> {
        let Some(axes) = (splits > 1).then(|| self.summed_axes()).flatten() else {
            return Ok(vec![multiply(self)?]);
        };
        let (size, start) = (self.size(), room.start as i64);
        let (element_bytes, mut parts) = (size.sum_bytes(), self.packed(OUTPUT));
        let placement =
            Placement { operand: WORKSPACE, start, alignment: WIDEST_ACCESS, element_bytes };
        parts.tensors[OUTPUT..].copy_from_slice(&[Some(placement), None, None]);
        let workspace_bytes = room.start + size.workspace_bytes(splits);

        let (instance, tiling) = size.summing(splits, None, machine)?;
        let ([outer, middle, inner, lines, positions], [down, across]) =
            (axes, tiling.block().tile);
        let matrix = |tensor| strided([lines, positions], tensor);
        let (epilogue, written) = self.epilogue([outer, middle, inner], None, matrix);
        let member = Strided::new(
            [splits, lines.length, positions.length],
            [size.len(), lines.strides[PARTS], positions.strides[PARTS]],
        );
        let strides =
            [outer, middle, inner, Axis::ONE].map(|a| a.strides[PARTS] * element_bytes as i64);
        let tiles = Tiles::new(axes.map(|axis| axis.length), [1, 1, 1, down, across]);
        let args = gemm_sum::Args::<(), I32> {
            tiles: tiles.ok_or(TOO_MANY_BLOCKS)?,
            parts: View::new(start, Batched { strides, member }),
            epilogue,
        };
        let sum = Launch::new(instance, args.tiles.grid, args, move |args, binding| {
            args.parts.bind(binding.operands[WORKSPACE].address);
            bind_epilogue(&mut args.epilogue, written, binding);
        });
        Ok(vec![Launch { workspace_bytes, ..multiply(&parts)? }, sum])
    }

    /// The output's axes, from the slowest to the fastest of a part.
    fn part_order(&self) -> [usize; 6] {
        let [a, b, c, d] = self.order(&self.rows).map(|nth| 2 + nth);
        match self.is_turned() {
            true => [0, 1, a, b, c, d],
            false => [0, a, b, c, d, 1],
        }
    }

    /// With the strides of a part in place of those of `tensor`.
    fn packed(mut self, tensor: usize) -> Self {
        let (order, mut stride) = (self.part_order(), 1);
        let [n, z, y, x] = self.rows.each_mut();
        let axes = [&mut self.groups, &mut self.channels, n, z, y, x];
        for nth in order.into_iter().rev() {
            axes[nth].strides[tensor] = if axes[nth].length > 1 { stride } else { 0 };
            stride *= axes[nth].length;
        }
        self
    }

    /// The axes that the sum runs over, if they are few enough.
    pub fn summed_axes(&self) -> Option<[Axis; 5]> {
        let Self { groups, channels, rows: [n, z, y, x], .. } = self.packed(PARTS);
        let axes = self.part_order().map(|nth| [groups, channels, n, z, y, x][nth]);
        let mut merged: [_; 5] = coalesced(&axes, &[PARTS, OUTPUT, OUTPUT + 1, OUTPUT + 2])?;
        // A block's tile has several lines, so one long axis is cut into lines.
        if merged[3].length == 1 {
            let whole = merged[4];
            let width = [16, 8, 4, 2]
                .into_iter()
                .find(|width| whole.length % width == 0)
                .unwrap_or(whole.length);
            let strides = whole.strides.map(|stride| stride * width);
            merged[3..].copy_from_slice(&[
                Axis { length: whole.length / width, strides, ..whole },
                Axis { length: width, ..whole },
            ]);
        }
        Some(merged)
    }
}
