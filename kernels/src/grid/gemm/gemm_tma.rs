//! The persistent, warp-specialised GEMM of Hopper. One producer thread fills a pipeline of K tiles
//! by TMA, and consumer warpgroups multiply them with `wgmma`. The next tile's loads and the last
//! one's stores both overlap the main loop. The blocks of a cluster multicast their loads.

use core::marker::PhantomData;

use super::persistent::Persistent;
use super::product::oriented;
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::element::Float;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Index, KTile};
use crate::mma::{MmaInput, is_native};
use crate::pipeline::EPILOGUE_BYTES;
use crate::pipeline::{Pipeline, PipelineLayout, warpgroup};
use crate::thread::Registers;

tiling! {
    /// A block's tile. A's rows are the output's rows.
    pub struct Tiling {
        /// The rows of each operand: 64 for each warpgroup, and a multiple of 64 up to 256.
        tile: [usize; 2] = [128, 256],
        /// The blocks of a cluster. The plan decides its shape.
        cluster: usize = 1,
    }
}

impl Tiling {
    const fn warpgroups(&self) -> usize {
        self.tile[0] / 64
    }

    /// As many stages as fit beside the epilogue's buffers, with `resident` blocks on an SM.
    const fn pipeline(&self, resident: usize) -> PipelineLayout {
        let (warps, cluster) = (4 * self.warpgroups(), self.cluster);
        let stage_bytes = (self.tile[0] + self.tile[1]) * KTile::ROW_BYTES;
        // Each further block takes 1 KB for its mbarriers, and the driver keeps another.
        let bytes = (PipelineLayout::MOST_BYTES - (resident - 1) * 2048) / resident;
        let stages = (bytes - warps * EPILOGUE_BYTES) / stage_bytes;
        let mbarriers = stages * stage_bytes + warps * EPILOGUE_BYTES;
        PipelineLayout {
            stages,
            stage_bytes,
            mbarriers,
            producers: 1,
            consumers: warps,
            uses_cp_async: false,
            cluster,
        }
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.tile[1] / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            matches!(self.tile, [64 | 128, 64 | 128 | 192 | 256] | [192, 64 | 128 | 192]),
            "the tile is not a shape of wgmma"
        );
        assert!(matches!(self.cluster, 1 | 2 | 4), "a cluster is not 1, 2 or 4 blocks");
    }
}

/// The kernel for elements `T` multiplied as `M`, with tiling `C` and `RESIDENT` blocks on each SM.
pub struct Instance<T = (), M = (), C = (), const RESIDENT: usize = 1>(PhantomData<(T, M, C)>);

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>, const RESIDENT: usize> Kernel
    for Instance<T, M, C, RESIDENT>
{
    type Args = Persistent<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance<(), (), (), RESIDENT>>();
    const MATH: Math = Math::TensorCores(M::FORMAT);
    const THREADS: usize = {
        // TMA converts nothing.
        assert!(is_native::<T>(M::FORMAT), "the elements cannot be multiplied as the second type");
        assert!(
            RESIDENT == 1 || C::TILING.warpgroups() == 1,
            "the blocks of an SM have too few registers"
        );
        (C::TILING.warpgroups() + 1) * WARPGROUP
    };
    const SHARED_BYTES: usize = Self::PIPELINE.end();
    const RESIDENT: Option<usize> = Some(RESIDENT);
    const CLUSTER: usize = C::TILING.cluster;
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let loader = C::TILING.warpgroups() as u32;
        if gpu.thread() == loader * WARPGROUP as u32 {
            (0..2).for_each(|ab| gpu.prefetch_tensor_map(&args.maps[ab]));
        }
        let pipeline = Pipeline::open(gpu, Self::PIPELINE);
        // The shuffle tells the compiler that a warp agrees on this.
        let warpgroup = gpu.shuffle(gpu.thread() / WARPGROUP as u32, 0);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();

        // An SM has 512 registers for each of 128 threads, which hold 40 + 2 * 232 or 32 + 3 * 160.
        if warpgroup == loader {
            match C::TILING.warpgroups() {
                1 => {}
                2 => gpu.set_max_registers::<40>(false),
                _ => gpu.set_max_registers::<32>(false),
            }
            if gpu.thread().is_multiple_of(WARPGROUP as u32) {
                Self::load(gpu, args, pipeline);
            }
        } else {
            match C::TILING.warpgroups() {
                1 => {}
                2 => gpu.set_max_registers::<232>(true),
                _ => gpu.set_max_registers::<160>(true),
            }
            Self::compute(gpu, args, pipeline, 64 * warpgroup);
        }
    }
}

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>, const RESIDENT: usize>
    Instance<T, M, C, RESIDENT>
{
    const PIPELINE: PipelineLayout = C::TILING.pipeline(RESIDENT);
    const K: usize = KTile::ROW_BYTES / size_of::<T>();
    /// Where each operand's K tile is in a stage.
    const OFFSETS: [usize; 2] = [0, C::TILING.tile[0] * KTile::ROW_BYTES];

    /// The producer, which is one thread.
    #[inline]
    fn load(gpu: impl Gpu, args: &Persistent<T, C::Index>, mut pipeline: Pipeline) {
        let Tiling { tile, cluster, .. } = C::TILING;
        let multicast = [0, 1].map(|ab| args.multicast(gpu, cluster, ab));
        let k_major = |ab: usize| args.product.operands[ab].k_major;
        let k_tile = |ab| KTile { rows: tile[ab], bytes: size_of::<T>(), k_major: k_major(ab) };
        args.work_tiles(gpu, tile, cluster).for_each(|work| {
            for k in work.k_tiles(Self::K) {
                let stage = pipeline.acquire(gpu);
                stage.expect_bytes(gpu, Self::PIPELINE.stage_bytes);
                for ab in 0..2 {
                    let (to, corner) = ((k_tile(ab), Self::OFFSETS[ab]), args.corner(&work, ab, k));
                    stage.load(gpu, to, &args.maps[ab], corner, multicast[ab]);
                }
            }
        });
        pipeline.close(gpu);
    }

    /// The consumer warpgroup whose rows start at `row`.
    #[inline]
    fn compute(gpu: impl Gpu, args: &Persistent<T, C::Index>, mut pipeline: Pipeline, row: u32) {
        let (Tiling { tile, cluster, .. }, layout) = (C::TILING, Self::PIPELINE);
        let mut epilogue_store = args.epilogue_store(gpu, layout.stages * layout.stage_bytes);
        args.work_tiles(gpu, tile, cluster).for_each(|work| {
            let (mut acc, k_range, rows) = (C::Registers::zeros(), &work.k_range, (row, tile[0]));
            let subtile =
                [work.corner[0] + Index::of((gpu.thread() / 32 * 16).into()), work.corner[1]];
            epilogue_store.prefetch_addend(gpu, work.batch, subtile, tile[1]);
            if k_range.is_empty() {
                // Only the epilogue is left.
            } else if size_of::<T>() == 2 {
                oriented!(
                    args.product,
                    warpgroup::multiply < M,
                    _ > (gpu, &mut pipeline, k_range, rows, acc.as_mut())
                );
            } else {
                warpgroup::multiply::<M, _, true, true>(
                    gpu,
                    &mut pipeline,
                    k_range,
                    rows,
                    acc.as_mut(),
                );
            }
            epilogue_store.write(gpu, work.batch, subtile, acc.as_mut());
        });
        epilogue_store.close(gpu);
    }
}
