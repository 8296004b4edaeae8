//! The threadwise direct convolution.

use super::{Walk, load};
use crate::arch::Gpu;
use crate::element::{Element, Float, Real};
use crate::layout::Index;
use crate::view::Source;

/// The most weights, and the most elements of a row of the input, that a thread holds.
const MOST_WEIGHTS: usize = 128;
const MOST_IN_A_ROW: usize = 64;

/// A small tile of a convolution's output, and the taps that are added to it at once.
///
/// Each tensor is `[channel, y, x, group]`. Along both spatial axes, output `o` and tap `t` meet
/// the input at `o * stride + t * dilation`.
#[derive(Clone, Copy, Debug)]
pub struct Stencil {
    /// The output's lengths. Its channels share the input, and its groups share nothing.
    pub tile: [usize; 4],
    /// Taps along y and x.
    pub taps: [usize; 2],
    /// From one output to the next.
    pub stride: usize,
    /// From one tap to the next.
    pub dilation: usize,
    /// Inputs along x before the first that is used, so that vectors can start aligned.
    pub lead: usize,
    /// How the input is read.
    pub input: Walk<4>,
    /// How the weights are read.
    pub weights: Walk<4>,
}

impl Stencil {
    /// The inputs that it spans along y (0) or x (1).
    pub const fn span(&self, axis: usize) -> usize {
        (self.tile[1 + axis] - 1) * self.stride + (self.taps[axis] - 1) * self.dilation + 1
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.input.check(self.input_row());
        self.weights.check(self.filter());
        assert!(super::volume(self.filter()) <= MOST_WEIGHTS, "a thread has over 128 weights");
        assert!(
            super::volume(self.input_row()) <= MOST_IN_A_ROW,
            "an input row has over 64 elements"
        );
    }

    const fn filter(&self) -> [usize; 4] {
        [self.tile[0], self.taps[0], self.taps[1], self.tile[3]]
    }

    const fn input_row(&self) -> [usize; 4] {
        let vector = if self.input.fastest() == 2 { self.input.vector } else { 1 };
        [1, 1, (self.lead + self.span(1)).next_multiple_of(vector), self.tile[3]]
    }
}

/// Adds the products of `input` and `weights`, both from coordinate 0 on, to `acc`, which holds the
/// tile row-major. Taps for which `is_tap` is false add nothing, whatever the input holds.
///
/// Each element is read once: all the weights, and then the input a row at a time.
#[inline]
pub fn convolve<T: Float>(
    gpu: impl Gpu,
    stencil: Stencil,
    input: &impl Source<4, Element = T>,
    weights: &impl Source<4, Element = T>,
    is_tap: impl Fn([usize; 2]) -> bool,
    acc: &mut [T::Sum],
) {
    let Stencil { tile: [channels, height, width, groups], taps, stride, dilation, lead, .. } =
        stencil;
    let filter: [_; MOST_WEIGHTS] = widened(gpu, weights, 0, stencil.filter(), stencil.weights);
    for y in 0..stencil.span(0) {
        let input_row: [_; MOST_IN_A_ROW] =
            widened(gpu, input, y, stencil.input_row(), stencil.input);
        for down in 0..taps[0] {
            let row = y.wrapping_sub(down * dilation) / stride;
            if row >= height || row * stride + down * dilation != y {
                continue;
            }
            for across in 0..taps[1] {
                if !is_tap([down, across]) {
                    continue;
                }
                for i in 0..channels * width * groups {
                    let (channel, x, group) = (i / groups / width, i / groups % width, i % groups);
                    let pixel = input_row[(lead + x * stride + across * dilation) * groups + group];
                    let tap = ((channel * taps[0] + down) * taps[1] + across) * groups + group;
                    let sum = &mut acc[((channel * height + row) * width + x) * groups + group];
                    *sum = sum.plus_product(gpu, pixel, filter[tap]);
                }
            }
        }
    }
}

/// The `slice` that starts at row `y`, in the accumulator's type.
#[inline]
fn widened<S: Source<4, Element: Float>, const N: usize>(
    gpu: impl Gpu,
    source: &S,
    y: usize,
    slice: [usize; 4],
    walk: Walk<4>,
) -> [<S::Element as Float>::Sum; N] {
    let (mut narrow, mut wide) = ([S::Element::zero(); N], [Element::zero(); N]);
    load(gpu, source, [0, y, 0, 0].map(Index::count), slice, walk, &mut narrow);
    for i in 0..super::volume(slice) {
        wide[i] = narrow[i].widen(gpu);
    }
    wide
}
