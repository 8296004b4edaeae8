//! The mean of each channel over a whole image.
//!
//! A block has some channels of one image. Its threads share out the pixels, and then add up their
//! sums through shared memory, always in the same order.

use core::marker::PhantomData;

use tilekit_kernels::arch::Gpu;
use tilekit_kernels::element::{Conversion, Float};
use tilekit_kernels::grid::Tiles;
use tilekit_kernels::instance::{Kernel, Template, Tiled, tiling};
use tilekit_kernels::layout::{Descriptor, I32, Index, Pitched, Strided};
use tilekit_kernels::thread::{self, Registers, Walk};
use tilekit_kernels::view::{Destination, Input, Output, Shared, Source, View};

tiling! {
    /// A block's part.
    pub struct Tiling {
        /// Its threads along the pixels and along the channels.
        cluster: [usize; 2] = [32, 8],
        /// Channels in each access.
        vector: usize = 1,
    }
}

impl Tiling {
    /// The channels of a block.
    pub const fn channels(&self) -> usize {
        self.cluster[1] * self.vector
    }

    /// Sums that a thread holds.
    pub const fn registers(&self) -> usize {
        self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(self.vector <= self.cluster[0], "a block has more channels than threads");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I> {
    /// `[n, pixel, channel]`, with its channels in whole, aligned vectors.
    pub image: View<T, Input, Strided<I, 3>>,
    /// `[n, channel]`.
    pub output: View<T, Output, Strided<I, 2>>,
    /// Of the output.
    pub tiles: Tiles<I, 2>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float<Sum = f32>, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.cluster[0] * C::TILING.cluster[1];
    const SHARED_BYTES: usize = Self::THREADS * C::TILING.vector * size_of::<f32>();

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let tiling @ Tiling { cluster: [rows, columns], vector, .. } = C::TILING;
        let [n, first] = args.tiles.origin(gpu, [1, tiling.channels()]);
        let thread = gpu.thread() as usize;
        let (row, column) = (thread / columns, thread % columns * vector);

        let (image, pixels) =
            (args.image.map(Descriptor::contiguous::<2>), args.image.descriptor().lengths[1]);
        let (mut sums, mut pixel) = (C::Registers::<f32>::zeros(), C::Registers::<T>::zeros());
        for past in pixels.steps_of(rows) {
            let at = [n, past + Index::count(row), first + Index::count(column)];
            image.read(gpu, at, pixel.as_mut());
            for i in 0..vector {
                sums.as_mut()[i] += pixel.as_ref()[i].widen(gpu);
            }
        }

        let shared = View::<f32, Shared, _>::new(0, Pitched(tiling.channels())); // [row, channel]
        let own = [row, column].map(I32::count);
        thread::store(gpu, &shared, own, [1, vector], Walk::rows(1), sums.as_ref());
        gpu.barrier();
        if thread < tiling.channels() {
            let (mut total, mut sum) = (0.0, [0.0]);
            for row in 0..rows {
                shared.read(gpu, [row, thread].map(I32::count), &mut sum);
                total += sum[0];
            }
            let (at, mean) = ([n, first + Index::count(thread)], total / pixels.get() as f32);
            args.output.converting(Conversion::DEFAULT).write(gpu, at, &[mean]);
        }
    }
}
