//! The sliding window, and the shape of its columns.

use crate::tensor::SIZE_LIMIT;
use crate::{Error, Result};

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
pub(crate) struct Sweep {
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

    /// Validates the window along each spatial axis of `image`.
    pub(crate) fn sweeps(&self, image: &[usize]) -> Result<Vec<Sweep>> {
        let refuse =
            |what, found: &[usize], rule: String| Error::Window { what, found: found.into(), rule };
        if !(3..=5).contains(&image.len()) {
            return Err(refuse("image", image, "an image is N, C and 1 to 3 spatial sizes".into()));
        }
        let rank = image.len() - 2;
        let sweep = |axis: usize| {
            let pick = |what, list: &[usize], least| match list {
                _ if list.len() != 1 && list.len() != rank => {
                    Err(refuse(what, list, format!("image {image:?} needs one number or {rank}")))
                }
                _ if list.iter().any(|&n| n < least || n > i64::MAX as usize) => {
                    Err(refuse(what, list, format!("it must be from {least} to 2^63 - 1")))
                }
                _ => Ok(list[axis % list.len()]),
            };
            let (filter, stride) =
                (pick("filter", &self.filter, 1)?, pick("stride", &self.stride, 1)?);
            let (dilation, pad) =
                (pick("dilation", &self.dilation, 1)?, pick("pad", &self.pad, 0)?);
            let pad_end = pick("end pad", self.pad_end.as_ref().unwrap_or(&self.pad), 0)?;

            let name = ['D', 'H', 'W'][3 - rank + axis];
            let padded = image[2 + axis] as u128 + pad as u128 + pad_end as u128;
            let span = dilation as u128 * (filter - 1) as u128 + 1;
            if padded >= SIZE_LIMIT {
                return Err(Error::TooLarge {
                    what: format!("the padded size {padded} along {name}"),
                });
            } else if span > padded {
                return Err(Error::NoWindowFits {
                    axis: name,
                    span,
                    taps: filter,
                    dilation,
                    padded,
                });
            }
            let (padded, windows) = (padded as usize, (padded - span) as usize / stride + 1);
            Ok(Sweep { filter, stride, dilation, pad, padded, windows })
        };
        (0..rank).map(sweep).collect()
    }
}
