//! A copy in its simplest form: axes are dropped, sorted and merged before any kernel sees them.

use tilekit_kernels::element::Conversion;
use tilekit_kernels::layout::Axes;
use tilekit_kernels::view::View;

use super::CopyOp;
use crate::base::{DType, TensorDesc};
use crate::ops::axes::{self, about_half, merge, vectorises, volume};
use crate::plan::search::{INDEX_32_LIMIT, cheapest_launches};
use crate::plan::{Context, Index, Launch, Problem, Refusal};
use crate::runtime::{Instance, Tiling};

pub(super) const NO_VECTORS: Refusal =
    "its vectors need runs that are contiguous and aligned on both sides, in whole vectors";

/// One axis of a copy, with its stride on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub length: i64,
    pub source: i64,
    pub destination: i64,
}

impl Axis {
    /// The same axis of the opposite copy.
    pub fn reversed(self) -> Self {
        Self { source: self.destination, destination: self.source, ..self }
    }

    pub(super) fn read(&self) -> (i64, i64) {
        (self.length, self.source)
    }

    pub(super) fn written(&self) -> (i64, i64) {
        (self.length, self.destination)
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
        [self.source, self.destination][tensor]
    }
}

/// One side of a copy.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub(super) dtype: DType,
    /// From the tensor's first element to the copy's, in elements.
    pub(super) offset: i64,
    /// Of the tensor's first element, in elements.
    pub(super) alignment: usize,
}

impl End {
    fn new(desc: &TensorDesc) -> Self {
        Self { dtype: desc.dtype(), offset: 0, alignment: desc.alignment() / desc.dtype().bytes() }
    }

    pub(super) fn vectorises(
        &self,
        axes: impl IntoIterator<Item = (i64, i64)>,
        width: usize,
    ) -> bool {
        self.offset % width as i64 == 0 && vectorises(axes, width, self.alignment)
    }

    pub(super) fn view<T, M, D: Copy>(&self, descriptor: D) -> View<T, M, D> {
        View::new(self.offset * self.dtype.bytes() as i64, descriptor)
    }
}

/// A copy in its simplest form.
#[derive(Clone)]
pub struct Transfer {
    /// None has length 1 or nests with the next. Destination strides are positive and rise.
    pub(super) axes: Vec<Axis>,
    pub(super) source: End,
    pub(super) destination: End,
    pub(super) conversion: Conversion,
    /// Whether to write zeros, and read nothing.
    pub(super) clears: bool,
    /// Whether any address between the source's ends may be read. A part of such a copy keeps that.
    pub(super) has_dense_source: bool,
}

impl Transfer {
    /// `axes` reach only elements of the two tensors, whose own shapes do not matter.
    pub(crate) fn new(
        axes: impl IntoIterator<Item = Axis>,
        source: &TensorDesc,
        destination: &TensorDesc,
        conversion: Conversion,
    ) -> Self {
        let (mut source, mut destination) = (End::new(source), End::new(destination));
        let mut axes: Vec<_> = axes.into_iter().filter(|axis| axis.length != 1).collect();
        for axis in axes.iter_mut().filter(|axis| axis.destination < 0) {
            source.offset += (axis.length - 1) * axis.source;
            destination.offset += (axis.length - 1) * axis.destination;
            (axis.source, axis.destination) = (-axis.source, -axis.destination);
        }
        axes.sort_by_key(|axis| axis.destination);
        let axes = merge(axes, &[0, 1]).to_vec();
        let all =
            Self { axes, source, destination, conversion, clears: false, has_dense_source: false };
        Self { has_dense_source: all.reach(|axis| axis.source) + 1 == all.len(), ..all }
    }

    /// The launches that fill `output` with zeros.
    pub(crate) fn clear(output: &TensorDesc, context: &Context) -> Result<Vec<Launch>, Refusal> {
        let axes = output.axes().map(|(length, stride)| Axis {
            length,
            source: stride,
            destination: stride,
        });
        Self { clears: true, ..Self::new(axes, output, output, Conversion::DEFAULT) }
            .launches(context)
    }

    /// The launches of the best instance.
    pub(super) fn launches(&self, context: &Context) -> Result<Vec<Launch>, Refusal> {
        cheapest_launches::<CopyOp>(self, &Tiling::new(), context.card)
    }

    pub(super) fn len(&self) -> i64 {
        volume(&self.axes)
    }

    /// How far apart the ends of one side are.
    pub(super) fn reach(&self, stride: fn(&Axis) -> i64) -> i64 {
        self.axes.iter().map(|axis| (axis.length - 1) * stride(axis).abs()).sum()
    }

    /// The copy of the first `length` along `axis`, and that of the rest.
    pub(super) fn split_at(&self, axis: usize, length: i64) -> [Self; 2] {
        let (mut first, mut rest) = (self.clone(), self.clone());
        first.axes[axis].length = length;
        rest.axes[axis].length -= length;
        rest.source.offset += length * self.axes[axis].source;
        rest.destination.offset += length * self.axes[axis].destination;
        [first, rest].map(|mut part| {
            part.axes.retain(|axis| axis.length > 1);
            part
        })
    }

    /// Whether 32-bit indices serve all of it. The destination's reach is at least the number of
    /// elements, so that fits too.
    pub(super) fn is_one_piece(&self) -> bool {
        self.reach(|axis| axis.source).max(self.reach(|axis| axis.destination)) < INDEX_32_LIMIT
    }

    /// The copy cut into pieces that 32-bit indices can serve, if a few are enough. That keeps the
    /// largest tensors on the fast instances.
    pub(super) fn pieces(&self) -> Option<Vec<Self>> {
        const MOST: usize = 256;
        let (mut done, mut pending) = (Vec::new(), vec![self.clone()]);
        while let Some(piece) = pending.pop() {
            if piece.is_one_piece() {
                done.push(piece);
            } else if done.len() + pending.len() + 2 > MOST {
                return None;
            } else {
                let reach =
                    |axis: &Axis| (axis.length - 1) * axis.source.abs().max(axis.destination);
                let (longest, axis) =
                    piece.axes.iter().enumerate().max_by_key(|(_, axis)| reach(axis))?;
                pending.extend(piece.split_at(longest, about_half(axis.length)).into_iter().rev());
            }
        }
        Some(done)
    }

    /// The source's side of `axes`, merged.
    pub(super) fn reads<I: Index>(&self, axes: &[Axis]) -> Axes<I> {
        if self.clears { Axes::empty() } else { Axes::new(axes.iter().map(Axis::read)) }
    }

    /// The destination's side of `axes`, merged.
    pub(super) fn writes<I: Index>(&self, axes: &[Axis]) -> Axes<I> {
        Axes::new(axes.iter().map(Axis::written))
    }

    /// Whether each side can be accessed along its `orders` of the axes in vectors of its `widths`.
    pub(super) fn vectorises(&self, orders: [&[Axis]; 2], widths: [usize; 2]) -> bool {
        self.source.vectorises(orders[0].iter().map(Axis::read), widths[0])
            && self.destination.vectorises(orders[1].iter().map(Axis::written), widths[1])
    }

    /// The axis with the smallest source stride, broadcasts aside.
    pub(super) fn fastest_read(&self) -> Option<usize> {
        (0..self.axes.len())
            .filter(|&i| self.axes[i].source != 0)
            .min_by_key(|&i| self.axes[i].source.abs())
    }
}

impl Problem for Transfer {
    fn takes(&self, instance: &Instance) -> bool {
        instance.serves(self.source.dtype, self.destination.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.is_one_piece() || self.pieces().is_some()
    }
}
