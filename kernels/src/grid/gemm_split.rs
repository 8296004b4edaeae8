//! f32 GEMM on Hopper's bf16 tensor cores.
//!
//! Two warpgroups read the factors and split each element into three bf16 parts that add up to it
//! exactly. Two more multiply the six pairs of parts that reach f32's last place. Tensor cores
//! truncate as they add, so the smallest pairs go first, and each slab's sum is added on in plain
//! f32.

use core::marker::PhantomData;

use super::Persistent;
use super::product::{Part, oriented};
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::block::squares::{SIDE, Squares};
use crate::block::{Ring, RingLayout};
use crate::element::{bf16, split};
use crate::instance::{Kernel, Tiled, tiling};
use crate::layout::{I32, Index, Slab};
use crate::thread::{self, Walk};
use crate::view::Destination;
use crate::wave::{self, OUTLET_BYTES};

/// The rows of each factor in a block's tile.
pub const ROWS: usize = 128;
const SLAB_BYTES: usize = ROWS * Slab::LINE_BYTES;
/// The elements that a thread splits together.
const WIDTH: usize = 4;
/// Which part of the left factor meets which of the right, the smallest products first.
const PAIRS: [[usize; 2]; 6] = [[2, 0], [0, 2], [1, 1], [1, 0], [0, 1], [0, 0]];

/// A stage holds the left factor's three parts, and then the right one's.
const RING: RingLayout = RingLayout {
    stages: 2,
    stage_bytes: 6 * SLAB_BYTES,
    gates: 12 * SLAB_BYTES + 8 * OUTLET_BYTES,
    warps: [8, 8],
    cluster: 1,
};

tiling! {
    /// How a block reads. Its tile is 128x128, and the left factor's rows are the output's lines.
    pub struct Tiling {
        /// Elements in each read: 4, or 1 for any view.
        vector: usize = 4,
    }
}

impl Tiling {
    /// Sums that a thread holds.
    pub const fn registers(&self) -> usize {
        ROWS / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.vector, 1 | WIDTH), "the vector width is not 1 or 4");
    }
}

/// The kernel for elements `T` in parts of `M`, with tiling `C`.
pub struct Instance<T, M, C>(PhantomData<(T, M, C)>);

impl<C: Tiled<Tiling>> Kernel for Instance<f32, bf16, C> {
    type Args = Persistent<f32, C::Index>;
    const THREADS: usize = 4 * WARPGROUP;
    const SHARED_BYTES: usize = RING.end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let ring = Ring::open(gpu, RING);
        let warpgroup = gpu.shuffle(gpu.thread() / WARPGROUP as u32, 0);
        gpu.admit_next_launch();
        gpu.await_earlier_launches();
        if warpgroup >= 2 {
            gpu.resize_registers::<88>(false);
            Self::load(gpu, args, ring, warpgroup as usize % 2);
        } else {
            gpu.resize_registers::<168>(true);
            Self::compute(gpu, args, ring, 64 * warpgroup);
        }
    }
}

impl<C: Tiled<Tiling>> Instance<f32, bf16, C> {
    /// The work of the warpgroup that reads one factor. It reads a slab before there is room for
    /// it.
    #[inline]
    fn load(gpu: impl Gpu, args: &Persistent<f32, C::Index>, mut ring: Ring, side: usize) {
        let squares = Squares::new(gpu, WARPGROUP, WIDTH);
        let (slice, walk) = ([squares.pieces(), WIDTH], Walk::rows(C::TILING.vector));
        for part in args.parts(gpu, [ROWS; 2], 1) {
            let factor = args.product.factors[side].map(|all| all.member(part.batch));
            let row = if side == 0 { part.corner[0] } else { part.corner[1] };
            for depth in part.slabs(SIDE) {
                let mut elements = [[0.0; SIDE * SIDE / WARPGROUP]; ROWS / SIDE];
                for nth in 0..elements.len() {
                    let from =
                        squares.source(&factor, [row + Index::count(nth * SIDE), depth], true);
                    thread::load(gpu, &from, [Index::ZERO; 2], slice, walk, &mut elements[nth]);
                }
                let stage = ring.next_empty(gpu);
                for nth in 0..elements.len() {
                    for piece in 0..squares.pieces() {
                        let [a, b, c, d] =
                            core::array::from_fn(|i| elements[nth][piece * WIDTH + i]);
                        let (first, second) = (split(gpu, [a, b]), split(gpu, [c, d]));
                        for part in 0..3 {
                            let slab = stage.address + ((3 * side + part) * SLAB_BYTES) as u32;
                            let (to, at) =
                                (squares.destination(slab, nth), [piece, 0].map(I32::count));
                            to.write(gpu, at, [first[part], second[part]].as_flattened());
                        }
                    }
                }
                stage.filled(gpu);
            }
        }
    }

    /// The work of the warpgroup whose rows start at `row`.
    #[inline]
    fn compute(gpu: impl Gpu, args: &Persistent<f32, C::Index>, mut ring: Ring, row: u32) {
        let mut outlet = args.outlet(gpu, RING.stages * RING.stage_bytes);
        for part in args.parts(gpu, [ROWS; 2], 1) {
            let mut sums = [0.0; ROWS / 2];
            oriented!(args.product, Self::multiply(gpu, &part, &mut ring, row, &mut sums));
            let strip = part.corner[0] + Index::of((gpu.thread() / 32 * 16).into());
            outlet.write(gpu, part.batch, [strip, part.corner[1]], &mut sums);
        }
        outlet.close(gpu);
    }

    #[inline]
    fn multiply<const LEFT: bool, const RIGHT: bool>(
        gpu: impl Gpu,
        part: &Part<C::Index>,
        ring: &mut Ring,
        row: u32,
        sums: &mut [f32; ROWS / 2],
    ) {
        let mut of_slab = [0.0; ROWS / 2];
        for _ in part.slabs(SIDE) {
            let stage = ring.next_full(gpu);
            gpu.begin_products();
            for pair in 0..PAIRS.len() {
                let slabs = (
                    stage.address,
                    [PAIRS[pair][0], 3 + PAIRS[pair][1]].map(|nth| nth * SLAB_BYTES),
                );
                wave::start_product::<bf16, LEFT, RIGHT>(gpu, slabs, row, &mut of_slab, pair > 0);
            }
            gpu.commit_products();
            gpu.await_products(0, &mut of_slab);
            ring.release(gpu, stage);
            for i in 0..sums.len() {
                sums[i] += of_slab[i];
            }
        }
    }
}
