//! One wave's share of a block's product in [`linear_mma`](super::linear_mma).

use core::array::from_fn;
use core::marker::PhantomData;

use super::linear_mma::Tiling;
use super::linear_stage::Stage;
use super::weight_runs::{Pairs, RUN, Weights};
use crate::arch::{Arch, Gpu};
use crate::instance::{Extent, Tiled};
use crate::mma::wave::{Half, WaveAtom};

/// A lane's registers, for each 16 rows of the weights and each 16 tokens.
pub type Accumulator = [[[f32; 8]; 2]; 2];

/// A lane of a wave that multiplies weights `W` as `T` with atom `A`, in tiling `C`.
pub struct Wave<G, A, T, W, C> {
    gpu: G,
    /// Which of the waves that divide K it is.
    pub along_k: u32,
    /// Its first row of the weights' tile.
    first_row: u32,
    /// The lane's row and column among the atom's.
    lane: [u32; 2],
    marker: PhantomData<(A, T, W, C)>,
}

impl<G: Gpu, A: WaveAtom, T: Half, W: Weights, C: Tiled<Tiling>> Wave<G, A, T, W, C> {
    const LANES: usize = A::RowLanes::LENGTH * A::ColumnLanes::LENGTH;
    const WAVES: usize = C::TILING.threads / Self::LANES;
    /// Those of a stage.
    const PARTS: usize = C::TILING.tile[2] / W::PART;
    /// The waves that divide K. A wave of 64 takes twice the rows, or else two parts.
    pub const WAVES_K: usize = if Self::PARTS < Self::WAVES { Self::PARTS } else { Self::WAVES };
    /// Its fragments of the weights, and of the tokens.
    const DOWN: usize = C::TILING.tile[1] / 16 * Self::WAVES_K / Self::WAVES;
    const ACROSS: usize = C::TILING.tile[0].div_ceil(16);
    /// A fragment has four quarters of K for each of 16 rows, and a lane holds this many of them.
    const SLOTS: usize = 64 / Self::LANES;

    #[inline]
    pub fn new(gpu: G) -> Self {
        let (wave, lane) = (gpu.thread() / Self::LANES as u32, gpu.thread() % Self::LANES as u32);
        Self {
            gpu,
            along_k: wave % Self::WAVES_K as u32,
            first_row: wave / Self::WAVES_K as u32 * 16 * Self::DOWN as u32,
            lane: if A::IS_NVIDIA { [lane / 4, lane % 4] } else { [lane % 16, lane / 16] },
            marker: PhantomData,
        }
    }

    /// Its parts of a stage.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = u32> {
        (0..Self::PARTS / Self::WAVES_K).map(|nth| self.along_k + (nth * Self::WAVES_K) as u32)
    }

    /// `acc` plus the product of a `part` of the K tile from `k` on.
    #[inline]
    pub fn multiply(
        &self,
        stage: &Stage<'_, G, T, W, C>,
        k: i32,
        part: u32,
        mut acc: Accumulator,
    ) -> Accumulator {
        // A block has at least 32 weights, which the compiler does not know.
        let count = if W::IS_ANY_FORMAT { stage.end.min(W::RUNS as i32) } else { W::RUNS as i32 };
        for nth in 0..count as u32 {
            for down in 0..Self::DOWN {
                let runs = self.slots(|row, quarter| {
                    let [own, past] =
                        [W::run_of(quarter, 0), W::run_of(0, nth)].map(|run| run * RUN as u32);
                    stage.weights(k, self.first_row + 16 * down as u32 + row, (part, own | past))
                });
                self.multiply_runs(stage, (part, nth), runs, &mut acc[down]);
            }
        }
        acc
    }

    /// Calls `update` with each register of `acc`, the same one of `other`, and its token and its row of the weights.
    #[inline]
    pub fn each_register(
        &self,
        acc: &mut Accumulator,
        other: Accumulator,
        update: impl Fn(&mut f32, f32, [u32; 2]),
    ) {
        let (run, columns) = (A::Run::LENGTH, 16 / A::ColumnLanes::LENGTH);
        for nth in 0..Self::DOWN * Self::ACROSS {
            let (down, across) = (nth / Self::ACROSS, nth % Self::ACROSS);
            for i in 0..4 * Self::SLOTS {
                let row = 16 * down + i / columns * A::RowLanes::LENGTH;
                let token =
                    16 * across + i % columns / run * run * A::ColumnLanes::LENGTH + i % run;
                let place = [
                    self.lane[1] * run as u32 + token as u32,
                    self.first_row + self.lane[0] + row as u32,
                ];
                update(&mut acc[down][across][i], other[down][across][i], place);
            }
        }
    }

    /// Adds the products of the weights' `nth` `runs` in a `part` to the `acc` of each 16 tokens.
    #[inline]
    fn multiply_runs(
        &self,
        stage: &Stage<'_, G, T, W, C>,
        (part, nth): (u32, u32),
        runs: [Pairs; 2],
        acc: &mut [[f32; 8]; 2],
    ) {
        let gpu = self.gpu;
        for half in 0..2 {
            let a = [0, 1].map(|step| self.operand(runs, 2 * half + step, false));
            let (vector, mut vectors) = (2 * nth + half as u32, [[[0; 4]; 2]; 2]);
            for across in 0..Self::ACROSS {
                let past = 16 * across as u32;
                vectors[across] = self.slots(|token, quarter| {
                    stage.activations((token, past), part, (quarter, vector))
                });
            }
            gpu.scheduling_barrier();
            for step in 0..2 {
                for across in 0..Self::ACROSS {
                    let b = self.operand(vectors[across], step, true);
                    acc[across] = A::multiply(gpu, T::FORMAT, a[step], b, acc[across]);
                }
            }
            if gpu.arch() == Arch::Gfx942 { gpu.end_mfmas() } else { gpu.scheduling_barrier() }
        }
    }

    /// What `read` gives for each row and quarter that the lane holds of a fragment.
    #[inline]
    fn slots<const N: usize>(&self, read: impl Fn(u32, u32) -> [u32; N]) -> [[u32; N]; 2] {
        let ([row, column], mut slots) = (self.lane, [[0; N]; 2]);
        for slot in 0..Self::SLOTS as u32 {
            slots[slot as usize] = match A::IS_NVIDIA {
                true => read(row + 8 * slot, column),
                false => read(row, column * Self::SLOTS as u32 + slot),
            };
        }
        slots
    }

    /// The operand of one instruction, from the `nth` four terms of each slot.
    #[inline]
    fn operand<const N: usize>(&self, slots: [[u32; N]; 2], nth: usize, is_b: bool) -> [u32; 8] {
        A::operand(self.gpu, from_fn(|i| slots[i / 2][2 * nth + i % 2]), is_b)
    }
}
