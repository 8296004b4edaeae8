//! A stage of GGUF's blocks for [`linear_blocks`](super::linear_blocks): how `cp.async` fills it, and how it becomes the A
//! operands of `wgmma`.

use core::array::from_fn;
use core::marker::PhantomData;

use super::block_layouts::{BlockLayout, Bytes};
use super::operand_rows::RowsOf;
use super::weight_runs::{RUN, rounded};
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS, Words};
use crate::layout::KTile;
use crate::mma::wave::Half;

/// The rows of the weights in a stage.
pub const ROWS: usize = 128;
/// Its K.
pub const TILE_K: usize = 256;
/// The threads that fill it.
pub const LOADERS: usize = 96;
const VECTOR: u32 = WIDEST_ACCESS as u32;
const STEPS: usize = KTile::STEPS;

/// A consumer's thread has this row of the weights, and the one eight further down. The main loop and the epilogue must
/// work it out alike, or each keeps a register for it and the widest tiles spill.
#[inline]
pub fn first_row(gpu: impl Gpu) -> u32 {
    gpu.thread() / 32 * 16 + gpu.thread() % 32 / 4
}

/// A stage of blocks `L`. It has the aligned vectors that cover each row.
pub struct BlockStage<L> {
    address: u32,
    /// The weights, from the stage's K on.
    rows: RowsOf,
    layout: PhantomData<L>,
}

impl<L: BlockLayout> BlockStage<L> {
    const ROW_BYTES: u32 = (TILE_K / L::FORMAT.weights() * L::FORMAT.bytes()) as u32;
    const VECTORS: u32 = Self::ROW_BYTES.div_ceil(VECTOR);
    /// An odd number of vectors puts eight rows on different banks.
    const PITCH: u32 = (Self::VECTORS | 1) * VECTOR;
    pub const BYTES: usize = ROWS * Self::PITCH as usize;

    /// The one at `address`, for those `rows` from `k` on.
    #[inline]
    pub fn new(address: u32, rows: RowsOf, k: i32) -> Self {
        let first = rows.address + u64::from(k as u32 / TILE_K as u32 * Self::ROW_BYTES);
        Self { address, rows: RowsOf { address: first, ..rows }, layout: PhantomData }
    }

    /// Starts the copies of the `nth` loader. Rows past the last are zeros.
    #[inline]
    pub fn fill(&self, gpu: impl Gpu, nth: u32) {
        let (together, first, vector) =
            (LOADERS as u32 / Self::VECTORS, nth / Self::VECTORS, nth % Self::VECTORS);
        if first >= together {
            return;
        }
        let mut start = self.rows.row(first) + u64::from(vector * VECTOR);
        let own = self.address + first * Self::PITCH + vector * VECTOR;
        for past in (0..(ROWS as u32).div_ceil(together)).map(|step| step * together) {
            let address = start - u64::from(Self::phase(start));
            let wanted = (past as i32) < self.rows.count - first as i32;
            if first + past < ROWS as u32 {
                let from = Access { space: Space::Output, address, bytes: WIDEST_ACCESS, wanted };
                // SAFETY: the launch's weights start and end at whole vectors, and the stage is empty.
                unsafe { gpu.cp_async(from, own + past * Self::PITCH) }
            }
            start = start.wrapping_add_signed(self.rows.stride.wrapping_mul(together.into()));
        }
    }

    /// For a consumer's thread: reads the stage, and gives what makes its A operands for each of the activations' K tiles.
    #[inline]
    pub fn operands<T: Half, G: Gpu>(
        &self,
        gpu: G,
    ) -> impl Fn(usize) -> [Words; STEPS] + use<L, T, G> {
        let (lane, quarter) = (gpu.thread() % 32, gpu.thread() % 4);
        let rows = [0, 8].map(|down| {
            let row = first_row(gpu) + down;
            let address = self.address + row * Self::PITCH + Self::phase(self.rows.row(row));
            Bytes::new(gpu, Space::Shared, address.into()).for_quarter(quarter)
        });
        // The four lanes of a row need the same scales and offsets, so each works out every fourth. Where sub-blocks have 32
        // weights, the last two repeat the first, and are not used.
        let factors = rows.map(|row| {
            from_fn::<_, { TILE_K / RUN / 4 }, _>(|nth| {
                let k = (4 * nth as u32 + quarter) * L::SUB_BLOCK as u32 % TILE_K as u32;
                let quants = L::in_row::<0>(row, k).centred(L::BITS);
                rounded::<T>(gpu, [quants.scale, quants.offset])
            })
        });
        let quants = rows.map(|row| {
            from_fn::<_, { TILE_K / RUN }, _>(|nth| {
                L::in_row::<1>(row, (nth * RUN) as u32).centred(L::BITS)
            })
        });
        move |k_tile| {
            let (mut operands, mut own) = ([[0; 4]; STEPS], [[0; 2]; 2]);
            for nth in 0..2 * STEPS {
                let (step, row) = (nth / 2, nth % 2);
                let k = (k_tile * STEPS + step) * RUN;
                if k.is_multiple_of(L::SUB_BLOCK) {
                    let nth = k / L::SUB_BLOCK;
                    let both = gpu.shuffle(factors[row][nth / 4], lane - quarter + nth as u32 % 4);
                    own[row] = gpu.splat_halves(both);
                }
                let quants = quants[row][k / RUN];
                [operands[step][row], operands[step][2 + row]] =
                    [0, 1].map(|nth| quants.pair::<T>(gpu, nth, own[row], L::BITS == 8));
            }
            operands
        }
    }

    /// How far an `address` in a row is past a vector's start.
    #[inline]
    fn phase(address: u64) -> u32 {
        if Self::ROW_BYTES.is_multiple_of(VECTOR) { 0 } else { address as u32 % VECTOR }
    }
}
