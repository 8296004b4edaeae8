//! GEMM for Hopper. One thread has the copy engine fill a ring of slabs, and warpgroups multiply
//! them where they lie. Blocks stay and take tile after tile, so the next tile's loads and the last
//! one's stores both overlap the work between them. The blocks of a cluster share their loads.

use core::marker::PhantomData;

use super::Persistent;
use super::product::oriented;
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::block::{Ring, RingLayout, warpgroup};
use crate::element::Float;
use crate::instance::{Kernel, Tiled, tiling};
use crate::layout::{Index, Slab};
use crate::thread::Registers;
use crate::wave::{Multiplicand, OUTLET_BYTES, is_native};

tiling! {
    /// A block's tile. The left factor's rows are the output's lines.
    pub struct Tiling {
        /// The rows of each factor: 64 for each warpgroup, and a multiple of 64 up to 256.
        tile: [usize; 2] = [128, 256],
        /// The blocks of a cluster. The plan decides how they stand.
        cluster: usize = 1,
    }
}

impl Tiling {
    const fn warpgroups(&self) -> usize {
        self.tile[0] / 64
    }

    /// As many stages as fit beside the outlets.
    const fn ring(&self) -> RingLayout {
        const SHARED_BYTES: usize = 226 << 10;
        let (warps, cluster) = (4 * self.warpgroups(), self.cluster);
        let stage_bytes = (self.tile[0] + self.tile[1]) * Slab::LINE_BYTES;
        let stages = (SHARED_BYTES - warps * OUTLET_BYTES) / stage_bytes;
        let gates = stages * stage_bytes + warps * OUTLET_BYTES;
        RingLayout {
            stages,
            stage_bytes,
            gates,
            producers: 1,
            consumers: warps,
            is_copied: false,
            cluster,
        }
    }

    /// Sums that a thread holds.
    pub const fn registers(&self) -> usize {
        self.tile[1] / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            matches!(self.tile, [64 | 128, 64 | 128 | 192 | 256]),
            "the tile is not whole products"
        );
        assert!(matches!(self.cluster, 1 | 2 | 4), "a cluster is not 1, 2 or 4 blocks");
    }
}

/// The kernel for elements `T` multiplied as `M`, with tiling `C`.
pub struct Instance<T, M, C>(PhantomData<(T, M, C)>);

impl<T: Float<Sum = f32>, M: Multiplicand, C: Tiled<Tiling>> Kernel for Instance<T, M, C> {
    type Args = Persistent<T, C::Index>;
    const THREADS: usize = {
        // TMA converts nothing.
        assert!(is_native::<T>(M::FORMAT), "the elements cannot be multiplied as the second type");
        (C::TILING.warpgroups() + 1) * WARPGROUP
    };
    const SHARED_BYTES: usize = C::TILING.ring().end();
    const RESIDENT: Option<usize> = Some(1);
    const CLUSTER: usize = C::TILING.cluster;
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let (loader, resizes) = (C::TILING.warpgroups() as u32, C::TILING.warpgroups() == 2);
        if gpu.thread() == loader * WARPGROUP as u32 {
            (0..2).for_each(|side| gpu.prefetch(&args.maps[side]));
        }
        let ring = Ring::open(gpu, C::TILING.ring());
        // The shuffle tells the compiler that a warp agrees on this.
        let warpgroup = gpu.shuffle(gpu.thread() / WARPGROUP as u32, 0);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();

        if warpgroup == loader {
            if resizes {
                gpu.resize_registers::<40>(false);
            }
            if gpu.thread().is_multiple_of(WARPGROUP as u32) {
                Self::load(gpu, args, ring);
            }
        } else {
            if resizes {
                gpu.resize_registers::<232>(true);
            }
            Self::compute(gpu, args, ring, 64 * warpgroup);
        }
    }
}

impl<T: Float<Sum = f32>, M: Multiplicand, C: Tiled<Tiling>> Instance<T, M, C> {
    const DEPTH: usize = Slab::LINE_BYTES / size_of::<T>();
    /// Where each factor's slab is in a stage.
    const OFFSETS: [usize; 2] = [0, C::TILING.tile[0] * Slab::LINE_BYTES];

    /// The work of the one thread that loads.
    #[inline]
    fn load(gpu: impl Gpu, args: &Persistent<T, C::Index>, mut ring: Ring) {
        let Tiling { tile, cluster, .. } = C::TILING;
        let sharers = [0, 1].map(|side| args.sharers(gpu, cluster, side));
        let along_depth = |side: usize| args.product.factors[side].along_depth;
        let slab =
            |side| Slab { rows: tile[side], bytes: size_of::<T>(), along_depth: along_depth(side) };
        args.parts(gpu, tile, cluster).for_each(|part| {
            for depth in part.slabs(Self::DEPTH) {
                let stage = ring.next_empty(gpu);
                stage.expect(gpu, C::TILING.ring().stage_bytes);
                for side in 0..2 {
                    let (to, corner) =
                        ((slab(side), Self::OFFSETS[side]), args.corner(&part, side, depth));
                    stage.load(gpu, to, &args.maps[side], corner, sharers[side]);
                }
            }
        });
        ring.close(gpu);
    }

    /// The work of the warpgroup whose rows start at `row`.
    #[inline]
    fn compute(gpu: impl Gpu, args: &Persistent<T, C::Index>, mut ring: Ring, row: u32) {
        let (Tiling { tile, cluster, .. }, layout) = (C::TILING, C::TILING.ring());
        let mut outlet = args.outlet(gpu, layout.stages * layout.stage_bytes);
        args.parts(gpu, tile, cluster).for_each(|part| {
            let (mut sums, depths, rows) = (C::Registers::zeros(), &part.depths, (row, tile[0]));
            let strip =
                [part.corner[0] + Index::of((gpu.thread() / 32 * 16).into()), part.corner[1]];
            outlet.expect(gpu, part.batch, strip, tile[1]);
            if depths.is_empty() {
                // Only the epilogue is left.
            } else if size_of::<T>() == 2 {
                oriented!(
                    args.product,
                    warpgroup::multiply < M,
                    _ > (gpu, &mut ring, depths, rows, sums.as_mut())
                );
            } else {
                warpgroup::multiply::<M, _, true, true>(
                    gpu,
                    &mut ring,
                    depths,
                    rows,
                    sums.as_mut(),
                );
            }
            outlet.write(gpu, part.batch, strip, sums.as_mut());
        });
        outlet.close(gpu);
    }
}
