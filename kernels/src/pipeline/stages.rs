//! The mbarrier pipeline between producer warps, which load, and consumer warps, which multiply.

use super::Unfolding;
use crate::arch::{Gpu, TensorMap};
use crate::layout::KTile;

/// The sizes of a [`Pipeline`].
#[derive(Clone, Copy, Debug)]
pub struct PipelineLayout {
    /// Stages, which start at address 0.
    pub stages: usize,
    /// The size of each.
    pub stage_bytes: usize,
    /// The address of the consumers' epilogue buffers, which follow them.
    pub epilogue: usize,
    /// The address of its mbarriers.
    pub mbarriers: usize,
    /// The arrivals that fill a stage: one for each call of [`Stage::arrive`] or
    /// [`Stage::expect_bytes`] by a warp, and of [`Stage::arrive_after_copies`] by a thread.
    pub producers: usize,
    /// A block's arrivals that empty it: one for each call of [`Pipeline::release`] by a warp, and of
    /// [`Stage::release_after_reads`] by a thread.
    pub consumers: usize,
    /// Whether stages are filled by `cp.async`.
    pub uses_cp_async: bool,
    /// Whether two consumer warpgroups take turns.
    pub is_pingpong: bool,
    /// The blocks of a cluster. They go through their stages in step, so each may fill the others'.
    pub cluster: usize,
}

impl PipelineLayout {
    /// The address past its mbarriers. Each stage has two, of 8 bytes each, and pingpong has two.
    pub const fn end(&self) -> usize {
        self.mbarriers + 16 * (self.stages + self.is_pingpong as usize)
    }

    /// With its stages' memory divided into larger ones.
    #[inline]
    pub fn with_stages_of(self, stage_bytes: usize) -> Self {
        let stages = self.epilogue as u32 / (stage_bytes as u32).max(1);
        Self { stages: stages as usize, stage_bytes, ..self }
    }
}

/// One thread's state in a pipeline of stages of shared memory. Each stage has a full mbarrier and
/// an empty one. Producers and consumers each go round the stages in order.
#[derive(Clone, Copy)]
pub struct Pipeline {
    /// Its sizes.
    pub layout: PipelineLayout,
    next: u32,
    /// The parity of the phase that it is in, which flips each time round.
    phase: u32,
}

/// A stage that a thread has waited for.
#[derive(Clone, Copy, Default)]
pub struct Stage {
    /// Where its bytes start.
    pub address: u32,
    full: u32,
}

impl Pipeline {
    /// Every thread of the cluster calls it.
    #[inline]
    pub fn open(gpu: impl Gpu, layout: PipelineLayout) -> Self {
        let pipeline = Self { layout, next: gpu.thread(), phase: 0 };
        if pipeline.next < layout.stages as u32 {
            let (stage, PipelineLayout { producers, consumers, .. }) = (pipeline.stage(), layout);
            // SAFETY: the layout sets these bytes aside.
            unsafe {
                gpu.mbarrier_init(stage.full, producers as u32);
                gpu.mbarrier_init(stage.empty(), (consumers * layout.cluster) as u32);
                if layout.is_pingpong && pipeline.next < 2 {
                    gpu.mbarrier_init(pipeline.turn(pipeline.next), consumers as u32);
                }
            }
            gpu.proxy_fence();
        }
        if layout.cluster > 1 {
            gpu.cluster_barrier()
        } else {
            gpu.barrier()
        }
        Self { next: 0, ..pipeline }
    }

    /// For a producer: the next stage, once it is empty.
    #[inline]
    pub fn acquire(&mut self, gpu: impl Gpu) -> Stage {
        // SAFETY: `open` made the mbarrier.
        unsafe { gpu.mbarrier_wait(self.stage().empty(), self.phase ^ 1) };
        self.advance()
    }

    /// For a consumer's warp: the next stage, once it is full.
    #[inline]
    pub fn wait_full(&mut self, gpu: impl Gpu) -> Stage {
        // SAFETY: `open` made the mbarrier.
        unsafe { gpu.mbarrier_wait(self.stage().full, self.phase) };
        if self.layout.uses_cp_async {
            gpu.proxy_fence();
        }
        // The shuffle tells the compiler that the warp agrees, so it keeps one copy of each
        // address.
        let stage = self.advance();
        Stage { address: gpu.shuffle(stage.address, 0), ..stage }
    }

    /// For a consumer's warp: it has read all that it needs of `stage`. Reads by its own
    /// threads need a proxy fence first, if TMA is to fill the stage.
    #[inline]
    pub fn release(&self, gpu: impl Gpu, stage: Stage) {
        let (lane, cluster) = (gpu.thread() % 32, self.layout.cluster as u32);
        if lane < cluster {
            // SAFETY: `open` made the mbarrier, and `close` keeps its block running.
            unsafe { gpu.mbarrier_arrive(stage.empty(), (cluster > 1).then_some(lane)) }
        }
    }

    /// For a pingpong consumer: passes over that many stages, which are the other's.
    #[inline]
    pub fn skip(&mut self, count: u32) {
        let (next, stages) = (self.next + count, (self.layout.stages as u32).max(1));
        (self.next, self.phase) = (next % stages, self.phase ^ ((next / stages) & 1));
    }

    /// For a consumer: waits until, in pingpong, the main loop of the block's `nth` work tile may start.
    #[inline]
    pub fn wait_turn(&self, gpu: impl Gpu, nth: u32) {
        if self.layout.is_pingpong {
            // SAFETY: `open` made the mbarrier.
            unsafe { gpu.mbarrier_wait(self.turn(nth % 2), (nth + 3) / 2 % 2) }
        }
    }

    /// For a consumer's warp: it has started the last `wgmma` of the `nth` work tile.
    #[inline]
    pub fn pass_turn(&self, gpu: impl Gpu, nth: u32) {
        if self.layout.is_pingpong && gpu.thread().is_multiple_of(32) {
            // SAFETY: `open` made the mbarrier.
            unsafe { gpu.mbarrier_arrive(self.turn(1 - nth % 2), None) }
        }
    }

    /// For a producer: stays until no other block will arrive at this one's mbarriers.
    #[inline]
    pub fn close(mut self, gpu: impl Gpu) {
        if self.layout.cluster > 1 {
            (0..self.layout.stages).for_each(|_| _ = self.acquire(gpu));
        }
    }

    #[inline]
    fn stage(&self) -> Stage {
        let address = self.next * self.layout.stage_bytes as u32;
        let first = self.layout.mbarriers as u32 + 16 * u32::from(self.layout.is_pingpong);
        Stage { address, full: first + 16 * self.next }
    }

    #[inline]
    fn turn(&self, consumer: u32) -> u32 {
        self.layout.mbarriers as u32 + 8 * consumer
    }

    #[inline]
    fn advance(&mut self) -> Stage {
        let (stage, wraps) = (self.stage(), self.next + 1 == self.layout.stages as u32);
        (self.next, self.phase) =
            if wraps { (0, self.phase ^ 1) } else { (self.next + 1, self.phase) };
        stage
    }
}

/// A multicast group: the blocks of a cluster that need the same K tile. Each loads a share of it
/// for them all.
#[derive(Clone, Copy)]
pub struct Multicast {
    /// How many there are, as a power of two.
    pub log2: u32,
    /// This block's number among them.
    pub own: u32,
    /// A bit for each, by its number in the cluster.
    pub mask: u16,
}

impl Multicast {
    /// A block that shares nothing.
    pub const ALONE: Self = Self { log2: 0, own: 0, mask: 1 };
}

impl Stage {
    /// For a producer's warp: it has written its share.
    #[inline]
    pub fn arrive(self, gpu: impl Gpu) {
        gpu.proxy_fence();
        gpu.wave_barrier();
        if gpu.thread().is_multiple_of(32) {
            // SAFETY: `open` made the mbarrier.
            unsafe { gpu.mbarrier_arrive(self.full, None) }
        }
    }

    /// For each of a producer's threads: it has started the `cp.async` copies of its share.
    #[inline]
    pub fn arrive_after_copies(self, gpu: impl Gpu) {
        // SAFETY: `open` made the mbarrier.
        unsafe { gpu.cp_async_arrive(self.full) }
    }

    /// For each of a consumer's threads, outside a cluster: it has read its share of what `cp.async` wrote.
    /// One arrival after the warp barrier would order the reads too, but racecheck would report a hazard.
    #[inline]
    pub fn release_after_reads(self, gpu: impl Gpu) {
        gpu.wave_barrier();
        // SAFETY: `open` made the mbarrier.
        unsafe { gpu.mbarrier_arrive(self.empty(), None) }
    }

    /// For a warp that issues TMA loads: its share is `bytes`.
    #[inline]
    pub fn expect_bytes(self, gpu: impl Gpu, bytes: usize) {
        if gpu.thread().is_multiple_of(32) {
            // SAFETY: `open` made the mbarrier.
            unsafe { gpu.mbarrier_expect_tx(self.full, bytes as u32) }
        }
    }

    /// For that warp: starts the TMA loads of this block's share of `k_tile`, to `offset` in the
    /// stage, from the row, the K and the three batch coordinates that are given. The map's box is
    /// that share, or that of one swizzle atom if the K tile is MN-major. A map in im2col mode comes
    /// with its unfolding.
    #[inline]
    pub fn load(
        self,
        gpu: impl Gpu,
        (k_tile, offset): (KTile, usize),
        (map, unfolding): (&TensorMap, Option<&Unfolding>),
        [row, k, inner, middle, outer]: [i32; 5],
        multicast: Multicast,
    ) {
        let own = (k_tile.box_rows() as u32 >> multicast.log2) * multicast.own;
        let blocks = (multicast.log2 > 0).then_some(multicast.mask);
        let (end, [column, row]) =
            if k_tile.k_major { (0, [k, row]) } else { (k_tile.rows, [row, k]) };
        let mut first = 0;
        loop {
            let to = self.address + offset as u32 + (first + own) * KTile::ROW_BYTES as u32;
            let corner = [column + first as i32, row + own as i32, inner, middle, outer];
            let unfolded = unfolding.map(|it| ((map, it.spatial_axes), it.locate(corner)));
            if gpu.thread().is_multiple_of(32) {
                // SAFETY: the launch vouches for the map, and the stage is empty in every block of
                // the group.
                unsafe {
                    match unfolded {
                        None => gpu.tma_load(map, corner, to, self.full, blocks),
                        Some((map, at)) => gpu.tma_load_im2col(map, at, to, self.full, blocks),
                    }
                }
            }
            first += k_tile.k() as u32;
            if first >= end as u32 {
                break;
            }
        }
    }

    #[inline]
    fn empty(self) -> u32 {
        self.full + 8
    }
}
