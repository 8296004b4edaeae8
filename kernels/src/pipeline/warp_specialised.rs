//! The warp-specialised block of Hopper: its warpgroups' roles, registers and shared memory.

use super::{EPILOGUE_BYTES, Pipeline, PipelineLayout};
use crate::arch::{Gpu, WARPGROUP};

/// For stages and epilogue buffers: Hopper's 227 KB for a block, less 1 KB for the mbarriers.
pub const MOST_BYTES: usize = 226 << 10;

/// How the producers' threads fill a stage.
#[derive(Clone, Copy)]
pub enum Fill {
    /// They do not: TMA loads all of it.
    None,
    /// By `cp.async`.
    CpAsync,
    /// Through their registers.
    Stores,
}

/// A block in which producer warpgroups fill a [`Pipeline`] for consumer warpgroups, which come first.
/// Its shared memory has the stages, the consumers' epilogue buffers, and the mbarriers.
#[derive(Clone, Copy)]
pub struct WarpSpecialised {
    /// The consumer warpgroups.
    pub consumers: usize,
    /// Whether two consumers take turns at whole work tiles. If not, all of them read every stage.
    pub is_pingpong: bool,
    /// The producer warpgroups.
    pub producers: usize,
    /// The registers of a producer's thread. The consumers get the rest. By default all have as many.
    pub producer_registers: Option<usize>,
    /// The warps that issue TMA loads.
    pub tma_warps: usize,
    /// What the producers do besides.
    pub fill: Fill,
    /// The size of a stage.
    pub stage_bytes: usize,
    /// There are as many stages as fit, up to this.
    pub most_stages: usize,
    /// The blocks on an SM.
    pub resident: usize,
    /// The blocks of a cluster.
    pub cluster: usize,
}

impl WarpSpecialised {
    /// A block that is alone on its SM, and whose only producer has a warp load each operand by TMA.
    pub const fn tma(consumers: usize, stage_bytes: usize) -> Self {
        Self {
            consumers,
            is_pingpong: false,
            producers: 1,
            producer_registers: [None, Some(40), Some(56)][consumers - 1],
            tma_warps: 2,
            fill: Fill::None,
            stage_bytes,
            most_stages: usize::MAX,
            resident: 1,
            cluster: 1,
        }
    }

    /// Its threads.
    pub const fn threads(&self) -> usize {
        assert!(
            self.resident == 1 || self.consumers == 1,
            "the blocks of an SM have too few registers"
        );
        (self.consumers + self.producers) * WARPGROUP
    }

    /// Its pipeline.
    pub const fn layout(&self) -> PipelineLayout {
        let Self { stage_bytes, most_stages, resident, cluster, is_pingpong, .. } = *self;
        // Each further block takes 1 KB for its mbarriers, and the driver keeps another.
        let bytes = (MOST_BYTES - (resident - 1) * 2048) / resident;
        let epilogue_bytes = 4 * self.consumers * EPILOGUE_BYTES;
        let fitting = (bytes - epilogue_bytes) / stage_bytes;
        let stages = if fitting < most_stages { fitting } else { most_stages };
        let arrivals = match self.fill {
            Fill::None => 0,
            Fill::CpAsync => WARPGROUP,
            Fill::Stores => 4,
        };
        PipelineLayout {
            stages,
            stage_bytes,
            epilogue: stages * stage_bytes,
            mbarriers: stages * stage_bytes + epilogue_bytes,
            producers: self.tma_warps + self.producers * arrivals,
            consumers: if is_pingpong { 4 } else { 4 * self.consumers },
            uses_cp_async: matches!(self.fill, Fill::CpAsync),
            is_pingpong,
            cluster,
        }
    }

    /// Opens a pipeline of `layout`, and gives each warpgroup its role and its number in that role.
    /// A role awaits earlier launches itself.
    #[inline]
    pub fn run(
        &self,
        gpu: impl Gpu,
        layout: PipelineLayout,
        produce: impl FnOnce(Pipeline, u32),
        consume: impl FnOnce(Pipeline, u32),
    ) {
        let pipeline = Pipeline::open(gpu, layout);
        // The shuffle tells the compiler that a warp agrees on this.
        let warpgroup = gpu.shuffle(gpu.thread() / WARPGROUP as u32, 0);
        gpu.admit_next_launch();
        if warpgroup >= self.consumers as u32 {
            set_max_registers(gpu, self.producer_registers, false);
            produce(pipeline, warpgroup - self.consumers as u32);
        } else {
            set_max_registers(gpu, self.consumer_registers(), true);
            consume(pipeline, warpgroup);
        }
    }

    /// An SM has 512 registers for each of 128 threads, and gives them out in eights.
    #[inline]
    fn consumer_registers(&self) -> Option<usize> {
        let warpgroups = self.consumers + self.producers;
        let all = 512 / warpgroups / 8 * 8 * warpgroups;
        Some((all - self.producers * self.producer_registers?) / self.consumers / 8 * 8)
    }
}

/// The instruction takes a constant.
#[inline]
fn set_max_registers(gpu: impl Gpu, registers: Option<usize>, grows: bool) {
    macro_rules! one_of {
        ($($count:literal)*) => {
            match registers {
                None => {}
                $(Some($count) => gpu.set_max_registers::<$count>(grows),)*
                Some(_) => unreachable!(),
            }
        };
    }
    one_of!(24 32 40 56 88 96 104 136 152 160 208 224 232 240);
}
