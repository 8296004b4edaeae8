//! Attention's two products as `wgmma`s, which run while the warpgroup goes on.
//!
//! In shared memory, a tile of Q, K or V is one [`KTile`] for each 64 columns.

use core::array::from_fn;

use super::query_tile::opaque;
use crate::arch::Gpu;
use crate::element::pack;
use crate::instance::{Const, Extent, Over};
use crate::layout::KTile;
use crate::mma::wave::Nvidia;
use crate::pipeline::{Pipeline, Stage};
use crate::tile::{Accumulator, Block, Config, Fixed, Half, Tile};

/// A consumer warpgroup, as a block of its own.
pub type Warpgroup<G> = Config<G, Const<128>, Const<1>, Nvidia<true>, Const<1>>;
/// Its 64 rows by `N`.
pub type Rows<G, N> = Accumulator<Warpgroup<G>, Const<64>, <N as Width>::Extent>;
/// How many registers a thread has of those.
type Registers<N> = Over<<N as Width>::Extent, Const<2>>;

/// The width of a product. `wgmma` takes any multiple of 16, but a tile's extent is a power of two. Nothing reads a
/// tile past its width, and the compiler drops those registers.
pub trait Width {
    const LENGTH: usize;
    type Extent: Extent;
}

/// Evaluates `$body` with the constant `$name` set to `$width`, which a type parameter decides.
macro_rules! with_width {
    ($name:ident = $width:expr, $body:expr) => {
        with_width!($name = $width, $body, 48 64 80 96 112 128 144 160 176 192 256)
    };
    ($name:ident = $width:expr, $body:expr, $($n:literal)*) => {{
        const { assert!(matches!($width, $($n)|*), "attention has no wgmma of that width") };
        $(if const { $width == $n } {
            const $name: usize = $n;
            $body
        })*
    }};
}

/// A product that is running. It owns its accumulator and its stage of the pipeline, so neither can be used early.
#[must_use]
pub struct Pending<G: Gpu, N: Width> {
    gpu: G,
    registers: <Registers<N> as Extent>::Array<f32>,
    stage: Stage,
}

impl<G: Gpu, N: Width> Pending<G, N> {
    /// Its result, if that many `later` products have started. It releases the stage.
    #[inline]
    pub fn wait(mut self, pipeline: &Pipeline, later: usize) -> Tile<f32, Rows<G, N>> {
        let live = &mut self.registers.as_mut()[..N::LENGTH / 2];
        self.gpu.wgmma_wait(later, live);
        pipeline.release(self.gpu, self.stage);
        let each = |i, j: usize| live.get(j / 2 * 4 + 2 * i + j % 2).copied().unwrap_or(0.0);
        Tile::from_registers(Accumulator::of(Block::new(self.gpu)), each)
    }
}

/// The matrix descriptors of a tile of `rows` at `address`, by the row and the column that they start from.
#[inline]
fn descriptors(gpu: impl Gpu, address: u32, rows: usize) -> impl Fn([usize; 2]) -> u64 {
    let size = KTile { rows, bytes: 2, k_major: true }.size();
    let first = gpu.place_descriptor(KTile::descriptor_at(address, 0, size));
    let low = opaque(gpu, first as u32);
    move |[row, column]| {
        let past = column / 64 * size + row * KTile::ROW_BYTES + column % 64 * 2;
        first >> 32 << 32 | u64::from(low + past as u32 / 16)
    }
}

/// Starts `Q Kᵀ`. Q comes as the address of the warpgroup's rows, and the rows of the whole tile.
#[inline]
pub fn start_scores<T: Half, Keys: Width, Head: Width, G: Gpu>(
    gpu: G,
    (q, queries): (u32, usize),
    k: Stage,
) -> Pending<G, Keys> {
    let mut registers = Registers::<Keys>::array(|_| 0.0);
    let (a, b) = (descriptors(gpu, q, queries), descriptors(gpu, k.address, Keys::LENGTH));
    gpu.wgmma_fence();
    for step in 0..Head::LENGTH / 16 {
        let operands = [a([0, 16 * step]), b([0, 16 * step])];
        // SAFETY: both are full stages. `Pending` holds K's, and Q's is released after the last wait.
        with_width!(N = Keys::LENGTH, unsafe {
            gpu.wgmma::<N, true, true>(T::FORMAT, operands, registers.as_mut(), step > 0)
        });
    }
    gpu.wgmma_commit();
    Pending { gpu, registers, stage: k }
}

/// Starts `acc + P V`, with P in registers.
#[inline]
pub fn start_values<T: Half, Keys: Width, Head: Width, G: Gpu>(
    gpu: G,
    acc: Tile<f32, Rows<G, Head>>,
    p: Tile<T, Rows<G, Keys>>,
    v: Stage,
) -> Pending<G, Head> {
    let place = |nth: usize| (nth / 2 % 2, nth / 4 * 2 + nth % 2);
    let mut registers = Registers::<Head>::array(|nth| acc.register(place(nth).0, place(nth).1));
    let b = descriptors(gpu, v.address, Keys::LENGTH);
    gpu.wgmma_fence();
    for step in 0..Keys::LENGTH / 16 {
        let a: [T; 8] = from_fn(|nth| p.register(place(nth).0, 4 * step + place(nth).1));
        let operands = (pack(&a), b([16 * step, 0]));
        // SAFETY: V is a full stage, which `Pending` holds.
        with_width!(N = Head::LENGTH, unsafe {
            gpu.wgmma_from_registers::<N, false>(T::FORMAT, operands, registers.as_mut())
        });
    }
    gpu.wgmma_commit();
    Pending { gpu, registers, stage: v }
}

/// `tile`, which the compiler must have computed by here. It would otherwise put that off until the first use, which
/// may be behind a wait.
#[inline]
pub fn pinned<N: Width, G: Gpu>(gpu: G, tile: Tile<f32, Rows<G, N>>) -> Tile<f32, Rows<G, N>> {
    Tile::from_registers(tile.distribution(), |i, j| {
        let mut value = [tile.register(i, j)];
        if j < N::LENGTH / 4 {
            gpu.pin(&mut value);
        }
        value[0]
    })
}
