//! f32 GEMM on Hopper's bf16 tensor cores.
//!
//! Two producer warpgroups load the operands and split each element into three bf16 terms that add
//! up to it exactly. Two consumer warpgroups multiply the terms.

use core::marker::PhantomData;

use super::persistent::Persistent;
use super::product::oriented;
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::element::bf16;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Index, KTile};
use crate::pipeline::EPILOGUE_BYTES;
use crate::pipeline::swizzle_atom::{ATOM_SIZE, SwizzleAtom};
use crate::pipeline::warpgroup::{self, SPLIT_WIDTH as WIDTH, TERMS};
use crate::pipeline::{Pipeline, PipelineLayout};
use crate::thread::{self, Walk};

/// The rows of each operand in a block's tile.
pub const ROWS: usize = 128;
const K_TILE_BYTES: usize = ROWS * KTile::ROW_BYTES;

/// A stage holds A's three terms, and then B's. The eight consumer warps' epilogue buffers follow
/// the two stages.
const PIPELINE: PipelineLayout = PipelineLayout {
    stages: 2,
    stage_bytes: 6 * K_TILE_BYTES,
    mbarriers: 12 * K_TILE_BYTES + 8 * EPILOGUE_BYTES,
    producers: 8,
    consumers: 8,
    uses_cp_async: false,
    cluster: 1,
};

tiling! {
    /// How a block loads. Its tile is 128x128, and A's rows are the output's rows.
    pub struct Tiling {
        /// Elements in each read: 4, or 1 for any view.
        vector: usize = 4,
    }
}

impl Tiling {
    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        ROWS / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.vector, 1 | WIDTH), "the vector width is not 1 or 4");
    }
}

/// The kernel for elements `T` in terms of `M`, with tiling `C`.
pub struct Instance<T = (), M = (), C = ()>(PhantomData<(T, M, C)>);

impl<C: Tiled<Tiling>> Kernel for Instance<f32, bf16, C> {
    type Args = Persistent<f32, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::SplitBf16;
    const THREADS: usize = 4 * WARPGROUP;
    const SHARED_BYTES: usize = PIPELINE.end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let pipeline = Pipeline::open(gpu, PIPELINE);
        let warpgroup = gpu.shuffle(gpu.thread() / WARPGROUP as u32, 0);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        // An SM has 512 registers for each of 128 threads, which is 2 * 96 + 2 * 160.
        if warpgroup >= 2 {
            gpu.set_max_registers::<96>(false);
            Self::load(gpu, args, pipeline, warpgroup as usize % 2);
        } else {
            gpu.set_max_registers::<160>(true);
            Self::compute(gpu, args, pipeline, 64 * warpgroup);
        }
    }
}

impl<C: Tiled<Tiling>> Instance<f32, bf16, C> {
    /// The producer of one operand. It loads a K tile into registers before its stage is empty.
    #[inline]
    fn load(gpu: impl Gpu, args: &Persistent<f32, C::Index>, mut pipeline: Pipeline, ab: usize) {
        let atom = SwizzleAtom::new(gpu, WARPGROUP, WIDTH);
        let (slice, walk) = ([atom.pieces(), WIDTH], Walk::rows(C::TILING.vector));
        args.work_tiles(gpu, [ROWS; 2], 1).for_each(|work| {
            let operand = args.product.operands[ab].map(|all| all.member(work.batch));
            let row = if ab == 0 { work.corner[0] } else { work.corner[1] };
            for k in work.k_tiles(ATOM_SIZE) {
                let mut elements = [[0.0; ATOM_SIZE * ATOM_SIZE / WARPGROUP]; ROWS / ATOM_SIZE];
                for nth in 0..elements.len() {
                    let from =
                        atom.source(&operand, [row + Index::count(nth * ATOM_SIZE), k], true);
                    thread::load(gpu, &from, [Index::ZERO; 2], slice, walk, &mut elements[nth]);
                }
                let stage = pipeline.acquire(gpu);
                for nth in 0..elements.len() {
                    let k_tiles = (stage.address + (TERMS * ab * K_TILE_BYTES) as u32, ROWS);
                    warpgroup::write_terms(gpu, &atom, k_tiles, nth, &elements[nth]);
                }
                stage.arrive(gpu);
            }
        });
    }

    /// The consumer warpgroup whose rows start at `row`.
    #[inline]
    fn compute(gpu: impl Gpu, args: &Persistent<f32, C::Index>, mut pipeline: Pipeline, row: u32) {
        let mut epilogue_store = args.epilogue_store(gpu, PIPELINE.stages * PIPELINE.stage_bytes);
        args.work_tiles(gpu, [ROWS; 2], 1).for_each(|work| {
            let mut acc = [0.0; ROWS / 2];
            let (k_range, rows) = (&work.k_range, (row, ROWS));
            oriented!(args.product, warpgroup::multiply_split<_>(gpu, &mut pipeline, k_range, rows, &mut acc));
            let subtile = work.corner[0] + Index::of((gpu.thread() / 32 * 16).into());
            epilogue_store.write(gpu, work.batch, [subtile, work.corner[1]], &mut acc);
        });
        epilogue_store.close(gpu);
    }
}
