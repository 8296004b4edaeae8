//! The persistent, warp-specialised implicit GEMM of Hopper. Producer warpgroups load both operands
//! into a pipeline of K tiles, and consumer warpgroups multiply them with `wgmma`.
//!
//! The producers' instructions are the limit, because the tensor cores keep the register file busy.
//! So an operand that is a plain matrix, as the weights mostly are, is left to TMA.

use super::implicit::in_memory_order;
use crate::arch::{Gpu, WARPGROUP};
use crate::element::Float;
use crate::grid::gemm::persistent::Persistent;
use crate::grid::gemm::product::oriented;
use crate::instance::tiling;
use crate::layout::{Descriptor, Index, KTile, MatrixLayout, Unfolded};
use crate::mma::MmaInput;
use crate::pipeline::registers::Operand;
use crate::pipeline::swizzle_atom::ATOM_SIZE;
use crate::pipeline::warpgroup::{self, TERMS};
use crate::pipeline::{EPILOGUE_BYTES, SUBTILE_ROWS};
use crate::pipeline::{Multicast, Pipeline, PipelineLayout};
use crate::view::{Awaited, View};

tiling! {
    /// A block's tile. A's rows are the output's rows.
    pub struct Tiling {
        /// The rows of each operand: 64 for each warpgroup, and a multiple of 64 up to 256.
        tile: [usize; 2] = [128, 128],
        /// The producer warpgroups. Two hide more latency, and one leaves more registers.
        loaders: usize = 1,
    }
}

impl Tiling {
    /// Threads in the block.
    pub const fn threads(&self) -> usize {
        (self.warpgroups() + self.loaders) * WARPGROUP
    }

    const fn warpgroups(&self) -> usize {
        self.tile[0] / 64
    }

    /// Up to `most` stages beside the epilogue's buffers, each with `terms` K tiles of both
    /// operands.
    pub(super) const fn pipeline(
        &self,
        terms: usize,
        most: usize,
        uses_cp_async: bool,
    ) -> PipelineLayout {
        let consumers = 4 * self.warpgroups();
        let producers =
            (terms == 1) as usize + self.loaders * if uses_cp_async { WARPGROUP } else { 4 };
        let stage_bytes = terms * (self.tile[0] + self.tile[1]) * KTile::ROW_BYTES;
        let fitting = (PipelineLayout::MOST_BYTES - consumers * EPILOGUE_BYTES) / stage_bytes;
        let stages = if fitting < most { fitting } else { most };
        let mbarriers = stages * stage_bytes + consumers * EPILOGUE_BYTES;
        PipelineLayout {
            stages,
            stage_bytes,
            mbarriers,
            producers,
            consumers,
            uses_cp_async,
            cluster: 1,
        }
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.tile[1] / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            matches!(self.tile, [64 | 128, 64 | 128 | 192 | 256]),
            "the tile is not a shape of wgmma"
        );
        assert!(matches!(self.loaders, 1 | 2), "the loaders are not 1 or 2 warpgroups");
    }
}

/// How a kernel fills its stages.
pub(super) trait StageLoader {
    type Element: Float<Sum = f32>;
    /// What the K tiles hold. If that is narrower than the elements, they are split into terms.
    type MmaInput: MmaInput;
    const TILING: Tiling;
    const PIPELINE: PipelineLayout;
    /// The K tiles of each operand in a stage.
    const TERMS: usize =
        if size_of::<Self::Element>() > size_of::<Self::MmaInput>() { TERMS } else { 1 };

    /// Loads this thread's share of the K tile of `rows` at `corner` to `address`.
    fn fill<D: Descriptor<2>>(
        gpu: impl Gpu,
        operand: &Operand<View<Self::Element, Awaited, D>>,
        corner: [D::Index; 2],
        to: (u32, usize),
    );
}

type Args<F, I, O> = Persistent<<F as StageLoader>::Element, I, Unfolded<I>, O>;

/// One thread's work.
#[inline]
pub(super) fn run<F: StageLoader, I: Index>(
    gpu: impl Gpu,
    args: &Args<F, I, impl MatrixLayout<Index = I>>,
) {
    let warpgroups = (F::TILING.loaders, F::TILING.warpgroups());
    let pipeline = Pipeline::open(gpu, F::PIPELINE);
    // The shuffle tells the compiler that a warp agrees on this.
    let warpgroup = gpu.shuffle(gpu.thread() / WARPGROUP as u32, 0);
    gpu.admit_next_launch();
    gpu.await_earlier_launches();

    // Each division of the registers adds up to at most the 512 that an SM has for each of 128
    // threads. The consumers get what their accumulator needs, and the producers the rest.
    if warpgroup >= F::TILING.warpgroups() as u32 {
        match warpgroups {
            _ if F::TERMS > 1 && F::TILING.threads() == 3 * WARPGROUP => {}
            (1, 2) => gpu.set_max_registers::<88>(false),
            (2, 2) => gpu.set_max_registers::<104>(false),
            (2, 1) => gpu.set_max_registers::<136>(false),
            _ => {}
        }
        // Each case has a loop of its own, so that a thread computes its rows' addresses before the
        // loop.
        let k_major = |ab: usize| args.product.operands[ab].k_major;
        match (F::TERMS == 1 && args.uses_tma[0], F::TERMS == 1 && args.uses_tma[1]) {
            (true, _) if k_major(1) => load::<F, _>(gpu, args, pipeline, [None, Some(true)]),
            (true, _) => load::<F, _>(gpu, args, pipeline, [None, Some(false)]),
            (_, true) if k_major(0) => load::<F, _>(gpu, args, pipeline, [Some(true), None]),
            (_, true) => load::<F, _>(gpu, args, pipeline, [Some(false), None]),
            _ => oriented!(args.product, gather_both < F, _, _ > (gpu, args, pipeline)),
        }
    } else {
        match warpgroups {
            _ if F::TERMS > 1 && F::TILING.threads() == 3 * WARPGROUP => {}
            (1, 2) => gpu.set_max_registers::<208>(true),
            (2, 2) => gpu.set_max_registers::<152>(true),
            (2, 1) => gpu.set_max_registers::<232>(true),
            _ => {}
        }
        compute::<F, _>(gpu, args, pipeline, 64 * warpgroup);
    }
}

#[inline]
fn gather_both<
    F: StageLoader,
    I: Index,
    O: MatrixLayout<Index = I>,
    const A_K_MAJOR: bool,
    const B_K_MAJOR: bool,
>(
    gpu: impl Gpu,
    args: &Args<F, I, O>,
    pipeline: Pipeline,
) {
    load::<F, I>(gpu, args, pipeline, [Some(A_K_MAJOR), Some(B_K_MAJOR)]);
}

/// A producer thread. `gathered` is `None` for an operand that TMA loads, and otherwise says
/// whether it is K-major.
#[inline]
fn load<F: StageLoader, I: Index>(
    gpu: impl Gpu,
    args: &Args<F, I, impl MatrixLayout<Index = I>>,
    mut pipeline: Pipeline,
    gathered: [Option<bool>; 2],
) {
    let tile = F::TILING.tile;
    let offsets = [0, F::TERMS * tile[0] * KTile::ROW_BYTES];
    let is_first = F::TERMS == 1 && gpu.thread() as usize == F::TILING.warpgroups() * WARPGROUP;
    let by_tma = usize::from(gathered[0].is_some());
    let k_tile =
        KTile { rows: tile[by_tma], bytes: 2, k_major: args.product.operands[by_tma].k_major };
    args.work_tiles(gpu, tile, 1).for_each(|work| {
        // Arguments that are read within the loop would be read, and worked on, for each K tile.
        let operand =
            |ab: usize| in_memory_order(&args.product, work.batch, ab, gathered[ab] == Some(true));
        let (operands, [row, _, inner, middle, outer]) =
            ([operand(0), operand(1)], args.corner(&work, by_tma, I::ZERO));
        for k in work.k_tiles(ATOM_SIZE) {
            let stage = pipeline.acquire(gpu);
            if is_first && gathered[by_tma].is_none() {
                let corner = [row, k.get() as i32, inner, middle, outer];
                stage.expect_bytes(gpu, k_tile.size());
                stage.load(
                    gpu,
                    (k_tile, offsets[by_tma]),
                    &args.maps[by_tma],
                    corner,
                    Multicast::ALONE,
                );
            } else if is_first {
                stage.expect_bytes(gpu, 0);
            }
            for ab in 0..2 {
                if gathered[ab].is_some() {
                    let to = (stage.address + offsets[ab] as u32, tile[ab]);
                    F::fill(gpu, &operands[ab], [work.corner[ab], k], to);
                }
            }
            if F::PIPELINE.uses_cp_async {
                stage.arrive_after_copies(gpu)
            } else {
                stage.arrive(gpu)
            }
        }
    });
    if F::PIPELINE.uses_cp_async {
        gpu.cp_async_wait(0);
    }
}

/// The consumer warpgroup whose rows start at `row`.
#[inline]
fn compute<F: StageLoader, I: Index>(
    gpu: impl Gpu,
    args: &Args<F, I, impl MatrixLayout<Index = I>>,
    mut pipeline: Pipeline,
    row: u32,
) {
    let (tile, product) = (F::TILING.tile, &args.product);
    let mut epilogue_store = args.epilogue_store(gpu, F::PIPELINE.stages * F::PIPELINE.stage_bytes);
    args.work_tiles(gpu, tile, 1).for_each(|work| {
        let acc = &mut [0.0; 128][..F::TILING.registers()];
        let (pipeline, k_range, rows) = (&mut pipeline, &work.k_range, (row, tile[0]));
        let subtile = work.corner[0] + Index::of((gpu.thread() / 32 * SUBTILE_ROWS as u32).into());
        epilogue_store.prefetch_addend(gpu, work.batch, [subtile, work.corner[1]], tile[1]);
        if F::TERMS > 1 {
            oriented!(product, warpgroup::multiply_split<_>(gpu, pipeline, k_range, rows, acc));
        } else if !k_range.is_empty() {
            oriented!(
                product,
                warpgroup::multiply < F::MmaInput,
                _ > (gpu, pipeline, k_range, rows, acc)
            );
        }
        epilogue_store.write(gpu, work.batch, [subtile, work.corner[1]], acc);
    });
    epilogue_store.close(gpu);
}
