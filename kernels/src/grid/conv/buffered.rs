//! 16-bit implicit GEMM on AMD's matrix cores, with [GEMM's main loop](double_buffered).
//!
//! A K tile lies within one tap, so every lane is at the same one. The scalar unit finds that, and a
//! lane only adds it to what it has found for its rows.

use core::hint::select_unpredictable;
use core::marker::PhantomData;

use super::implicit::{Args, Windows};
use crate::arch::{Arch, Gpu};
use crate::element::Float;
use crate::grid::gemm::double_buffered;
use crate::grid::gemm::lds_tile::K_TILE;
use crate::grid::gemm::product::Tiling;
use crate::grid::gemm::tiled;
use crate::grid::gemm::word_loader::{Loader, MOST_VECTORS, WordLoader, WordTile};
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::layout::{Descriptor, Index, Strided, Unfolded};
use crate::mma::Atom;
use crate::pipeline::registers::{Operand, Product};
use crate::view::{Awaited, View};

/// The kernel for elements `T` on atom `U`, with tiling `C`. A is the image, whose channels are a
/// multiple of 32, and B is a K-major matrix.
pub struct Instance<T = (), U = (), C = ()>(PhantomData<(T, U, C)>);

type General<T, U, C> = tiled::Instance<Windows, T, U, C>;
type Gemm<T, U, C> = double_buffered::Instance<T, U, C>;

impl<T: Float, U: Atom<Fragment = [u32; WORDS]>, C: Tiled<Tiling>, const WORDS: usize> Kernel
    for Instance<T, U, C>
{
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = U::MATH;
    const THREADS: usize = {
        assert!(Gemm::<T, U, C>::SUITS, "the main loop does not suit the type or the tiling");
        Gemm::<T, U, C>::THREADS
    };
    const SHARED_BYTES: usize = Gemm::<T, U, C>::SHARED_BYTES;
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const ARCHS: &'static [Arch] = U::ARCHS;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let [rows, columns, _] = C::TILING.tile;
        let Some(work) = args.scheduler.own(gpu, [rows, columns]) else { return };
        let [image, filter] = [0, 1].map(|ab| args.operands[ab].source.member(work.batch));
        let filter = filter.map(|all| {
            let [rows, k] = [all.matrix.0.last(), all.matrix.1.last()];
            Strided {
                lengths: [rows.lengths[0], k.lengths[0]],
                strides: [rows.strides[0], Index::ONE],
            }
        });
        let (k, k_tiles) = (
            work.k_range.start,
            (work.k_range.end - work.k_range.start).get() as u32 / K_TILE as u32,
        );
        let mut a = WindowLoader::<General<T, U, C>, _> {
            image,
            corner: [work.corner[0], k],
            tile: WordTile::new(true),
            is_inside: [false; _],
        };
        let filter = Operand { source: filter, k_major: true };
        let mut b = WordLoader::<General<T, U, C>, 1>::new(gpu, filter, work.corner[1], k);
        if k_tiles > 0 {
            a.load_next(gpu);
            b.load_next(gpu);
        }
        let wave = Gemm::<T, U, C>::multiply(gpu, (a, b), k_tiles.saturating_sub(1));
        wave.finish(gpu, args.epilogue.with(C::epilogue()), &work);
    }
}

/// One thread's share of the K tiles of an image's column matrix.
struct WindowLoader<P: Product, I> {
    image: View<P::Element, Awaited, Unfolded<I>>,
    /// Of the next K tile.
    corner: [I; 2],
    tile: WordTile<P, 0>,
    /// A vector in the padding is loaded from the image's start, and becomes zeros as it is stored.
    is_inside: [bool; MOST_VECTORS],
}

impl<P: Product, I: Index> Loader for WindowLoader<P, I> {
    #[inline]
    fn load_next(&mut self, gpu: impl Gpu) {
        for nth in 0..WordTile::<P, 0>::VECTORS {
            let [row, k] = self.tile.coordinate(gpu, nth).map(|at| I::of(at.into()));
            let place = self.image.descriptor().place([self.corner[0] + row, self.corner[1]]);
            let offset = select_unpredictable(place.inside, place.offset, I::ZERO) + k;
            self.tile.load(gpu, nth, self.image.advanced(offset.get()).cast().map(|_| ()), true);
            self.is_inside[nth] = place.inside;
        }
        self.corner[1] = self.corner[1] + I::count(K_TILE);
    }

    #[inline]
    fn store(&mut self, gpu: impl Gpu, address: u32) {
        self.tile.keep(self.is_inside);
        self.tile.store(gpu, address);
    }
}
