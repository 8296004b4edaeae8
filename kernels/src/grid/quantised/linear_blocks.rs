//! A linear layer on Hopper for weights in GGUF's blocks. They become the A operand of `wgmma` in registers, and the tokens
//! are its N.
//!
//! A block of weights has four times the K of the activations' K tile, so each operand has a pipeline of its own. TMA loads
//! the activations. `cp.async` loads the weights, whose rows may start at any even address.

use core::marker::PhantomData;
use core::ops::Range;

use super::block_layouts::BlockLayout;
use super::block_stage::{BlockStage, LOADERS, first_row};
pub use super::block_stage::{ROWS, TILE_K};
use super::linear_args::{LinearArgs, Subtile, WorkTile};
use super::operand_rows::RowsOf;
use super::row_groups::Cursor;
use crate::arch::{Arch, Gpu, TensorMap, WARPGROUP, Words};
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{I32, KTile};
use crate::mma::wave::Half;
use crate::pipeline::{
    MOST_BYTES, Multicast, Pipeline, PipelineLayout, Stage, WarpSpecialised, warpgroup,
};
use crate::thread::Registers;

/// The shared memory of the activations' stages at most, and that of all the stages.
const STAGE_BYTES: [usize; 2] = [128 << 10, MOST_BYTES];
/// Those of the activations and of the weights. With more, the first one only comes later.
const MOST_STAGES: [usize; 2] = [12, 3];

tiling! {
    /// A block's tile, which has 128 rows of the weights.
    pub struct Tiling {
        /// The rows of the activations: a power of two from 32 to 256.
        tokens: usize = 128,
    }
}

impl Tiling {
    const fn k_tile(&self) -> KTile {
        KTile { rows: self.tokens, bytes: 2, k_major: true }
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.tokens / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.tokens, 32 | 64 | 128 | 256), "the tile is not one that it has");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T> {
    /// That of the activations.
    pub map: TensorMap,
    /// Those of the launch.
    pub blocks: u32,
    /// K is whole stages, and the weights end at a multiple of 16 bytes.
    pub w: RowsOf,
    pub layer: LinearArgs<T, I32>,
}

/// The kernel for blocks `L`, which are multiplied as `T`, with tiling `C`.
pub struct Instance<T = (), L = (), C = ()>(PhantomData<(T, L, C)>);

impl<T: Half, L: BlockLayout, C: Tiled<Tiling>> Kernel for Instance<T, L, C> {
    type Args = Args<T>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(T::FORMAT);
    const THREADS: usize = Self::BLOCK.threads();
    const SHARED_BYTES: usize = Self::OF_WEIGHTS.end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Args<T>) {
        if gpu.thread() == 0 {
            gpu.prefetch_tensor_map(&args.map);
        }
        let weights = Pipeline::open(gpu, Self::OF_WEIGHTS);
        Self::BLOCK.run(
            gpu,
            Self::OF_ACTIVATIONS,
            |activations, _| match gpu.shuffle(gpu.thread() % WARPGROUP as u32, 0) {
                0 => Self::load_activations(gpu, args, activations),
                _ => Self::load_weights(gpu, args, weights),
            },
            |activations, _| Self::consume(gpu, args, [activations, weights]),
        );
    }
}

impl<T: Half, L: BlockLayout, C: Tiled<Tiling>> Instance<T, L, C> {
    const K_TILE: KTile = C::TILING.k_tile();
    const BLOCK: WarpSpecialised =
        WarpSpecialised { tma_warps: 1, ..WarpSpecialised::tma(ROWS / 64, Self::K_TILE.size()) };
    /// The activations' stages come first, then the weights', and then the mbarriers of each.
    const OF_ACTIVATIONS: PipelineLayout = {
        let stages = at_most(MOST_STAGES[0], STAGE_BYTES[0] / Self::K_TILE.size());
        PipelineLayout { stages, mbarriers: STAGE_BYTES[1], ..Self::BLOCK.layout() }
    };
    const WEIGHTS: usize = Self::OF_ACTIVATIONS.stages * Self::K_TILE.size();
    const OF_WEIGHTS: PipelineLayout = PipelineLayout {
        stages: at_most(MOST_STAGES[1], (STAGE_BYTES[1] - Self::WEIGHTS) / BlockStage::<L>::BYTES),
        stage_bytes: BlockStage::<L>::BYTES,
        mbarriers: Self::OF_ACTIVATIONS.end(),
        producers: LOADERS,
        consumers: Self::BLOCK.consumers * WARPGROUP,
        ..Self::OF_ACTIVATIONS
    };

    /// Calls `work` with each of this block's tiles.
    #[inline]
    fn each_tile(gpu: impl Gpu, args: &Args<T>, mut work: impl FnMut(WorkTile)) {
        let (mut number, mut cursor, tile) =
            (gpu.block()[0], Cursor::default(), [C::TILING.tokens, ROWS].map(|rows| rows as u32));
        gpu.await_earlier_launches();
        while let Some(found) = args.layer.find(gpu, &mut cursor, number, tile) {
            work(found);
            number += args.blocks;
        }
    }

    /// Rows past a group's end are the next one's, and their results are dropped.
    #[inline]
    fn load_activations(gpu: impl Gpu, args: &Args<T>, mut pipeline: Pipeline) {
        Self::each_tile(gpu, args, |WorkTile { place, k_range, .. }| {
            for k in k_range.step_by(Self::K_TILE.k()) {
                let (stage, corner) = (pipeline.acquire(gpu), [place.corner[0], k, 0, 0, 0]);
                gpu.wave_barrier();
                stage.expect_bytes(gpu, Self::K_TILE.size());
                stage.load(gpu, (Self::K_TILE, 0), (&args.map, None), corner, Multicast::ALONE);
            }
        });
    }

    #[inline]
    fn load_weights(gpu: impl Gpu, args: &Args<T>, mut pipeline: Pipeline) {
        let nth = gpu.thread() % WARPGROUP as u32 - (WARPGROUP - LOADERS) as u32;
        Self::each_tile(gpu, args, |WorkTile { group, place, k_range }| {
            let rows = args.w.of_group(group, place.corner[1]);
            for k in k_range.step_by(TILE_K) {
                let stage = pipeline.acquire(gpu);
                BlockStage::<L>::new(stage.address + Self::WEIGHTS as u32, rows, k).fill(gpu, nth);
                stage.arrive_after_copies(gpu);
            }
        });
        gpu.cp_async_wait(0);
    }

    #[inline]
    fn consume(gpu: impl Gpu, args: &Args<T>, mut pipelines: [Pipeline; 2]) {
        Self::each_tile(gpu, args, |work| {
            let mut acc = C::Registers::<f32>::zeros();
            if !work.k_range.is_empty() {
                let rows = args.w.of_group(work.group, work.place.corner[1]);
                Self::multiply(gpu, &mut pipelines, (rows, work.k_range), acc.as_mut());
            }
            Self::write(gpu, &args.layer, work.place, acc.as_mut());
        });
    }

    /// The main loop. It converts the weights of each K tile while the last one's `wgmma`s run.
    #[inline]
    fn multiply(
        gpu: impl Gpu,
        [activations, weights]: &mut [Pipeline; 2],
        (rows, k_range): (RowsOf, Range<i32>),
        acc: &mut [f32],
    ) {
        let (mut k, mut last) = (k_range.start, Stage::default());
        loop {
            let blocks = weights.wait_full(gpu);
            let operands = BlockStage::<L>::new(blocks.address + Self::WEIGHTS as u32, rows, k)
                .operands::<T, _>(gpu);
            blocks.release_after_reads(gpu);
            for nth in 0..TILE_K / Self::K_TILE.k() {
                let (a, stage) = (operands(nth), activations.wait_full(gpu));
                Self::start(gpu, a, stage.address, acc);
                gpu.wgmma_wait(1, &mut []);
                if nth > 0 || k > k_range.start {
                    activations.release(gpu, last);
                }
                last = stage;
            }
            k += TILE_K as i32;
            if k >= k_range.end {
                return warpgroup::drain(gpu, activations, last, acc);
            }
        }
    }

    /// Starts the `wgmma`s of the activations' K tile at `address`.
    #[inline]
    fn start(gpu: impl Gpu, a: [Words; KTile::STEPS], address: u32, acc: &mut [f32]) {
        let mut a = a.map(|words| words.map(f32::from_bits));
        gpu.pin(a.as_flattened_mut());
        gpu.wgmma_fence();
        for step in 0..KTile::STEPS {
            let b = gpu.place_descriptor(Self::K_TILE.descriptor(address, 0, step));
            let operands = (a[step].map(f32::to_bits), b);
            warpgroup::with_width!(C::TILING.tokens => N in [32, 64, 128, 256], {
                // SAFETY: the stage is full, and the caller waits before it releases it or reads `acc`.
                unsafe { gpu.wgmma_from_registers::<N, true>(T::FORMAT, operands, acc) }
            });
        }
        gpu.wgmma_commit();
    }

    /// The accumulator is the output's transpose. A thread has two columns of it.
    #[inline]
    fn write(gpu: impl Gpu, layer: &LinearArgs<T, I32>, mut own: Subtile, acc: &mut [f32]) {
        let (tokens, quarter) = (own.end - own.corner[0], gpu.thread() % 4);
        own.corner = [own.corner[0] + quarter as i32 * 2, own.corner[1] + first_row(gpu) as i32];
        let at = |nth: usize| [nth / 4 * 8 + nth % 2, nth / 2 % 2 * 8];
        layer.write_accumulator(gpu, own, (0, tokens), at, acc);
    }
}

const fn at_most(most: usize, count: usize) -> usize {
    if count < most { count } else { most }
}
