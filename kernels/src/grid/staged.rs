//! What Ampere's 16-bit kernels share: `cp.async` into a ring of slabs, `ldmatrix`, and `mma.sync`.
//! Factors that vectors do not fit come in through registers instead.
//!
//! A block [`prime`]s the stages, has the [`multiply`] of its factors' orientations go round them,
//! and [`finish`]es. `factor` gives the left (0) or the right (1) one.

use core::mem::replace;

use super::product::Part;
use crate::arch::Gpu;
use crate::block::product::Factor;
use crate::block::squares::{SIDE, Squares};
use crate::element::Float;
use crate::instance::{Tiled, tiling};
use crate::layout::{Descriptor, I32, Index, Matrix, Slab};
use crate::thread::{self, Epilogue, Walk};
use crate::view::{Awaited, View};
use crate::wave::{Mma, Multiplicand, Outlet, Reader, STRIP, Unit};

tiling! {
    /// A block's tile. The left factor's rows are the output's lines.
    pub struct Tiling {
        /// The rows of each factor: multiples of 64.
        tile: [usize; 2] = [128, 128],
        /// Each warp's rows of the left factor: 16, 32 or 64. Of the right it has 64.
        rows: usize = 64,
        /// Slabs of each factor in shared memory.
        stages: usize = 3,
        /// Elements in each read: 8, or 1 for any view.
        vector: usize = 8,
        /// The blocks that share a multiprocessor, which limits their registers.
        resident: usize = 2,
    }
}

impl Tiling {
    /// Threads in the block.
    pub const fn threads(&self) -> usize {
        32 * (self.tile[0] / self.rows) * (self.tile[1] / SIDE)
    }

    /// The elements that a thread moves together.
    const fn width(&self) -> usize {
        if self.vector == 1 { 2 } else { self.vector }
    }

    /// The shared memory of all the stages.
    pub const fn shared_bytes(&self) -> usize {
        self.stages * self.stage_bytes()
    }

    const fn stage_bytes(&self) -> usize {
        (self.tile[0] + self.tile[1]) * Slab::LINE_BYTES
    }

    /// Where a factor's slab is in a stage.
    const fn offset(&self, side: usize) -> u32 {
        (side * self.tile[0] * Slab::LINE_BYTES) as u32
    }

    /// Sums that a thread holds.
    pub const fn registers(&self) -> usize {
        self.rows * SIDE / 32
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            self.tile[0].is_multiple_of(SIDE) && self.tile[1].is_multiple_of(SIDE),
            "the tile is not whole squares of 64"
        );
        assert!(matches!(self.rows, 16 | 32 | 64), "a warp's rows are not 16, 32 or 64");
        assert!(matches!(self.stages, 2..=4), "there are not 2 to 4 stages");
        assert!(matches!(self.vector, 1 | 8), "the vector width is not 1 or 8");
        assert!(Squares::fits(self.threads(), self.width()), "the threads do not divide a square");
        assert!(
            self.shared_bytes() <= 99 << 10,
            "the stages pass the 99 KB of shared memory of consumer cards"
        );
    }
}

/// f16 or bf16.
pub trait Half: Float<Sum = f32> + Multiplicand<Operand = [u32; 2], Sum = f32> {}

impl<T: Float<Sum = f32> + Multiplicand<Operand = [u32; 2], Sum = f32>> Half for T {}

/// A lane's operands at one step: of each factor, up to four times 16 rows.
type Operands = [[[[u32; 2]; 2]; 4]; 2];

/// Starts filling all but one of the stages, and waits for the first.
#[inline]
pub fn prime<T: Half, C: Tiled<Tiling>, D: Descriptor<2, Index = C::Index>>(
    gpu: impl Gpu,
    factor: impl Fn(usize) -> Factor<View<T, Awaited, D>>,
    part: &Part<C::Index>,
) {
    for stage in 0..C::TILING.stages - 1 {
        let (depth, address) =
            (part.depths.start + Index::count(stage * SIDE), stage * C::TILING.stage_bytes());
        for side in 0..2 {
            fill::<T, C>(gpu, &factor(side), part, side, depth, address as u32);
        }
        gpu.await_copies(C::TILING.stages - 2);
    }
    gpu.barrier();
}

/// The main loop.
#[inline]
pub fn multiply<
    T: Half,
    C: Tiled<Tiling>,
    D: Descriptor<2, Index = C::Index>,
    const LEFT: bool,
    const RIGHT: bool,
>(
    gpu: impl Gpu,
    factor: impl Fn(usize) -> Factor<View<T, Awaited, D>>,
    part: &Part<C::Index>,
    sums: &mut [f32],
) {
    let (Tiling { tile, rows, stages, .. }, size) = (C::TILING, C::TILING.stage_bytes() as u32);
    let slab = |side: usize| Slab { rows: tile[side], bytes: 2, along_depth: [LEFT, RIGHT][side] };
    let own = own::<C>(gpu);
    let readers = [0, 1].map(|side| Reader::new(gpu, slab(side), side, own[side]));
    let read = |stage: u32, step| {
        let mut operands = Operands::default();
        for side in 0..2 {
            for nth in 0..[rows, SIDE][side] / 16 {
                operands[side][nth] =
                    readers[side].read(gpu, stage + C::TILING.offset(side), nth, step);
            }
        }
        operands
    };

    let (mut stage, mut spent) = (0, (stages as u32 - 1) * size);
    let mut next = read(stage, 0);
    for depth in part.slabs(SIDE) {
        for step in 0..Slab::STEPS {
            if step == Slab::STEPS - 1 {
                gpu.await_copies(stages - 2);
                gpu.barrier();
                (spent, stage) =
                    (stage, if stage + size == stages as u32 * size { 0 } else { stage + size });
            }
            let [left, right] = replace(&mut next, read(stage, (step + 1) % Slab::STEPS));
            if step < 2 {
                let ahead = depth + Index::count((stages - 1) * SIDE);
                fill::<T, C>(gpu, &factor(step), part, step, ahead, spent);
            }
            for product in 0..rows / 2 {
                let (strip, nth) = (product / 8, product % 8);
                let column = if strip % 2 == 0 { nth } else { 7 - nth };
                let sums = &mut sums[32 * strip + 4 * column..][..4];
                Mma::<T>::multiply(gpu, &left[strip], right[column / 2][column % 2], sums);
            }
        }
    }
}

/// Waits for the copies past the end, and writes the result.
#[inline]
pub fn finish<T: Half, C: Tiled<Tiling>>(
    gpu: impl Gpu,
    epilogue: &Epilogue<T, impl Matrix<Index = C::Index>>,
    part: &Part<C::Index>,
    sums: &mut [f32],
) {
    gpu.await_copies(0);
    gpu.admit_next_launch();
    gpu.barrier();
    let (mut outlet, own) = (Outlet::new(gpu, epilogue, None, 0), own::<C>(gpu));
    let [row, column] = [0, 1].map(|side| part.corner[side] + Index::of(own[side].into()));
    for strip in 0..C::TILING.rows / STRIP {
        let corner = [row + Index::count(STRIP * strip), column];
        outlet.write(gpu, part.batch, corner, &mut sums[32 * strip..][..32]);
    }
}

/// This warp's first row of each factor.
#[inline]
fn own<C: Tiled<Tiling>>(gpu: impl Gpu) -> [u32; 2] {
    let (warp, across) = (gpu.thread() / 32, (C::TILING.tile[1] / SIDE) as u32);
    [warp / across * C::TILING.rows as u32, warp % across * SIDE as u32]
}

/// Starts bringing a factor's slab at `depth` to the stage at `address`. Past the part's end it
/// brings zeros.
#[inline]
fn fill<T: Half, C: Tiled<Tiling>>(
    gpu: impl Gpu,
    factor: &Factor<View<T, Awaited, impl Descriptor<2, Index = C::Index>>>,
    part: &Part<C::Index>,
    side: usize,
    depth: C::Index,
    address: u32,
) {
    let tiling = C::TILING;
    let squares = Squares::new(gpu, tiling.threads(), tiling.width());
    for nth in 0..tiling.tile[side] / SIDE {
        let row = part.corner[side] + Index::count(nth * SIDE);
        let from = squares.source(factor, [row, depth], depth < part.depths.end);
        let to = squares.destination::<T>(address + tiling.offset(side), nth);
        if tiling.vector == 1 {
            let (mut pieces, slice) = ([T::zero(); 16], [squares.pieces(), tiling.width()]);
            thread::load(gpu, &from, [Index::ZERO; 2], slice, Walk::rows(1), &mut pieces);
            thread::store(gpu, &to, [I32::ZERO; 2], slice, Walk::rows(slice[1]), &pieces);
        } else {
            (0..squares.pieces()).for_each(|piece| from.start_copy(gpu, [piece, 0], &to));
        }
    }
}
