//! The persistent, warp-specialised implicit GEMM of Hopper. Producer warpgroups load both operands
//! into a pipeline of K tiles, and consumer warpgroups multiply them with `wgmma`.
//!
//! The producers' instructions are the limit, because the tensor cores keep the register file busy.
//! So an operand that is a plain matrix, as the weights mostly are, is left to TMA.

use core::marker::PhantomData;

use super::implicit::in_memory_order;
use crate::arch::{Gpu, WARPGROUP};
use crate::element::Float;
use crate::epilogue::Epilogue;
use crate::grid::gemm::persistent::Persistent;
use crate::grid::gemm::product::oriented;
use crate::instance::tiling;
use crate::layout::{Descriptor, Index, KTile, MatrixLayout, Unfolded};
use crate::mma::MmaInput;
use crate::pipeline::registers::Operand;
use crate::pipeline::swizzle_atom::ATOM_SIZE;
use crate::pipeline::warpgroup::terms;
use crate::pipeline::{Fill, Multicast, Pipeline, WarpSpecialised};
use crate::thread::Registers;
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

    /// With up to `most_stages`, each with `terms` K tiles of both operands.
    pub(super) const fn block(
        &self,
        terms: usize,
        most_stages: usize,
        fill: Fill,
    ) -> WarpSpecialised {
        // The consumers get what their accumulator needs.
        let producer_registers = match (self.loaders, self.warpgroups()) {
            (2, 2) => Some(104),
            (1, 2) if terms == 1 => Some(88),
            (2, 1) if terms == 1 => Some(136),
            _ => None,
        };
        let stage_bytes = terms * (self.tile[0] + self.tile[1]) * KTile::ROW_BYTES;
        WarpSpecialised {
            producers: self.loaders,
            producer_registers,
            tma_warps: (terms == 1) as usize,
            fill,
            most_stages,
            ..WarpSpecialised::tma(self.warpgroups(), stage_bytes)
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
    type Accumulator: Registers<f32>;
    const TILING: Tiling;
    const BLOCK: WarpSpecialised;
    /// The K tiles of each operand in a stage.
    const TERMS: usize = terms::<Self::Element, Self::MmaInput>();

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
    epilogue: PhantomData<impl Epilogue>,
) {
    let produce = |pipeline, _| {
        gpu.await_earlier_launches();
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
    };
    F::BLOCK.run(gpu, const { F::BLOCK.layout() }, produce, |pipeline, nth| {
        args.consume::<F::MmaInput, F::Accumulator>(gpu, (pipeline, nth), F::TILING.tile, epilogue);
    });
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
    let warp = gpu.shuffle(gpu.thread() / 32, 0) as usize;
    let is_first = F::TERMS == 1 && warp == 4 * F::TILING.warpgroups();
    let by_tma = usize::from(gathered[0].is_some());
    let k_tile =
        KTile { rows: tile[by_tma], bytes: 2, k_major: args.product.operands[by_tma].k_major };
    args.work_tiles(gpu, tile, 1).for_each(|work| {
        // Arguments that are read within the loop would be read, and worked on, for each K tile.
        let operand =
            |ab: usize| in_memory_order(&args.product, work.batch, ab, gathered[ab] == Some(true));
        let (operands, [row, _, inner, middle, outer]) =
            ([operand(0), operand(1)], args.corner(&work, by_tma));
        for k in work.k_tiles(ATOM_SIZE) {
            let stage = pipeline.acquire(gpu);
            if is_first && gathered[by_tma].is_none() {
                let corner = [row, k.get() as i32, inner, middle, outer];
                stage.expect_bytes(gpu, k_tile.size());
                stage.load(
                    gpu,
                    (k_tile, offsets[by_tma]),
                    (&args.maps[by_tma], None),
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
            if pipeline.layout.uses_cp_async {
                stage.arrive_after_copies(gpu)
            } else {
                stage.arrive(gpu)
            }
        }
    });
    if pipeline.layout.uses_cp_async {
        gpu.cp_async_wait(0);
    }
}
