//! Depthwise convolution along one contiguous axis, with a stride of 1.
//!
//! A store that covers part of a sector costs the most here, and padding mostly leaves the output's
//! rows unaligned. So each thread writes aligned vectors, wherever they fall in its row, and reads
//! the pixels for them through the cache.

use core::array::from_fn;
use core::marker::PhantomData;

use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::{Conversion, Float, Real};
use crate::epilogue::{EpilogueArgs, OUTPUT};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Descriptor, I32, Index, Pitched, Place, Radix, Run, Strided};
use crate::thread::{self, Registers, Walk};
use crate::view::{Awaited, View};

/// The most that a thread holds.
const MOST_PIXELS: usize = 16;

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in the block.
        threads: usize = 256,
        /// Its vectors, which share the work of finding a row and its weights.
        runs: usize = 2,
        /// The outputs of each, which make one store.
        vector: usize = 8,
        /// The taps that it adds at a time. They need not divide the filter.
        taps: usize = 4,
    }
}

impl Tiling {
    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.runs * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::<1>::rows(self.vector).check([self.vector]);
        assert!(self.vector + self.taps <= MOST_PIXELS, "a thread holds over 16 pixels");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    /// The blocks.
    pub blocks: Tiles<I, 1>,
    /// The threads, as `[n, group, output channel, first vector]`.
    pub vectors: Radix<I, 4>,
    /// The pixels from one of a thread's vectors to the next.
    pub leap: I,
    /// The taps that are taken: all of them, or none.
    pub taps: I,
    /// The threads that prefetch a later row into L2, and the elements from their own to that one. A thread has too few loads in
    /// flight to keep DRAM busy.
    pub prefetching: I,
    pub ahead: i64,
    /// Before the first pixel.
    pub pad: I,
    /// `[n, group, x]`.
    pub image: View<T, Awaited, Strided<I, 3>>,
    /// `[output channel, group, tap]`.
    pub filter: View<T, Awaited, Strided<I, 3>>,
    /// A row, in a batch of n, the group and the output channel.
    pub epilogue: EpilogueArgs<T, Strided<I, 1>>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, I: Index, C: Tiled<Tiling, Index = I>> Kernel for Instance<T, C> {
    type Args = Args<T, I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = {
        assert!(C::TILING.vector * size_of::<T>() <= WIDEST_ACCESS, "no store is that wide");
        C::TILING.threads
    };
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Tiling { threads, runs, vector, taps, .. } = C::TILING;
        let number = args.blocks.origin(gpu, [threads])[0] + I::of(gpu.thread().into());
        gpu.admit_next_launch();
        if number >= args.vectors.total() {
            return;
        }
        let [n, group, channel, nth] = args.vectors.split(number);
        let (epilogue, batch) =
            (args.epilogue.with(C::epilogue()), [n.get(), group.get(), channel.get(), 0]);
        let row = args.epilogue.views[OUTPUT as usize].member(batch);
        let start = nth * I::count(vector) - row.past_boundary([I::ZERO], vector * size_of::<T>());
        // Where a vector starts and ends within the row.
        let span = |run: usize| {
            let aligned = start + I::count(run) * args.leap;
            (aligned.max(I::ZERO), (aligned + I::count(vector)).min(row.descriptor().lengths[0]))
        };
        let image = args.image.map(|all| row_of(all, n, group));
        let filter = args.filter.map(|all| row_of(all, channel, group));

        // Pixels are loaded in whole words. Where the first is the second half of one, the taps count from -1.
        let early = image.past_boundary([start - args.pad], 4);
        if number < args.prefetching {
            (0..runs).for_each(|run| from(&image.advanced(args.ahead), span(run).0).warm(gpu, [0]));
        }

        let mut acc = C::Registers::<T::Sum>::zeros();
        gpu.await_earlier_launches();
        for step in (args.taps + early).steps_of(taps) {
            let first = step - early;
            let mut weights = [T::zero(); MOST_PIXELS];
            thread::load(gpu, &filter, [first], [taps], Walk::rows(1), &mut weights);
            for run in 0..runs {
                let pixels = Self::pixels(gpu, from(&image, span(run).0 + first - args.pad));
                for tap in 0..taps {
                    let (acc, weight) =
                        (&mut acc.as_mut()[run * vector..], weights[tap].widen(gpu));
                    if (first + I::count(tap)).within(args.taps) {
                        (0..vector).for_each(|i| {
                            acc[i] = acc[i].plus_product(gpu, pixels[tap + i], weight)
                        });
                    }
                }
            }
        }
        for run in 0..runs {
            let ((x, end), acc) = (span(run), &mut acc.as_mut()[run * vector..][..vector]);
            if x < end {
                let own = |i: usize| [i.min((end - x).get() as usize - 1)];
                epilogue.apply_each(gpu, (batch, [x]), own, acc);
                let row = row.map(|_| Run { start: I::ZERO, stride: I::ONE, length: end });
                thread::store_in_run(gpu, &row, x, acc, Conversion::DEFAULT);
            }
        }
    }
}

impl<T: Float, I: Index, C: Tiled<Tiling, Index = I>> Instance<T, C> {
    /// The pixels that one step meets. The loads' cache lines are the limit, so away from a row's ends they are of whole words.
    #[inline]
    fn pixels(gpu: impl Gpu, row: View<T, Awaited, Pixels<I>>) -> [T::Sum; MOST_PIXELS] {
        let (count, width) = (C::TILING.vector + C::TILING.taps, (4 / size_of::<T>()).max(1));
        let (Pixels { x, length }, mut elements) = (*row.descriptor(), [T::zero(); MOST_PIXELS]);
        let is_aligned = row.past_boundary([I32::ZERO], 4) == I32::ZERO;
        if width > 1 && is_aligned && x >= I::ZERO && x + I::count(count) <= length {
            let inside = row.map(|_| Pitched(1).contiguous::<1>());
            thread::load(
                gpu,
                &inside,
                [I32::ZERO; 2],
                [1, count],
                Walk::rows(width),
                &mut elements,
            );
        } else {
            thread::load(gpu, &row, [I32::ZERO], [count - 1], Walk::rows(1), &mut elements);
        }
        from_fn(|i| elements[i].widen(gpu))
    }
}

#[inline]
fn from<T: Float, I: Index>(row: &View<T, Awaited, Run<I>>, x: I) -> View<T, Awaited, Pixels<I>> {
    let Run { start, length, .. } = *row.descriptor();
    row.advanced((start + x).get()).map(|_| Pixels { x, length })
}

/// A row from `x` on. The offsets are constants of the instructions.
#[derive(Clone, Copy)]
struct Pixels<I> {
    x: I,
    length: I,
}

impl<I: Index> Descriptor<1> for Pixels<I> {
    type Index = I32;

    #[inline]
    fn place(&self, [at]: [I32; 1]) -> Place<I32> {
        Place { offset: at, inside: (self.x + I::of(at.get())).within(self.length) }
    }
}

/// The last axis of a tensor.
#[inline]
fn row_of<I: Index>(tensor: &Strided<I, 3>, a: I, b: I) -> Run<I> {
    let start = tensor.place([a, b, I::ZERO]).offset;
    Run { start, stride: tensor.strides[2], length: tensor.lengths[2] }
}
