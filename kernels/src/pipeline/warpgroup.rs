//! The main loops of Hopper's consumer warpgroups, over the K tiles of a [`Pipeline`].
//!
//! A stage holds A's K tile and then B's. `row` is the first of the warpgroup's 64 rows of A.

use core::ops::Range;

use super::swizzle_atom::{ATOM_SIZE, SwizzleAtom};
use super::{Pipeline, Stage};
use crate::arch::{Format, Gpu};
use crate::element::{Float, bf16, split};
use crate::instance::Math;
use crate::layout::{I32, Index, KTile};
use crate::mma::{self, MmaInput, is_native};
use crate::thread::Registers;
use crate::view::Destination;

/// Runs `body` with a `wgmma`'s N as a const generic, which stable Rust cannot compute from a tiling.
macro_rules! with_width {
    ($width:expr => $name:ident in [$($n:literal),*], $body:block) => {$(
        if const { $n == $width } {
            const $name: usize = $n;
            $body
        }
    )*};
}
pub(crate) use with_width;

/// The bf16 terms of an f32 that is split. Each has a K tile of its own.
const TERMS: usize = 3;
/// The elements that a thread splits together.
pub const SPLIT_WIDTH: usize = 4;
/// Which term of A meets which of B, the smallest products first.
const PAIRS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// The main loop over `k_range`, of elements `M`. `start` starts the `wgmma`s of the stage at an
/// address. It gives the last stage, whose `wgmma`s are still running.
///
/// Each K tile's `wgmma`s start before the last one's have ended, so the tensor cores never drain.
/// There is at least one K tile: a path around the loop would make ptxas serialise them.
#[inline]
pub fn main_loop<M, I: Index>(
    gpu: impl Gpu,
    pipeline: &mut Pipeline,
    k_range: &Range<I>,
    acc: &mut [f32],
    start: impl Fn(u32, &mut [f32]),
) -> Stage {
    let (mut k, mut last) = (k_range.start, Stage::default());
    loop {
        let stage = pipeline.wait_full(gpu);
        gpu.wgmma_fence();
        start(stage.address, acc);
        gpu.wgmma_commit();
        gpu.wgmma_wait(1, &mut []);
        if k > k_range.start {
            pipeline.release(gpu, last);
        }
        (k, last) = (k + I::count(KTile::ROW_BYTES / size_of::<M>()), stage);
        if k >= k_range.end {
            return last;
        }
    }
}

/// Waits for the `wgmma`s of the `last` stage of a main loop.
#[inline]
pub fn drain(gpu: impl Gpu, pipeline: &Pipeline, last: Stage, acc: &mut [f32]) {
    gpu.wgmma_wait(0, acc);
    pipeline.release(gpu, last);
}

/// Adds the product over `k_range`, which is not empty, to `acc`. A stage has `a_rows` of A.
#[inline]
pub fn multiply<
    M: MmaInput,
    R: Registers<f32>,
    I: Index,
    const A_K_MAJOR: bool,
    const B_K_MAJOR: bool,
>(
    gpu: impl Gpu,
    pipeline: &mut Pipeline,
    k_range: &Range<I>,
    (row, a_rows): (u32, usize),
    acc: &mut R,
) {
    let acc = acc.as_mut();
    let start = |stage, acc: &mut [f32]| {
        let k_tiles = (stage, [0, a_rows * KTile::ROW_BYTES]);
        wgmma::<M, R, A_K_MAJOR, B_K_MAJOR>(gpu, k_tiles, row, acc, true);
    };
    let last = main_loop::<M, I>(gpu, pipeline, k_range, acc, start);
    drain(gpu, pipeline, last, acc);
}

/// As [`multiply`], for f32 in three terms and up to 64 accumulator registers.
///
/// It multiplies the six pairs of terms that reach f32's last place. Tensor cores truncate as they
/// add, so the smallest pairs go first, and each K tile's product is added on in plain f32.
#[inline]
pub fn multiply_split<R: Registers<f32>, I: Index, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
    gpu: impl Gpu,
    pipeline: &mut Pipeline,
    k_range: &Range<I>,
    (row, a_rows): (u32, usize),
    acc: &mut R,
) {
    let (acc, mut tile_acc) = (acc.as_mut(), R::zeros());
    let (tile_acc, b_rows) = (tile_acc.as_mut(), 2 * acc.len());
    for _ in (k_range.end - k_range.start).steps_of(ATOM_SIZE) {
        let stage = pipeline.wait_full(gpu);
        gpu.wgmma_fence();
        for pair in 0..PAIRS.len() {
            let [a, b] = PAIRS[pair];
            let smem_rows = [a * a_rows, TERMS * a_rows + b * b_rows];
            let k_tiles = (stage.address, smem_rows.map(|smem_row| smem_row * KTile::ROW_BYTES));
            wgmma::<bf16, R, A_K_MAJOR, B_K_MAJOR>(gpu, k_tiles, row, tile_acc, pair > 0);
        }
        gpu.wgmma_commit();
        gpu.wgmma_wait(0, tile_acc);
        pipeline.release(gpu, stage);
        for i in 0..acc.len() {
            acc[i] += tile_acc[i];
        }
    }
}

/// [`mma::wgmma`] for an accumulator `R` of a multiple of 32 columns, from 64 on.
#[inline]
fn wgmma<M: MmaInput, R, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
    gpu: impl Gpu,
    k_tiles: (u32, [usize; 2]),
    row: u32,
    acc: &mut [f32],
    accumulates: bool,
) {
    with_width!(size_of::<R>() / 2 => N in [64, 96, 128, 160, 192, 224, 256], {
        mma::wgmma::<M, N, A_K_MAJOR, B_K_MAJOR>(gpu, k_tiles, row, acc, accumulates);
    });
}

/// The K tiles of each operand in a stage, where elements `T` are multiplied as `M`.
pub const fn terms<T, M>() -> usize {
    if size_of::<T>() > size_of::<M>() { TERMS } else { 1 }
}

/// The arithmetic of a kernel whose producers call [`write_atom`].
pub const fn math<T: Float, M: MmaInput>() -> Math {
    match (size_of::<T>(), M::FORMAT) {
        (4, Format::Bf16) => Math::SplitBf16,
        (2, format) if is_native::<T>(format) => Math::TensorCores(format),
        _ => panic!("the elements cannot be multiplied as the second type"),
    }
}

/// Writes a thread's `elements` of the `nth` swizzle atom to the K tiles of an operand of `rows`, from
/// `address` on. It splits f32 into terms that add up to it exactly.
#[inline]
pub fn write_atom<T: Float<Sum = f32>, M>(
    gpu: impl Gpu,
    atom: &SwizzleAtom,
    (address, rows): (u32, usize),
    nth: usize,
    elements: &[T],
) {
    for piece in 0..atom.pieces() {
        let (at, own) =
            ([piece, 0].map(I32::count), &elements[piece * SPLIT_WIDTH..][..SPLIT_WIDTH]);
        if const { terms::<T, M>() == 1 } {
            atom.destination::<T>(address, nth).write(gpu, at, own);
            continue;
        }
        let [a, b, c, d] = core::array::from_fn(|i| own[i].widen(gpu));
        let (first, second) = (split(gpu, [a, b]), split(gpu, [c, d]));
        for term in 0..TERMS {
            let to = atom.destination(address + (term * rows * KTile::ROW_BYTES) as u32, nth);
            to.write(gpu, at, [first[term], second[term]].as_flattened());
        }
    }
}
