//! [`gemm_tma`](super::gemm_tma) with the operands swapped: the output's columns are the M of each
//! `wgmma`, and its rows are the N.
//!
//! N goes in steps of 16, so the plan fits the tile's rows to any number of tokens and to whole waves.
//! The stages shrink with the rows, and with few rows nearly all of shared memory streams B.

use core::marker::PhantomData;
use core::ops::Range;

use super::persistent::Persistent;
use super::transposed_store::TransposedStore;
use crate::arch::{Arch, Gpu};
use crate::element::Float;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Index, KTile};
use crate::mma::{self, MmaInput, is_native};
use crate::pipeline::swizzle_atom::ATOM_SIZE;
use crate::pipeline::{Pipeline, Stage, WarpSpecialised, warpgroup};
use crate::thread::Registers;

/// A tile's rows are a multiple of this.
#[doc(hidden)]
pub const ROW_STEP: usize = 16;

tiling! {
    /// A block's tile. A's rows are the output's rows, and A is K-major.
    pub struct Tiling {
        /// The most rows of A, a multiple of 16, and the rows of B, a multiple of 64.
        tile: [usize; 2] = [256, 128],
        /// The consumer warpgroups.
        warpgroups: usize = 2,
        /// If 1, two consumers take turns at whole tiles, so that the epilogue of one overlaps the main
        /// loop of the other. If 0, they divide each tile's columns.
        pingpong: usize = 0,
        /// The blocks of a cluster. The plan decides its shape.
        cluster: usize = 1,
        /// The blocks on an SM.
        resident: usize = 1,
    }
}

impl Tiling {
    /// The columns of each consumer.
    const fn columns(&self) -> usize {
        if self.pingpong == 1 { self.tile[1] } else { self.tile[1] / self.warpgroups }
    }

    /// With stages smaller than any tile's, which a launch joins into its own.
    #[doc(hidden)]
    pub const fn block(&self, is_gated: bool) -> WarpSpecialised {
        let (is_pingpong, Self { cluster, resident, .. }) = (self.pingpong == 1, *self);
        let alone = WarpSpecialised::tma(self.warpgroups, ATOM_SIZE * KTile::ROW_BYTES);
        WarpSpecialised {
            is_pingpong,
            tma_warps: 2 + is_gated as usize,
            cluster,
            resident,
            ..alone
        }
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.tile[0] / 2 * (self.columns() / ATOM_SIZE)
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            matches!(self.tile, [64..=256, 64 | 128 | 192 | 256])
                && self.tile[0].is_multiple_of(ROW_STEP),
            "the tile is not a shape of wgmma"
        );
        assert!(
            matches!((self.warpgroups, self.pingpong), (1..=3, 0) | (2, 1)),
            "the consumers are not 1 to 3, or 2 in pingpong"
        );
        assert!(
            self.pingpong == 1 || self.tile[1].is_multiple_of(ATOM_SIZE * self.warpgroups),
            "the consumers do not divide the tile"
        );
        assert!(self.registers() <= 176, "the accumulator has too many registers");
        assert!(matches!(self.cluster, 1 | 2), "a cluster is not 1 or 2 blocks");
    }
}

/// The kernel for elements `T` multiplied as `M`, with tiling `C`. If it is `GATED`, half of the tile's
/// rows of B are those of the second B.
pub struct Instance<T = (), M = (), C = (), const GATED: bool = false>(PhantomData<(T, M, C)>);

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>, const GATED: bool> Kernel
    for Instance<T, M, C, GATED>
{
    type Args = Persistent<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance<(), (), (), GATED>>();
    const MATH: Math = Math::TensorCores(M::FORMAT);
    const THREADS: usize = {
        assert!(is_native::<T>(M::FORMAT), "the elements cannot be multiplied as the second type");
        assert!(
            !GATED || (C::TILING.tile[1] == 128 && Self::ATOMS == 2),
            "a consumer does not have all of 128 rows of B"
        );
        Self::BLOCK.threads()
    };
    const SHARED_BYTES: usize = Self::BLOCK.layout().end();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const CLUSTER: usize = C::TILING.cluster;
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let stage_bytes = (args.rows as usize + C::TILING.tile[1]) * KTile::ROW_BYTES;
        let tile = [args.rows as usize, C::TILING.tile[1] >> GATED as u32];
        args.start(gpu);
        Self::BLOCK.run(
            gpu,
            const { Self::BLOCK.layout() }.with_stages_of(stage_bytes),
            |pipeline, _| args.produce(gpu, pipeline, tile),
            |pipeline, nth| Self::consume(gpu, args, (pipeline, nth), tile),
        );
    }
}

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>, const GATED: bool>
    Instance<T, M, C, GATED>
{
    const BLOCK: WarpSpecialised = C::TILING.block(GATED);
    /// A consumer's `wgmma`s for each step of K.
    const ATOMS: usize = C::TILING.columns() / ATOM_SIZE;

    #[inline]
    fn consume(
        gpu: impl Gpu,
        args: &Persistent<T, C::Index>,
        (mut pipeline, warpgroup): (Pipeline, u32),
        tile: [usize; 2],
    ) {
        let epilogue = args.product.epilogue.with(C::epilogue());
        let mut store =
            TransposedStore::new(gpu, epilogue, args.output(), pipeline.layout.epilogue);
        let columns = C::TILING.columns() >> GATED as u32;
        let column = if Self::BLOCK.is_pingpong { 0 } else { warpgroup * columns as u32 };
        args.await_inputs(gpu);
        args.work_tiles(gpu, tile, C::TILING.cluster).enumerate().for_each(|(nth, work)| {
            let (nth, k_range, overhang) = (nth as u32, &work.k_range, args.overhang(&work));
            if Self::BLOCK.is_pingpong && nth % 2 != warpgroup {
                let length = (k_range.end - k_range.start).get() as u64;
                return pipeline
                    .skip(length.div_ceil((KTile::ROW_BYTES / size_of::<T>()) as u64) as u32);
            }
            let corner = [work.corner[0], work.corner[1] + Index::of(column.into())];
            let size = (Index::of((args.rows - overhang).into()), columns);
            store.prefetch_addend(gpu, (work.batch, corner), size);
            let mut acc = C::Registers::zeros();
            let acc = acc.as_mut();
            if !k_range.is_empty() {
                // This keeps the compiler from zeroing the accumulator again for each main loop.
                gpu.wgmma_wait(0, acc);
                pipeline.wait_turn(gpu, nth);
                let own = [overhang, args.rows, args.rows + column];
                let last = match args.product.operands[1].k_major {
                    false if const { size_of::<T>() == 2 } => {
                        Self::multiply::<false>(gpu, &mut pipeline, k_range, own, acc)
                    }
                    _ => Self::multiply::<true>(gpu, &mut pipeline, k_range, own, acc),
                };
                pipeline.pass_turn(gpu, nth);
                warpgroup::drain(gpu, &pipeline, last, acc);
            }
            store.write(gpu, (work.batch, corner), size, acc, GATED);
        });
        store.close(gpu);
    }

    /// The main loop for A in a stage's rows from `start` to `end`, and B from row `b` on. N is part
    /// of the instruction, so each has a loop of its own.
    #[inline]
    fn multiply<const B_K_MAJOR: bool>(
        gpu: impl Gpu,
        pipeline: &mut Pipeline,
        k_range: &Range<C::Index>,
        [start, end, b]: [u32; 3],
        acc: &mut [f32],
    ) -> Stage {
        let (rows, most) = (end - start, C::TILING.tile[0]);
        macro_rules! main_loops {
            ($($n:literal)*) => {$(
                if const { $n <= C::TILING.tile[0] } && (rows == $n || most == $n) {
                    return warpgroup::main_loop::<M, _>(gpu, pipeline, k_range, acc, |stage, acc| {
                        for atom in 0..Self::ATOMS {
                            let acc = &mut acc[atom * C::TILING.tile[0] / 2..][..$n / 2];
                            let k_tiles = (stage + start * KTile::ROW_BYTES as u32, [atom * ATOM_SIZE * KTile::ROW_BYTES, 0]);
                            mma::wgmma::<M, $n, B_K_MAJOR, true>(gpu, k_tiles, b - start, acc, true);
                        }
                    });
                }
            )*};
        }
        main_loops!(16 32 48 64 80 96 112 128 144 160 176 192 208 224 240 256);
        unreachable!()
    }
}
