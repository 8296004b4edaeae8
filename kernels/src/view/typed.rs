//! Views whose element type is a run-time value.

use super::{Destination, Memory, Source, View, Writable};
use crate::arch::{Access, Gpu};
use crate::element::{Conversion, DType, Element, any, b64, convert_bits, pack, unpack};
use crate::layout::Descriptor;

/// See [`View::typed`]. It reads each element's bits, extended with zeros.
#[derive(Clone, Copy)]
pub struct Typed<M, D>(View<any, M, D>, DType);

/// See [`Typed::converting`].
#[derive(Clone, Copy)]
pub struct TypedConverting<M, D>(Typed<M, D>, DType, Conversion);

impl<M, D> View<any, M, D> {
    /// As elements of `dtype`.
    #[inline]
    pub fn typed(self, dtype: DType) -> Typed<M, D> {
        Typed(self, dtype)
    }
}

impl<M: Memory, D: Copy> Typed<M, D> {
    /// As a destination that converts the bits of elements of type `from`.
    #[inline]
    pub fn converting(self, from: DType, how: Conversion) -> TypedConverting<M, D> {
        TypedConverting(self, from, how)
    }

    #[inline]
    fn access<const R: usize>(&self, at: [D::Index; R]) -> Access
    where
        D: Descriptor<R>,
    {
        self.0.access_at(self.0.descriptor.place(at), self.1.bytes(), 1)
    }
}

impl<M: Memory, D: Descriptor<R>, const R: usize> Source<R> for Typed<M, D> {
    type Element = b64;
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = None;

    #[inline]
    fn read(&self, gpu: impl Gpu, at: [D::Index; R], vector: &mut [b64]) {
        // SAFETY: the launch vouches for every element that is in the view's bounds.
        unpack(unsafe { gpu.load(self.access(at)) }, &mut vector[..1]);
    }
}

impl<M: Writable, D: Descriptor<R>, const R: usize> Destination<b64, R> for TypedConverting<M, D> {
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = None;

    #[inline]
    fn write(&self, gpu: impl Gpu, at: [D::Index; R], vector: &[b64]) {
        let Self(view, from, how) = *self;
        let [bits, _] = convert_bits(gpu, from, view.1, [vector[0].to_bits(); 2], how);
        // SAFETY: as in `read`.
        unsafe { gpu.store(view.access(at), pack(&[b64(bits)])) }
    }
}
