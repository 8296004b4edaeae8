//! Multiplying factors that lie in [`Slab`]s.

use super::Multiplicand;
use crate::arch::Gpu;
use crate::layout::{Descriptor, I32, Index, Slab};

/// One lane's part in reading a 16-bit factor's operands from a slab, 16 rows at a time.
#[derive(Clone, Copy)]
pub struct Reader {
    slab: Slab,
    side: usize,
    /// Its address in each quarter of the first lines. The swizzle makes these uneven.
    quarters: [u32; Slab::STEPS],
}

impl Reader {
    /// For the left (0) or the right (1) factor from `row` on, a multiple of 16.
    #[inline]
    pub fn new(gpu: impl Gpu, slab: Slab, side: usize, row: u32) -> Self {
        // Each eight lanes point at one 8x8 matrix, in the order of the unit's registers.
        let (lane, side_of_square) = (gpu.thread() % 32, slab.depth() as u32);
        let halves = [lane / 8 % 2 * 8, lane / 16 * 8];
        let (down, deep) = (halves[side], halves[1 - side]);
        let [line, position] = match slab.along_depth {
            true => [row + down, deep],
            false => [row - row % side_of_square + deep, row % side_of_square + down],
        };
        let quarters = core::array::from_fn(|quarter| {
            let at = [line + lane % 8, (position + 16 * quarter as u32) % side_of_square];
            slab.place(at.map(|at| I32::of(at.into()))).offset.0 as u32 * slab.bytes as u32
        });
        Self { slab, side, quarters }
    }

    /// The operands of the `nth` 16 rows, as two of 8, at one step of the slab at `address`.
    #[inline]
    pub fn read(&self, gpu: impl Gpu, address: u32, nth: usize, step: usize) -> [[u32; 2]; 2] {
        let (quarter, lines) = if self.slab.along_depth { (step, nth) } else { (nth, step) };
        let at = address + self.quarters[quarter] + (16 * lines * Slab::LINE_BYTES) as u32;
        // SAFETY: the launch has room for the kernel's slabs.
        let [a, b, c, d] = unsafe { gpu.load_matrices(at, !self.slab.along_depth) };
        if self.side == 0 { [[a, c], [b, d]] } else { [[a, b], [c, d]] }
    }
}

/// Starts a warpgroup's product of 64 rows of the left slab, from `row` on, and the whole right
/// one. They lie at `offsets` in a stage. It replaces `sums` unless it `accumulates`. `LEFT` and
/// `RIGHT` say which lie along the depth.
#[inline]
pub fn start_product<M: Multiplicand, const LEFT: bool, const RIGHT: bool>(
    gpu: impl Gpu,
    (stage, offsets): (u32, [usize; 2]),
    row: u32,
    sums: &mut [f32],
    accumulates: bool,
) {
    let slab = |rows, along_depth| Slab { rows, bytes: size_of::<M>(), along_depth };
    let (left, right) = (slab(64, LEFT), slab(2 * sums.len(), RIGHT));
    let own = stage + row * Slab::LINE_BYTES as u32;
    for step in 0..Slab::STEPS {
        let at =
            [left.descriptor(own, offsets[0], step), right.descriptor(stage, offsets[1], step)];
        // SAFETY: the launch has room for the kernel's slabs, and the emulator holds the kernel to
        // its waits.
        unsafe { gpu.start_product::<LEFT, RIGHT>(M::FORMAT, at, sums, accumulates || step > 0) }
    }
}
