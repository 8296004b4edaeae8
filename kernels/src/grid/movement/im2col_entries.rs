//! im2col with threads laid along the columns in memory order. A warp's stores are then whole and
//! aligned however short or odd the rows are, and a store that covers part of a 32-byte sector is
//! what costs most.
//!
//! Finding an entry's pixel costs more than moving it, and the answer is the same in every plane
//! (one channel of one image), so a thread serves several planes. The host passes N and C in either
//! order, as axes G and P, and P is dealt out as `[team, plane, member]`. A team has as many
//! members as make each of its planes start on a sector.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::element::Element;
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Bundle, Descriptor, Divisor, I32, Index, Radix, Run, Slide, Strided, unfold};
use crate::thread::{self, Walk};
use crate::view::{Input, Output, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Planes that a thread copies at once.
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
    /// The copy of a thread's `[plane, entry]` slice.
    pub const fn copy(&self) -> thread::Tiling<2> {
        thread::Tiling {
            slice: [self.planes, self.runs * self.vector],
            source: Walk::rows(if self.channels_last == 1 { self.vector } else { 1 }),
            destination: Walk::rows(self.vector),
        }
    }

    /// The order of `[G, member, Z, Y, X, OD, OH, OW, team]` along the entries.
    pub const fn order(&self) -> [usize; 9] {
        match self.channels_last {
            1 => [8, 1, 5, 6, 7, 2, 3, 4, 0],
            _ => [0, 8, 1, 2, 3, 4, 5, 6, 7],
        }
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.planes * self.runs * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.copy().check();
        assert!(self.runs * self.vector <= Bundle::<I32>::MOST, "a thread has too many entries");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    /// `[G, P, D, H, W]`.
    pub image: View<T, Input, Strided<I, 5>>,
    /// `[G, P, Z, Y, X, OD, OH, OW]`.
    pub columns: View<T, Output, Strided<I, 8>>,
    /// The window along D, H and W.
    pub slides: [Slide<I>; 3],
    /// Members in each plane of a team.
    pub members: Divisor<I>,
    /// From one plane of a team to the next, in the image and in the columns.
    pub plane_steps: [I; 2],
    /// The lengths, in the tiling's [`order`](Tiling::order).
    pub entries: Radix<I, 9>,
    /// The tiles of `entries`.
    pub tiles: Tiles<I, 1>,
}

impl<T, I: Index> Args<T, I> {
    /// The coordinate in the columns of the entry at `position`, in the first plane of its team.
    #[inline]
    fn entry(&self, position: I, tiling: Tiling) -> [I; 8] {
        let (mut at, parts) = ([I::ZERO; 9], self.entries.split(position));
        for i in 0..9 {
            at[tiling.order()[i]] = parts[i];
        }
        let [g, member, z, y, x, od, oh, ow, team] = at;
        [g, team * I::count(tiling.planes) * self.members.get() + member, z, y, x, od, oh, ow]
    }

    /// The entries that this thread copies, each as a run through its team's planes.
    #[inline]
    fn share(
        &self,
        gpu: impl Gpu,
        tiling: Tiling,
        entries: impl Descriptor<8, Index = I>,
        plane_step: I,
    ) -> impl Descriptor<2, Index = I> {
        let Tiling { threads, runs, vector, .. } = tiling;
        let [tile] = self.tiles.origin(gpu, [runs * threads * vector]);
        let last_plane = self.columns.descriptor().lengths[1] - I::ONE;
        let bundle = Bundle::new(runs * vector, |i| {
            let first = (i / vector * threads + gpu.thread() as usize) * vector;
            let position = tile + I::count(first + i % vector);
            let entry = self.entry(position, tiling);
            let place = entries.place(entry).only_if(position < self.entries.total());
            let (later_planes, _) = self.members.divide(last_plane - entry[1]);
            Run::new(place, plane_step, later_planes + I::ONE)
        });
        bundle.contiguous::<1>()
    }
}

/// The kernel for elements `T` and tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T, C: Tiled<Tiling>> thread::Copier<2> for Instance<T, C> {
    const TILING: thread::Tiling<2> = C::TILING.copy();
    type Registers<E: Element> = C::Registers<E>;
}

impl<T: Element, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let [in_image, in_columns] = args.plane_steps;
        let image = args
            .image
            .map(|image| args.share(gpu, C::TILING, unfold(image, args.slides), in_image));
        let columns = args.columns.map(|columns| args.share(gpu, C::TILING, columns, in_columns));
        let whole = [Index::ZERO; 2];
        thread::copy::<Self, _, _, _>(gpu, (&image, whole), (&columns, whole));
    }
}
