//! The pipeline between the warps that load and those that multiply.

use crate::arch::{Gpu, TensorMap};
use crate::layout::Slab;

/// The sizes of a [`Ring`].
#[derive(Clone, Copy, Debug)]
pub struct RingLayout {
    /// Stages, which start at address 0.
    pub stages: usize,
    /// The size of each.
    pub stage_bytes: usize,
    /// The address of its gates.
    pub gates: usize,
    /// The arrivals that fill a stage: one for each call of [`Stage::filled`] by a warp, and of
    /// [`Stage::copying`] or [`Stage::expect`] by a thread.
    pub producers: usize,
    /// The warps of a block that read it.
    pub consumers: usize,
    /// Whether stages are filled by the threads' asynchronous copies.
    pub is_copied: bool,
    /// The blocks of a cluster. They go through their stages in step, so each may fill the others'.
    pub cluster: usize,
}

impl RingLayout {
    /// The address past its gates.
    pub const fn end(&self) -> usize {
        self.gates + 16 * self.stages
    }
}

/// One thread's place in a ring of stages of shared memory. Each stage has a gate that opens when
/// it is full, and one that opens when it is empty again. Producers and consumers each go round in
/// order.
#[derive(Clone, Copy)]
pub struct Ring {
    layout: RingLayout,
    next: u32,
    /// The parity of the laps so far.
    lap: u32,
}

/// A stage that a thread has waited for.
#[derive(Clone, Copy, Default)]
pub struct Stage {
    /// Where its bytes start.
    pub address: u32,
    full: u32,
}

impl Ring {
    /// Every thread of the cluster calls it.
    #[inline]
    pub fn open(gpu: impl Gpu, layout: RingLayout) -> Self {
        let ring = Self { layout, next: gpu.thread(), lap: 0 };
        if ring.next < layout.stages as u32 {
            let (stage, RingLayout { producers, consumers, .. }) = (ring.stage(), layout);
            // SAFETY: the layout sets these bytes aside.
            unsafe {
                gpu.create_gate(stage.full, producers as u32);
                gpu.create_gate(stage.empty(), (consumers * layout.cluster) as u32);
            }
            gpu.publish();
        }
        if layout.cluster > 1 {
            gpu.cluster_barrier()
        } else {
            gpu.barrier()
        }
        Self { next: 0, ..ring }
    }

    /// For a producer: the next stage, once it is empty.
    #[inline]
    pub fn next_empty(&mut self, gpu: impl Gpu) -> Stage {
        // SAFETY: `open` made the gate.
        unsafe { gpu.await_gate(self.stage().empty(), self.lap ^ 1) };
        self.advance()
    }

    /// For a consumer's warp: the next stage, once it is full.
    #[inline]
    pub fn next_full(&mut self, gpu: impl Gpu) -> Stage {
        // SAFETY: `open` made the gate.
        unsafe { gpu.await_gate(self.stage().full, self.lap) };
        if self.layout.is_copied {
            gpu.publish();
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
            // SAFETY: `open` made the gate, and `close` keeps its block running.
            unsafe { gpu.arrive(stage.empty(), (cluster > 1).then_some(lane)) }
        }
    }

    /// For a producer: stays until no other block has anything left to tell this one.
    #[inline]
    pub fn close(mut self, gpu: impl Gpu) {
        if self.layout.cluster > 1 {
            (0..self.layout.stages).for_each(|_| _ = self.next_empty(gpu));
        }
    }

    #[inline]
    fn stage(&self) -> Stage {
        let address = self.next * self.layout.stage_bytes as u32;
        Stage { address, full: self.layout.gates as u32 + 16 * self.next }
    }

    #[inline]
    fn advance(&mut self) -> Stage {
        let (stage, wraps) = (self.stage(), self.next + 1 == self.layout.stages as u32);
        (self.next, self.lap) = if wraps { (0, self.lap ^ 1) } else { (self.next + 1, self.lap) };
        stage
    }
}

/// The blocks of a cluster that need the same slab. Each loads a part of it for them all.
#[derive(Clone, Copy)]
pub struct Sharers {
    /// How many there are, as a power of two.
    pub log2: u32,
    /// This block's number among them.
    pub own: u32,
    /// A bit for each, by its number in the cluster.
    pub mask: u16,
}

impl Sharers {
    /// A block that shares nothing.
    pub const ALONE: Self = Self { log2: 0, own: 0, mask: 1 };
}

impl Stage {
    /// For a producer's warp: it has written its part.
    #[inline]
    pub fn filled(self, gpu: impl Gpu) {
        gpu.publish();
        gpu.wave_barrier();
        if gpu.thread().is_multiple_of(32) {
            // SAFETY: `open` made the gate.
            unsafe { gpu.arrive(self.full, None) }
        }
    }

    /// For each of a producer's threads: it has started the copies of its part.
    #[inline]
    pub fn copying(self, gpu: impl Gpu) {
        // SAFETY: `open` made the gate.
        unsafe { gpu.arrive_after_copies(self.full) }
    }

    /// For the one thread that loads boxes: the stage is full once `bytes` have come.
    #[inline]
    pub fn expect(self, gpu: impl Gpu, bytes: usize) {
        // SAFETY: `open` made the gate.
        unsafe { gpu.arrive_expecting(self.full, bytes as u32) }
    }

    /// Starts loading this block's part of `slab`, at `offset` in the stage, from the `[row,
    /// depth]` and the three batch coordinates of `corner`. The map's box is that part of the
    /// slab's.
    #[inline]
    pub fn load(
        self,
        gpu: impl Gpu,
        (slab, offset): (Slab, usize),
        map: &TensorMap,
        [row, depth, inner, middle, outer]: [i32; 5],
        sharers: Sharers,
    ) {
        let line = (slab.box_lines() as u32 >> sharers.log2) * sharers.own;
        let blocks = (sharers.log2 > 0).then_some(sharers.mask);
        let load = |first_line: usize, position: i32, lines_from: i32| {
            let to =
                self.address + offset as u32 + (first_line as u32 + line) * Slab::LINE_BYTES as u32;
            let corner = [position, lines_from + line as i32, inner, middle, outer];
            // SAFETY: the launch vouches for the map, and the stage is empty in every sharer.
            unsafe { gpu.load_box(map, corner, to, self.full, blocks) }
        };
        if slab.along_depth {
            return load(0, depth, row);
        }
        for first in (0..slab.rows / slab.depth()).map(|square| square * slab.depth()) {
            load(first, row + first as i32, depth);
        }
    }

    #[inline]
    fn empty(self) -> u32 {
        self.full + 8
    }
}
