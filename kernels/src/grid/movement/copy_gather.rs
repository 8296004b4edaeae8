//! A copy into a contiguous destination from rows of any length, stride and alignment. Each thread
//! writes aligned vectors, and reads their elements one by one through the cache.

use core::marker::PhantomData;

use crate::arch::{Gpu, SECTOR_BYTES};
use crate::element::{Conversion, Element};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, Divisor, Index, Place, Run};
use crate::thread::{self, Registers, Walk};
use crate::view::{Input, Output, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Elements in each write. The source's rows are at least this long.
        vector: usize = 4,
        /// Vectors that a thread copies.
        runs: usize = 2,
    }
}

impl Tiling {
    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.runs * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::<1>::rows(self.vector).check([self.vector]);
    }
}

/// The source, as rows laid end to end.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows<I> {
    /// Where each row starts.
    pub starts: Axes<I>,
    /// The length of a row.
    pub length: Divisor<I>,
    /// Between the elements of a row.
    pub stride: I,
}

impl<I: Index> Rows<I> {
    /// The elements from `position` on, to the end of the next row.
    #[inline]
    fn onward(&self, position: I, nesting: Option<(Divisor<I>, I)>) -> Onward<I> {
        let (row, column) = self.length.divide(position.max(I::ZERO));
        let run = |row| Run::new(self.starts.place([row]), self.stride, self.length.get());
        Onward {
            rows: [run(row), run(row + I::ONE)],
            column: column + position.min(I::ZERO),
            nesting,
        }
    }
}

#[derive(Clone, Copy)]
struct Onward<I> {
    rows: [Run<I>; 2],
    column: I,
    nesting: Option<(Divisor<I>, I)>,
}

impl<I: Index> Descriptor<1> for Onward<I> {
    type Index = I;

    #[inline]
    fn place(&self, [distance]: [I; 1]) -> Place<I> {
        let ([this, next], column) = (self.rows, self.column + distance);
        let Some((inner, carry)) = self.nesting else {
            return if column < this.length {
                this.place([column])
            } else {
                next.place([column - this.length])
            };
        };
        let (row, column) =
            if column < this.length { (this, column) } else { (next, column - this.length) };
        let place = row.place([column]);
        Place { offset: place.offset + inner.divide(column.max(I::ZERO)).0 * carry, ..place }
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// What is read.
    pub source: View<S, Input, Rows<I>>,
    /// What is written, with stride 1.
    pub destination: View<D, Output, Run<I>>,
    /// The tiles of the destination, lengthened by a sector.
    pub tiles: Tiles<I, 1>,
    /// How elements are converted.
    pub conversion: Conversion,
    /// If two axes make up a row, the length of the inner one.
    pub inner: Divisor<I>,
    /// What each step along the outer one adds, besides a whole run of the inner one.
    pub carry: I,
}

/// The kernel from elements `S` to elements `D`, with tiling `C`. If it is `NESTED`, two axes
/// make up a row.
pub struct Instance<S = (), D = (), C = (), const NESTED: bool = false>(PhantomData<(S, D, C)>);

impl<S: Element, D: Element, C: Tiled<Tiling>, const NESTED: bool> Kernel
    for Instance<S, D, C, NESTED>
{
    type Args = Args<S, D, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance<(), (), (), NESTED>>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Tiling { threads, vector, runs, .. } = C::TILING;
        let output = args.destination.map(|&run| Run { stride: Index::ONE, ..run });
        let [tile] = args.tiles.origin(gpu, [runs * threads * vector]);
        let tile = tile - output.past_boundary([Index::ZERO], SECTOR_BYTES);
        let first =
            |run: usize| tile + Index::count((run * threads + gpu.thread() as usize) * vector);

        let mut values = C::Registers::<S>::zeros();
        for run in 0..runs {
            let input = args
                .source
                .map(|rows| rows.onward(first(run), NESTED.then_some((args.inner, args.carry))));
            let part = &mut values.as_mut()[run * vector..];
            thread::load(gpu, &input, [Index::ZERO], [vector], Walk::rows(1), part);
        }
        for run in 0..runs {
            let part = &values.as_ref()[run * vector..][..vector];
            thread::store_in_run(gpu, &output, first(run), part, args.conversion);
        }
    }
}
