//! The main loops of Hopper's warpgroups, over the slabs that come round a [`Ring`].
//!
//! A stage holds the left factor's slab and then the right one's. In each loop, `LEFT` and `RIGHT`
//! say which factors lie along the depth, and `row` is the first of the warpgroup's 64.

use core::ops::Range;

use super::squares::{SIDE, Squares};
use super::{Ring, Stage};
use crate::arch::Gpu;
use crate::element::{bf16, split};
use crate::layout::{I32, Index, Slab};
use crate::view::Destination;
use crate::wave::{self, Multiplicand};

/// The bf16 parts of an f32 that is split, each of which has a slab of its own.
pub const PARTS: usize = 3;
/// The elements that a thread splits together.
pub const SPLIT_WIDTH: usize = 4;
/// Which part of the left factor meets which of the right, the smallest products first.
const PAIRS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// Adds the products over `depths` to `sums`, for a left factor of `left_rows`.
///
/// Each slab's product starts before the last has ended, so the tensor cores never drain. There is
/// at least one slab: a path around the loop would make ptxas run the products one by one.
#[inline]
pub fn multiply<M: Multiplicand, I: Index, const LEFT: bool, const RIGHT: bool>(
    gpu: impl Gpu,
    ring: &mut Ring,
    depths: &Range<I>,
    (row, left_rows): (u32, usize),
    sums: &mut [f32],
) {
    let (mut depth, mut last) = (depths.start, Stage::default());
    loop {
        let stage = ring.next_full(gpu);
        let slabs = (stage.address, [0, left_rows * Slab::LINE_BYTES]);
        gpu.begin_products();
        wave::start_product::<M, LEFT, RIGHT>(gpu, slabs, row, sums, true);
        gpu.commit_products();
        gpu.await_products(1, sums);
        if depth > depths.start {
            ring.release(gpu, last);
        }
        (depth, last) = (depth + I::count(Slab::LINE_BYTES / size_of::<M>()), stage);
        if depth >= depths.end {
            break;
        }
    }
    gpu.await_products(0, sums);
    ring.release(gpu, last);
}

/// As [`multiply`], for f32 in [`PARTS`] and up to 64 sums.
///
/// It multiplies the six pairs of parts that reach f32's last place. Tensor cores truncate as they
/// add, so the smallest pairs go first, and each slab's sum is added on in plain f32.
#[inline]
pub fn multiply_parts<I: Index, const LEFT: bool, const RIGHT: bool>(
    gpu: impl Gpu,
    ring: &mut Ring,
    depths: &Range<I>,
    (row, left_rows): (u32, usize),
    sums: &mut [f32],
) {
    let (of_slab, right_rows) = (&mut [0.0; 64][..sums.len()], 2 * sums.len());
    for _ in (depths.end - depths.start).steps_of(SIDE) {
        let stage = ring.next_full(gpu);
        gpu.begin_products();
        for pair in 0..PAIRS.len() {
            let [left, right] = PAIRS[pair];
            let lines = [left * left_rows, PARTS * left_rows + right * right_rows];
            let slabs = (stage.address, lines.map(|line| line * Slab::LINE_BYTES));
            wave::start_product::<bf16, LEFT, RIGHT>(gpu, slabs, row, of_slab, pair > 0);
        }
        gpu.commit_products();
        gpu.await_products(0, of_slab);
        ring.release(gpu, stage);
        for i in 0..sums.len() {
            sums[i] += of_slab[i];
        }
    }
}

/// Splits a thread's `elements` of the `nth` square into parts that add up to them exactly, and
/// writes those to the slabs of a factor of `rows`, from `address` on.
#[inline]
pub fn write_parts(
    gpu: impl Gpu,
    squares: &Squares,
    (address, rows): (u32, usize),
    nth: usize,
    elements: &[f32],
) {
    for piece in 0..squares.pieces() {
        let [a, b, c, d] = core::array::from_fn(|i| elements[piece * SPLIT_WIDTH + i]);
        let (first, second) = (split(gpu, [a, b]), split(gpu, [c, d]));
        for part in 0..PARTS {
            let to = squares.destination(address + (part * rows * Slab::LINE_BYTES) as u32, nth);
            to.write(gpu, [piece, 0].map(I32::count), [first[part], second[part]].as_flattened());
        }
    }
}
