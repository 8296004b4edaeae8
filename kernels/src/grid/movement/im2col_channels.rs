//! im2col that may convert, in which a thread copies one tap of one window in several channels.
//!
//! Neighbouring threads have neighbouring windows, so a channels-first image is read in whole sectors.
//! If the columns are channels-last, a few threads share a window, and write whole sectors of it.

use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::element::{Conversion, DType, Element, any};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Descriptor, Index, Radix, Run, Slide, Strided, unfold};
use crate::thread::{self, Registers, Walk};
use crate::view::{Destination, Input, Output, Source, View};

tiling! {
    /// A thread's share.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// The threads that share a window.
        sharers: usize = 1,
        /// Neighbouring channels that a thread writes in one access.
        vector: usize = 1,
        /// Its accesses.
        runs: usize = 8,
    }
}

impl Tiling {
    /// The windows and the channels of a block.
    pub const fn tile(&self) -> [usize; 2] {
        [self.threads / self.sharers, self.sharers * self.registers()]
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.runs * self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        Walk::<1>::rows(self.vector).check([self.registers()]);
        assert!(self.threads.is_multiple_of(self.sharers), "the sharers do not divide the block");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// `[N, C, D, H, W]`.
    pub image: View<S, Input, Strided<I, 5>>,
    /// `[N, C, Z, Y, X, OD, OH, OW]`.
    pub columns: View<D, Output, Strided<I, 8>>,
    /// The window along D, H and W.
    pub slides: [Slide<I>; 3],
    /// `[N, OD, OH, OW]`.
    pub windows: Radix<I, 4>,
    /// The tiles of `[window, Z, Y, X, C]`.
    pub tiles: Tiles<I, 5>,
    /// The types of the image and of the columns.
    pub types: [DType; 2],
}

type Runs<S, D, I> = (View<S, Input, Run<I>>, View<D, Output, Run<I>>);

impl<S, D, I: Index> Args<S, D, I> {
    /// This thread's channels of the image and of the columns, from its first on.
    #[inline]
    fn runs(&self, gpu: impl Gpu, tiling: Tiling) -> Runs<S, D, I> {
        let ([windows, channels], thread) = (tiling.tile(), gpu.thread() as usize);
        let [window, z, y, x, c] = self.tiles.origin(gpu, [windows, 1, 1, 1, channels]);
        let [n, od, oh, ow] = self.windows.split(window + I::count(thread / tiling.sharers));
        let c = c + I::count(thread % tiling.sharers * tiling.vector);
        let (entry, rest) = ([n, c, z, y, x, od, oh, ow], self.image.descriptor().lengths[1] - c);
        (
            self.image
                .map(|all| Run::new(unfold(all, self.slides).place(entry), all.strides[1], rest)),
            self.columns.map(|all| Run::new(all.place(entry), all.strides[1], rest)),
        )
    }
}

/// The kernel from elements `S` to elements `D`, with tiling `C`. Both may be [`any`].
pub struct Instance<S = (), D = (), C = ()>(PhantomData<(S, D, C)>);

impl<S: Element, D: Element, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
    type Args = Args<S, D, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let (image, columns) = args.runs(gpu, C::TILING);
        let columns = columns.map(Descriptor::contiguous::<0>).converting(Conversion::DEFAULT);
        copy::<C, _>(gpu, &image, &columns);
    }
}

impl<C: Tiled<Tiling>> Kernel for Instance<any, any, C> {
    type Args = Args<any, any, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let ((image, columns), [from, to]) = (args.runs(gpu, C::TILING), args.types);
        copy::<C, _>(
            gpu,
            &image.typed(from),
            &columns.typed(to).converting(from, Conversion::DEFAULT),
        );
    }
}

#[inline]
fn copy<C: Tiled<Tiling>, S: Source<1>>(
    gpu: impl Gpu,
    image: &S,
    columns: &impl Destination<S::Element, 1>,
) {
    let (Tiling { sharers, vector, runs, .. }, mut values) = (C::TILING, C::Registers::zeros());
    for run in 0..runs {
        let (first, own) =
            ([Index::count(run * sharers * vector)], &mut values.as_mut()[run * vector..]);
        thread::load(gpu, image, first, [vector], Walk::rows(1), own);
    }
    for run in 0..runs {
        let (first, own) =
            ([Index::count(run * sharers * vector)], &values.as_ref()[run * vector..]);
        thread::store(gpu, columns, first, [vector], Walk::rows(vector), own);
    }
}
