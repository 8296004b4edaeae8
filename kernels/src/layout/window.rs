//! A sliding window, in both directions: from a tap to its pixel, and from a pixel to its taps.

use super::{Descriptor, Divisor, Index, Place, Strided, along};

/// How the window moves along one spatial axis: tap `y` of window `o` touches
/// `o * stride + y * dilation - pad`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Slide<I> {
    /// From one window to the next.
    pub stride: I,
    /// From one tap to the next.
    pub dilation: I,
    /// Before the first pixel.
    pub pad: I,
}

/// Shows an image `[N, C, D, H, W]` as its column entries `[N, C, Z, Y, X, OD, OH, OW]`: three
/// taps, then three windows. Entries in the padding are out of bounds.
#[inline]
pub fn unfold<I: Index>(
    image: impl Descriptor<5, Index = I>,
    [d, h, w]: [Slide<I>; 3],
) -> impl Descriptor<8, Index = I> {
    image.pad([I::ZERO, I::ZERO, d.pad, h.pad, w.pad]).embed(
        [I::ZERO; 5],
        [
            along(0, I::ONE),
            along(1, I::ONE),
            along(2, d.dilation),
            along(3, h.dilation),
            along(4, w.dilation),
            along(2, d.stride),
            along(3, h.stride),
            along(4, w.stride),
        ],
    )
}

/// The inverse of a [`Slide`]: from a pixel to the column entries that touch it, along one axis.
/// Those (tap, window) pairs are evenly spaced, each some taps on and some windows back from the
/// last.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Cover<I> {
    /// `[tap, window]` in the columns.
    entries: Strided<I, 2>,
    stride: Divisor<I>,
    pad: I,
    /// The dilation, as whole strides and the rest.
    dilation: [I; 2],
    /// From one pair to the next, as a coordinate and as an offset.
    step: [I; 2],
    step_offset: I,
    /// The most pairs that any pixel has.
    pub most_pairs: I,
}

impl<I: Index> Cover<I> {
    /// For `entries`, which is `[tap, window]`, and a positive stride and dilation.
    pub fn new(entries: Strided<I, 2>, slide: Slide<I>) -> Self {
        let (filter, stride, dilation) =
            (entries.lengths[0].get(), slide.stride.get(), slide.dilation.get());
        let (mut common, mut rest) = (stride, dilation);
        while rest != 0 {
            (common, rest) = (rest, common % rest);
        }
        let taps = (stride / common).min(filter);
        let step = [taps, -dilation / common].map(I::of);
        Self {
            entries,
            stride: Divisor::new(stride),
            pad: slide.pad,
            dilation: [dilation / stride, dilation % stride].map(I::of),
            step,
            step_offset: entries.place(step).offset,
            most_pairs: I::of((filter - 1) / taps + 1),
        }
    }

    /// The entries that touch `pixel`.
    #[inline]
    pub fn pairs(&self, pixel: I) -> Pairs<'_, I> {
        let (mut window, mut phase) = self.stride.divide(pixel + self.pad);
        let mut tap = phase;
        // Only a window that is both strided and dilated has to search for its first tap.
        if self.dilation[0] != I::ZERO || self.dilation[1] != I::ONE {
            tap = I::ZERO;
            while phase != I::ZERO && tap < self.step[0] {
                (tap, window, phase) =
                    (tap + I::ONE, window - self.dilation[0], phase - self.dilation[1]);
                if phase < I::ZERO {
                    (window, phase) = (window - I::ONE, phase + self.stride.get());
                }
            }
            if phase != I::ZERO {
                tap = self.entries.lengths[0];
            }
        }
        let first = [tap, window];
        Pairs { cover: self, first, offset: self.entries.place(first).offset }
    }
}

/// See [`Cover::pairs`]. Near an edge of the image, some of the pairs are out of bounds.
#[derive(Clone, Copy)]
pub struct Pairs<'a, I> {
    cover: &'a Cover<I>,
    first: [I; 2],
    offset: I,
}

impl<I: Index> Descriptor<1> for Pairs<'_, I> {
    type Index = I;

    #[inline]
    fn place(&self, [nth]: [I; 1]) -> Place<I> {
        let Cover { entries, step, step_offset, .. } = *self.cover;
        let pair = [self.first[0] + nth * step[0], self.first[1] + nth * step[1]];
        Place { offset: self.offset + nth * step_offset, inside: entries.place(pair).inside }
    }
}
