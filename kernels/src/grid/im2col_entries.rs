//! im2col with threads laid along the columns in memory order, so that a warp's stores are whole and
//! aligned however short or odd the rows are.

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
        /// Runs of neighbouring entries that a block copies at once.
        runs: usize = 1,
        /// Neighbouring entries that a thread writes in one access.
        vector: usize = 1,
        /// 1 if G runs fastest in the columns, and in vectors in the image; 0 if it runs slowest.
        channels_last: usize = 0,
    }
}

impl Tiling {
    /// The copy of a `[plane, run, entry]` tile.
    pub const fn copy(&self) -> block::Tiling<3> {
        let slice = [self.planes, self.runs, self.vector];
        let copy = block::Tiling::rows([1, 1, self.threads], slice, self.vector);
        if self.channels_last == 1 { copy } else { block::Tiling { source: Walk::rows(1), ..copy } }
    }

    /// The order of `[G, team, Z, Y, X, OD, OH, OW]` along the entries.
    pub const fn order(&self) -> [usize; 8] {
        if self.channels_last == 1 { [1, 5, 6, 7, 2, 3, 4, 0] } else { [0, 1, 2, 3, 4, 5, 6, 7] }
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.planes * self.runs * self.vector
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
    /// The lengths, in the tiling's [`order`](Tiling::order).
    pub entries: Radix<I, 8>,
    /// The tiles of `entries`.
    pub tiles: Tiles<I, 1>,
}

impl<T, I: Index> Args<T, I> {
    /// Column entries as `[plane, run, entry]`.
    #[inline]
    fn arrange(
        &self,
        entries: impl Descriptor<8, Index = I>,
        tiling: Tiling,
    ) -> impl Descriptor<3, Index = I> {
        let order = core::array::from_fn(|i| if i == 0 { 0 } else { 1 + tiling.order()[i - 1] });
        self.teams
            .split::<8, 9>(entries)
            .permute(order)
            .merge::<2, _>(1, self.entries)
            .unmerge::<3>(1, I::count(tiling.threads * tiling.vector))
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
        let image = args.image.map(|image| unfold(image, args.slides));
        let image = image.map(|image| args.arrange(image, C::TILING).contiguous::<2>());
        let columns = args.columns.map(|columns| args.arrange(columns, C::TILING).contiguous::<2>());
        let [run] = args.tiles.origin(gpu, [C::TILING.runs]);
        let tile = [Index::ZERO, run, Index::ZERO];
        block::copy::<Self, _, _, _>(gpu, (&image, tile), (&columns, tile));
    }
}
