//! The sliding window, and the shape of its columns.

pub mod column_map;
pub mod geometry;
mod pieces;

use std::ops::Range;

use crate::base::SIZE_LIMIT;
use crate::base::{Error, Result};
use crate::plan::Key;

/// The order of a column matrix's axes. With L windows in an image:
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Columns {
    /// `[N, C·Y·X, L]`, as in PyTorch and ONNX.
    #[default]
    Neb,
    /// `[C·Y·X, N·L]`.
    Eb,
    /// `[N·L, Y·X·C]`, for channels-last images.
    Be,
}

impl Columns {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Neb => "neb",
            Self::Eb => "eb",
            Self::Be => "be",
        }
    }
}

/// A window that slides over 1 to 3 spatial axes.
///
/// Each list has a number for every axis, or one number for all of them. Along an axis, tap `y` of
/// window `o` touches `o * stride + y * dilation - pad`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    filter: Vec<usize>,
    stride: Vec<usize>,
    dilation: Vec<usize>,
    pad: Vec<usize>,
    pad_end: Option<Vec<usize>>,
    pub(crate) columns: Columns,
}

/// A valid window along one axis of an image.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub filter: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad: usize,
    pub padded: usize,
    pub windows: usize,
}

impl Window {
    /// A filter of that size, with stride 1, dilation 1, no padding and [`Columns::Neb`].
    pub fn new(filter: impl AsRef<[usize]>) -> Self {
        let (filter, columns) = (filter.as_ref().into(), Columns::default());
        Self { filter, stride: vec![1], dilation: vec![1], pad: vec![0], pad_end: None, columns }
    }

    /// The distance between windows.
    #[must_use]
    pub fn stride(self, stride: impl AsRef<[usize]>) -> Self {
        Self { stride: stride.as_ref().into(), ..self }
    }

    /// The distance between taps.
    #[must_use]
    pub fn dilation(self, dilation: impl AsRef<[usize]>) -> Self {
        Self { dilation: dilation.as_ref().into(), ..self }
    }

    /// The padding at the start of each axis, and at its end unless that is given.
    #[must_use]
    pub fn pad(self, pad: impl AsRef<[usize]>) -> Self {
        Self { pad: pad.as_ref().into(), ..self }
    }

    /// The padding at the end of each axis.
    #[must_use]
    pub fn pad_end(self, pad: impl AsRef<[usize]>) -> Self {
        Self { pad_end: Some(pad.as_ref().into()), ..self }
    }

    /// The order of the column matrix.
    #[must_use]
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    /// The shape of the column matrix of an image of shape `[N, C, spatial...]`.
    pub fn columns_shape(&self, image: impl AsRef<[usize]>) -> Result<Vec<usize>> {
        let image = image.as_ref();
        let sweeps = self.sweeps(image)?;
        let factors = sweeps.iter().flat_map(|sweep| [sweep.filter, sweep.windows]);
        let size = (factors.chain([image[0], image[1]]))
            .fold(1u128, |size, factor| size.saturating_mul(factor.max(1) as u128));
        if size >= SIZE_LIMIT {
            return Err(Error::TooLarge { what: format!("the column matrix of image {image:?}") });
        }
        let entries = image[1] * sweeps.iter().map(|sweep| sweep.filter).product::<usize>();
        let windows: usize = sweeps.iter().map(|sweep| sweep.windows).product();
        Ok(match self.columns {
            Columns::Neb => vec![image[0], entries, windows],
            Columns::Eb => vec![entries, image[0] * windows],
            Columns::Be => vec![image[0] * windows, entries],
        })
    }

    /// `key`, with all but the order of the columns.
    pub(crate) fn add_to(&self, key: Key) -> Key {
        let Self { filter, stride, dilation, pad, pad_end, .. } = self;
        let key = key.list("filter", filter, &[]).list("stride", stride, &[1]);
        let key = key.list("dilation", dilation, &[1]).list("pad", pad, &[0]);
        key.list("pad-end", pad_end.as_ref().unwrap_or(pad), pad)
    }

    /// The spatial sizes of the image whose windows have those of `windows`, `[N, C, spatial...]`,
    /// with `extra` pixels at the end of each axis.
    pub(crate) fn covered(&self, windows: &[usize], extra: &[usize]) -> Result<Vec<usize>> {
        let size = |axis: usize| {
            let [filter, stride, dilation, pad, pad_end] = self.along(windows, axis)?;
            let more = pick("output pad", extra, 0, windows, axis)?;
            if more >= stride.max(dilation) {
                return Err(refuse(
                    "output pad",
                    extra,
                    "it must be under the stride or the dilation",
                ));
            } else if windows[2 + axis] == 0 {
                return Err(refuse(
                    "image",
                    windows,
                    "a transposed convolution needs at least one pixel",
                ));
            }
            let (last, span) = (windows[2 + axis] - 1, dilation as u128 * (filter - 1) as u128 + 1);
            let whole = last as u128 * stride as u128 + span + more as u128;
            if whole >= SIZE_LIMIT {
                let what = format!("the output size {whole} along {}", name(windows, axis));
                return Err(Error::TooLarge { what });
            }
            let left = (whole as usize).checked_sub(pad + pad_end).filter(|&left| left > 0);
            let rule =
                format!("with the end pad it leaves none of {whole} along {}", name(windows, axis));
            left.ok_or_else(|| refuse("pad", &self.pad, rule))
        };
        spatial_axes(windows)?.map(size).collect()
    }

    /// Validates the window along each spatial axis of `image`.
    pub(crate) fn sweeps(&self, image: &[usize]) -> Result<Vec<Sweep>> {
        self.sweeps_rounding(image, false)
    }

    /// The same, and if it `is_ceil`, with a last window that overhangs but starts before the image ends.
    pub(crate) fn sweeps_rounding(&self, image: &[usize], is_ceil: bool) -> Result<Vec<Sweep>> {
        let sweep = |axis: usize| {
            let [filter, stride, dilation, pad, pad_end] = self.along(image, axis)?;
            let name = name(image, axis);
            let padded = image[2 + axis] as u128 + pad as u128 + pad_end as u128;
            let span = dilation as u128 * (filter - 1) as u128 + 1;
            let reach = padded + if is_ceil { stride as u128 - 1 } else { 0 };
            if reach >= SIZE_LIMIT {
                return Err(Error::TooLarge {
                    what: format!("the padded size {padded} along {name}"),
                });
            } else if span > reach {
                return Err(Error::NoWindowFits {
                    axis: name,
                    span,
                    taps: filter,
                    dilation,
                    padded,
                });
            }
            let (padded, last) = (padded as usize, (reach - span) as usize / stride);
            let windows =
                last + usize::from(!is_ceil || last == 0 || last * stride < pad + image[2 + axis]);
            Ok(Sweep { filter, stride, dilation, pad, padded, windows })
        };
        spatial_axes(image)?.map(sweep).collect()
    }

    /// The filter, the stride, the dilation and the two pads along a spatial axis of `image`.
    fn along(&self, image: &[usize], axis: usize) -> Result<[usize; 5]> {
        Ok([
            pick("filter", &self.filter, 1, image, axis)?,
            pick("stride", &self.stride, 1, image, axis)?,
            pick("dilation", &self.dilation, 1, image, axis)?,
            pick("pad", &self.pad, 0, image, axis)?,
            pick("end pad", self.pad_end.as_ref().unwrap_or(&self.pad), 0, image, axis)?,
        ])
    }
}

impl Sweep {
    /// Three sweeps, of which those that `sweeps` lacks come first and do nothing. A stride or
    /// dilation that is never taken may be huge, so this bounds it.
    pub fn three(sweeps: &[Self]) -> [Self; 3] {
        let mut all =
            [Self { filter: 1, stride: 1, dilation: 1, pad: 0, padded: 1, windows: 1 }; 3];
        for (to, &sweep) in all[3 - sweeps.len()..].iter_mut().zip(sweeps) {
            let dilation = if sweep.filter == 1 { 1 } else { sweep.dilation };
            *to = Self { stride: sweep.stride.min(sweep.padded), dilation, ..sweep };
        }
        all
    }
}

fn refuse(what: &'static str, found: &[usize], rule: impl Into<String>) -> Error {
    Error::Window { what, found: found.into(), rule: rule.into() }
}

fn spatial_axes(image: &[usize]) -> Result<Range<usize>> {
    match image.len() {
        3..=5 => Ok(0..image.len() - 2),
        _ => Err(refuse("image", image, "an image is N, C and 1 to 3 spatial sizes")),
    }
}

fn name(image: &[usize], axis: usize) -> char {
    ['D', 'H', 'W'][5 - image.len() + axis]
}

/// The number in `list` for a spatial axis of `image`.
fn pick(
    what: &'static str,
    list: &[usize],
    least: usize,
    image: &[usize],
    axis: usize,
) -> Result<usize> {
    let rank = image.len() - 2;
    if list.len() != 1 && list.len() != rank {
        Err(refuse(what, list, format!("image {image:?} needs one number or {rank}")))
    } else if list.iter().any(|&n| n < least || n > i64::MAX as usize) {
        Err(refuse(what, list, format!("it must be from {least} to 2^63 - 1")))
    } else {
        Ok(list[axis % list.len()])
    }
}
