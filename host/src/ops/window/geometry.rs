//! An image and its columns, in the form that every window kernel takes.

use std::array::from_fn;

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::matrix::{self, Matrix};
use tilekit_kernels::layout::{Radix, Slide, Strided};

use super::{Columns, Sweep, Window};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::axes::vectorises;
use crate::ops::copy::problem::Axis;
use crate::ops::cost::{overlapped, waste};
use crate::plan::fields::dense;
use crate::plan::search::{INDEX_32_LIMIT, TOO_MANY_BLOCKS, has_small_span_and_len, require};
use crate::plan::{Index, Refusal};

/// A tensor as the (length, stride) of each of `R` axes.
#[derive(Clone, Copy)]
pub struct Side<const R: usize> {
    pub axes: [(i64, i64); R],
    /// Of the first element, in elements.
    pub alignment: usize,
}

impl<const R: usize> Side<R> {
    fn new(axes: [(i64, i64); R], desc: &TensorDesc) -> Self {
        Self { axes, alignment: desc.alignment() / desc.dtype().bytes() }
    }

    pub fn len(&self) -> i64 {
        self.axes.iter().map(|axis| axis.0).product()
    }

    pub fn lengths<const N: usize>(&self, axes: [usize; N]) -> [i64; N] {
        axes.map(|axis| self.axes[axis].0)
    }

    pub fn strided<I: Index, const N: usize>(&self, axes: [usize; N]) -> Strided<I, N> {
        Strided::new(self.lengths(axes), axes.map(|axis| self.axes[axis].1))
    }

    pub fn whole<I: Index>(&self) -> Strided<I, R> {
        self.strided(from_fn(|axis| axis))
    }

    /// Whether vectors of `width` can run along `axes` merged, the last of them fastest.
    pub fn vectorises(&self, axes: &[usize], width: usize) -> bool {
        let along = axes.iter().rev().map(|&axis| self.axes[axis]);
        let mut across = (0..R).filter(|axis| !axes.contains(axis)).map(|axis| self.axes[axis]);
        vectorises(along, width, self.alignment)
            && across.all(|(length, stride)| length == 1 || stride % width as i64 == 0)
    }
}

/// The (length, stride) of two axes and then three spatial ones, the first of which may be made up.
pub fn five_axes(desc: &TensorDesc) -> [(i64, i64); 5] {
    let (mut axes, made_up) = ([(1, 0); 5], 5 - desc.shape().len());
    for (nth, axis) in desc.axes().enumerate() {
        axes[if nth < 2 { nth } else { nth + made_up }] = axis;
    }
    axes
}

/// Whether 32-bit indices are enough for a window's tensors.
pub fn fits_32_bits<'a>(
    tensors: impl IntoIterator<Item = &'a TensorDesc>,
    sweeps: &[Sweep],
) -> bool {
    // A batch of taps may overhang the filter by several times its span.
    let is_small = |sweep: &Sweep| sweep.padded as i64 <= INDEX_32_LIMIT / 16;
    tensors.into_iter().all(has_small_span_and_len) && sweeps.iter().all(is_small)
}

/// A validated window problem, widened to three spatial axes.
#[derive(Clone, Copy)]
pub struct Geometry {
    /// The image's.
    pub dtype: DType,
    /// `[N, C, D, H, W]`.
    pub image: Side<5>,
    /// `[N, C, Z, Y, X, OD, OH, OW]`.
    pub columns: Side<8>,
    pub sweeps: [Sweep; 3],
    pub fits_32_bits: bool,
}

impl Geometry {
    pub fn new(window: &Window, image: &TensorDesc, columns: &TensorDesc) -> Result<Self> {
        Error::check_shape("columns", &window.columns_shape(image.shape())?, columns.shape())?;

        let (sweeps, pixels) = (Sweep::three(&window.sweeps(image.shape())?), five_axes(image));
        let mut entries = [pixels[0], pixels[1], (0, 0), (0, 0), (0, 0), (0, 0), (0, 0), (0, 0)];
        for (axis, sweep) in sweeps.iter().enumerate() {
            (entries[2 + axis].0, entries[5 + axis].0) =
                (sweep.filter as i64, sweep.windows as i64);
        }
        let groups: &[&[usize]] = match window.columns {
            Columns::Neb => &[&[0], &[1, 2, 3, 4], &[5, 6, 7]],
            Columns::Eb => &[&[1, 2, 3, 4], &[0, 5, 6, 7]],
            Columns::Be => &[&[0, 5, 6, 7], &[2, 3, 4, 1]],
        };
        for (group, (_, mut stride)) in groups.iter().zip(columns.axes()) {
            for &axis in group.iter().rev() {
                entries[axis].1 = stride;
                stride *= entries[axis].0;
            }
        }

        Ok(Self {
            dtype: image.dtype(),
            image: Side::new(pixels, image),
            columns: Side::new(entries, columns),
            sweeps,
            fits_32_bits: fits_32_bits([image, columns], &sweeps),
        })
    }

    pub fn slides<I: Index>(&self) -> [Slide<I>; 3] {
        self.sweeps.map(|sweep| {
            let [stride, dilation, pad] = [sweep.stride, sweep.dilation, sweep.pad].map(I::count);
            Slide { stride, dilation, pad }
        })
    }

    /// Whether neighbouring channels are closer in the columns than neighbouring windows.
    pub fn is_channels_last(&self) -> bool {
        let (channels, stride) = self.columns.axes[1];
        channels > 1 && self.columns.axes[2..].iter().all(|a| a.0 == 1 || stride.abs() < a.1.abs())
    }

    /// With N and C as the G and P of the fast kernels. If `channels_last`, G is the channels.
    /// Otherwise P is as long as it can be.
    pub fn in_planes(mut self, channels_last: bool) -> Self {
        let (image, columns) = (&mut self.image.axes[..], &mut self.columns.axes[..]);
        let (n, c) = (image[0].0, image[1].0);
        let nests = |axes: &[(i64, i64)]| axes[0].1 == axes[1].1 * c;
        let merges = !channels_last && nests(image) && nests(columns);
        for axes in [image, columns] {
            if merges {
                (axes[0], axes[1].0) = ((1, 0), n * c);
            } else if channels_last || n > c {
                axes.swap(0, 1);
            }
        }
        self
    }

    /// Whether vectors of `width` can run along the first axis on both sides.
    pub fn vectorises_channels(&self, width: usize) -> bool {
        self.image.vectorises(&[0], width) && self.columns.vectorises(&[0], width)
    }

    /// The column matrix under `tiling`, and the cost of a blockwise copy of it that has
    /// `written` elements in each write.
    pub fn matrix<I: Index>(
        &self,
        tiling: &matrix::Tiling,
        written: usize,
    ) -> Result<(Matrix<I>, f64), Refusal> {
        const E: [usize; 4] = [1, 2, 3, 4];
        const B: [usize; 4] = [0, 5, 6, 7];
        require(
            self.columns.vectorises(&B, tiling.vector),
            "its vectors need windows that are contiguous and aligned, in whole vectors",
        )?;
        let (e, b) = (self.columns.lengths(E), self.columns.lengths(B));
        let lengths = [e.iter().product(), b.iter().product()];
        let tiles = Tiles::new(lengths, tiling.tile).ok_or(TOO_MANY_BLOCKS)?;

        // A warp's writes coalesce if its threads are one write apart on the contiguous axis.
        let fast = if self.is_channels_last() { matrix::E } else { matrix::B };
        let spread = if tiling.cluster_order[1] == fast { tiling.slice[fast] / written } else { 8 };
        let waste = waste(lengths[0], tiling.tile[0]) * waste(lengths[1], tiling.tile[1]);
        let matrix = Matrix { tiles, slides: self.slides(), e: Radix::new(e), b: Radix::new(b) };
        // A thread finds each row and each column of its slice once.
        let instructions = 12.0 + 40.0 / tiling.slice[0] as f64 + 30.0 / tiling.slice[1] as f64;
        let per_byte = instructions * waste / self.dtype.bytes() as f64;
        Ok((matrix, overlapped(1.3 * spread.max(1) as f64, per_byte)))
    }

    /// The axes of a plain copy from the image to the columns, if no tap is in the padding.
    pub fn as_copy(&self) -> Option<[Axis; 8]> {
        let mut source = [self.image.axes[0].1, self.image.axes[1].1, 0, 0, 0, 0, 0, 0];
        for (axis, sweep) in self.sweeps.iter().enumerate() {
            let (size, stride) = self.image.axes[2 + axis];
            let last = (sweep.windows - 1) * sweep.stride + (sweep.filter - 1) * sweep.dilation;
            if sweep.pad > 0 || last as i64 >= size {
                return None;
            }
            // Either product can overflow only on an axis of length 1, which is dropped.
            source[2 + axis] = stride.wrapping_mul(sweep.dilation as i64);
            source[5 + axis] = stride.wrapping_mul(sweep.stride as i64);
        }
        let axes = self.columns.axes;
        Some(from_fn(|i| Axis { length: axes[i].0, source: source[i], destination: axes[i].1 }))
    }

    /// Whether the windows are patches that touch every pixel exactly once.
    pub fn is_partition(&self) -> bool {
        self.sweeps.iter().zip(&self.image.axes[2..]).all(|(sweep, &(size, _))| {
            let abut = sweep.windows == 1 || sweep.stride == sweep.filter;
            sweep.dilation == 1 && abut && (sweep.windows * sweep.filter) as i64 == size
        })
    }
}

dense!([I: Index] Matrix<I>);
