//! The one form that every pass takes for the kernels.
//!
//! In each group, `output[row, channel]` is the sum over the depth of `image[row, depth]` times
//! `filter[channel, depth]`. Rows and depths both move over the image. In a forward pass they are
//! windows and taps, and in a gradient of the weights they are taps and windows.

use std::array::from_fn;

use arrayvec::ArrayVec;
use tilekit_kernels::layout::Strided;

use crate::fields::Index;
use crate::ops::gemm::product::{Matrix, Product};
use crate::ops::gemm::size::Size;
use crate::ops::{tiles, vectorises};
use crate::{DType, TensorDesc};

/// The numbers of its tensors. The bias and the residual follow.
pub const IMAGE: usize = 0;
pub const FILTER: usize = 1;
pub const OUTPUT: usize = 2;

/// Each phase is a launch.
const MOST_PHASES: i64 = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub length: i64,
    /// In each tensor. Those of an axis of length 1 are 0.
    pub strides: [i64; 5],
    /// In pixels, along each spatial axis of the image.
    pub moves: [i64; 3],
}

impl Axis {
    pub const ONE: Self = Self { length: 1, strides: [0; 5], moves: [0; 3] };

    /// Moving by `pixels` along a spatial axis whose stride is `stride`.
    pub fn moving(mut self, axis: usize, pixels: i64, stride: i64) -> Self {
        self.moves[axis] = if self.length > 1 { pixels } else { 0 };
        // This overflows only for a step that leaves the image.
        self.strides[IMAGE] = self.moves[axis].wrapping_mul(stride);
        self
    }

    /// Every `step`th of it from `first` on, which is on it unless it is its end.
    fn sampled(self, first: i64, step: i64) -> Self {
        let length = tiles(self.length - first, step as usize);
        let strides =
            self.strides.map(|stride| if length > 1 { stride.wrapping_mul(step) } else { 0 });
        Self { length, strides, ..self }
    }
}

pub fn volume(axes: &[Axis]) -> i64 {
    axes.iter().map(|axis| axis.length).product()
}

/// `axes`, the last fastest, as the fewest that reach the same elements of `tensors`. Those of
/// length 1 come first, to make up `N`.
pub fn coalesced<const N: usize>(axes: &[Axis], tensors: &[usize]) -> Option<[Axis; N]> {
    let mut kept = ArrayVec::<Axis, 6>::new();
    for slow in axes.iter().rev().filter(|axis| axis.length != 1) {
        let nests = |fast: &&mut Axis| {
            tensors
                .iter()
                .all(|&t| fast.strides[t].checked_mul(fast.length) == Some(slow.strides[t]))
        };
        match kept.last_mut().filter(nests) {
            Some(fast) => fast.length *= slow.length,
            None => kept.push(*slow),
        }
    }
    (kept.len() <= N).then(|| from_fn(|nth| *kept.get(N - 1 - nth).unwrap_or(&Axis::ONE)))
}

/// Where a tensor's first element is.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// Its place in a binding.
    pub operand: usize,
    /// These two are in bytes.
    pub start: i64,
    pub alignment: usize,
    pub element_bytes: usize,
}

impl Placement {
    pub fn of(desc: &TensorDesc, operand: usize) -> Self {
        Self { operand, start: 0, alignment: desc.alignment(), element_bytes: desc.dtype().bytes() }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Correlation {
    pub dtype: DType,
    pub groups: Axis,
    pub channels: Axis,
    /// In both, one axis and then one for each spatial axis.
    pub rows: [Axis; 4],
    pub depths: [Axis; 4],
    /// The (length, stride) of the image's spatial axes.
    pub pixels: [(i64, i64); 3],
    /// How far before the image the first row and depth are.
    pub pads: [i64; 3],
    /// How far apart the image's pixels count as being.
    pub spreads: [i64; 3],
    pub tensors: [Option<Placement>; 5],
}

impl Correlation {
    pub fn placement(&self, tensor: usize) -> Placement {
        self.tensors[tensor].expect("only addends are optional")
    }

    /// Starts a tensor `elements` further on.
    pub fn advance(&mut self, tensor: usize, elements: i64) {
        if let Some(placement) = &mut self.tensors[tensor] {
            let bytes = elements * placement.element_bytes as i64;
            placement.start += bytes;
            placement.alignment = 1 << (placement.alignment as i64 | bytes).trailing_zeros();
        }
    }

    /// With the image as the left factor.
    pub fn size(&self) -> Size {
        let (rows, depth) = ([volume(&self.rows), self.channels.length], volume(&self.depths));
        let planes = self.rows[0].length as f64 * self.depths[0].length as f64;
        let image = self.pixels.iter().fold(planes, |all, &(length, _)| all * length as f64);
        let read = image.min(rows[0] as f64 * depth as f64) + rows[1] as f64 * depth as f64;
        let groups = self.groups.length;
        Size { dtype: self.dtype, batch: [1, groups, 1], rows, depth, read: read * groups as f64 }
    }

    /// The image's own spatial axes.
    pub fn pixel_axes(&self) -> [Axis; 3] {
        self.pixels.map(|(length, stride)| Axis {
            length,
            strides: [stride, 0, 0, 0, 0],
            moves: [0; 3],
        })
    }

    /// The last coordinate that is read along each spatial axis.
    pub fn lasts(&self) -> [i64; 3] {
        let travel = |axis: Axis, i: usize| (axis.length - 1).max(0) * axis.moves[i];
        from_fn(|i| travel(self.rows[1 + i], i) + travel(self.depths[1 + i], i) - self.pads[i])
    }

    /// Whether the image's channels are closer in memory than its pixels.
    pub fn is_channels_last(&self) -> bool {
        let closest = |axes: &[(i64, i64)]| {
            axes.iter()
                .filter(|axis| axis.1 != 0)
                .map(|axis| axis.1.abs())
                .min()
                .unwrap_or(i64::MAX)
        };
        let others = [self.groups, self.rows[0], self.depths[0]];
        closest(&others.map(|axis| (axis.length, axis.strides[IMAGE]))) < closest(&self.pixels)
    }

    /// The rows or the depths in the order of the image's memory, from the slowest to the fastest.
    pub fn order(&self, axes: &[Axis; 4]) -> [usize; 4] {
        let stride = |nth: usize| match axes[nth] {
            Axis { length: 1, .. } => i64::MAX,
            Axis { moves: [0, 0, 0], strides, .. } => strides[IMAGE].abs(),
            _ => self.pixels[nth - 1].1.abs(),
        };
        let mut order = [0, 1, 2, 3];
        order.sort_by_key(|&nth| -stride(nth));
        order
    }

    /// The rows and the depths, each in that order.
    pub fn merged(&self) -> [[Axis; 4]; 2] {
        [self.rows, self.depths].map(|axes| self.order(&axes).map(|nth| axes[nth]))
    }

    /// Whether vectors of `width` can run along `along` of a tensor, the last axis fastest,
    /// wherever `across` puts them.
    pub fn vectorises<'a>(
        &self,
        tensor: usize,
        along: &[Axis],
        across: impl IntoIterator<Item = &'a Axis>,
        width: usize,
    ) -> bool {
        let Placement { alignment, element_bytes, .. } = self.placement(tensor);
        let along = along.iter().rev().map(|axis| (axis.length, axis.strides[tensor]));
        vectorises(along, width, alignment / element_bytes)
            && across.into_iter().all(|axis| axis.strides[tensor] % width as i64 == 0)
    }

    /// The same work as correlations whose images are not spread, unless they would be too many.
    /// Each has the outputs at one remainder of the spread, and only the taps that meet a pixel.
    pub fn phases(&self) -> Option<Vec<Self>> {
        let counts: [_; 3] = from_fn(|i| self.spreads[i].min(self.rows[1 + i].length));
        let split = |all: Vec<Self>, i: usize| {
            all.iter()
                .flat_map(|one| (0..counts[i]).map(move |first| one.phase(i, first)))
                .collect()
        };
        (counts.iter().product::<i64>() <= MOST_PHASES).then(|| (0..3).fold(vec![*self], split))
    }

    fn phase(mut self, i: usize, first_row: i64) -> Self {
        let (spread, rows, taps) = (self.spreads[i], self.rows[1 + i], self.depths[1 + i]);
        if spread == 1 {
            return self;
        }
        let at = |tap: i64| first_row + tap * taps.moves[i] - self.pads[i];
        let mut meeting = (0..taps.length).filter(|&tap| at(tap) % spread == 0);
        let first = meeting.next().unwrap_or(taps.length);
        let step = meeting.next().map_or(taps.length, |second| second - first);

        let stride = self.pixels[i].1;
        self.rows[1 + i] = rows.sampled(first_row, spread).moving(i, 1, stride);
        self.depths[1 + i] =
            taps.sampled(first, step).moving(i, step * taps.moves[i] / spread, stride);
        (self.pads[i], self.spreads[i]) = (-at(first) / spread, 1);
        self.advance(FILTER, first * taps.strides[FILTER]);
        (OUTPUT..5).for_each(|tensor| self.advance(tensor, first_row * rows.strides[tensor]));
        self
    }

    /// One tensor as a batch of matrices, from where it starts.
    pub fn matrix(&self, tensor: usize, batch: [Axis; 3], axes: [Axis; 2]) -> Option<Matrix> {
        let Placement { operand, alignment, element_bytes, .. } = self.tensors[tensor]?;
        Some(Matrix {
            operand,
            batch_strides: batch.map(|axis| axis.strides[tensor]),
            lengths: axes.map(|axis| axis.length),
            strides: axes.map(|axis| axis.strides[tensor]),
            alignment,
            element_bytes,
        })
    }

    /// As a plain product, if nothing is in the padding and the axes merge, as with 1x1 filters.
    pub fn as_product(&self) -> Option<Product> {
        let is_inside = |i: usize| self.pads[i] == 0 && self.lasts()[i] < self.pixels[i].0;
        let is_moved = self.tensors.iter().flatten().any(|placement| placement.start != 0);
        if !(0..3).all(is_inside) || self.spreads != [1; 3] || is_moved {
            return None;
        }
        let ([rows, depths], all) = (self.merged(), [0, 1, 2, 3, 4]);
        let ([outer, inner, row], [depth]) = (coalesced(&rows, &all)?, coalesced(&depths, &all)?);
        let batch = [self.groups, outer, inner];
        let result = |tensor| self.matrix(tensor, batch, [row, self.channels]);
        let product = Product {
            dtype: self.dtype,
            batch: batch.map(|axis| axis.length),
            factors: [
                self.matrix(IMAGE, batch, [row, depth])?,
                self.matrix(FILTER, batch, [self.channels, depth])?,
            ],
            output: result(OUTPUT)?,
            addends: [result(OUTPUT + 1), result(OUTPUT + 2)],
        };
        Some(product.simplified())
    }
}

/// How many stretches of `bytes`, a power of two, the first `count` elements along `axes` touch in a
/// tensor. The last axis is the fastest, and `count` is at most 32.
pub fn stretches(
    axes: &[Axis],
    tensor: usize,
    count: i64,
    element_bytes: usize,
    bytes: i64,
) -> f64 {
    let (mut offsets, count, mut known) = ([0i64; 32], count as usize, 1);
    for axis in axes.iter().rev().filter(|axis| axis.length > 1) {
        let step = axis.strides[tensor].wrapping_mul(element_bytes as i64);
        let end = count.min(known * axis.length.min(32) as usize);
        for nth in known..end {
            offsets[nth] = offsets[nth - known].wrapping_add(step);
        }
        known = end;
    }
    let touched = &mut offsets[..known];
    touched.sort_unstable();
    (1 + touched.windows(2).filter(|pair| (pair[0] ^ pair[1]) & -bytes != 0).count()) as f64
}

/// A tensor's descriptor along `axes`.
pub fn strided<I: Index, const R: usize>(axes: [Axis; R], tensor: usize) -> Strided<I, R> {
    Strided::new(axes.map(|axis| axis.length), axes.map(|axis| axis.strides[tensor]))
}
