//! A correlation's tensors as matrices: their descriptors, and their maps for the copy engine.

use std::array::from_fn;

use tilekit_kernels::arch::TensorMap;
use tilekit_kernels::layout::{Batched, Flattened, Frame, Merged, Shift, Unfolded};
use tilekit_kernels::view::{Awaited, View};

use super::correlation::{
    Axis, Correlation, FILTER, IMAGE, OUTPUT, Placement, coalesced, stretches, volume,
};
use crate::fields::Index;

/// How a factor is read.
#[derive(Clone, Copy)]
pub struct Reading {
    pub along_depth: bool,
    /// Those that 16 neighbouring elements touch.
    pub sectors: f64,
    /// Whether the copy engine reads it.
    pub is_mapped: bool,
    /// The rows of an average box that are out of bounds.
    pub missing: f64,
}

/// `units` are those of the image's frame.
pub fn merged<I: Index>(axes: [Axis; 4], tensor: usize, units: [i64; 3]) -> Merged<I> {
    let step = |axis: Axis| Shift {
        offset: I::of(axis.strides[tensor]),
        pixel: I::of(dot(axis.moves, units)),
    };
    Merged::new(axes.map(|axis| axis.length), axes.map(step))
}

pub fn flattened<I: Index>(
    [rows, columns]: [[Axis; 4]; 2],
    tensor: usize,
    units: [i64; 3],
) -> Flattened<Merged<I>> {
    Flattened(merged(rows, tensor, units), merged(columns, tensor, units))
}

fn dot(a: [i64; 3], b: [i64; 3]) -> i64 {
    (0..3).fold(0, |sum: i64, i| sum.wrapping_add(a[i].wrapping_mul(b[i])))
}

impl Correlation {
    /// `[row, depth]` of the image or the filter.
    fn factor_axes(&self, tensor: usize) -> [[Axis; 4]; 2] {
        let [rows, depths] = self.merged();
        [
            if tensor == IMAGE { rows } else { [Axis::ONE, Axis::ONE, Axis::ONE, self.channels] },
            depths,
        ]
    }

    pub fn lines_and_positions(&self, is_turned: bool) -> [[Axis; 4]; 2] {
        let [rows, channels] = [IMAGE, FILTER].map(|tensor| self.factor_axes(tensor)[0]);
        if is_turned { [channels, rows] } else { [rows, channels] }
    }

    /// If the filter is a plain matrix: the map by which the copy engine reads it in slabs of
    /// `rows`, and whether it lies along the depth.
    pub fn filter_map(&self, rows: usize) -> Option<(TensorMap, bool)> {
        let [depth] = coalesced(&self.factor_axes(FILTER)[1], &[FILTER])?;
        let batch = [Axis::ONE, self.groups, Axis::ONE];
        let matrix = self.matrix(FILTER, batch, [self.channels, depth])?;
        let along_depth = !matrix.is_column_major();
        let map = matrix.slab_map(batch.map(|axis| axis.length), rows, along_depth, 1)?;
        Some((TensorMap { address: self.placement(FILTER).start as u64, ..map }, along_depth))
    }

    /// The best reading of a factor by threads, in vectors of that width.
    pub fn gathered(&self, tensor: usize, vector: usize) -> Result<Reading, &'static str> {
        let axes = self.factor_axes(tensor);
        let fits = |&axis: &usize| {
            let (along, fastest) = (&axes[axis], axes[axis][3]);
            let across = axes[1 - axis].iter().chain([&self.groups]);
            // A vector of the image stays within one pixel.
            let is_whole = || {
                tensor != IMAGE
                    || (fastest.moves == [0; 3]
                        && fastest.length % vector as i64 == 0
                        && self.pixels.iter().all(|(_, stride)| stride % vector as i64 == 0))
            };
            vector == 1
                || volume(&axes[1]) == 0
                || (is_whole() && self.vectorises(tensor, along, across, vector))
        };
        let sectors = |axis: usize| {
            let count = volume(&axes[axis]).clamp(1, 16);
            stretches(&axes[axis], tensor, count, self.dtype.bytes(), 32) * 16.0 / count as f64
        };
        let ways = [1, 0].into_iter().filter(fits).map(|axis| Reading {
            along_depth: axis == 1,
            sectors: sectors(axis),
            is_mapped: false,
            missing: 0.0,
        });
        ways.min_by(|a, b| a.sectors.total_cmp(&b.sectors))
            .ok_or("its vectors need channels that are contiguous and aligned, in whole vectors")
    }

    pub fn unfolded<I: Index>(
        &self,
        tensor: usize,
    ) -> Result<View<(), Awaited, Batched<Unfolded<I>>>, &'static str> {
        let (sizes, lasts) = (self.pixels.map(|(length, _)| length), self.lasts());
        let reaches = from_fn(|i| sizes[i].max(self.pads[i].abs() + 1).max(lasts[i] + 1));
        let frame =
            if tensor == IMAGE { Frame::new(sizes, reaches) } else { Frame::new([1; 3], [1; 3]) };
        let (frame, units) = frame.ok_or("the image's coordinates need more than 30 bits")?;
        let strides = self.pixels.map(|(_, stride)| if tensor == IMAGE { stride } else { 0 });
        let [offset, pixel] = [strides, units].map(|steps| -I::of(dot(self.pads, steps)));
        let matrix = flattened(self.factor_axes(tensor), tensor, units);
        let Placement { start, element_bytes, .. } = self.placement(tensor);
        Ok(View::new(
            start,
            Batched {
                strides: [0, self.groups.strides[tensor] * element_bytes as i64, 0, 0],
                member: Unfolded { matrix, origin: Shift { offset, pixel }, frame },
            },
        ))
    }

    /// The map that stores the output or its `splits`, if that is a plain matrix.
    pub fn outlet_map(&self, [lines, positions]: [[Axis; 4]; 2], splits: i64) -> Option<TensorMap> {
        let ([line], [position]) =
            (coalesced(&lines, &[OUTPUT])?, coalesced(&positions, &[OUTPUT])?);
        let split = Axis {
            length: splits,
            strides: [if splits > 1 { self.size().len() } else { 0 }; 5],
            moves: [0; 3],
        };
        let (batch, start) = ([Axis::ONE, self.groups, split], self.placement(OUTPUT).start);
        let map = self
            .matrix(OUTPUT, batch, [line, position])?
            .outlet_map(batch.map(|axis| axis.length))?;
        Some(TensorMap { address: start as u64, ..map })
    }
}
