//! A copy whose two sides are contiguous along different axes. A tile goes through shared memory,
//! so that both the reads and the writes are long runs of whole vectors.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::block;
use crate::element::{Conversion, Element};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, I32, Index, Swizzled};
use crate::thread::{self, Registers, Walk};
use crate::view::{Input, Output, Shared, View};

tiling! {
    /// A block's tile. The source is contiguous along its columns, the destination along its rows.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Rows and columns.
        tile: [usize; 2] = [64, 64],
        /// Elements in each access. A thread transposes squares of this side in its registers.
        vector: usize = 4,
    }
}

impl Tiling {
    const fn copy(&self, tile: [usize; 2]) -> block::Tiling<2> {
        block::Tiling::across(self.threads, tile, self.vector)
    }

    /// From shared memory to the destination.
    const fn drain(&self) -> block::Tiling<2> {
        self.copy([self.tile[1], self.tile[0]])
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.tile[0] * self.tile[1] / self.threads
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(self.tile[0].is_power_of_two(), "the swizzle needs a power of two of rows");
        let stage = self.copy(self.tile);
        stage.check();
        assert!(
            self.vector > 1 && stage.slice[0].is_multiple_of(self.vector),
            "a thread's slice is not whole squares of two or more elements a side"
        );
        self.drain().check();
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// `[row, column]`.
    pub source: View<S, Input, [Axes<I>; 2]>,
    /// `[column, row]`.
    pub destination: View<D, Output, [Axes<I>; 2]>,
    /// The tiles of the destination.
    pub tiles: Tiles<I, 2>,
    /// How elements are converted.
    pub conversion: Conversion,
}

/// The kernel from elements `S` to elements `D`, with tiling `C`.
pub struct Instance<S = (), D = (), C = ()>(PhantomData<(S, D, C)>);

impl<S, D, C: Tiled<Tiling>> block::Copier<2> for Instance<S, D, C> {
    const TILING: block::Tiling<2> = C::TILING.drain();
    type Registers<E: Element> = C::Registers<E>;
}

impl<S: Element, D: Element, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
    type Args = Args<S, D, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = C::TILING.tile[0] * C::TILING.tile[1] * size_of::<D>();

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Tiling { tile: [rows, columns], vector, .. } = C::TILING;
        let [column, row] = args.tiles.origin(gpu, [columns, rows]);
        let source = args.source.map(Descriptor::contiguous::<1>);
        let destination = args.destination.map(Descriptor::contiguous::<1>);
        let shared = View::<D, Shared, _>::new(0, Swizzled { lengths: [columns, rows], vector });
        let corner = [I32::ZERO; 2];

        let stage = C::TILING.copy([rows, columns]);
        let (mut read, mut transposed) = (C::Registers::<S>::zeros(), C::Registers::<D>::zeros());
        let ([height, width], [down, across]) = (stage.slice, stage.own_slice(gpu, corner));
        let (from, walk) = (stage.own_slice(gpu, [row, column]), Walk::rows(vector));
        thread::load(gpu, &source, from, [height, width], walk, read.as_mut());
        thread::transpose(
            gpu,
            read.as_ref(),
            [height, width],
            transposed.as_mut(),
            args.conversion,
        );
        thread::store(gpu, &shared, [across, down], [width, height], walk, transposed.as_ref());
        gpu.barrier();
        block::copy::<Self, _, _, _>(gpu, (&shared, corner), (&destination, [column, row]));
    }
}
