//! Cutting a correlation into pieces that are small enough for 32-bit offsets.

use super::correlation::{Axis, Correlation, FILTER, IMAGE, OUTPUT};
use crate::plan::search::INDEX_32_LIMIT;

/// Each cut halves a piece.
const MOST_CUTS: u32 = 8;

impl Correlation {
    pub fn fits_32_bits(&self) -> bool {
        let Self { groups, channels, rows: [n, z, y, x], k_axes: [c, deep, down, across], .. } =
            *self;
        let [d, h, w] = self.pixel_axes();
        let fits = |tensor: usize, axes: [Axis; 6]| {
            let reach =
                |axis: Axis| (axis.length - 1).max(0) as f64 * axis.strides[tensor].abs() as f64;
            let elements: f64 = axes.iter().map(|axis| axis.length as f64).product();
            elements.max(1.0 + axes.map(reach).iter().sum::<f64>()) <= INDEX_32_LIMIT as f64
        };
        fits(IMAGE, [groups, n, c, d, h, w])
            && fits(FILTER, [groups, channels, c, deep, down, across])
            && (OUTPUT..5).all(|tensor| fits(tensor, [groups, channels, n, z, y, x]))
    }

    /// Pieces that fit, each with some of the groups or rows, if there are such.
    pub fn pieces(&self) -> Option<Vec<Self>> {
        let mut pieces = Vec::new();
        (self.spreads == [1; 3] && self.cut(MOST_CUTS, &mut pieces)).then_some(pieces)
    }

    fn cut(&self, cuts: u32, pieces: &mut Vec<Self>) -> bool {
        if self.fits_32_bits() {
            pieces.push(*self);
            return true;
        }
        let [n, z, y, x] = self.rows;
        let reach = |axis: &Axis| {
            let stride = axis.strides.iter().map(|stride| stride.unsigned_abs()).max().unwrap_or(0);
            (axis.length as u64 - 1).saturating_mul(stride)
        };
        let axes = [n, z, y, x, self.groups].into_iter().enumerate();
        let (nth, Axis { length, .. }) =
            axes.max_by_key(|(_, axis)| reach(axis)).expect("there are five");
        let halves = [(0, length / 2), (length / 2, length - length / 2)];
        cuts > 0
            && length > 1
            && halves.into_iter().all(|half| self.piece(nth, half).cut(cuts - 1, pieces))
    }

    /// With `length` of the `nth` axis of the rows from `first` on, or past those, of the groups.
    fn piece(mut self, nth: usize, (first, length): (i64, i64)) -> Self {
        let axis = self.rows.get_mut(nth).unwrap_or(&mut self.groups);
        let Axis { strides, moves, .. } = *axis;
        *axis = if length > 1 { Axis { length, ..*axis } } else { Axis::ONE };
        (FILTER..5).for_each(|tensor| self.advance(tensor, first * strides[tensor]));
        let Some(i) = nth.checked_sub(1).filter(|&i| i < 3) else {
            self.advance(IMAGE, first * strides[IMAGE]);
            return self;
        };
        // The image keeps the pixels that these rows reach.
        self.pads[i] -= first * moves[i];
        let (pixels, stride) = self.pixels[i];
        let start = (-self.pads[i]).clamp(0, pixels);
        self.pixels[i].0 = (self.lasts()[i] + 1).clamp(start, pixels) - start;
        self.pads[i] += start;
        self.advance(IMAGE, start * stride);
        self
    }
}
