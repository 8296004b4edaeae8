//! f32 GEMM on Hopper's bf16 tensor cores.
//!
//! Two warpgroups read the factors and split each element into three bf16 parts that add up to it
//! exactly. Two more multiply the parts.

use core::marker::PhantomData;

use super::Persistent;
use super::product::oriented;
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::block::squares::{SIDE, Squares};
use crate::block::warpgroup::{self, PARTS, SPLIT_WIDTH as WIDTH};
use crate::block::{Ring, RingLayout};
use crate::element::bf16;
use crate::instance::{Kernel, Tiled, tiling};
use crate::layout::{Index, Slab};
use crate::thread::{self, Walk};
use crate::wave::OUTLET_BYTES;

/// The rows of each factor in a block's tile.
pub const ROWS: usize = 128;
const SLAB_BYTES: usize = ROWS * Slab::LINE_BYTES;

/// A stage holds the left factor's three parts, and then the right one's.
const RING: RingLayout = RingLayout {
    stages: 2,
    stage_bytes: 6 * SLAB_BYTES,
    gates: 12 * SLAB_BYTES + 8 * OUTLET_BYTES,
    producers: 8,
    consumers: 8,
    is_copied: false,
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
            gpu.resize_registers::<96>(false);
            Self::load(gpu, args, ring, warpgroup as usize % 2);
        } else {
            gpu.resize_registers::<160>(true);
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
        args.parts(gpu, [ROWS; 2], 1).for_each(|part| {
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
                    let slabs = (stage.address + (PARTS * side * SLAB_BYTES) as u32, ROWS);
                    warpgroup::write_parts(gpu, &squares, slabs, nth, &elements[nth]);
                }
                stage.filled(gpu);
            }
        });
    }

    /// The work of the warpgroup whose rows start at `row`.
    #[inline]
    fn compute(gpu: impl Gpu, args: &Persistent<f32, C::Index>, mut ring: Ring, row: u32) {
        let mut outlet = args.outlet(gpu, RING.stages * RING.stage_bytes);
        args.parts(gpu, [ROWS; 2], 1).for_each(|part| {
            let mut sums = [0.0; ROWS / 2];
            let (depths, rows) = (&part.depths, (row, ROWS));
            oriented!(args.product, warpgroup::multiply_parts<_>(gpu, &mut ring, depths, rows, &mut sums));
            let strip = part.corner[0] + Index::of((gpu.thread() / 32 * 16).into());
            outlet.write(gpu, part.batch, [strip, part.corner[1]], &mut sums);
        });
        outlet.close(gpu);
    }
}
