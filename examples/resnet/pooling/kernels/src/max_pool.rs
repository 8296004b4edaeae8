//! The largest pixel under each window. A thread has one window and a vector of its channels.

use core::marker::PhantomData;

use tilekit_kernels::arch::Gpu;
use tilekit_kernels::element::{Conversion, Float};
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::instance::{Kernel, Template, Tiled, tiling};
use tilekit_kernels::layout::{Descriptor, Index, Radix, Slide, Strided, along};
use tilekit_kernels::thread::{self, Registers, Walk};
use tilekit_kernels::view::{Destination, Input, Output, View};

tiling! {
    /// A thread's part.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// The window's height and width.
        window: [usize; 2] = [3, 3],
        /// Channels in each access.
        vector: usize = 1,
    }
}

impl Tiling {
    /// What a thread reads: `[y, x, channel]`.
    pub const fn slice(&self) -> [usize; 3] {
        [self.window[0], self.window[1], self.vector]
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.window[0] * self.window[1] * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::rows(self.vector).check(self.slice());
    }
}

/// The arguments. Their layout does not depend on `T`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I> {
    /// `[n, y, x, channel]`, with its channels in whole, aligned vectors.
    pub image: View<T, Input, Strided<I, 4>>,
    /// Likewise.
    pub output: View<T, Output, Strided<I, 4>>,
    /// How the window moves along y and x.
    pub slides: [Slide<I>; 2],
    /// The output's lengths.
    pub outputs: Radix<I, 4>,
    /// The output's elements, a vector for each thread of a block.
    pub tiles: Tiles<I, 1>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float<Sum = f32>, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let (tiling @ Tiling { threads, vector, .. }, [down, across]) = (C::TILING, args.slides);
        let [first] = args.tiles.origin(gpu, [threads * vector]);
        // A spare thread gets an image past the last, where views read zeros and ignore writes.
        let [n, y, x, channel] =
            args.outputs.split(first + Index::count(gpu.thread() as usize * vector));

        let corner = [n, y * down.stride - down.pad, x * across.stride - across.pad, channel];
        let steps = [along(1, down.dilation), along(2, across.dilation), along(3, Index::ONE)];
        // [y, x, channel]
        let window = args.image.map(|image| image.embed(corner, steps).contiguous::<2>());
        let mut pixels = C::Registers::<T>::zeros();
        let walk = Walk::rows(vector);
        thread::load(gpu, &window, [Index::ZERO; 3], tiling.slice(), walk, pixels.as_mut());

        let largest = &mut [f32::NEG_INFINITY; 16][..vector];
        for tap in 0..tiling.window[0] * tiling.window[1] {
            let at = [tap / tiling.window[1], tap % tiling.window[1], 0].map(Index::count);
            // Padding reads as zero, which must not beat a negative pixel.
            let is_pixel = window.descriptor().place(at).inside;
            for i in 0..vector {
                let value = pixels.as_ref()[tap * vector + i].widen(gpu);
                if is_pixel && (value > largest[i] || value.is_nan()) {
                    largest[i] = value;
                }
            }
        }
        let output = args.output.map(Descriptor::contiguous::<3>).converting(Conversion::DEFAULT);
        output.write(gpu, [n, y, x, channel], largest);
    }
}
