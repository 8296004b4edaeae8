//! 16-bit convolution for channels-last layers whose groups have 4, 8 or 16 channels, as in ResNeXt.
//!
//! A warp takes 16 neighbouring channels, whatever groups they are in, and keeps their weights in
//! registers as one block-diagonal `mma.sync` operand for each tap. Each quad of lanes has a small tile
//! of pixels, and loads its fragments straight from global memory, once for all the taps that meet them.

use core::array::from_fn;
use core::marker::PhantomData;

use crate::arch::{Arch, Gpu};
use crate::element::{Conversion, Element, pack};
use crate::epilogue::{EpilogueArgs, OUTPUT};
use crate::grid::Tiles;
use crate::grid::gemm::multistage::Half;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Descriptor, Index, Radix, Slide, Strided};
use crate::mma::{Atom, MmaSync};
use crate::thread::{self, Registers, Walk, coordinate};
use crate::view::{Awaited, Source, View};

/// The channels of a warp.
pub const CHANNELS: usize = 16;
/// Those of a lane, which are one access.
pub const VECTOR: usize = 4;
/// The most taps along y and along x.
pub const TAPS: usize = 3;
/// A warp's tiles, one for each quad.
pub const QUADS: usize = 8;
/// The warps of a block.
pub const WARPS: usize = 4;
/// The blocks on an SM. Only other warps hide the latency of its loads.
pub const RESIDENT: usize = 4;

tiling! {
    /// A quad's tile. It is two pixels wide, which are its two rows of an MMA.
    pub struct Tiling {
        /// Its outputs along y.
        rows: usize = 4,
        /// The stride that it is built for, relative to the dilation.
        stride: usize = 1,
    }
}

impl Tiling {
    /// Its outputs, as `[y, x, channel]`.
    pub const fn tile(&self) -> [usize; 3] {
        [self.rows, 2, VECTOR]
    }

    /// The pixels that it reads along y (0) or x (1).
    pub const fn span(&self, axis: usize) -> usize {
        (self.tile()[axis] - 1) * self.stride + TAPS
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.rows * 2 * VECTOR
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.rows, 1..=16), "a tile does not have 1 to 16 rows");
        assert!(matches!(self.stride, 1 | 2), "the stride is not 1 or 2");
    }
}

/// The arguments. Channels are counted across the groups.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    pub blocks: Tiles<I, 1>,
    /// The warps, as `[run, channels]`.
    pub warps: Radix<I, 2>,
    /// The tiles of a run, which is a multiple of [`QUADS`].
    pub run: I,
    /// The tiles, as `[n, z, y, x]`.
    pub tiles: Radix<I, 4>,
    /// The window.
    pub slides: [Slide<I>; 3],
    /// The pixels from one input of a tile to the next, along y and x.
    pub units: [I; 2],
    /// `[n, z, y, x, channel]`.
    pub image: View<T, Awaited, Strided<I, 5>>,
    /// `[output channel, y, x, input channel of its group]`.
    pub filter: View<T, Awaited, Strided<I, 4>>,
    /// `[y, x, channel]`, in a batch of n and z.
    pub epilogue: EpilogueArgs<T, Strided<I, 3>>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

/// A lane's B fragments, for each tap and each half of the output channels.
type Weights = [[[u32; 2]; 2]; TAPS * TAPS];

impl<T: Half, I: Index, C: Tiled<Tiling, Index = I>> Kernel for Instance<T, C> {
    type Args = Args<T, I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(T::FORMAT);
    const THREADS: usize = 32 * WARPS;
    const RESIDENT: Option<usize> = Some(RESIDENT);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = MmaSync::<T>::ARCHS;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let [warp, quad, lane] = coordinate(gpu.thread() as usize, [WARPS, QUADS, 4], [0, 1, 2]);
        let number = args.blocks.origin(gpu, [WARPS])[0] + I::count(warp);
        gpu.admit_next_launch();
        if number >= args.warps.total() {
            return;
        }
        let [run, channels] = args.warps.split(number);
        let channel = channels * I::count(CHANNELS) + I::count(lane * VECTOR);
        // B's columns are permuted, so that a lane's outputs are the channels that it loads.
        let column = channels * I::count(CHANNELS) + I::count(quad / 2 * VECTOR + quad % 2);
        gpu.await_earlier_launches();
        let weights = Self::weights(gpu, args, column, channel);

        let first = run * args.run;
        for past in args.run.min(args.tiles.total() - first).steps_of(QUADS) {
            let tile = first + past + I::count(quad);
            let [n, z, y, x] = args.tiles.split(tile);
            let corner = [n, z, y * I::count(C::TILING.rows), x * I::count(2), channel];
            let mut acc = C::Registers::<f32>::zeros();
            Self::multiply(gpu, args, corner, &weights, acc.as_mut());
            Self::redo_nans(gpu, args, corner, acc.as_mut());
            if tile < args.tiles.total() {
                Self::write(gpu, args, corner, acc.as_mut());
            }
        }
    }
}

impl<T: Half, I: Index, C: Tiled<Tiling, Index = I>> Instance<T, C> {
    /// The first channel of the group that has `channel`. Its width is a power of two.
    #[inline]
    fn group_of(args: &Args<T, I>, channel: I) -> I {
        I::of(channel.get() & -args.filter.descriptor().lengths[3].get())
    }

    /// From a vector of input channels to the output channels `column` and `column + 2`. Those of other groups, and the taps
    /// that the filter lacks, are out of bounds, and so 0.
    #[inline]
    fn weights(gpu: impl Gpu, args: &Args<T, I>, column: I, channel: I) -> Weights {
        let filter = args.filter.map(|all| (*all).contiguous::<3>());
        let within = channel - Self::group_of(args, column);
        from_fn(|tap| {
            let [y, x] = [tap / TAPS, tap % TAPS].map(I::count);
            from_fn(|half| fragment(gpu, &filter, [column + I::count(2 * half), y, x, within]))
        })
    }

    /// The first pixel that an output meets.
    #[inline]
    fn origin(args: &Args<T, I>, [_, output @ .., _]: [I; 5]) -> [I; 3] {
        from_fn(|axis| output[axis] * args.slides[axis].stride - args.slides[axis].pad)
    }

    /// Adds every tap to the tile at `corner`.
    #[inline]
    fn multiply(
        gpu: impl Gpu,
        args: &Args<T, I>,
        corner @ [n, .., channel]: [I; 5],
        weights: &Weights,
        acc: &mut [f32],
    ) {
        let (Tiling { rows, stride, .. }, [d, h, w]) = (C::TILING, Self::origin(args, corner));
        let image = args.image.map(|all| (*all).contiguous::<4>());
        for y in 0..C::TILING.span(0) {
            let (h, mut pixels) = (h + I::count(y) * args.units[0], [[0; 2]; TAPS + 2]);
            for x in 0..C::TILING.span(1) {
                let w = w + I::count(x) * args.units[1];
                pixels[x] = fragment(gpu, &image, [n, d, h, w, channel]);
            }
            for tap in 0..TAPS * TAPS {
                let (down, across) = (tap / TAPS, tap % TAPS);
                let row = y.wrapping_sub(down) / stride;
                if row >= rows || row * stride + down != y {
                    continue;
                }
                let a = [pixels[across], pixels[across + stride]];
                for half in 0..2 {
                    let place = |i: usize| (2 * row + i / 2) * VECTOR + 2 * half + i % 2;
                    let mut own: [f32; 4] = from_fn(|i| acc[place(i)]);
                    MmaSync::<T>::multiply(gpu, &a, weights[tap][half], &mut own);
                    (0..4).for_each(|i| acc[place(i)] = own[i]);
                }
            }
        }
    }

    /// A zero weight times an infinite pixel is NaN, so one group could spoil another. That makes all of a lane's channels
    /// NaN, and such outputs are computed again from their own group's terms.
    #[inline]
    fn redo_nans(gpu: impl Gpu, args: &Args<T, I>, corner: [I; 5], acc: &mut [f32]) {
        let outputs = 0..acc.len() / VECTOR;
        let mut nans =
            outputs.clone().fold(0, |all, nth| all | u32::from(acc[nth * VECTOR].is_nan()) << nth);
        while nans != 0 {
            let (nth, [n, z, y, x, channel]) = (nans.trailing_zeros() as usize, corner);
            nans &= nans - 1;
            let at = [n, z, y + I::count(nth / 2), x + I::count(nth % 2), channel];
            let sums = Self::by_terms(gpu, args, at);
            for i in 0..acc.len() {
                acc[i] = if i / VECTOR == nth { sums[i % VECTOR] } else { acc[i] };
            }
        }
    }

    /// One vector of outputs, without the tensor cores.
    #[inline]
    fn by_terms(gpu: impl Gpu, args: &Args<T, I>, at @ [n, .., channel]: [I; 5]) -> [f32; VECTOR] {
        let ([d, h, w], [_, height, width, inputs]) =
            (Self::origin(args, at), args.filter.descriptor().lengths);
        let (group, mut sums) = (Self::group_of(args, channel), [0.0; VECTOR]);
        for y in height.steps_of(1) {
            for x in width.steps_of(1) {
                let [h, w] = [h + y * args.slides[1].dilation, w + x * args.slides[2].dilation];
                for input in inputs.steps_of(1) {
                    let (mut pixel, mut weights) = ([T::zero()], [T::zero(); VECTOR]);
                    args.image.read(gpu, [n, d, h, w, group + input], &mut pixel);
                    let (first, slice) = ([channel, y, x, input], [VECTOR, 1, 1, 1]);
                    thread::load(gpu, &args.filter, first, slice, Walk::rows(1), &mut weights);
                    sums = from_fn(|i| sums[i] + pixel[0].widen(gpu) * weights[i].widen(gpu));
                }
            }
        }
        sums
    }

    #[inline]
    fn write(gpu: impl Gpu, args: &Args<T, I>, [n, z, corner @ ..]: [I; 5], acc: &mut [f32]) {
        let (epilogue, tile) = (args.epilogue.with(C::epilogue()), C::TILING.tile());
        let batch = [n.get(), z.get(), 0, 0];
        epilogue.apply(gpu, acc, 8, |view, first, values| {
            let at = |nth| coordinate(first + nth, tile, [0, 1, 2]);
            epilogue.read(gpu, (view, batch, corner), at, values);
        });
        let output = epilogue.view::<T, 3>(OUTPUT, batch, corner);
        let output = output.map(|all| (*all).contiguous::<2>()).converting(Conversion::DEFAULT);
        thread::store(gpu, &output, [I::ZERO; 3], tile, Walk::rows(VECTOR), acc);
    }
}

/// A lane's part of one row of A, or of one column of B.
#[inline]
fn fragment<S: Source<R, Element: Half>, const R: usize>(
    gpu: impl Gpu,
    source: &S,
    at: [S::Index; R],
) -> [u32; 2] {
    let mut vector = [Element::zero(); VECTOR];
    source.read(gpu, at, &mut vector);
    let [low, high, ..] = pack(&vector);
    [low, high]
}
