//! A block of threads.

use core::marker::PhantomData;

use super::Axis;
use crate::arch::{Arch, Gpu};
use crate::instance::{Const, Extent};
use crate::mma::wave::{Cdna, WaveAtom};

/// What is fixed about a block: its machine, its threads and its matrix cores. A function that
/// takes a [`Block`] or a view is generic over it.
pub trait Setup: Copy + sealed::Sealed {
    #[doc(hidden)]
    type Gpu: Gpu;
    #[doc(hidden)]
    type Threads: Extent;
    /// The neighbouring columns that a thread holds of a [`Blocked`](super::Blocked) tile.
    #[doc(hidden)]
    type Vector: Extent;
    #[doc(hidden)]
    type Atom: WaveAtom;
    /// The waves that share the columns of an [`Accumulator`](super::Accumulator).
    #[doc(hidden)]
    type WavesN: Extent;
    /// Whether `Atom` is that of the architecture.
    #[doc(hidden)]
    const HAS_ATOM: bool;
}

mod sealed {
    pub trait Sealed {}
}

/// The one [`Setup`]. By default it has no matrix cores.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Config<G, Threads, Vector = Const<1>, Atom = Cdna, WavesN = ()>(
    PhantomData<(G, Threads, Vector, Atom, WavesN)>,
);

impl<G, T, V, A, W> sealed::Sealed for Config<G, T, V, A, W> {}

impl<G: Gpu, T: Extent, V: Extent, A: WaveAtom, W: Axis> Setup for Config<G, T, V, A, W> {
    type Gpu = G;
    type Threads = T;
    type Vector = V;
    type Atom = A;
    type WavesN = W::Extent;
    const HAS_ATOM: bool = !W::IS_ABSENT;
}

/// The block that runs a kernel. It gives no access to memory.
#[derive(Clone, Copy)]
pub struct Block<S: Setup> {
    pub(crate) gpu: S::Gpu,
}

impl<S: Setup> Block<S> {
    /// For a launch of `S::Threads`, whose shared memory starts with the
    /// [scratch](crate::collective::scratch_bytes) of its reductions.
    #[inline]
    pub(crate) fn new(gpu: S::Gpu) -> Self {
        Self { gpu }
    }

    /// The architecture. On a GPU it is a constant.
    #[inline]
    pub fn arch(self) -> Arch {
        self.gpu.arch()
    }
}
