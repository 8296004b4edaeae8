//! 16-bit GEMM on AMD's matrix cores, through two stages of LDS.

use core::marker::PhantomData;

use super::lds_tile::{K_TILE, LdsTile, VECTOR};
use super::product::{Args, Tiling};
use super::tiled::{self, Matrices};
use super::wave_tile::{ATOM_ROWS, MOST_ATOMS, WaveTile};
use super::word_loader::{Loader, MOST_VECTORS, WordLoader};
use crate::arch::{Arch, Gpu};
use crate::element::Float;
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::layout::Index;
use crate::mma::Atom;

/// The kernel for elements `T` on atom `U`, with tiling `C`. A type or a tiling that this main loop
/// does not suit gets the general one.
pub struct Instance<T = (), U = (), C = ()>(PhantomData<(T, U, C)>);

type General<T, U, C> = tiled::Instance<Matrices, T, U, C>;

impl<T: Float, U: Atom<Fragment = [u32; WORDS]>, C: Tiled<Tiling>, const WORDS: usize> Kernel
    for Instance<T, U, C>
{
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template =
        if Self::SUITS { Template::of::<Instance>() } else { General::<T, U, C>::TEMPLATE };
    const MATH: Math = U::MATH;
    const THREADS: usize = General::<T, U, C>::THREADS;
    const SHARED_BYTES: usize =
        if Self::SUITS { 2 * Self::STAGE_BYTES } else { General::<T, U, C>::SHARED_BYTES };
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = General::<T, U, C>::STARTS_EARLY;
    const ARCHS: &'static [Arch] = U::ARCHS;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        if const { !Self::SUITS } {
            return General::<T, U, C>::run(gpu, args);
        }
        let [rows, columns, _] = C::TILING.tile;
        let Some(work) = args.scheduler.own(gpu, [rows, columns]) else { return };
        let operand = |ab: usize| args.operands[ab].map(|all| all.member(work.batch));
        let k = work.k_range.start;
        let mut a = WordLoader::<General<T, U, C>, 0>::new(gpu, operand(0), work.corner[0], k);
        let mut b = WordLoader::<General<T, U, C>, 1>::new(gpu, operand(1), work.corner[1], k);
        gpu.await_earlier_launches();

        // A repacked operand is padded along K with zeros, so it may be longer than the other.
        let end = |ab: usize| {
            let [strided, contiguous] = operand(ab).source.descriptor().lengths;
            operand(ab).at(strided, contiguous)[1]
        };
        let length = (work.k_range.end.min(end(0)).min(end(1)) - k).get().max(0) as u32;
        // Only the last K tile can be ragged. It goes first, so that the loop guards no load.
        let others = length.saturating_sub(1) / K_TILE as u32;
        let last = others * K_TILE as u32;
        a.load_ragged(gpu, last, length - last);
        b.load_ragged(gpu, last, length - last);

        let wave = Self::multiply(gpu, (a, b), others);
        wave.finish(gpu, args.epilogue.with(C::epilogue()), &work);
    }
}

impl<T: Float, U: Atom<Fragment = [u32; WORDS]>, C: Tiled<Tiling>, const WORDS: usize>
    Instance<T, U, C>
{
    /// The main loop, over the K tile that the loaders have started on and that many `others`.
    #[inline]
    pub(crate) fn multiply(
        gpu: impl Gpu,
        (mut a, mut b): (impl Loader, impl Loader),
        others: u32,
    ) -> WaveTile<U, C, WORDS> {
        let mut wave = WaveTile::<U, C, WORDS>::zeros();
        for remaining in (0..others + 1).rev() {
            let stage = remaining % 2 * Self::STAGE_BYTES as u32;
            let addresses = [stage, stage + Self::lds(0).size() as u32];
            a.store(gpu, addresses[0]);
            b.store(gpu, addresses[1]);
            gpu.barrier();
            if remaining > 0 {
                a.load_next(gpu);
                b.load_next(gpu);
            }
            // A quarter of each K tile's products waits for the next turn, where it hides the
            // latency of LDS. No fragment is then needed twice at once.
            wave.read(gpu, addresses, 0);
            wave.multiply(gpu, [1, 1]);
            wave.read(gpu, addresses, 1);
            wave.multiply(gpu, [0, 0]);
            wave.multiply(gpu, [0, 1]);
            wave.multiply(gpu, [1, 0]);
        }
        wave.multiply(gpu, [1, 1]);
        wave
    }

    pub(crate) const SUITS: bool = size_of::<T>() == 2
        && C::Index::BITS == 32
        && C::TILING.tile[2] == K_TILE
        && Self::suits(0)
        && Self::suits(1);
    const STAGE_BYTES: usize = Self::lds(0).size() + Self::lds(1).size();

    const fn suits(ab: usize) -> bool {
        let Tiling { tile, waves, vector, .. } = C::TILING;
        let vectors = tile[ab] * K_TILE / VECTOR / (waves[0] * waves[1] * U::SHAPE.lanes);
        // A wave holds a whole K tile's fragments. With more atoms it would spill.
        let most = [MOST_ATOMS, MOST_ATOMS / 2][ab] * U::SHAPE.lanes / 64;
        let atoms = tile[ab] / waves[ab] / ATOM_ROWS;
        vector[ab] == VECTOR
            && (tile[ab] * waves[ab]).is_power_of_two()
            && tile[ab] >= 64
            && matches!(vectors, 1..=MOST_VECTORS)
            && 2 <= atoms
            && atoms <= most
    }

    const fn lds(ab: usize) -> LdsTile {
        LdsTile { rows: C::TILING.tile[ab] }
    }
}
