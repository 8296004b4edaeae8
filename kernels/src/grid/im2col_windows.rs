//! im2col with a thread for each window, which copies all its taps. A block reads the same pixels
//! for every tap, so the image comes from the L1 cache after the first.

use core::marker::PhantomData;

use super::Tiles;
use super::planes::Teams;
use crate::arch::Gpu;
use crate::block;
use crate::element::Element;
use crate::instance::{Kernel, Tiled, tiling};
use crate::layout::{Descriptor, Index, Radix, Slide, Strided, unfold};
use crate::thread::Walk;
use crate::view::{Input, Output, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Planes that a thread serves.
        planes: usize = 1,
        /// Taps that it copies at once.
        taps: usize = 1,
        /// Neighbouring windows that it writes in one access.
        vector: usize = 1,
    }
}

impl Tiling {
    /// The copy of a `[plane, tap, window]` tile.
    pub const fn copy(&self) -> block::Tiling<3> {
        let slice = [self.planes, self.taps, self.vector];
        let copy = block::Tiling::rows([1, 1, self.threads], slice, self.vector);
        block::Tiling { source: Walk::rows(1), ..copy }
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.planes * self.taps * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.copy().check();
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I> {
    /// `[G, P, D, H, W]`.
    pub image: View<T, Input, Strided<I, 5>>,
    /// `[G, P, Z, Y, X, OD, OH, OW]`.
    pub columns: View<T, Output, Strided<I, 8>>,
    /// The window along D, H and W.
    pub slides: [Slide<I>; 3],
    /// The split of P.
    pub teams: Teams<I>,
    /// `[Z, Y, X]`.
    pub taps: Radix<I, 3>,
    /// `[G, team, OD, OH, OW]`.
    pub windows: Radix<I, 5>,
    /// The tiles of `windows`.
    pub tiles: Tiles<I, 1>,
}

impl<T, I: Index> Args<T, I> {
    /// Column entries as `[plane, tap, window]`.
    #[inline]
    fn arrange(&self, entries: impl Descriptor<8, Index = I>) -> impl Descriptor<3, Index = I> {
        self.teams
            .split::<8, 9>(entries)
            .permute([0, 3, 4, 5, 1, 2, 6, 7, 8]) // [plane, Z, Y, X, G, team, OD, OH, OW]
            .merge::<7, _>(1, self.taps)
            .merge::<3, _>(2, self.windows)
    }
}

/// The kernel for elements `T` and tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

impl<T, C: Tiled<Tiling>> block::Copier<3> for Instance<T, C> {
    const TILING: block::Tiling<3> = C::TILING.copy();
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: Element, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let image = args.image.map(|image| args.arrange(unfold(image, args.slides)));
        let columns = args.columns.map(|columns| args.arrange(columns).contiguous::<2>());
        let [window] = args.tiles.origin(gpu, [C::TILING.threads * C::TILING.vector]);
        for tap in args.taps.total().steps_of(C::TILING.taps) {
            let tile = [Index::ZERO, tap, window];
            block::copy::<Self, _, _, _>(gpu, (&image, tile), (&columns, tile));
        }
    }
}
