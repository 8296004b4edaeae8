//! The general copy: any view, and any pair of types, which are run-time values.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::block;
use crate::element::{Conversion, DType, Element, any};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, Index};
use crate::view::{Input, Output, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Elements that a thread copies.
        runs: usize = 1,
    }
}

impl Tiling {
    /// The copy of a `[run, element]` tile.
    pub const fn copy(&self) -> block::Tiling<2> {
        block::Tiling::rows([1, self.threads], [self.runs, 1], 1)
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.runs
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
pub struct Args<I> {
    /// What is read.
    pub source: View<any, Input, Axes<I>>,
    /// What is written.
    pub destination: View<any, Output, Axes<I>>,
    /// The tiles, counted in runs.
    pub tiles: Tiles<I, 1>,
    /// The source's type.
    pub from: DType,
    /// The destination's type.
    pub to: DType,
    /// How elements are converted.
    pub conversion: Conversion,
}

/// The kernel for tiling `C`. `T` is [`any`].
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<C: Tiled<Tiling>> block::Copier<2> for Instance<any, C> {
    const TILING: block::Tiling<2> = C::TILING.copy();
    type Registers<E: Element> = C::Registers<E>;
}

impl<C: Tiled<Tiling>> Kernel for Instance<any, C> {
    type Args = Args<C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let run = Index::count(C::TILING.threads);
        let source = args.source.map(|axes| axes.unmerge::<2>(0, run)).typed(args.from);
        let destination = args.destination.map(|axes| axes.unmerge::<2>(0, run)).typed(args.to);
        let destination = destination.converting(args.from, args.conversion);
        let [first] = args.tiles.origin(gpu, [C::TILING.runs]);
        let tile = [first, Index::ZERO];
        block::copy::<Self, _, _, _>(gpu, (&source, tile), (&destination, tile));
    }
}
