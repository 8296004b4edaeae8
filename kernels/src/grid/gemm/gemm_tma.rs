//! The persistent, warp-specialised GEMM of Hopper. A producer warpgroup fills a pipeline of K
//! tiles by TMA, and consumer warpgroups multiply them with `wgmma`. The next tile's loads and the last
//! one's stores both overlap the main loop. The blocks of a cluster multicast their loads.

use core::marker::PhantomData;

use super::persistent::Persistent;
use crate::arch::{Arch, Gpu};
use crate::element::Float;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::KTile;
use crate::mma::{MmaInput, is_native};
use crate::pipeline::WarpSpecialised;

tiling! {
    /// A block's tile. A's rows are the output's rows.
    pub struct Tiling {
        /// The rows of each operand: 64 for each warpgroup, and a multiple of 32 from 64 to 256. B must be
        /// K-major unless it is a multiple of 64.
        tile: [usize; 2] = [128, 256],
        /// The blocks of a cluster. The plan decides its shape.
        cluster: usize = 1,
    }
}

impl Tiling {
    /// With `resident` blocks on an SM.
    #[doc(hidden)]
    pub const fn block(&self, resident: usize) -> WarpSpecialised {
        let stage_bytes = (self.tile[0] + self.tile[1]) * KTile::ROW_BYTES;
        WarpSpecialised {
            resident,
            cluster: self.cluster,
            ..WarpSpecialised::tma(self.tile[0] / 64, stage_bytes)
        }
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.tile[1] / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            matches!(self.tile, [64 | 128, 64..=256] | [192, 64..=192])
                && self.tile[1].is_multiple_of(32),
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
        C::TILING.block(RESIDENT).threads()
    };
    const SHARED_BYTES: usize = C::TILING.block(RESIDENT).layout().end();
    const RESIDENT: Option<usize> = Some(RESIDENT);
    const CLUSTER: usize = C::TILING.cluster;
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        args.start(gpu);
        const { C::TILING.block(RESIDENT) }.run(
            gpu,
            const { C::TILING.block(RESIDENT).layout() },
            |pipeline, _| args.produce(gpu, pipeline, C::TILING.tile),
            |pipeline, nth| {
                args.consume::<M, C::Registers<f32>>(
                    gpu,
                    (pipeline, nth),
                    C::TILING.tile,
                    C::epilogue(),
                )
            },
        );
    }
}
