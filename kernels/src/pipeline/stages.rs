//! The mbarrier pipeline between producer warps, which load, and consumer warps, which multiply.

use crate::arch::{Gpu, TensorMap};
use crate::layout::KTile;

/// The sizes of a [`Pipeline`].
#[derive(Clone, Copy, Debug)]
pub struct PipelineLayout {
    /// Stages, which start at address 0.
    pub stages: usize,
    /// The size of each.
    pub stage_bytes: usize,
    /// The address of its mbarriers.
    pub mbarriers: usize,
    /// The arrivals that fill a stage: one for each call of [`Stage::arrive`] by a warp, and of
    /// [`Stage::arrive_after_copies`] or [`Stage::expect_bytes`] by a thread.
    pub producers: usize,
    /// The warps of a block that read it.
    pub consumers: usize,
    /// Whether stages are filled by `cp.async`.
    pub uses_cp_async: bool,
    /// The blocks of a cluster. They go through their stages in step, so each may fill the others'.
    pub cluster: usize,
}

impl PipelineLayout {
    /// For stages and epilogue buffers: Hopper's 227 KB for a block, less 1 KB for the mbarriers.
    pub const MOST_BYTES: usize = 226 << 10;

    /// The address past its mbarriers. Each stage has two, of 8 bytes each.
    pub const fn end(&self) -> usize {
        self.mbarriers + 16 * self.stages
    }
}

/// One thread's state in a pipeline of stages of shared memory. Each stage has a full mbarrier and
/// an empty one. Producers and consumers each go round the stages in order.
#[derive(Clone, Copy)]
pub struct Pipeline {
    layout: PipelineLayout,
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

    /// For a consumer's warp: it has read all that it needs of `stage`.
    #[inline]
    pub fn release(&self, gpu: impl Gpu, stage: Stage) {
        let (lane, cluster) = (gpu.thread() % 32, self.layout.cluster as u32);
        if lane < cluster {
            // SAFETY: `open` made the mbarrier, and `close` keeps its block running.
            unsafe { gpu.mbarrier_arrive(stage.empty(), (cluster > 1).then_some(lane)) }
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
        Stage { address, full: self.layout.mbarriers as u32 + 16 * self.next }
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

    /// For the one thread that issues TMA loads: the stage is full once `bytes` have come.
    #[inline]
    pub fn expect_bytes(self, gpu: impl Gpu, bytes: usize) {
        // SAFETY: `open` made the mbarrier.
        unsafe { gpu.mbarrier_expect_tx(self.full, bytes as u32) }
    }

    /// Starts the TMA load of this block's share of `k_tile`, to `offset` in the stage, from the
    /// row, the K and the three batch coordinates that are given. The map's box is that share.
    #[inline]
    pub fn load(
        self,
        gpu: impl Gpu,
        (k_tile, offset): (KTile, usize),
        map: &TensorMap,
        [row, k, inner, middle, outer]: [i32; 5],
        multicast: Multicast,
    ) {
        let smem_row = (k_tile.box_rows() as u32 >> multicast.log2) * multicast.own;
        let blocks = (multicast.log2 > 0).then_some(multicast.mask);
        let load = |first_smem_row: usize, smem_column: i32, first_strided: i32| {
            let to = self.address
                + offset as u32
                + (first_smem_row as u32 + smem_row) * KTile::ROW_BYTES as u32;
            let corner = [smem_column, first_strided + smem_row as i32, inner, middle, outer];
            // SAFETY: the launch vouches for the map, and the stage is empty in every block of the
            // group.
            unsafe { gpu.tma_load(map, corner, to, self.full, blocks) }
        };
        if k_tile.k_major {
            return load(0, k, row);
        }
        for first in (0..k_tile.rows / k_tile.k()).map(|atom| atom * k_tile.k()) {
            load(first, row + first as i32, k);
        }
    }

    #[inline]
    fn empty(self) -> u32 {
        self.full + 8
    }
}
