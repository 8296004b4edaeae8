//! [`gemm_tma`](super::gemm_tma) with warp-level `mma.sync` in place of `wgmma`, which has no f64 and
//! takes tf32 only K-major. Eight consumer warps read their fragments from the stages.

use core::array::from_fn;
use core::marker::PhantomData;

use super::persistent::Persistent;
use super::product::oriented;
use super::scheduler::WorkTile;
use crate::arch::{Arch, Gpu};
use crate::element::{Float, Real, tf32};
use crate::epilogue::OUTPUT;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Descriptor, I32, Index, KTile, Pitched};
use crate::mma::{Atom, Fragment, MmaSync, MmaSyncK8};
use crate::pipeline::{Pipeline, SUBTILE_ROWS, WarpSpecialised, shift};
use crate::thread::Registers;
use crate::view::{Destination, Shared, Source, View};

/// The rows of A in a block's tile, and in a warp's.
#[doc(hidden)]
pub const ROWS: usize = 128;
const WARP_ROWS: usize = 64;

tiling! {
    /// A block's tile. It has 128 rows of A, which are the output's rows.
    pub struct Tiling {
        /// The rows of B: 128, or 256 in tf32.
        columns: usize = 128,
    }
}

impl Tiling {
    const fn block<T>(&self) -> WarpSpecialised {
        let stage_bytes = (ROWS + self.columns) * KTile::ROW_BYTES;
        // In f64 the producer needs more than the usual 40.
        let producer_registers = Some(if size_of::<T>() == 8 { 56 } else { 40 });
        WarpSpecialised {
            most_stages: 4,
            producer_registers,
            ..WarpSpecialised::tma(2, stage_bytes)
        }
    }

    /// A thread's accumulator elements.
    pub const fn registers(&self) -> usize {
        self.columns / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.columns, 128 | 256), "the columns are not 128 or 256");
    }
}

/// A type that the elements can be multiplied as.
#[doc(hidden)]
pub trait Input: 'static {
    #[doc(hidden)]
    type Atom: Atom;
}

impl Input for f64 {
    type Atom = MmaSync<f64>;
}

impl Input for tf32 {
    type Atom = MmaSyncK8;
}

type Sum<M> = <<M as Input>::Atom as Atom>::Sum;

/// The kernel for f32 or f64 elements `T` multiplied as `M`, with tiling `C`.
pub struct Instance<T = (), M = (), C = ()>(PhantomData<(T, M, C)>);

impl<T: Real + Float<Sum = T>, M: Input, C: Tiled<Tiling>> Kernel for Instance<T, M, C> {
    type Args = Persistent<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = M::Atom::MATH;
    const THREADS: usize = {
        assert!(
            size_of::<T>() <= size_of::<Sum<M>>(),
            "the elements cannot be multiplied as the second type"
        );
        C::TILING.block::<T>().threads()
    };
    const SHARED_BYTES: usize = C::TILING.block::<T>().layout().end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        args.start(gpu);
        const { C::TILING.block::<T>() }.run(
            gpu,
            const { C::TILING.block::<T>().layout() },
            |pipeline, _| args.produce(gpu, pipeline, Self::TILE),
            |mut pipeline, _| {
                args.await_inputs(gpu);
                args.work_tiles(gpu, Self::TILE, 1).for_each(|work| {
                    let mut acc = C::Registers::<Sum<M>>::zeros();
                    oriented!(
                        args.product,
                        Self::multiply(gpu, &mut pipeline, &work, acc.as_mut())
                    );
                    Self::write(gpu, args, &work, acc.as_mut());
                });
            },
        );
    }
}

impl<T: Real + Float<Sum = T>, M: Input, C: Tiled<Tiling>> Instance<T, M, C> {
    const TILE: [usize; 2] = [ROWS, C::TILING.columns];
    const WARP_TILE: [usize; 2] = [WARP_ROWS, C::TILING.columns / 4];
    const K: usize = KTile::ROW_BYTES / size_of::<T>();

    /// This warp's first row of each operand.
    #[inline]
    fn own(gpu: impl Gpu) -> [usize; 2] {
        let warp = gpu.thread() as usize / 32;
        [warp / 4 * Self::WARP_TILE[0], warp % 4 * Self::WARP_TILE[1]]
    }

    /// The K of the `nth` element that a lane reads of a row, where `quad` is its place among the four
    /// that share the row. In this order the lanes share no bank, whether the operand is K-major or not.
    const fn k(quad: usize, nth: usize) -> usize {
        let (first, second, step) = if size_of::<T>() == 8 { (3, 12, 4) } else { (5, 2, 8) };
        (quad % 2 * first) ^ (quad / 2 * second) ^ (nth % 2) ^ (nth / 2 * step)
    }

    /// Where an element is in a K tile. That is linear over XOR, in the row and in K.
    #[inline]
    fn offset(k_major: bool, [row, k]: [usize; 2]) -> I32 {
        let at = if k_major { [row, k] } else { [row - row % Self::K + k, row % Self::K] };
        KTile { rows: ROWS, bytes: size_of::<T>(), k_major }.place(at.map(I32::count)).offset
    }

    #[inline]
    fn multiply<const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        gpu: impl Gpu,
        pipeline: &mut Pipeline,
        work: &WorkTile<C::Index>,
        acc: &mut [Sum<M>],
    ) {
        let (lane, own, k_major) =
            (gpu.thread() as usize % 32, Self::own(gpu), [A_K_MAJOR, B_K_MAJOR]);
        let (terms, period) = (M::Atom::SHAPE.k_per_lane, KTile::PERIOD * Self::K);
        let first = [0, 1].map(|ab| {
            I32::count(ab * ROWS * Self::K)
                + Self::offset(k_major[ab], [own[ab] + lane / 4, Self::k(lane % 4, 0)])
        });
        let bytes = |offset: I32| offset.0 as u32 * size_of::<T>() as u32;
        for _ in work.k_tiles(Self::K) {
            let stage = pipeline.wait_full(gpu);
            let first = first.map(|first| stage.address + bytes(first));
            for step in 0..Self::K / M::Atom::SHAPE.k {
                let fragment = |ab: usize, row: usize| {
                    let mut elements = [[T::zero()]; 2];
                    for term in 0..terms {
                        // Whole periods of the swizzle are added, which costs no instruction.
                        let past =
                            Self::offset(k_major[ab], [row, Self::k(0, step * terms + term)]);
                        let within = past & I32::count(period - 1);
                        let own = View::<T, Shared, _>::new(
                            (first[ab] ^ bytes(within)).into(),
                            Pitched(1),
                        );
                        own.read(gpu, [past - within, I32::ZERO], &mut elements[term]);
                    }
                    Fragment::holding(gpu, &elements.as_flattened()[..terms])
                };
                let a: [_; WARP_ROWS / 8] = from_fn(|nth| fragment(0, 8 * nth));
                for column in 0..Self::WARP_TILE[1] / 8 {
                    let b = fragment(1, 8 * column);
                    for subtile in 0..WARP_ROWS / SUBTILE_ROWS {
                        let acc = &mut acc[subtile * Self::WARP_TILE[1] / 2 + 4 * column..][..4];
                        M::Atom::multiply(gpu, &a[2 * subtile..][..2], b, acc);
                    }
                }
            }
            // Without the fence, TMA may write the stage while the last reads are still queued.
            gpu.proxy_fence();
            gpu.wave_barrier();
            pipeline.release(gpu, stage);
        }
    }

    /// Straight from the registers, since four lanes have a whole sector. The accumulator is shifted
    /// through one copy of the code, 16x32 elements at a time.
    #[inline]
    fn write(
        gpu: impl Gpu,
        args: &Persistent<T, C::Index>,
        work: &WorkTile<C::Index>,
        acc: &mut [Sum<M>],
    ) {
        let (epilogue, lane, own) =
            (args.product.epilogue.with(C::epilogue()), gpu.thread() as usize % 32, Self::own(gpu));
        let at = |nth: usize| [nth / 2 % 2 * 8, nth / 4 * 8 + nth % 2];
        let first = [0, 1].map(|ab| work.corner[ab] + Index::count(own[ab]));
        let (across, rows) = (
            Self::WARP_TILE[1] / 32,
            (epilogue.lengths()[0] - first[0]).min(Index::count(WARP_ROWS)),
        );
        for nth in 0..across * (rows.max(Index::ZERO).get() as usize).div_ceil(SUBTILE_ROWS) {
            let past = [nth / across * SUBTILE_ROWS + lane / 4, nth % across * 32 + lane % 4 * 2];
            let corner = [0, 1].map(|ab| first[ab] + Index::count(past[ab]));
            let mut values: [T; 16] = from_fn(|i| Real::of(acc[i]));
            shift(acc, values.len());
            epilogue.apply_each(gpu, (work.batch, corner), at, &mut values);
            let output = epilogue.view::<T, 2>(OUTPUT, work.batch, corner);
            if epilogue.args.has_vectors {
                let output = output.map(|all| (*all).contiguous::<1>());
                (0..8).for_each(|pair| {
                    output.write(gpu, at(2 * pair).map(Index::count), &values[2 * pair..][..2])
                });
            } else {
                (0..16).for_each(|i| output.write(gpu, at(i).map(Index::count), &values[i..][..1]));
            }
        }
    }
}
