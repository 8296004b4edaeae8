//! The threadwise N-d copy, and its two halves.

use core::array::from_fn;

use super::{Registers, Walk, coordinate, volume};
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::{Conversion, Element};
use crate::layout::{Descriptor, Index, Run};
use crate::view::{Destination, Output, Source, View};

/// How one thread copies a slice.
#[derive(Clone, Copy, Debug)]
pub struct Tiling<const R: usize> {
    /// The lengths of the slice.
    pub slice: [usize; R],
    /// How it is read.
    pub source: Walk<R>,
    /// How it is written.
    pub destination: Walk<R>,
}

impl<const R: usize> Tiling<R> {
    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(volume(self.slice) > 0, "the slice is empty");
        self.source.check(self.slice);
        self.destination.check(self.slice);
    }
}

/// A thread's [`Tiling`] as a type.
pub trait Copier<const R: usize> {
    /// The tiling.
    const TILING: Tiling<R>;
    /// An array that holds the slice.
    type Registers<T: Element>: Registers<T>;
}

/// Copies the slice at `from` in `source` to `to` in `destination`. Every load goes out before the
/// first store, so their latencies overlap.
#[inline]
#[track_caller]
pub fn copy<C, S, D, const R: usize>(
    gpu: impl Gpu,
    (source, from): (&S, [S::Index; R]),
    (destination, to): (&D, [D::Index; R]),
) where
    C: Copier<R>,
    S: Source<R>,
    D: Destination<S::Element, R>,
{
    let tiling = const {
        C::TILING.check();
        C::TILING.source.check_stride(S::CONTIGUOUS);
        C::TILING.destination.check_stride(D::CONTIGUOUS);
        let widest = C::TILING.source.vector * size_of::<S::Element>();
        assert!(widest <= WIDEST_ACCESS, "a vector is wider than 16 bytes");
        C::TILING
    };
    let mut registers = C::Registers::<S::Element>::zeros();
    load(gpu, source, from, tiling.slice, tiling.source, registers.as_mut());
    store(gpu, destination, to, tiling.slice, tiling.destination, registers.as_ref());
}

/// Reads the `slice` at `origin` into the start of `registers`, which hold it row-major.
#[inline]
#[track_caller]
pub fn load<S: Source<R>, const R: usize>(
    gpu: impl Gpu,
    source: &S,
    origin: [S::Index; R],
    slice: [usize; R],
    walk: Walk<R>,
    registers: &mut [S::Element],
) {
    for access in 0..volume(slice) / walk.vector {
        let (at, first, spacing) = locate(access, origin, slice, walk);
        let mut vector = [Element::zero(); WIDEST_ACCESS];
        source.read(gpu, at, &mut vector[..walk.vector]);
        for i in 0..walk.vector {
            registers[first + i * spacing] = vector[i];
        }
    }
}

/// Writes the `slice` at `origin` from the start of `registers`, which hold it row-major.
#[inline]
#[track_caller]
pub fn store<T: Element, D: Destination<T, R>, const R: usize>(
    gpu: impl Gpu,
    destination: &D,
    origin: [D::Index; R],
    slice: [usize; R],
    walk: Walk<R>,
    registers: &[T],
) {
    for access in 0..volume(slice) / walk.vector {
        let (at, first, spacing) = locate(access, origin, slice, walk);
        let mut vector = [T::zero(); WIDEST_ACCESS];
        for i in 0..walk.vector {
            vector[i] = registers[first + i * spacing];
        }
        destination.write(gpu, at, &vector[..walk.vector]);
    }
}

/// Converts `vector` and writes it from `first` on, which is aligned: in one access, or element by
/// element where it hangs over an end of the run.
#[inline]
pub fn store_in_run<S: Element, D: Element, I: Index>(
    gpu: impl Gpu,
    run: &View<D, Output, Run<I>>,
    first: I,
    vector: &[S],
    how: Conversion,
) {
    let (width, end) = (vector.len(), run.descriptor().length);
    let run = run.map(Descriptor::contiguous::<0>).converting(how);
    if first >= I::ZERO && first + I::count(width) <= end {
        store(gpu, &run, [first], [width], Walk::rows(width), vector);
    } else if first < end {
        store(gpu, &run, [first], [width], Walk::rows(1), vector);
    }
}

/// The coordinate of one access of a walk, its first register, and the spacing of its registers.
#[inline]
fn locate<I: Index, const R: usize>(
    access: usize,
    origin: [I; R],
    slice: [usize; R],
    walk: Walk<R>,
) -> ([I; R], usize, usize) {
    let within = coordinate(access * walk.vector, slice, walk.order);
    let (mut first, mut spacing) = (0, 1);
    for axis in 0..R {
        first = first * slice[axis] + within[axis];
        spacing *= if axis > walk.fastest() { slice[axis] } else { 1 };
    }
    (from_fn(|axis| origin[axis] + I::count(within[axis])), first, spacing)
}
