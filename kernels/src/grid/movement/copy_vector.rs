//! A copy whose two sides run the same way: neighbouring threads take neighbouring vectors. With
//! vectors of one element it copies any view.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::block;
use crate::element::{Conversion, Element};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, Index};
use crate::view::{Input, Output, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Elements in each access.
        vector: usize = 1,
        /// Vectors that a thread copies.
        runs: usize = 1,
    }
}

impl Tiling {
    /// The copy of a `[run, element]` tile.
    pub const fn copy(&self) -> block::Tiling<2> {
        block::Tiling::rows([1, self.threads], [self.runs, self.vector], self.vector)
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.runs * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        self.copy().check();
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// What is read.
    pub source: View<S, Input, Axes<I>>,
    /// What is written.
    pub destination: View<D, Output, Axes<I>>,
    /// The tiles, counted in runs.
    pub tiles: Tiles<I, 1>,
    /// How elements are converted.
    pub conversion: Conversion,
}

/// The kernel from elements `S` to elements `D`, with tiling `C`.
pub struct Instance<S = (), D = (), C = ()>(PhantomData<(S, D, C)>);

impl<S, D, C: Tiled<Tiling>> block::Copier<2> for Instance<S, D, C> {
    const TILING: block::Tiling<2> = C::TILING.copy();
    type Registers<E: Element> = C::Registers<E>;
}

impl<S: Element, D: Element, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
    type Args = Args<S, D, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let run = Index::count(C::TILING.threads * C::TILING.vector);
        let source = args.source.map(|axes| axes.unmerge::<2>(0, run).contiguous::<1>());
        let destination = args.destination.map(|axes| axes.unmerge::<2>(0, run).contiguous::<1>());
        let destination = destination.converting(args.conversion);
        let [first] = args.tiles.origin(gpu, [C::TILING.runs]);
        let tile = [first, Index::ZERO];
        block::copy::<Self, _, _, _>(gpu, (&source, tile), (&destination, tile));
    }
}
