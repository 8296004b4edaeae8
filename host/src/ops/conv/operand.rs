//! A correlation's tensors as matrices: their descriptors, and their maps for TMA.

use std::array::from_fn;

use tilekit_kernels::arch::TensorMap;
use tilekit_kernels::layout::{Batched, Flattened, Frame, Merged, Shift, Unfolded};
use tilekit_kernels::view::{Awaited, View};

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT, coalesced, stretches};
use crate::ops::axes::volume;
use crate::plan::{Index, Refusal};

/// How an operand is read.
#[derive(Clone, Copy)]
pub struct Loading {
    pub k_major: bool,
    /// Those that 16 neighbouring elements touch.
    pub sectors: f64,
    /// Whether TMA reads it.
    pub uses_tma: bool,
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
    /// The rows of the image or the filter.
    fn operand_rows(&self, tensor: usize) -> [Axis; 4] {
        match tensor {
            IMAGE => self.ordered(&self.rows),
            _ => [Axis::ONE, Axis::ONE, Axis::ONE, self.channels],
        }
    }

    /// Its `[row, k]`.
    fn operand_axes(&self, tensor: usize) -> [[Axis; 4]; 2] {
        [self.operand_rows(tensor), self.ordered(&self.k_axes)]
    }

    pub fn rows_and_columns(&self, is_transposed: bool) -> [[Axis; 4]; 2] {
        let [rows, columns] = if is_transposed { [FILTER, IMAGE] } else { [IMAGE, FILTER] };
        [self.operand_rows(rows), self.operand_rows(columns)]
    }

    /// If the filter is a plain matrix: the map by which TMA reads it in K tiles of
    /// `rows`, and whether it is K-major.
    pub fn filter_map(&self, rows: usize) -> Option<(TensorMap, bool)> {
        let [k] = coalesced(&self.ordered(&self.k_axes), &[FILTER])?;
        let batch = [Axis::ONE, self.groups, Axis::ONE];
        let matrix = self.matrix(FILTER, batch, [self.channels, k])?;
        let k_major = !matrix.is_column_major();
        Some((matrix.k_tile_map(batch.map(|axis| axis.length), rows, k_major, 1)?, k_major))
    }

    /// The best loading of an operand by threads, in vectors of that width.
    pub fn gathered(&self, tensor: usize, vector: usize) -> Result<Loading, Refusal> {
        let axes = self.operand_axes(tensor);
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
        let choices = [1, 0].into_iter().filter(fits).map(|axis| Loading {
            k_major: axis == 1,
            sectors: sectors(axis),
            uses_tma: false,
            missing: 0.0,
        });
        choices
            .min_by(|a, b| a.sectors.total_cmp(&b.sectors))
            .ok_or("its vectors need channels that are contiguous and aligned, in whole vectors")
    }

    pub fn unfolded<I: Index>(
        &self,
        tensor: usize,
    ) -> Result<View<(), Awaited, Batched<Unfolded<I>>>, Refusal> {
        // An axis that no window leaves needs no test of its bounds.
        let (is_tested, lasts) = (|i: usize| tensor == IMAGE && !self.is_inside(i), self.lasts());
        let sizes = from_fn(|i| if is_tested(i) { self.pixels[i].0 } else { 1 });
        let reach = |i: usize| sizes[i].max(self.pads[i].abs() + 1).max(lasts[i] + 1);
        let frame = Frame::new(sizes, from_fn(|i| if is_tested(i) { reach(i) } else { 1 }));
        let (frame, units) = frame.ok_or("the image's coordinates need more than 30 bits")?;
        let strides = self.pixels.map(|(_, stride)| if tensor == IMAGE { stride } else { 0 });
        let [offset, pixel] = [strides, units].map(|steps| -I::of(dot(self.pads, steps)));
        let matrix = flattened(self.operand_axes(tensor), tensor, units);
        let member = Unfolded { matrix, origin: Shift { offset, pixel }, frame };
        Ok(self.placement(tensor).view([0, self.groups.strides[tensor], 0, 0], member))
    }

    /// The map that stores the output or its `splits`, if that is a plain matrix.
    pub fn store_map(&self, [rows, columns]: [[Axis; 4]; 2], splits: i64) -> Option<TensorMap> {
        let ([row], [column]) = (coalesced(&rows, &[OUTPUT])?, coalesced(&columns, &[OUTPUT])?);
        let split = Axis {
            length: splits,
            strides: [if splits > 1 { self.size().len() } else { 0 }; 5],
            moves: [0; 3],
        };
        let batch = [Axis::ONE, self.groups, split];
        self.matrix(OUTPUT, batch, [row, column])?.store_map(batch.map(|axis| axis.length))
    }
}
