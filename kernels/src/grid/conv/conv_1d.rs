//! Depthwise convolution along one contiguous axis, with a stride of 1.
//!
//! A store that covers part of a sector costs the most here, and padding mostly leaves the output's
//! rows unaligned. So each thread writes one aligned vector, wherever that falls in its row, and reads
//! the pixels for it one by one through the cache.

use core::marker::PhantomData;

use super::patch::Patch;
use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::element::{Conversion, Float};
use crate::epilogue::{EpilogueArgs, OUTPUT};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Index, Radix, Run, Strided};
use crate::thread::{self, Registers, Stencil, Walk};
use crate::view::{Awaited, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in the block.
        threads: usize = 256,
        /// Its outputs, which make one store.
        vector: usize = 8,
        /// The taps that it adds at a time. They need not divide the filter.
        taps: usize = 4,
    }
}

impl Tiling {
    const fn stencil(&self) -> Stencil {
        let (tile, taps, walk) = ([1, 1, self.vector, 1], [1, self.taps], Walk::rows(1));
        Stencil { tile, taps, stride: 1, dilation: 1, lead: 0, input: walk, weights: walk }
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::<1>::rows(self.vector).check([self.vector]);
        self.stencil().check();
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    /// The blocks.
    pub blocks: Tiles<I, 1>,
    /// The threads, as `[n, group, output channel, vector]`.
    pub vectors: Radix<I, 4>,
    /// The taps that are taken: all of them, or none.
    pub taps: I,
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
        let Tiling { threads, vector, taps, .. } = C::TILING;
        let number = args.blocks.origin(gpu, [threads])[0] + I::of(gpu.thread().into());
        gpu.admit_next_launch();
        if number >= args.vectors.total() {
            return;
        }
        let [n, group, channel, nth] = args.vectors.split(number);
        let (epilogue, batch) =
            (args.epilogue.with(C::epilogue()), [n.get(), group.get(), channel.get(), 0]);
        let row = args.epilogue.views[OUTPUT as usize].member(batch);
        let aligned =
            nth * I::count(vector) - row.past_boundary([I::ZERO], vector * size_of::<T>());
        let (x, end) =
            (aligned.max(I::ZERO), (aligned + I::count(vector)).min(row.descriptor().lengths[0]));
        if x >= end {
            return;
        }

        let mut acc = C::Registers::<T::Sum>::zeros();
        gpu.await_earlier_launches();
        for first in args.taps.steps_of(taps) {
            let image = args.image.map(|all| along(all, [n, group, x + first - args.pad], true));
            let filter = args.filter.map(|all| along(all, [channel, group, first], false));
            let is_tap = |[_, tap]: [usize; 2]| first + I::count(tap) < args.taps;
            thread::convolve(gpu, C::TILING.stencil(), &image, &filter, is_tap, acc.as_mut());
        }
        let own = |i: usize| [i.min((end - x).get() as usize - 1)];
        epilogue.apply_each(gpu, (batch, [x]), own, acc.as_mut());
        let row = row.map(|_| Run { start: I::ZERO, stride: I::ONE, length: end });
        thread::store_in_run(gpu, &row, x, acc.as_ref(), Conversion::DEFAULT);
    }
}

/// The last axis of a tensor, from `corner` on.
#[inline]
fn along<I: Index>(tensor: &Strided<I, 3>, corner: [I; 3], is_dense: bool) -> Patch<I> {
    let widened = |[a, b, x]: [I; 3], other| [a, b, other, other, x, other];
    let [lengths, strides] = [widened(tensor.lengths, I::ONE), widened(tensor.strides, I::ZERO)];
    let (tensor, corner) = (Strided { lengths, strides }, widened(corner, I::ZERO));
    Patch { tensor, corner, units: [I::ONE; 2], overhangs: [false, true], is_dense }
}
