//! The one form that every pass takes for the kernels.
//!
//! In each group, `output[row, channel]` is the sum over K of `image[row, k]` times
//! `filter[channel, k]`. Rows and K both move over the image. In a forward pass they are windows and
//! taps, and in a gradient of the weights they are taps and windows.

use std::array::from_fn;

use tilekit_kernels::layout::{Slide, Strided};

use crate::base::DType;
use crate::ops::axes::{self, merge, vectorises, volume};
use crate::ops::cost::tiles;
use crate::ops::epilogue::Placement;
use crate::ops::gemm::product::BatchedMatrix;
use crate::ops::gemm::size::GemmSize;
use crate::plan::search::require;
use crate::plan::{Index, Refusal};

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
    pub fn sampled(self, first: i64, step: i64) -> Self {
        let length = tiles(self.length - first, step as usize);
        let strides =
            self.strides.map(|stride| if length > 1 { stride.wrapping_mul(step) } else { 0 });
        Self { length, strides, ..self }
    }
}

impl axes::Axis for Axis {
    fn length(&self) -> i64 {
        self.length
    }

    fn with_length(self, length: i64) -> Self {
        Self { length, ..self }
    }

    fn stride(&self, tensor: usize) -> i64 {
        self.strides[tensor]
    }
}

/// `axes`, the last fastest, as the fewest that reach the same elements of `tensors`. Those of
/// length 1 come first, to make up `N`.
pub fn coalesced<const N: usize>(axes: &[Axis], tensors: &[usize]) -> Option<[Axis; N]> {
    let kept = merge(axes.iter().rev().copied(), tensors);
    (kept.len() <= N).then(|| from_fn(|nth| *kept.get(N - 1 - nth).unwrap_or(&Axis::ONE)))
}

#[derive(Clone, Copy, Debug)]
pub struct Correlation {
    pub dtype: DType,
    pub groups: Axis,
    pub channels: Axis,
    /// In both, one axis and then one for each spatial axis.
    pub rows: [Axis; 4],
    pub k_axes: [Axis; 4],
    /// The (length, stride) of the image's spatial axes.
    pub pixels: [(i64, i64); 3],
    /// How far before the image the first row's first tap is.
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
        self.tensors[tensor].iter_mut().for_each(|placement| placement.advance(elements));
    }

    /// Beside 16 bits, the output and the addends may be f32.
    pub fn dtype_of(&self, tensor: usize) -> DType {
        if self.placement(tensor).element_bytes > self.dtype.bytes() {
            DType::F32
        } else {
            self.dtype
        }
    }

    /// Whether the output is.
    pub fn is_wide(&self) -> bool {
        self.dtype_of(OUTPUT) != self.dtype
    }

    pub fn forget_addends(&mut self) {
        self.tensors[OUTPUT + 1..].fill(None);
        for axis in self.rows.iter_mut().chain([&mut self.groups, &mut self.channels]) {
            axis.strides[OUTPUT + 1..].fill(0);
        }
    }

    /// With the image as A.
    pub fn size(&self) -> GemmSize {
        let (rows, k) = ([volume(&self.rows), self.channels.length], volume(&self.k_axes));
        let planes = self.rows[0].length as f64 * self.k_axes[0].length as f64;
        let image = self.pixels.iter().fold(planes, |all, &(length, _)| all * length as f64);
        let read = image.min(rows[0] as f64 * k as f64) + rows[1] as f64 * k as f64;
        let groups = self.groups.length;
        GemmSize { dtype: self.dtype, batch: [1, groups, 1], rows, k, read: read * groups as f64 }
    }

    /// The image's own spatial axes.
    pub fn pixel_axes(&self) -> [Axis; 3] {
        self.pixels.map(|(length, stride)| Axis {
            length,
            strides: [stride, 0, 0, 0, 0],
            moves: [0; 3],
        })
    }

    /// Whether its spatial axes move over the image's pixels. In a column matrix they only have strides.
    pub fn has_window(&self) -> bool {
        let moves =
            |axes: &[Axis; 4], i: usize| axes[1 + i].length <= 1 || axes[1 + i].moves[i] > 0;
        (0..3).all(|i| moves(&self.rows, i) && moves(&self.k_axes, i))
    }

    /// The window along each spatial axis.
    pub fn slides<I: Index>(&self) -> [Slide<I>; 3] {
        from_fn(|i| {
            let [stride, dilation] = [self.rows, self.k_axes].map(|it| I::of(it[1 + i].moves[i]));
            Slide { stride, dilation, pad: I::of(self.pads[i]) }
        })
    }

    /// The pixels from one input of a stencil to the next, along y (0) or x (1). The stencil has that
    /// many outputs and taps there, and is built for a stride of `ratio` times the dilation.
    pub fn unit(
        &self,
        axis: usize,
        [outputs, taps]: [usize; 2],
        ratio: usize,
    ) -> Result<i64, Refusal> {
        let (rows, k) = (self.rows[2 + axis], self.k_axes[2 + axis]);
        let (stride, dilation, ratio) = (rows.moves[1 + axis], k.moves[1 + axis], ratio as i64);
        let unit = if taps > 1 && k.length > 1 { dilation } else { (stride / ratio).max(1) };
        let fits = outputs == 1 || rows.length == 1 || stride == ratio * unit;
        require(fits, "it is built for another ratio of stride to dilation").map(|()| unit)
    }

    /// The last coordinate that is read along each spatial axis.
    pub fn lasts(&self) -> [i64; 3] {
        let travel = |axis: Axis, i: usize| (axis.length - 1).max(0) * axis.moves[i];
        from_fn(|i| travel(self.rows[1 + i], i) + travel(self.k_axes[1 + i], i) - self.pads[i])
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
        let others = [self.groups, self.rows[0], self.k_axes[0]];
        closest(&others.map(|axis| (axis.length, axis.strides[IMAGE]))) < closest(&self.pixels)
    }

    /// The rows or the K axes in the order of the image's memory, from the slowest to the fastest.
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

    /// The same axes, in that order.
    pub fn ordered(&self, axes: &[Axis; 4]) -> [Axis; 4] {
        let [a, b, c, d] = self.order(axes);
        [axes[a], axes[b], axes[c], axes[d]]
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

    /// The remainders of the spread that some output has, along each spatial axis.
    fn phase_counts(&self) -> [i64; 3] {
        from_fn(|i| self.spreads[i].min(self.rows[1 + i].length))
    }

    /// That of its [`phases`](Self::phases), unless they would be too many.
    pub fn phase_count(&self) -> Option<i64> {
        Some(self.phase_counts().iter().product()).filter(|&count| count <= MOST_PHASES)
    }

    /// The same work as correlations whose images are not spread, or if they would be too many, itself.
    /// Each has the outputs at one remainder of the spread, and only the taps that meet a pixel.
    pub fn phases(&self) -> Vec<Self> {
        let [_, down, across] = self.phase_counts();
        let phase = |nth: i64| {
            let mut phase = *self;
            phase.narrow(0, nth / (down * across));
            phase.narrow(1, nth / across % down);
            phase.narrow(2, nth % across);
            phase
        };
        self.phase_count().map_or_else(|| vec![*self], |count| (0..count).map(phase).collect())
    }

    /// Keeps only one phase along spatial axis `i`.
    fn narrow(&mut self, i: usize, first_row: i64) {
        let (spread, rows, taps) = (self.spreads[i], self.rows[1 + i], self.k_axes[1 + i]);
        if spread == 1 {
            return;
        }
        let at = |tap: i64| first_row + tap * taps.moves[i] - self.pads[i];
        let mut meeting = (0..taps.length).filter(|&tap| at(tap) % spread == 0);
        let first = meeting.next().unwrap_or(taps.length);
        let step = meeting.next().map_or(taps.length, |second| second - first);

        let stride = self.pixels[i].1;
        self.rows[1 + i] = rows.sampled(first_row, spread).moving(i, 1, stride);
        self.k_axes[1 + i] =
            taps.sampled(first, step).moving(i, step * taps.moves[i] / spread, stride);
        (self.pads[i], self.spreads[i]) = (-at(first) / spread, 1);
        self.advance(FILTER, first * taps.strides[FILTER]);
        (OUTPUT..5).for_each(|tensor| self.advance(tensor, first_row * rows.strides[tensor]));
    }

    /// One tensor as a batch of matrices, from where it starts.
    pub fn matrix(
        &self,
        tensor: usize,
        batch: [Axis; 3],
        axes: [Axis; 2],
    ) -> Option<BatchedMatrix> {
        Some(BatchedMatrix {
            placement: self.tensors[tensor]?,
            batch_strides: batch.map(|axis| axis.strides[tensor]),
            lengths: axes.map(|axis| axis.length),
            strides: axes.map(|axis| axis.strides[tensor]),
        })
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
