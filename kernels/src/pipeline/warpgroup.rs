//! The main loops of Hopper's consumer warpgroups, over the K tiles of a [`Pipeline`].
//!
//! A stage holds A's K tile and then B's. `row` is the first of the warpgroup's 64 rows of A.

use core::ops::Range;

use super::swizzle_atom::{ATOM_SIZE, SwizzleAtom};
use super::{Pipeline, Stage};
use crate::arch::Gpu;
use crate::element::{bf16, split};
use crate::layout::{I32, Index, KTile};
use crate::mma::{self, MmaInput};
use crate::view::Destination;

/// The bf16 terms of an f32 that is split. Each has a K tile of its own.
pub const TERMS: usize = 3;
/// The elements that a thread splits together.
pub const SPLIT_WIDTH: usize = 4;
/// Which term of A meets which of B, the smallest products first.
const PAIRS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// Adds the product over `k_range` to `acc`, where a stage has `a_rows` of A.
///
/// Each K tile's `wgmma`s start before the last one's have ended, so the tensor cores never drain.
/// There is at least one K tile: a path around the loop would make ptxas serialise them.
#[inline]
pub fn multiply<M: MmaInput, I: Index, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
    gpu: impl Gpu,
    pipeline: &mut Pipeline,
    k_range: &Range<I>,
    (row, a_rows): (u32, usize),
    acc: &mut [f32],
) {
    let (mut k, mut last) = (k_range.start, Stage::default());
    loop {
        let stage = pipeline.wait_full(gpu);
        let k_tiles = (stage.address, [0, a_rows * KTile::ROW_BYTES]);
        gpu.wgmma_fence();
        mma::wgmma::<M, A_K_MAJOR, B_K_MAJOR>(gpu, k_tiles, row, acc, true);
        gpu.wgmma_commit();
        gpu.wgmma_wait(1, acc);
        if k > k_range.start {
            pipeline.release(gpu, last);
        }
        (k, last) = (k + I::count(KTile::ROW_BYTES / size_of::<M>()), stage);
        if k >= k_range.end {
            break;
        }
    }
    gpu.wgmma_wait(0, acc);
    pipeline.release(gpu, last);
}

/// As [`multiply`], for f32 in [`TERMS`] and up to 64 accumulator registers.
///
/// It multiplies the six pairs of terms that reach f32's last place. Tensor cores truncate as they
/// add, so the smallest pairs go first, and each K tile's product is added on in plain f32.
#[inline]
pub fn multiply_split<I: Index, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
    gpu: impl Gpu,
    pipeline: &mut Pipeline,
    k_range: &Range<I>,
    (row, a_rows): (u32, usize),
    acc: &mut [f32],
) {
    let (tile_acc, b_rows) = (&mut [0.0; 64][..acc.len()], 2 * acc.len());
    for _ in (k_range.end - k_range.start).steps_of(ATOM_SIZE) {
        let stage = pipeline.wait_full(gpu);
        gpu.wgmma_fence();
        for pair in 0..PAIRS.len() {
            let [a, b] = PAIRS[pair];
            let smem_rows = [a * a_rows, TERMS * a_rows + b * b_rows];
            let k_tiles = (stage.address, smem_rows.map(|smem_row| smem_row * KTile::ROW_BYTES));
            mma::wgmma::<bf16, A_K_MAJOR, B_K_MAJOR>(gpu, k_tiles, row, tile_acc, pair > 0);
        }
        gpu.wgmma_commit();
        gpu.wgmma_wait(0, tile_acc);
        pipeline.release(gpu, stage);
        for i in 0..acc.len() {
            acc[i] += tile_acc[i];
        }
    }
}

/// Splits a thread's `elements` of the `nth` swizzle atom into terms that add up to them exactly,
/// and writes those to the K tiles of an operand of `rows`, from `address` on.
#[inline]
pub fn write_terms(
    gpu: impl Gpu,
    atom: &SwizzleAtom,
    (address, rows): (u32, usize),
    nth: usize,
    elements: &[f32],
) {
    for piece in 0..atom.pieces() {
        let [a, b, c, d] = core::array::from_fn(|i| elements[piece * SPLIT_WIDTH + i]);
        let (first, second) = (split(gpu, [a, b]), split(gpu, [c, d]));
        for term in 0..TERMS {
            let to = atom.destination(address + (term * rows * KTile::ROW_BYTES) as u32, nth);
            to.write(gpu, [piece, 0].map(I32::count), [first[term], second[term]].as_flattened());
        }
    }
}
