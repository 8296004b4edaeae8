//! A transpose whose source interleaves a few channels, as an RGB picture does. A thread reads
//! whole pixels as vectors, and writes a vector to each channel's plane, with no shared memory.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::element::{Conversion, Element};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, Index};
use crate::thread::{self, Registers, Walk};
use crate::view::{Input, Output, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// The length of the narrow axis.
        channels: usize = 3,
        /// Pixels that a thread takes, and so the elements in each access.
        vector: usize = 4,
    }
}

impl Tiling {
    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.channels * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::<1>::rows(self.vector).check([self.vector]);
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// The pixels with their channels, as one axis.
    pub source: View<S, Input, Axes<I>>,
    /// `[pixel, channel]`.
    pub destination: View<D, Output, [Axes<I>; 2]>,
    /// The tiles of the pixels.
    pub tiles: Tiles<I, 1>,
    /// How elements are converted.
    pub conversion: Conversion,
}

/// The kernel from elements `S` to elements `D`, with tiling `C`.
pub struct Instance<S = (), D = (), C = ()>(PhantomData<(S, D, C)>);

impl<S: Element, D: Element, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
    type Args = Args<S, D, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Tiling { threads, channels, vector, .. } = C::TILING;
        let source = args.source.map(Descriptor::contiguous::<0>);
        let planes = args.destination.map(Descriptor::contiguous::<0>).converting(args.conversion);
        let [tile] = args.tiles.origin(gpu, [threads * vector]);
        let pixel = tile + Index::count(gpu.thread() as usize * vector);

        let mut pixels = C::Registers::<S>::zeros(); // [pixel, channel]
        let first = [pixel * Index::count(channels)];
        thread::load(gpu, &source, first, [vector * channels], Walk::rows(vector), pixels.as_mut());
        let by_plane = Walk { order: [1, 0], vector };
        thread::store(
            gpu,
            &planes,
            [pixel, Index::ZERO],
            [vector, channels],
            by_plane,
            pixels.as_ref(),
        );
    }
}
