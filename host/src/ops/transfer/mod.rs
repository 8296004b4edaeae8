//! The copy planner. It drops, sorts and merges axes, and each copy kernel makes an offer for what
//! is left.

mod transpose;
mod vector;

use tilekit_kernels::element::Conversion;
use tilekit_kernels::layout::{Axes, Index};
use tilekit_kernels::view::View;

use super::choose::{NARROW_LIMIT, Problem, TOO_MANY_BLOCKS, Verdict, choose};
use super::vectorises;
use crate::backend::Launch;
use crate::{DType, Instance, TensorDesc, Tiling};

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

    fn view<M, D: Copy>(&self, descriptor: D) -> View<(), M, D> {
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

    /// The launches that fill `output` with zeros.
    pub fn clear(output: &TensorDesc) -> Result<Vec<Launch>, &'static str> {
        let axes = output.axes().map(|(length, stride)| Axis { length, source: stride, destination: stride });
        Self { clears: true, ..Self::new(axes, output, output, Conversion::DEFAULT) }.launches()
    }

    /// The launches of the best instance.
    fn launches(&self) -> Result<Vec<Launch>, &'static str> {
        choose(self, &Tiling::new()).map(|(_, launches)| launches).map_err(|_| TOO_MANY_BLOCKS)
    }

    fn len(&self) -> i64 {
        self.axes.iter().map(|axis| axis.length).product()
    }

    /// The source's side of `axes`, merged.
    fn reads<I: Index>(&self, axes: &[Axis]) -> Axes<I> {
        if self.clears { Axes::empty() } else { Axes::new(axes.iter().map(Axis::read)) }
    }

    /// The destination's side of `axes`, merged.
    fn writes<I: Index>(&self, axes: &[Axis]) -> Axes<I> {
        Axes::new(axes.iter().map(Axis::written))
    }

    /// The axis with the smallest source stride, broadcasts aside.
    fn fastest_read(&self) -> Option<usize> {
        (0..self.axes.len()).filter(|&i| self.axes[i].source != 0).min_by_key(|&i| self.axes[i].source.abs())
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
        let reach = |stride: fn(&Axis) -> i64| -> i64 {
            self.axes.iter().map(|axis| (axis.length - 1) * stride(axis).abs()).sum()
        };
        self.len().max(reach(|axis| axis.source)).max(reach(|axis| axis.destination)) <= NARROW_LIMIT
    }

    fn considers(&self, instance: &Instance) -> bool {
        instance.kernel().starts_with("copy") && instance.serves(self.source.dtype, self.destination.dtype)
    }

    fn offer<I: Index>(&self, instance: &'static Instance) -> Verdict {
        match (instance.tiling_as(), instance.tiling_as()) {
            (Some(tiling), _) => self.in_vectors::<I>(instance, tiling),
            (_, Some(tiling)) => self.transposed::<I>(instance, tiling),
            _ => Err("it is no copy kernel"),
        }
    }
}
