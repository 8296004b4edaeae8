//! The definition of a column matrix, for the references.

use ndarray::indices;

use super::{Columns, Sweep, Window};
use crate::base::Result;

/// Which entry of a column matrix touches which pixel, to check single elements of large results.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct ColumnMap {
    image: Vec<usize>,
    sweeps: Vec<Sweep>,
    order: Columns,
    taps: usize,
    windows: usize,
}

impl ColumnMap {
    /// For an image of that shape.
    pub fn new(window: &Window, image: &[usize]) -> Result<Self> {
        window.columns_shape(image)?;
        let sweeps = window.sweeps(image)?;
        let taps = sweeps.iter().map(|sweep| sweep.filter).product();
        let windows = sweeps.iter().map(|sweep| sweep.windows).product();
        Ok(Self { image: image.into(), sweeps, order: window.columns, taps, windows })
    }

    /// The pixel that `entry` touches, unless it is in the padding.
    pub fn pixel(&self, entry: &[usize]) -> Option<Vec<usize>> {
        let (taps, windows, channels) = (self.taps, self.windows, self.image[1]);
        let (n, c, mut tap, mut window) = match self.order {
            Columns::Neb => (entry[0], entry[1] / taps, entry[1] % taps, entry[2]),
            Columns::Eb => {
                (entry[1] / windows, entry[0] / taps, entry[0] % taps, entry[1] % windows)
            }
            Columns::Be => {
                (entry[0] / windows, entry[1] % channels, entry[1] / channels, entry[0] % windows)
            }
        };
        let mut pixel = vec![n, c];
        for (sweep, &size) in self.sweeps.iter().zip(&self.image[2..]).rev() {
            let padded =
                window % sweep.windows * sweep.stride + tap % sweep.filter * sweep.dilation;
            pixel.insert(2, padded.checked_sub(sweep.pad).filter(|&at| at < size)?);
            (tap, window) = (tap / sweep.filter, window / sweep.windows);
        }
        Some(pixel)
    }

    /// Calls `visit` with each entry that touches `pixel`.
    pub fn entries(&self, pixel: &[usize], mut visit: impl FnMut(&[usize])) {
        let along = |(sweep, &at): (&Sweep, &usize)| -> Vec<_> {
            let pair = |tap| {
                let start = (at + sweep.pad).checked_sub(tap * sweep.dilation)?;
                let window = start / sweep.stride;
                (start % sweep.stride == 0 && window < sweep.windows).then_some((tap, window))
            };
            (0..sweep.filter).filter_map(pair).collect()
        };
        let pairs: Vec<_> = self.sweeps.iter().zip(&pixel[2..]).map(along).collect();
        let (n, c) = (pixel[0], pixel[1]);
        for choice in indices(pairs.iter().map(Vec::len).collect::<Vec<_>>()) {
            let (mut tap, mut window) = (0, 0);
            for (axis, sweep) in self.sweeps.iter().enumerate() {
                let (y, o) = pairs[axis][choice[axis]];
                (tap, window) = (tap * sweep.filter + y, window * sweep.windows + o);
            }
            match self.order {
                Columns::Neb => visit(&[n, c * self.taps + tap, window]),
                Columns::Eb => visit(&[c * self.taps + tap, n * self.windows + window]),
                Columns::Be => visit(&[n * self.windows + window, tap * self.image[1] + c]),
            }
        }
    }
}
