//! Multiplying operands that are in shared memory, as [`KTile`]s.

use super::MmaInput;
use crate::arch::Gpu;
use crate::layout::{Descriptor, I32, Index, KTile};

/// One lane's `ldmatrix` addresses in a 16-bit K tile, which it reads 16 rows at a time.
#[derive(Clone, Copy)]
pub struct FragmentLoader {
    k_tile: KTile,
    ab: usize,
    /// Its address in each quarter of the first rows. The swizzle makes these uneven.
    quarters: [u32; KTile::STEPS],
}

impl FragmentLoader {
    /// For A (0) or B (1) from `row` on, a multiple of 16.
    #[inline]
    pub fn new(gpu: impl Gpu, k_tile: KTile, ab: usize, row: u32) -> Self {
        // Each eight lanes point at one 8x8 matrix, in the order of the fragment's registers.
        let (lane, atom_size) = (gpu.thread() % 32, k_tile.k() as u32);
        let halves = [lane / 8 % 2 * 8, lane / 16 * 8];
        let (down, deep) = (halves[ab], halves[1 - ab]);
        let [smem_row, smem_column] = match k_tile.k_major {
            true => [row + down, deep],
            false => [row - row % atom_size + deep, row % atom_size + down],
        };
        let quarters = core::array::from_fn(|quarter| {
            let at = [smem_row + lane % 8, (smem_column + 16 * quarter as u32) % atom_size];
            k_tile.place(at.map(|at| I32::of(at.into()))).offset.0 as u32 * k_tile.bytes as u32
        });
        Self { k_tile, ab, quarters }
    }

    /// The operands of the `nth` 16 rows, as two of 8, at one step of the K tile at `address`.
    #[inline]
    pub fn read(&self, gpu: impl Gpu, address: u32, nth: usize, step: usize) -> [[u32; 2]; 2] {
        let (quarter, smem_rows) = if self.k_tile.k_major { (step, nth) } else { (nth, step) };
        let at = address + self.quarters[quarter] + (16 * smem_rows * KTile::ROW_BYTES) as u32;
        // SAFETY: the launch has the shared memory for the kernel's K tiles.
        let [a, b, c, d] = unsafe { gpu.ldmatrix(at, !self.k_tile.k_major) };
        if self.ab == 0 { [[a, c], [b, d]] } else { [[a, b], [c, d]] }
    }
}

/// Starts the `wgmma`s of 64 rows of A's K tile, from `row` on, with `N` of B's. The tiles are at
/// `offsets` in a stage. The product replaces `acc` unless it `accumulates`.
#[inline]
pub fn wgmma<M: MmaInput, const N: usize, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
    gpu: impl Gpu,
    (stage, offsets): (u32, [usize; 2]),
    row: u32,
    acc: &mut [f32],
    accumulates: bool,
) {
    let k_tile = |rows, k_major| KTile { rows, bytes: size_of::<M>(), k_major };
    let (a, b) = (k_tile(64, A_K_MAJOR), k_tile(N, B_K_MAJOR));
    let own = stage + row * KTile::ROW_BYTES as u32;
    for step in 0..KTile::STEPS {
        let at = [a.descriptor(own, offsets[0], step), b.descriptor(stage, offsets[1], step)];
        let at = at.map(|descriptor| gpu.place_descriptor(descriptor));
        // SAFETY: the launch has the shared memory for the kernel's K tiles, and the emulator holds
        // the kernel to its waits.
        unsafe { gpu.wgmma::<N, A_K_MAJOR, B_K_MAJOR>(M::FORMAT, at, acc, accumulates || step > 0) }
    }
}
