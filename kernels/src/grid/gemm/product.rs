//! The arguments and the tiling that the GEMM and implicit GEMM kernels share.

use super::scheduler::TileScheduler;
use crate::epilogue::EpilogueArgs;
use crate::instance::tiling;
use crate::layout::{Batched, Strided};
use crate::pipeline::registers::Operand;
use crate::view::{Awaited, View};

/// The arguments of a product of A and B, each `[row, k]`. They are read through descriptors `F`,
/// and the output is written through an `O`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Args<T, I, F = Strided<I, 2>, O = Strided<I, 2>> {
    /// The division of the work.
    pub scheduler: TileScheduler<I>,
    /// A and B.
    pub operands: [Operand<View<T, Awaited, Batched<F>>>; 2],
    /// Whether A's rows are the output's columns, and not its rows.
    pub is_transposed: bool,
    /// What becomes of the accumulator.
    pub epilogue: EpilogueArgs<T, O>,
}

/// Calls `function::<types, A_K_MAJOR, B_K_MAJOR>`, with whether each operand of `args` is K-major.
/// Matrix instructions take that as a constant, so each pairing has a main loop of its own.
macro_rules! oriented {
    ($args:expr, $($function:ident)::+ $(<$($type:ty),+>)? ($($argument:expr),* $(,)?)) => {
        match ($args.operands[0].k_major, $args.operands[1].k_major) {
            (true, true) => $($function)::+::<$($($type,)+)? true, true>($($argument),*),
            (true, false) => $($function)::+::<$($($type,)+)? true, false>($($argument),*),
            (false, true) => $($function)::+::<$($($type,)+)? false, true>($($argument),*),
            (false, false) => $($function)::+::<$($($type,)+)? false, false>($($argument),*),
        }
    };
}
pub(crate) use oriented;

tiling! {
    /// A block's tile. In each pair, A is first.
    pub struct Tiling {
        /// The rows of each operand, and K that is read at a time.
        tile: [usize; 3] = [128, 128, 16],
        /// The waves along each operand. On the FMA units, 32 threads count as one.
        waves: [usize; 2] = [2, 4],
        /// The elements in each read of an operand.
        vector: [usize; 2] = [1, 1],
        /// Its occupancy: the blocks per SM or CU, which limits their registers.
        resident: usize = 1,
    }
}

impl Tiling {
    /// A thread's accumulator registers. In a wave of 64, half stay unused.
    pub const fn registers(&self) -> usize {
        self.tile[0] * self.tile[1] / (self.waves[0] * self.waves[1] * 32)
    }

    /// Panics, with the reason, if it cannot work. The rest depends on the MMA atom, and is checked
    /// with it.
    pub const fn check(&self) {
        assert!(self.registers() > 0, "the tile has fewer elements than the block has threads");
        assert!(self.resident > 0, "the occupancy is 0");
    }
}
