//! A transpose whose destination interleaves a few channels. A thread reads a vector from each
//! channel's plane and writes whole pixels, with no shared memory.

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
        channels: usize = 2,
        /// Pixels that a thread takes, and so the elements in each read.
        pixels: usize = 2,
        /// Elements in each write.
        vector: usize = 4,
    }
}

impl Tiling {
    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.channels * self.pixels
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::<1>::rows(self.pixels).check([self.pixels]);
        Walk::<1>::rows(self.vector).check([self.registers()]);
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// `[pixel, channel]`.
    pub source: View<S, Input, [Axes<I>; 2]>,
    /// The pixels with their channels, as one axis.
    pub destination: View<D, Output, Axes<I>>,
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
        let Tiling { threads, channels, pixels, vector, .. } = C::TILING;
        let planes = args.source.map(Descriptor::contiguous::<0>);
        let output = args.destination.map(Descriptor::contiguous::<0>).converting(args.conversion);
        let [tile] = args.tiles.origin(gpu, [threads * pixels]);
        let pixel = tile + Index::count(gpu.thread() as usize * pixels);

        let mut values = C::Registers::<S>::zeros(); // [pixel, channel]
        let by_plane = Walk { order: [1, 0], vector: pixels };
        thread::load(
            gpu,
            &planes,
            [pixel, Index::ZERO],
            [pixels, channels],
            by_plane,
            values.as_mut(),
        );
        let first = [pixel * Index::count(channels)];
        thread::store(
            gpu,
            &output,
            first,
            [pixels * channels],
            Walk::rows(vector),
            values.as_ref(),
        );
    }
}
