//! The launches of Hopper's kernels, and the tensor maps that they read and write through.

use std::array::from_fn;
use std::mem::offset_of;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::product::Args;
use tilekit_kernels::grid::{Grid, Persistent};
use tilekit_kernels::layout::Slab;
use tilekit_kernels::wave::STRIP;

use super::launches::Places;
use super::product::{Matrix, Product};
use super::size::Division;
use crate::Instance;
use crate::backend::{Launch, Machine};
use crate::fields::{Fields, Index};
use crate::ops::choose::NARROW_LIMIT;

/// How many clusters of `blocks` run at once. A cluster lies within one group of multiprocessors,
/// and groups come in pairs of them but not in fours.
pub fn clusters(machine: &Machine, blocks: usize) -> usize {
    let usable =
        if blocks > 2 { machine.multiprocessors * 10 / 11 } else { machine.multiprocessors };
    (usable / blocks).max(1)
}

impl Matrix {
    /// Its map, if its second axis is contiguous and the copy engine can reach it.
    fn map(&self, batch: [i64; 3], lines: usize) -> Option<TensorMap> {
        let [outer, middle, inner] = from_fn(|axis| (batch[axis], self.batch_strides[axis]));
        let axes = [(self.lengths[0], self.strides[0]), inner, middle, outer];
        let bytes = |stride: i64| stride * self.element_bytes as i64;
        let fits = |length| (1..=NARROW_LIMIT).contains(&length);
        let applies = self.is_aligned(WIDEST_ACCESS / self.element_bytes)
            && fits(self.lengths[1])
            && (self.lengths[0] == 1 || self.strides[0] != 0)
            && axes
                .iter()
                .all(|&(length, stride)| fits(length) && (0..1 << 40).contains(&bytes(stride)));
        let length = |(length, stride): (i64, i64)| if stride == 0 { 1 } else { length as u64 };
        applies.then(|| TensorMap {
            address: 0,
            lengths: from_fn(|axis| {
                axis.checked_sub(1).map_or(self.lengths[1] as u64, |i| length(axes[i]))
            }),
            strides: axes.map(|(_, stride)| (bytes(stride) as u64).max(WIDEST_ACCESS as u64)),
            lines: lines as u32,
            element_bytes: self.element_bytes as u32,
        })
    }

    /// The map that loads its slabs, as `[row, depth]`, each of `sharers` taking a part.
    pub fn slab_map(
        &self,
        batch: [i64; 3],
        rows: usize,
        along_depth: bool,
        sharers: usize,
    ) -> Option<TensorMap> {
        let slab = Slab { rows, bytes: self.element_bytes, along_depth };
        self.transposed_if(!along_depth).map(batch, slab.box_lines() / sharers)
    }

    /// The map that an outlet stores it through. Lines that end within a vector are left to stores
    /// that are sure to keep the gap after them.
    pub fn outlet_map(&self, batch: [i64; 3]) -> Option<TensorMap> {
        self.map(batch, STRIP).filter(|_| self.vectorises(WIDEST_ACCESS / self.element_bytes))
    }
}

impl Product {
    /// The map that stores the output, or the parts of a split in place of its last batch axis.
    pub fn output_map(&self, splits: i64) -> Option<TensorMap> {
        let (mut matrix, mut batch) = (self.written(splits), self.batch);
        if splits > 1 {
            (batch[2], matrix.batch_strides[2]) = (splits, self.rows()[0] * self.rows()[1]);
        }
        matrix.outlet_map(batch).filter(|_| splits == 1 || self.batch[2] == 1)
    }

    /// The map that loads a factor's slabs, each block of its sharers taking a part.
    pub fn factor_map(&self, division: &Division, side: usize) -> Option<TensorMap> {
        let (rows, along_depth) = (division.tile[side], division.along_depth[side]);
        self.factors[side].slab_map(self.batch, rows, along_depth, division.cluster[1 - side])
    }

    /// As [`multiply`](Self::multiply), with no more blocks than run at once.
    pub fn multiply_persistently<I: Index>(
        &self,
        instance: &'static Instance,
        division: Division,
        machine: &Machine,
    ) -> Result<Launch, &'static str> {
        let (size, loads_boxes) = (self.size(), instance.kernel() == "gemm_tma");
        let splits = size.splits(division.chunk);
        let mapped = |side: usize| {
            let map = self.factor_map(&division, side).filter(|_| loads_boxes);
            map.map(|map| (map, self.factors[side].operand))
        };
        let output = self.output_map(splits).map(|map| (map, self.written(splits).operand));
        let maps = [mapped(0), mapped(1), output];
        let launch =
            launch(instance, self.arguments::<I>(division)?, maps, division.cluster, machine);
        Ok(Launch { workspace_bytes: size.workspace_bytes(splits), ..launch })
    }
}

/// The launch of a persistent kernel whose clusters stand as `cluster`. Each map comes with its
/// tensor's place in a binding.
pub fn launch<I: Index, F: Fields, O: Fields>(
    instance: &'static Instance,
    (product, places): (Args<(), I, F, O>, Places),
    maps: [Option<(TensorMap, usize)>; 3],
    cluster: [usize; 2],
    machine: &Machine,
) -> Launch {
    let parts = product.parts.tiles.grid;
    let parts = parts.width as usize * parts.height as usize;
    let most = (machine.most_blocks / instance.cluster).max(1);
    let clusters = clusters(machine, instance.cluster).min(most).min(parts);
    let args = Persistent {
        maps: maps.map(|map| map.unwrap_or_default().0),
        is_mapped: maps.map(|map| map.is_some()),
        clusters: clusters as u32,
        stance: cluster.map(usize::ilog2),
        product,
    };

    let grid = Grid { width: (clusters * instance.cluster) as u32, height: 1 };
    let operands = maps.map(|map| map.map_or(0, |(_, operand)| operand));
    let launch = Launch::new(instance, grid, args, move |args, binding| {
        places.bind(&mut args.product, binding);
        for (map, operand) in args.maps.iter_mut().zip(operands) {
            map.address += binding.operands[operand].address;
        }
    });
    let offset = |nth| offset_of!(Persistent<(), I, F, O>, maps) + nth * size_of::<TensorMap>();
    let maps = (0..maps.len()).filter(|&nth| maps[nth].is_some()).map(offset).collect();
    Launch { maps, ..launch }
}
