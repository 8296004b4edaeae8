//! The copy planner. It drops, sorts and merges axes, and each copy kernel makes an offer for what
//! is left.

mod boxes;
mod cost;
mod gather;
mod narrow;
mod transpose;
mod vector;

use tilekit_kernels::element::Conversion;
use tilekit_kernels::layout::Axes;
use tilekit_kernels::view::View;

use super::choose::{NARROW_LIMIT, Offer, Problem, TOO_MANY_BLOCKS, Verdict, choose};
use super::vectorises;
use crate::backend::Launch;
use crate::fields::Index;
use crate::{DType, Instance, TensorDesc};

const NO_VECTORS: &str =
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

    fn read(&self) -> (i64, i64) {
        (self.length, self.source)
    }

    fn written(&self) -> (i64, i64) {
        (self.length, self.destination)
    }
}

fn volume(axes: &[Axis]) -> i64 {
    axes.iter().map(|axis| axis.length).product()
}

/// One side of a copy.
#[derive(Clone, Copy)]
struct End {
    dtype: DType,
    /// From the tensor's first element to the copy's, in elements.
    offset: i64,
    /// Of the tensor's first element, in elements.
    alignment: usize,
}

impl End {
    fn new(desc: &TensorDesc) -> Self {
        Self { dtype: desc.dtype(), offset: 0, alignment: desc.alignment() / desc.dtype().bytes() }
    }

    fn vectorises(&self, axes: impl IntoIterator<Item = (i64, i64)>, width: usize) -> bool {
        self.offset % width as i64 == 0 && vectorises(axes, width, self.alignment)
    }

    fn view<T, M, D: Copy>(&self, descriptor: D) -> View<T, M, D> {
        View::new(self.offset * self.dtype.bytes() as i64, descriptor)
    }
}

/// A copy in its simplest form.
#[derive(Clone)]
pub struct Transfer {
    /// None has length 1 or nests with the next. Destination strides are positive and rise.
    axes: Vec<Axis>,
    source: End,
    destination: End,
    conversion: Conversion,
    /// Whether to write zeros, and read nothing.
    clears: bool,
}

impl Transfer {
    /// `axes` reach only elements of the two tensors, whose own shapes do not matter.
    pub fn new(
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
        axes.dedup_by(|slow, fast| {
            let nests = slow.source == fast.source * fast.length
                && slow.destination == fast.destination * fast.length;
            fast.length *= if nests { slow.length } else { 1 };
            nests
        });
        Self { axes, source, destination, conversion, clears: false }
    }

    /// With its source `elements` further on.
    pub fn starting_at(mut self, elements: i64) -> Self {
        self.source.offset += elements;
        self
    }

    /// The launches that fill `output` with zeros.
    pub fn clear(output: &TensorDesc) -> Result<Vec<Launch>, &'static str> {
        let axes = output.axes().map(|(length, stride)| Axis {
            length,
            source: stride,
            destination: stride,
        });
        Self { clears: true, ..Self::new(axes, output, output, Conversion::DEFAULT) }.launches()
    }

    /// The launches of the best instance.
    fn launches(&self) -> Result<Vec<Launch>, &'static str> {
        choose(self).map_err(|_| TOO_MANY_BLOCKS)
    }

    fn len(&self) -> i64 {
        volume(&self.axes)
    }

    /// How far apart the ends of one side are.
    fn reach(&self, stride: fn(&Axis) -> i64) -> i64 {
        self.axes.iter().map(|axis| (axis.length - 1) * stride(axis).abs()).sum()
    }

    /// The copy of the first `length` along `axis`, and that of the rest.
    fn split_at(&self, axis: usize, length: i64) -> [Self; 2] {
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

    /// The destination's reach is at least the number of elements, so that fits too.
    fn fits_32_bits(&self) -> bool {
        self.reach(|axis| axis.source).max(self.reach(|axis| axis.destination)) < NARROW_LIMIT
    }

    /// The copy cut into pieces that 32-bit indices can serve, if a few are enough. That keeps the
    /// largest tensors on the fast instances.
    fn pieces(&self) -> Option<Vec<Self>> {
        const MOST: usize = 256;
        let (mut done, mut pending) = (Vec::new(), vec![self.clone()]);
        while let Some(piece) = pending.pop() {
            if piece.fits_32_bits() {
                done.push(piece);
            } else if done.len() + pending.len() + 2 > MOST {
                return None;
            } else {
                let reach =
                    |axis: &Axis| (axis.length - 1) * axis.source.abs().max(axis.destination);
                let (longest, axis) =
                    piece.axes.iter().enumerate().max_by_key(|(_, axis)| reach(axis))?;
                // Cutting at a power of two keeps vectors whole.
                pending.extend(
                    piece.split_at(longest, 1 << (axis.length - 1).ilog2()).into_iter().rev(),
                );
            }
        }
        Some(done)
    }

    /// The source's side of `axes`, merged.
    fn reads<I: Index>(&self, axes: &[Axis]) -> Axes<I> {
        if self.clears { Axes::empty() } else { Axes::new(axes.iter().map(Axis::read)) }
    }

    /// The destination's side of `axes`, merged.
    fn writes<I: Index>(&self, axes: &[Axis]) -> Axes<I> {
        Axes::new(axes.iter().map(Axis::written))
    }

    /// Whether each side can be accessed along its `orders` of the axes in vectors of its `widths`.
    fn vectorises(&self, orders: [&[Axis]; 2], widths: [usize; 2]) -> bool {
        self.source.vectorises(orders[0].iter().map(Axis::read), widths[0])
            && self.destination.vectorises(orders[1].iter().map(Axis::written), widths[1])
    }

    /// The axis with the smallest source stride, broadcasts aside.
    fn fastest_read(&self) -> Option<usize> {
        (0..self.axes.len())
            .filter(|&i| self.axes[i].source != 0)
            .min_by_key(|&i| self.axes[i].source.abs())
    }
}

impl Problem for Transfer {
    fn subject(&self) -> (&'static str, DType) {
        ("copy", self.destination.dtype)
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn is_narrow(&self) -> bool {
        self.fits_32_bits() || self.pieces().is_some()
    }

    fn considers(&self, instance: &Instance) -> bool {
        instance.serves(self.source.dtype, self.destination.dtype)
            && instance.kernel().starts_with("copy")
    }

    fn offer<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        let pieces = (I::BITS == 32 && !self.fits_32_bits()).then(|| self.pieces()).flatten();
        let Some(pieces) = pieces else { return self.offer_whole::<I>(instance, limit) };
        pieces.iter().try_fold(Offer { cost: 0.0, launches: Vec::new() }, |mut whole, piece| {
            let Offer { cost, launches } = piece.offer_whole::<I>(instance, limit)?;
            whole.launches.extend(launches);
            Ok(Offer { cost: whole.cost.max(cost), ..whole })
        })
    }
}

impl Transfer {
    /// The offer for all of it at once.
    fn offer_whole<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        if let Some(tiling) = instance.tiling_as() {
            self.in_vectors::<I>(instance, tiling, limit)
        } else if let Some(tiling) = instance.tiling_as() {
            self.transposed::<I>(instance, tiling, limit)
        } else if let Some(tiling) = instance.tiling_as() {
            self.skewed::<I>(instance, tiling, limit)
        } else if let Some(tiling) = instance.tiling_as() {
            self.gathered::<I>(instance, tiling, limit)
        } else if let Some(tiling) = instance.tiling_as() {
            self.split::<I>(instance, tiling)
        } else if let Some(tiling) = instance.tiling_as() {
            self.join::<I>(instance, tiling)
        } else if let Some(tiling) = instance.tiling_as() {
            self.in_boxes::<I>(instance, tiling, limit)
        } else {
            self.in_any_types::<I>(
                instance,
                instance.tiling_as().ok_or("it is no copy kernel")?,
                limit,
            )
        }
    }
}
