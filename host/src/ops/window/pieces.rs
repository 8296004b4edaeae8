//! Cutting an image and its columns into pieces that are small enough for 32-bit offsets.

use super::geometry::{Geometry, Side, fits_32_bits};
use crate::ops::axes::about_half;
use crate::plan::search::{INDEX_32_LIMIT, TOO_LARGE};
use crate::plan::{Binding, Candidate, Index, Refusal};

impl<const R: usize> Side<R> {
    fn fits_32_bits(&self) -> bool {
        let reach: i64 = self.axes.iter().map(|(length, stride)| (length - 1) * stride.abs()).sum();
        self.len().max(reach + 1) <= INDEX_32_LIMIT
    }

    /// Keeps `length` of an axis from `start` on, and gives the elements that it has moved by.
    fn narrow(&mut self, axis: usize, start: i64, length: i64) -> i64 {
        let moved = start * self.axes[axis].1;
        self.axes[axis].0 = length;
        self.alignment = 1 << (self.alignment as i64 | moved).trailing_zeros();
        moved
    }
}

impl Geometry {
    /// The launches of `candidate` for all of it. If the index type needs that, and a few are enough,
    /// it is cut into pieces with some of the images and channels. `bytes` are the sizes of an element
    /// of each operand, of which the columns are number `columns`.
    pub fn in_pieces<I: Index>(
        &self,
        (bytes, columns): ([usize; 2], usize),
        candidate: impl Fn(&Self) -> Result<Candidate, Refusal>,
    ) -> Result<Candidate, Refusal> {
        if I::BITS == 64 || self.fits_32_bits {
            return candidate(self);
        }
        let mut whole = Candidate::new(0.0, []);
        for (piece, mut offsets) in self.pieces().ok_or(TOO_LARGE)? {
            offsets.swap(1, columns);
            let Candidate { cost, launches } = candidate(&piece)?;
            let moved = move |outer: &Binding<'_>| {
                let address =
                    |nth| outer.address(nth).wrapping_add_signed(offsets[nth] * bytes[nth] as i64);
                ([0, 1].map(address).into_iter().collect(), outer.workspace, ())
            };
            whole.launches.extend(launches.into_iter().map(|launch| launch.rebound(moved)));
            whole.cost = whole.cost.max(cost);
        }
        Ok(whole)
    }

    /// Each fits 32 bits, and comes with the elements before it in the image and in the columns.
    pub fn pieces(&self) -> Option<Vec<(Self, [i64; 2])>> {
        const MOST: usize = 64;
        let (mut done, mut pending) = (Vec::new(), vec![(*self, [0; 2])]);
        while let Some((piece @ Self { image, columns, .. }, offsets)) = pending.pop() {
            if image.fits_32_bits() && columns.fits_32_bits() && fits_32_bits([], &self.sweeps) {
                done.push((piece, offsets));
                continue;
            }
            let reach = |&axis: &usize| {
                let ((length, pixels), (_, entries)) = (image.axes[axis], columns.axes[axis]);
                (length - 1) * pixels.abs().max(entries.abs())
            };
            let axis = (0..2).max_by_key(reach).expect("there are two");
            let length = Some(image.axes[axis].0)
                .filter(|&it| it > 1 && done.len() + pending.len() < MOST)?;
            let half = about_half(length);
            for (start, length) in [(half, length - half), (0, half)] {
                let mut part = piece;
                let moved = [
                    part.image.narrow(axis, start, length),
                    part.columns.narrow(axis, start, length),
                ];
                pending.push((part, [0, 1].map(|nth| offsets[nth] + moved[nth])));
            }
        }
        Some(done)
    }
}
