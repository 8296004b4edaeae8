//! Direct convolution, for layers with few channels in a group, and for any size.
//!
//! A thread keeps a small tile of the output in registers. Each *step* adds one input channel under
//! one batch of taps. A weight gradient has few outputs and very many steps, so there the threads
//! of a block share a tile, and blocks split the steps among them.

use core::array::from_fn;
use core::marker::PhantomData;

use super::patch::{Patch, Spread};
use crate::arch::{Arch, Gpu};
use crate::element::{Conversion, Element, Float};
use crate::epilogue::{EpilogueArgs, OUTPUT};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{
    Batch, Descriptor, Divisor, I32, Index, Pitched, Radix, Slide, Strided, along,
};
use crate::thread::{self, Registers, Stencil, Walk, coordinate};
use crate::view::{Awaited, Shared, Source, View};

/// The axes that vectors may run along.
const X: usize = 2;
const GROUP: usize = 3;

tiling! {
    /// A thread's tile.
    pub struct Tiling {
        /// Threads in the block.
        threads: usize = 128,
        /// Its outputs along y and x.
        tile: [usize; 2] = [4, 1],
        /// Its output channels, which share what it reads of the image.
        channels: usize = 1,
        /// Its groups, which are read as one vector.
        groups: usize = 1,
        /// The taps of a step, along y and x.
        taps: [usize; 2] = [1, 1],
        /// The stride that it is built for, relative to the dilation. With one tap or one output
        /// along an axis, any will do.
        stride: usize = 1,
        /// The pixels along x in each read. With several, the taps along x are neighbours too.
        vector: usize = 1,
        /// How far past the start of a vector its first pixel lies.
        lead: usize = 0,
        /// The threads that share a tile, each taking some of the steps.
        sharers: usize = 1,
        /// 1 to bring the same tile of a later image into the cache.
        warms: usize = 0,
        /// 1 if the image may be spread out, with zeros between its pixels.
        spreads: usize = 0,
    }
}

impl Tiling {
    /// The work of one step.
    pub const fn stencil(&self) -> Stencil {
        let (input, weights) = match self.vector {
            1 => (Walk::rows(self.groups), Walk::rows(self.groups)),
            vector => {
                let along_x = Walk { order: [0, 1, GROUP, X], vector };
                (along_x, if self.taps[1].is_multiple_of(vector) { along_x } else { Walk::rows(1) })
            }
        };
        let tile = [self.channels, self.tile[0], self.tile[1], self.groups];
        let (taps, stride, lead) = (self.taps, self.stride, self.lead);
        Stencil { tile, taps, stride, dilation: 1, lead, input, weights }
    }

    /// The tiles of a block.
    pub const fn tiles(&self) -> usize {
        self.threads / self.sharers
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.channels * self.tile[0] * self.tile[1] * self.groups
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.stencil().check();
        assert!(self.vector == 1 || self.groups == 1, "vectors run along both x and the groups");
        assert!(self.threads.is_multiple_of(self.sharers), "the sharers do not divide the block");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    /// The splits of the steps, and the blocks of each.
    pub blocks: Tiles<I, 2>,
    /// The tiles, as `[n, team, z, y, x, team]`. A team is a tile's groups and output channels, and
    /// one of its two axes has length 1.
    pub tiles: Radix<I, 6>,
    /// The teams that have the same groups.
    pub teams: Divisor<I>,
    /// The steps, as `[input channel, z, y, x]`.
    pub steps: Radix<I, 4>,
    /// The steps that are taken: all of them, or none.
    pub taken: I,
    /// From one of a thread's steps to its next.
    pub leap: I,
    /// How many images ahead it prefetches, if its tiling does.
    pub ahead: I,
    /// The window.
    pub slides: [Slide<I>; 3],
    /// The pixels from one input of the stencil to the next, along y and x.
    pub units: [I; 2],
    /// From one pixel to the next, if the image is spread out.
    pub spreads: [Divisor<I>; 3],
    /// `[n, input channel, z, y, x, group]`.
    pub image: View<T, Awaited, Strided<I, 6>>,
    /// `[output channel, input channel, z, y, x, group]`.
    pub filter: View<T, Awaited, Strided<I, 6>>,
    /// `[output channel, y, x, group]`, in a batch of n and z.
    pub epilogue: EpilogueArgs<T, Strided<I, 4>>,
}

/// The kernel for elements `T`, with tiling `C`. If it is `RAGGED`, its taps need not divide the filter.
pub struct Instance<T = (), C = (), const RAGGED: bool = false>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>, const RAGGED: bool> Kernel for Instance<T, C, RAGGED> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance<(), (), RAGGED>>();
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = match C::TILING.sharers {
        1 => 0,
        _ => C::TILING.registers() * Self::PITCH * size_of::<T::Sum>(),
    };
    /// With a stride, a load has few products to hide behind. Given a bound, however loose, ptxas issues
    /// a step's loads together.
    const RESIDENT: Option<usize> = if C::TILING.stride > 1 { Some(1) } else { None };
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        gpu.admit_next_launch();
        if const { C::TILING.vector > 1 } {
            Self::run_along::<X>(gpu, args);
        } else {
            Self::run_along::<GROUP>(gpu, args);
        }
    }
}

impl<T: Float, I: Index, C: Tiled<Tiling, Index = I>, const RAGGED: bool> Instance<T, C, RAGGED> {
    /// From one accumulator register of the block's threads to the next, in shared memory.
    const PITCH: usize = C::TILING.threads + C::TILING.tiles();

    #[inline]
    fn run_along<const AXIS: usize>(gpu: impl Gpu, args: &Args<T, I>) {
        let (tiling, stencil) = (C::TILING, C::TILING.stencil());
        let Some([split, block]) = args.blocks.get(args.blocks.number(gpu)) else { return };
        let [sharer, own_tile] =
            coordinate(gpu.thread() as usize, [tiling.sharers, tiling.tiles()], [0, 1]);
        let number = block * I::count(tiling.tiles()) + I::count(own_tile);
        let is_real = number < args.tiles.total();
        if tiling.sharers == 1 && !is_real {
            return;
        }
        let [n, slow_team, z, y, x, fast_team] = args.tiles.split(number);
        let (group, channel) = args.teams.divide(slow_team + fast_team);
        let corner = from_fn(|axis| [channel, y, x, group][axis] * I::count(stencil.tile[axis]));

        let mut acc = C::Registers::<T::Sum>::zeros();
        let mut step = if is_real { split * I::count(tiling.sharers) } else { args.taken };
        step = step + I::count(sharer);
        gpu.await_earlier_launches();
        while step < args.taken {
            Self::add::<AXIS>(gpu, args, ([n, z], corner), step, acc.as_mut());
            step = step + args.leap;
        }

        let batch = [n.get(), z.get(), 0, split.get()];
        if const { C::TILING.sharers > 1 } {
            Self::reduce(
                gpu,
                args,
                (batch, is_real.then_some(corner)),
                [sharer, own_tile],
                acc.as_ref(),
            );
        } else {
            Self::write::<AXIS>(gpu, args, (batch, corner), acc.as_mut());
        }
    }

    /// Adds one step to the tile at `corner`.
    #[inline]
    fn add<const AXIS: usize>(
        gpu: impl Gpu,
        args: &Args<T, I>,
        ([n, z], [channel, y, x, group]): ([I; 2], [I; 4]),
        step: I,
        acc: &mut [T::Sum],
    ) {
        let (tiling, [c, deep, down, across]) = (C::TILING, args.steps.split(step));
        let taps = [deep, down * I::count(tiling.taps[0]), across * I::count(tiling.taps[1])];
        let [d, h, w] = from_fn(|axis| {
            let slide = args.slides[axis];
            [z, y, x][axis] * slide.stride + taps[axis] * slide.dilation - slide.pad
        });
        let (origin, units) = ([n, c, d, h, w - I::count(tiling.lead), group], args.units);
        let is_dense = tiling.vector > 1;
        let first_tap = [channel, c, taps[0], taps[1], taps[2], group];
        // A gradient's taps are the pixels of an image, so they too may end within a step.
        let (is_ragged, lengths) = (RAGGED || tiling.sharers > 1, args.filter.descriptor().lengths);
        let is_tap = |[down, across]: [usize; 2]| {
            let across = across - across % tiling.vector;
            !is_ragged
                || (taps[1] + I::count(down) < lengths[3])
                    & (taps[2] + I::count(across) < lengths[4])
        };

        let filter = args.filter.map(|&tensor| {
            let overhangs = [tiling.channels > 1, is_ragged];
            Patch { tensor, corner: first_tap, units: [I::ONE; 2], overhangs, is_dense }
                .contiguous::<AXIS>()
        });
        if const { C::TILING.spreads == 1 } {
            let steps =
                [along(0, I::ONE), along(3, units[0]), along(4, units[1]), along(5, I::ONE)];
            let spread = args.image.map(|&image| Spread { image, by: &args.spreads });
            // No window has this tap here, and 0 times an infinite weight would be NaN.
            let is_one_tap = matches!((tiling.tile, tiling.taps), ([1, 1], [1, 1]));
            if is_one_tap && spread.descriptor().is_between([d, h, w]) {
                return;
            }
            let image = spread.map(|spread| spread.embed(origin, steps));
            thread::convolve(gpu, tiling.stencil(), &image, &filter, is_tap, acc);
        } else {
            let image = args.image.map(|&tensor| {
                Patch { tensor, corner: origin, units, overhangs: [false, true], is_dense }
                    .contiguous::<AXIS>()
            });
            // Rows are loaded only as registers come free, so each would wait for DRAM in turn.
            // Prefetching a later image makes its rows hit L2.
            if tiling.warms == 1 && n + args.ahead < args.image.descriptor().lengths[0] {
                let later = image.advanced((args.ahead * args.image.descriptor().strides[0]).get());
                let [down, across] = tiling.taps.map(|taps| taps / 2);
                (0..tiling.tile[0])
                    .for_each(|y| later.warm(gpu, [0, down + y, tiling.lead + across, 0]));
            }
            thread::convolve(gpu, tiling.stencil(), &image, &filter, is_tap, acc);
        }
    }

    /// Finishes a thread's own tile.
    #[inline]
    fn write<const AXIS: usize>(
        gpu: impl Gpu,
        args: &Args<T, I>,
        (batch, corner): (Batch, [I; 4]),
        acc: &mut [T::Sum],
    ) {
        let Stencil { tile, input: walk, .. } = C::TILING.stencil();
        let epilogue = args.epilogue.with(C::epilogue());
        // Reading more addends at a time would take registers that the main loop has no use for.
        epilogue.apply(gpu, acc, 8, |view, first, values| {
            let at = |nth| coordinate(first + nth, tile, [0, 1, X, GROUP]);
            epilogue.read(gpu, (view, batch, corner), at, values);
        });
        if C::TILING.spreads == 1 && epilogue.is_wide(OUTPUT) {
            let output = epilogue.view::<T::Sum, 4>(OUTPUT, batch, corner);
            return thread::store(gpu, &output, [I::ZERO; 4], tile, Walk::rows(1), acc);
        }
        let output = epilogue.view::<T, 4>(OUTPUT, batch, corner);
        let output = output.map(|all| (*all).contiguous::<AXIS>());
        thread::store(gpu, &output.converting(Conversion::DEFAULT), [I::ZERO; 4], tile, walk, acc);
    }

    /// Reduces the accumulators of the threads that share a tile, always in the same order, and
    /// runs the epilogue.
    #[inline]
    fn reduce(
        gpu: impl Gpu,
        args: &Args<T, I>,
        (batch, corner): (Batch, Option<[I; 4]>),
        [sharer, own_tile]: [usize; 2],
        acc: &[T::Sum],
    ) {
        let (tiling, thread) = (C::TILING, I32::of(gpu.thread().into()));
        let all = View::<T::Sum, Shared, _>::new(0, Pitched(Self::PITCH));
        thread::store(gpu, &all, [I32::ZERO, thread], [acc.len(), 1], Walk::rows(1), acc);
        gpu.barrier();
        let Some(corner) = corner else { return };
        let remaining = I32::count(acc.len()) - I32::count(sharer);
        for nth in remaining.steps_of(tiling.sharers).map(|past| past + I32::count(sharer)) {
            let (mut total, mut term) = ([T::Sum::zero()], [T::Sum::zero()]);
            for other in 0..tiling.sharers {
                all.read(gpu, [nth, I32::count(other * tiling.tiles() + own_tile)], &mut term);
                total[0] = total[0] + term[0];
            }
            let within = coordinate(nth.0 as usize, tiling.stencil().tile, [0, 1, X, GROUP]);
            let at: [I; 4] = from_fn(|axis| corner[axis] + I::count(within[axis]));
            args.epilogue.with(C::epilogue()).write(gpu, batch, at, &mut total);
        }
    }
}
