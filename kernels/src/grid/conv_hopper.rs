//! What the convolutions on Hopper's tensor cores share. Some warpgroups bring both factors into a
//! ring of slabs, and the others multiply them where they lie. Blocks stay and take tile after
//! tile.
//!
//! The loaders' instructions are the limit, because the tensor cores keep the registers busy. So a
//! factor that is a plain matrix, as the weights mostly are, is left to the copy engine.

use super::Persistent;
use super::conv::lying;
use super::product::oriented;
use crate::arch::{Gpu, WARPGROUP};
use crate::block::product::Factor;
use crate::block::squares::SIDE;
use crate::block::warpgroup::{self, PARTS};
use crate::block::{Ring, RingLayout, Sharers};
use crate::element::Float;
use crate::instance::tiling;
use crate::layout::{Descriptor, Index, Matrix, Slab, Unfolded};
use crate::view::{Awaited, View};
use crate::wave::{Multiplicand, OUTLET_BYTES, STRIP};

tiling! {
    /// A block's tile. The left factor's rows are the output's lines.
    pub struct Tiling {
        /// The rows of each factor: 64 for each warpgroup, and a multiple of 64 up to 256.
        tile: [usize; 2] = [128, 128],
        /// The warpgroups that load. Two hide more latency, and one leaves more registers.
        loaders: usize = 1,
    }
}

impl Tiling {
    /// Threads in the block.
    pub const fn threads(&self) -> usize {
        (self.warpgroups() + self.loaders) * WARPGROUP
    }

    const fn warpgroups(&self) -> usize {
        self.tile[0] / 64
    }

    /// Up to `most` stages beside the outlets, each with `parts` slabs of both factors.
    pub(super) const fn ring(&self, parts: usize, most: usize, is_copied: bool) -> RingLayout {
        let consumers = 4 * self.warpgroups();
        let producers =
            (parts == 1) as usize + self.loaders * if is_copied { WARPGROUP } else { 4 };
        let stage_bytes = parts * (self.tile[0] + self.tile[1]) * Slab::LINE_BYTES;
        let fitting = ((226 << 10) - consumers * OUTLET_BYTES) / stage_bytes;
        let stages = if fitting < most { fitting } else { most };
        let gates = stages * stage_bytes + consumers * OUTLET_BYTES;
        RingLayout { stages, stage_bytes, gates, producers, consumers, is_copied, cluster: 1 }
    }

    /// Sums that a thread holds.
    pub const fn registers(&self) -> usize {
        self.tile[1] / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            matches!(self.tile, [64 | 128, 64 | 128 | 192 | 256]),
            "the tile is not whole products"
        );
        assert!(matches!(self.loaders, 1 | 2), "the loaders are not 1 or 2 warpgroups");
    }
}

/// How a kernel fills its stages.
pub(super) trait Filler {
    type Element: Float<Sum = f32>;
    /// What the slabs hold. If that is narrower than the elements, they are split into parts.
    type Multiplicand: Multiplicand;
    const TILING: Tiling;
    const RING: RingLayout;
    /// The slabs of each factor in a stage.
    const PARTS: usize =
        if size_of::<Self::Element>() > size_of::<Self::Multiplicand>() { PARTS } else { 1 };

    /// Brings this thread's part of the slab of `rows` at `corner` to `address`.
    fn fill<D: Descriptor<2>>(
        gpu: impl Gpu,
        factor: &Factor<View<Self::Element, Awaited, D>>,
        corner: [D::Index; 2],
        to: (u32, usize),
    );
}

type Args<F, I, O> = Persistent<<F as Filler>::Element, I, Unfolded<I>, O>;

/// One thread's work.
#[inline]
pub(super) fn run<F: Filler, I: Index>(gpu: impl Gpu, args: &Args<F, I, impl Matrix<Index = I>>) {
    let shares = (F::TILING.loaders, F::TILING.warpgroups());
    let ring = Ring::open(gpu, F::RING);
    // The shuffle tells the compiler that a warp agrees on this.
    let warpgroup = gpu.shuffle(gpu.thread() / WARPGROUP as u32, 0);
    gpu.admit_next_launch();
    gpu.await_earlier_launches();

    if warpgroup >= F::TILING.warpgroups() as u32 {
        match shares {
            _ if F::PARTS > 1 && F::TILING.threads() == 3 * WARPGROUP => {}
            (1, 2) => gpu.resize_registers::<88>(false),
            (2, 2) => gpu.resize_registers::<104>(false),
            (2, 1) => gpu.resize_registers::<136>(false),
            _ => {}
        }
        // Each case has a loop of its own, so that a thread finds its rows before that.
        let along_depth = |side: usize| args.product.factors[side].along_depth;
        match (F::PARTS == 1 && args.is_mapped[0], F::PARTS == 1 && args.is_mapped[1]) {
            (true, _) if along_depth(1) => load::<F, _>(gpu, args, ring, [None, Some(true)]),
            (true, _) => load::<F, _>(gpu, args, ring, [None, Some(false)]),
            (_, true) if along_depth(0) => load::<F, _>(gpu, args, ring, [Some(true), None]),
            (_, true) => load::<F, _>(gpu, args, ring, [Some(false), None]),
            _ => oriented!(args.product, gather_both < F, _, _ > (gpu, args, ring)),
        }
    } else {
        match shares {
            _ if F::PARTS > 1 && F::TILING.threads() == 3 * WARPGROUP => {}
            (1, 2) => gpu.resize_registers::<208>(true),
            (2, 2) => gpu.resize_registers::<152>(true),
            (2, 1) => gpu.resize_registers::<232>(true),
            _ => {}
        }
        compute::<F, _>(gpu, args, ring, 64 * warpgroup);
    }
}

#[inline]
fn gather_both<F: Filler, I: Index, O: Matrix<Index = I>, const LEFT: bool, const RIGHT: bool>(
    gpu: impl Gpu,
    args: &Args<F, I, O>,
    ring: Ring,
) {
    load::<F, I>(gpu, args, ring, [Some(LEFT), Some(RIGHT)]);
}

/// The work of a thread that loads. For each factor that threads gather, `gathered` says whether it
/// lies along the depth.
#[inline]
fn load<F: Filler, I: Index>(
    gpu: impl Gpu,
    args: &Args<F, I, impl Matrix<Index = I>>,
    mut ring: Ring,
    gathered: [Option<bool>; 2],
) {
    let tile = F::TILING.tile;
    let offsets = [0, F::PARTS * tile[0] * Slab::LINE_BYTES];
    let is_first = F::PARTS == 1 && gpu.thread() as usize == F::TILING.warpgroups() * WARPGROUP;
    let boxed = usize::from(gathered[0].is_some());
    let slab =
        Slab { rows: tile[boxed], bytes: 2, along_depth: args.product.factors[boxed].along_depth };
    args.parts(gpu, tile, 1).for_each(|part| {
        // Arguments that are read within the loop would be read, and worked on, for each slab.
        let factor =
            |side: usize| lying(&args.product, part.batch, side, gathered[side] == Some(true));
        let (factors, [row, _, inner, middle, outer]) =
            ([factor(0), factor(1)], args.corner(&part, boxed, I::ZERO));
        for depth in part.slabs(SIDE) {
            let stage = ring.next_empty(gpu);
            if is_first && gathered[boxed].is_none() {
                let corner = [row, depth.get() as i32, inner, middle, outer];
                stage.expect(gpu, slab.size());
                stage.load(gpu, (slab, offsets[boxed]), &args.maps[boxed], corner, Sharers::ALONE);
            } else if is_first {
                stage.expect(gpu, 0);
            }
            for side in 0..2 {
                if gathered[side].is_some() {
                    let to = (stage.address + offsets[side] as u32, tile[side]);
                    F::fill(gpu, &factors[side], [part.corner[side], depth], to);
                }
            }
            if F::RING.is_copied { stage.copying(gpu) } else { stage.filled(gpu) }
        }
    });
    if F::RING.is_copied {
        gpu.await_copies(0);
    }
}

/// The work of the warpgroup whose rows start at `row`.
#[inline]
fn compute<F: Filler, I: Index>(
    gpu: impl Gpu,
    args: &Args<F, I, impl Matrix<Index = I>>,
    mut ring: Ring,
    row: u32,
) {
    let (tile, product) = (F::TILING.tile, &args.product);
    let mut outlet = args.outlet(gpu, F::RING.stages * F::RING.stage_bytes);
    args.parts(gpu, tile, 1).for_each(|part| {
        let sums = &mut [0.0; 128][..F::TILING.registers()];
        let (ring, depths, rows) = (&mut ring, &part.depths, (row, tile[0]));
        let strip = part.corner[0] + Index::of((gpu.thread() / 32 * STRIP as u32).into());
        outlet.expect(gpu, part.batch, [strip, part.corner[1]], tile[1]);
        if F::PARTS > 1 {
            oriented!(product, warpgroup::multiply_parts<_>(gpu, ring, depths, rows, sums));
        } else if !depths.is_empty() {
            oriented!(
                product,
                warpgroup::multiply < F::Multiplicand,
                _ > (gpu, ring, depths, rows, sums)
            );
        }
        outlet.write(gpu, part.batch, [strip, part.corner[1]], sums);
    });
    outlet.close(gpu);
}
