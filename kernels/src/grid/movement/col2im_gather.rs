//! col2im with a thread for each pixel, which adds up the column entries that touch it. There are
//! no atomics, and every run gives the same bits.
//!
//! Finding a pixel's entries costs more than adding them, and the answer is the same in every plane
//! (one channel of one image), so a thread serves a team of neighbouring planes. The host passes N
//! and C in either order, as axes G and P, and teams lie along P.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::element::{Conversion, Float};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Cover, Descriptor, Index, Pairs, Place, Radix, Strided, along};
use crate::thread::{self, Registers, Walk};
use crate::view::{Input, Output, View};

/// The most neighbouring pixels of a row that one thread takes.
const MAX_ALONG_W: usize = 4;

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 128,
        /// Planes that a thread serves.
        planes: usize = 1,
        /// Entries along Y and X that it loads at once for each pixel. Any filter works, and one
        /// that they divide wastes nothing.
        taps: [usize; 2] = [1, 1],
        /// Neighbouring pixels that it writes in one access.
        vector: usize = 1,
        /// 1 if G runs fastest, and in vectors in the columns too; 0 if it runs slowest.
        channels_last: usize = 0,
    }
}

impl Tiling {
    /// The order of `[G, team, D, H, W]` along the pixels.
    pub const fn order(&self) -> [usize; 5] {
        if self.channels_last == 1 { [1, 2, 3, 4, 0] } else { [0, 1, 2, 3, 4] }
    }

    const fn along_w(&self) -> usize {
        if self.channels_last == 1 { 1 } else { self.vector }
    }

    /// Elements that a thread loads at once.
    pub const fn registers(&self) -> usize {
        self.taps[0] * self.taps[1] * self.planes * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(self.registers() > 0, "the slice is empty");
        assert!(self.along_w() <= MAX_ALONG_W, "a thread takes at most 4 pixels of a row");
        Walk::<1>::rows(self.vector).check([self.vector]);
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    /// `[G, P]`: where each plane's entries start.
    pub columns: View<T, Input, Strided<I, 2>>,
    /// `[G, P, D, H, W]`.
    pub image: View<T, Output, Strided<I, 5>>,
    /// A plane's entries along D, H and W.
    pub covers: [Cover<I>; 3],
    /// The lengths, in the tiling's [`order`](Tiling::order).
    pub pixels: Radix<I, 5>,
    /// The tiles of `pixels`.
    pub tiles: Tiles<I, 1>,
    /// Whether to add to the image rather than overwrite it.
    pub accumulate: bool,
}

impl<T, I: Index> Args<T, I> {
    /// The coordinate in the image of the first plane at `position`.
    #[inline]
    fn pixel(&self, position: I, tiling: Tiling) -> [I; 5] {
        let (mut at, parts) = ([I::ZERO; 5], self.pixels.split(position));
        for i in 0..5 {
            at[tiling.order()[i]] = parts[i];
        }
        at[1] = at[1] * I::count(tiling.planes);
        at
    }

    /// The entries that touch a thread's pixels.
    #[inline]
    fn terms(&self, [g, p, d, h, w]: [I; 5], tiling: Tiling) -> View<T, Input, Terms<'_, I>> {
        let [along_d, along_h, along_w] = &self.covers;
        let mut across = [along_w.pairs(w); MAX_ALONG_W];
        for i in 1..tiling.along_w() {
            across[i] = along_w.pairs(w + I::count(i));
        }
        self.columns.map(|&planes| Terms {
            planes,
            first: [g, p],
            deep: along_d.pairs(d),
            down: along_h.pairs(h),
            across,
            channels_last: tiling.channels_last == 1,
        })
    }
}

/// The entries that touch a thread's pixels, as `[Z, Y, X, plane, neighbour]`.
#[derive(Clone, Copy)]
struct Terms<'a, I> {
    planes: Strided<I, 2>,
    first: [I; 2],
    deep: Pairs<'a, I>,
    down: Pairs<'a, I>,
    across: [Pairs<'a, I>; MAX_ALONG_W],
    channels_last: bool,
}

impl<I: Index> Descriptor<5> for Terms<'_, I> {
    type Index = I;
    const CONTIGUOUS: Option<usize> = Some(4);

    #[inline]
    fn place(&self, [z, y, x, plane, neighbour]: [I; 5]) -> Place<I> {
        let (g, across) = match self.channels_last {
            true => (self.first[0] + neighbour, self.across[0]),
            false => (self.first[0], self.across[neighbour.get() as usize % MAX_ALONG_W]),
        };
        // A short team reads its last plane again, which saves a test on every load.
        let p = (self.first[1] + plane).min(self.planes.lengths[1] - I::ONE);
        let plane = Place { inside: true, ..self.planes.place([g, p]) };
        self.deep.place([z]) + self.down.place([y]) + across.place([x]) + plane
    }
}

/// The kernel for elements `T` and tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    /// Left to itself, ptxas fits these batches into fewer registers by waiting for each load
    /// before it starts the next.
    const RESIDENT: Option<usize> = match C::TILING.registers() * size_of::<T::Sum>() {
        _ if C::TILING.vector > C::TILING.along_w() || C::TILING.index == 64 => None,
        32 | 64 => Some(4),
        128 => Some(2),
        _ => None,
    };

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Tiling { threads, planes, taps: [rows, columns], vector, .. } = C::TILING;
        let (zero, count) = (C::Index::ZERO, C::Index::count);
        let [tile] = args.tiles.origin(gpu, [threads * vector]);
        let position = tile + count(gpu.thread() as usize * vector);
        if position >= args.pixels.total() {
            return;
        }

        // The thread's pixels, as [plane, vector].
        let pixel = args.pixel(position, C::TILING);
        let steps = [along(1, Index::ONE), along(C::TILING.order()[4], Index::ONE)];
        let image = args.image.map(|image| image.embed(pixel, steps).contiguous::<1>());
        let (slice, walk) = ([planes, vector], Walk::rows(vector));

        let mut sums = C::Registers::<T::Sum>::zeros();
        let mut batch = C::Registers::<T>::zeros();
        let (sums, batch) = (sums.as_mut(), batch.as_mut());
        if args.accumulate {
            thread::load(gpu, &image, [zero; 2], slice, walk, batch);
            for i in 0..planes * vector {
                sums[i] = batch[i].widen(gpu);
            }
        }

        // Neighbouring channels have the same taps and load together. Neighbours along W do not.
        let terms = args.terms(pixel, C::TILING);
        let (part, reads) = ([1, rows, columns, planes, vector], vector / C::TILING.along_w());
        for z in args.covers[0].most_pairs.steps_of(1) {
            for y in args.covers[1].most_pairs.steps_of(rows) {
                for x in args.covers[2].most_pairs.steps_of(columns) {
                    thread::load(
                        gpu,
                        &terms,
                        [z, y, x, zero, zero],
                        part,
                        Walk::rows(reads),
                        batch,
                    );
                    for i in 0..batch.len() {
                        let sum = &mut sums[i % (planes * vector)];
                        *sum = *sum + batch[i].widen(gpu);
                    }
                }
            }
        }
        thread::store(gpu, &image.converting(Conversion::DEFAULT), [zero; 2], slice, walk, sums);
    }
}
