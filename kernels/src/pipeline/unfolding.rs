//! An operand that is the column matrix of a channels-last image, which TMA loads in im2col mode.

use core::array::from_fn;
use core::ops::Range;

use crate::layout::{Divisor, I32, Index, Radix, Slide};

/// How to find the pixels of a column matrix whose axes are `[entry, window, tap, image, group]`. The
/// entries are the channels of one tap, or of one after another.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Unfolding {
    /// The spatial axes of its tensor map, or 0 if no operand is unfolded.
    pub spatial_axes: u32,
    /// 0 for A, and 1 for B.
    pub operand: u32,
    /// The entries of a tap, in whole swizzle atoms.
    pub entries: Divisor<I32>,
    /// The K of a tap. An operand that is not unfolded has a matrix for each tap.
    pub k_of_tap: Divisor<I32>,
    /// How far apart those are in its map's first batch axis, for `[z, y, x]`.
    pub tap_strides: [I32; 3],
    /// 1 if the output's map is in im2col mode too, and has a pixel for each window. Otherwise 0.
    pub scatters: u32,
    /// `[image, z, y, x]`.
    pub windows: Radix<I32, 4>,
    /// `[z, y, x]`.
    pub taps: Radix<I32, 3>,
    /// The channels of a group.
    pub channels: I32,
    /// The window, with x first. Taps that run backwards have a negative dilation.
    pub slides: [Slide<I32>; 3],
    /// The offsets of tap 0.
    pub first_tap: [I32; 3],
}

impl Unfolding {
    /// The range of K of the tap that has `k`, and where that tap's matrix is.
    #[inline]
    pub fn tap_at(&self, k: I32) -> (Range<I32>, I32) {
        let (nth, past) = self.k_of_tap.divide(k);
        let ([z, y, x], [deep, down, across]) = (self.taps.split(nth), self.tap_strides);
        (k - past..k - past + self.k_of_tap.get(), z * deep + y * down + x * across)
    }

    /// The corner and the offsets of the box that starts at that entry.
    #[inline]
    pub fn locate(&self, [entry, window, tap, image, group]: [i32; 5]) -> ([i32; 5], [u16; 3]) {
        let windows = self.windows.split(I32::of(window.into()));
        let (later, channel) = self.entries.divide(I32::of(entry.into()));
        // A tile may overhang the last tap.
        let taps = self.taps.split((later + I32::of(tap.into())).min(self.taps.total() - I32::ONE));
        let [x, y, z] =
            from_fn(|i| (windows[3 - i] * self.slides[i].stride - self.slides[i].pad).0);
        let offset = |i: usize| self.first_tap[i] + taps[2 - i] * self.slides[i].dilation;
        let corner = [channel.0 + group * self.channels.0, x, y, z, windows[0].0 + image];
        (corner, from_fn(|i| offset(i).get() as u16))
    }
}
