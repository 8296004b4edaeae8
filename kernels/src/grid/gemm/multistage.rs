//! The multistage main loop of Ampere's 16-bit kernels: `cp.async` into a pipeline of K tiles,
//! `ldmatrix`, and `mma.sync`. Operands that vectors do not fit come in through registers instead.
//!
//! A block calls [`prologue`], [`multiply`] and [`finish`]. `operand` gives A (0) or B (1).

use core::mem::replace;

use super::scheduler::WorkTile;
use crate::arch::Gpu;
use crate::element::Float;
use crate::epilogue::EpilogueArgs;
use crate::instance::{Tiled, tiling};
use crate::layout::{Descriptor, I32, Index, KTile, MatrixLayout};
use crate::mma::{Atom, FragmentLoader, MmaInput, MmaSync};
use crate::pipeline::registers::Operand;
use crate::pipeline::swizzle_atom::{ATOM_SIZE, SwizzleAtom};
use crate::pipeline::{EpilogueStore, SUBTILE_ROWS};
use crate::thread::{self, Walk};
use crate::view::{Awaited, View};

tiling! {
    /// A block's tile. A's rows are the output's rows.
    pub struct Tiling {
        /// The rows of each operand: multiples of 64.
        tile: [usize; 2] = [128, 128],
        /// Each warp's rows of A: 16, 32 or 64. Of B it has 64.
        rows: usize = 64,
        /// K tiles of each operand in shared memory.
        stages: usize = 3,
        /// Elements in each read: 8, or 1 for any view.
        vector: usize = 8,
        /// Its occupancy: the blocks per SM, which limits their registers.
        resident: usize = 2,
    }
}

impl Tiling {
    /// Threads in the block.
    pub const fn threads(&self) -> usize {
        32 * (self.tile[0] / self.rows) * (self.tile[1] / ATOM_SIZE)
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
        (self.tile[0] + self.tile[1]) * KTile::ROW_BYTES
    }

    /// Where an operand's K tile is in a stage.
    const fn offset(&self, ab: usize) -> u32 {
        (ab * self.tile[0] * KTile::ROW_BYTES) as u32
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.rows * ATOM_SIZE / 32
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            self.tile[0].is_multiple_of(ATOM_SIZE) && self.tile[1].is_multiple_of(ATOM_SIZE),
            "the tile is not whole swizzle atoms of 64"
        );
        assert!(matches!(self.rows, 16 | 32 | 64), "a warp's rows are not 16, 32 or 64");
        assert!(matches!(self.stages, 2..=4), "there are not 2 to 4 stages");
        assert!(matches!(self.vector, 1 | 8), "the vector width is not 1 or 8");
        assert!(
            SwizzleAtom::fits(self.threads(), self.width()),
            "the threads do not divide a swizzle atom"
        );
        assert!(
            self.shared_bytes() <= 99 << 10,
            "the stages pass the 99 KB of shared memory of consumer cards"
        );
    }
}

/// f16 or bf16.
pub trait Half: Float<Sum = f32> + MmaInput<Fragment = [u32; 2], Sum = f32> {}

impl<T: Float<Sum = f32> + MmaInput<Fragment = [u32; 2], Sum = f32>> Half for T {}

/// A lane's fragments at one step: of each operand, up to four times 16 rows.
type Fragments = [[[[u32; 2]; 2]; 4]; 2];

/// Starts filling all but one of the stages, and waits for the first.
#[inline]
pub fn prologue<T: Half, C: Tiled<Tiling>, D: Descriptor<2, Index = C::Index>>(
    gpu: impl Gpu,
    operand: impl Fn(usize) -> Operand<View<T, Awaited, D>>,
    work: &WorkTile<C::Index>,
) {
    for stage in 0..C::TILING.stages - 1 {
        let (k, address) =
            (work.k_range.start + Index::count(stage * ATOM_SIZE), stage * C::TILING.stage_bytes());
        for ab in 0..2 {
            fill::<T, C>(gpu, &operand(ab), work, ab, k, address as u32);
        }
        gpu.cp_async_wait(C::TILING.stages - 2);
    }
    gpu.barrier();
}

/// The main loop.
#[inline]
pub fn multiply<
    T: Half,
    C: Tiled<Tiling>,
    D: Descriptor<2, Index = C::Index>,
    const A_K_MAJOR: bool,
    const B_K_MAJOR: bool,
>(
    gpu: impl Gpu,
    operand: impl Fn(usize) -> Operand<View<T, Awaited, D>>,
    work: &WorkTile<C::Index>,
    acc: &mut [f32],
) {
    let (Tiling { tile, rows, stages, .. }, size) = (C::TILING, C::TILING.stage_bytes() as u32);
    let k_tile =
        |ab: usize| KTile { rows: tile[ab], bytes: 2, k_major: [A_K_MAJOR, B_K_MAJOR][ab] };
    let own = own::<C>(gpu);
    let loaders = [0, 1].map(|ab| FragmentLoader::new(gpu, k_tile(ab), ab, own[ab]));
    let read = |stage: u32, step| {
        let mut fragments = Fragments::default();
        for ab in 0..2 {
            for nth in 0..[rows, ATOM_SIZE][ab] / 16 {
                fragments[ab][nth] = loaders[ab].read(gpu, stage + C::TILING.offset(ab), nth, step);
            }
        }
        fragments
    };

    let (mut stage, mut spent) = (0, (stages as u32 - 1) * size);
    let mut next = read(stage, 0);
    let ahead = |k, k_tiles| k + Index::count(k_tiles * ATOM_SIZE);
    // With two stages, a copy has less than one K tile's time. So B's starts as soon as the stage's
    // last fragments are read, and both are prefetched into L2.
    let is_urgent = stages == 2 && C::TILING.vector > 1;
    if is_urgent {
        fill::<T, C>(gpu, &operand(1), work, 1, ahead(work.k_range.start, 1), spent);
    }
    for k in work.k_tiles(ATOM_SIZE) {
        for step in 0..KTile::STEPS {
            if step == KTile::STEPS - 1 {
                gpu.cp_async_wait(stages - 2);
                gpu.barrier();
                (spent, stage) =
                    (stage, if stage + size == stages as u32 * size { 0 } else { stage + size });
            }
            let [a, b] = replace(&mut next, read(stage, (step + 1) % KTile::STEPS));
            match step {
                1 if is_urgent => {
                    (0..2).for_each(|ab| prefetch::<T, C>(gpu, &operand(ab), work, ab, ahead(k, 3)))
                }
                3 if is_urgent => fill::<T, C>(gpu, &operand(1), work, 1, ahead(k, 2), spent),
                0 | 1 => fill::<T, C>(gpu, &operand(step), work, step, ahead(k, stages - 1), spent),
                _ => {}
            }
            for product in 0..rows / 2 {
                let (subtile, nth) = (product / 8, product % 8);
                let column = if subtile % 2 == 0 { nth } else { 7 - nth };
                let acc = &mut acc[32 * subtile + 4 * column..][..4];
                MmaSync::<T>::multiply(gpu, &a[subtile], b[column / 2][column % 2], acc);
            }
        }
    }
}

/// Waits for the copies past the end, and writes the result.
#[inline]
pub fn finish<T: Half, C: Tiled<Tiling>>(
    gpu: impl Gpu,
    epilogue: &EpilogueArgs<T, impl MatrixLayout<Index = C::Index>>,
    work: &WorkTile<C::Index>,
    acc: &mut [f32],
) {
    gpu.cp_async_wait(0);
    gpu.admit_next_launch();
    gpu.barrier();
    let (mut epilogue_store, own) =
        (EpilogueStore::new(gpu, epilogue.with(C::epilogue()), None, 0), own::<C>(gpu));
    let [row, column] = [0, 1].map(|ab| work.corner[ab] + Index::of(own[ab].into()));
    for subtile in 0..C::TILING.rows / SUBTILE_ROWS {
        let corner = [row + Index::count(SUBTILE_ROWS * subtile), column];
        epilogue_store.write(gpu, work.batch, corner, &mut acc[32 * subtile..][..32]);
    }
}

/// This warp's first row of each operand.
#[inline]
fn own<C: Tiled<Tiling>>(gpu: impl Gpu) -> [u32; 2] {
    let (warp, across) = (gpu.thread() / 32, (C::TILING.tile[1] / ATOM_SIZE) as u32);
    [warp / across * C::TILING.rows as u32, warp % across * ATOM_SIZE as u32]
}

/// Starts loading an operand's K tile at `k` to the stage at `address`. Past the end of the work
/// tile's K it loads zeros.
#[inline]
fn fill<T: Half, C: Tiled<Tiling>>(
    gpu: impl Gpu,
    operand: &Operand<View<T, Awaited, impl Descriptor<2, Index = C::Index>>>,
    work: &WorkTile<C::Index>,
    ab: usize,
    k: C::Index,
    address: u32,
) {
    let tiling = C::TILING;
    let atom = SwizzleAtom::new(gpu, tiling.threads(), tiling.width());
    for nth in 0..tiling.tile[ab] / ATOM_SIZE {
        let row = work.corner[ab] + Index::count(nth * ATOM_SIZE);
        let from = atom.source(operand, [row, k], k < work.k_range.end);
        let to = atom.destination::<T>(address + tiling.offset(ab), nth);
        if tiling.vector == 1 {
            let (mut pieces, slice) = ([T::zero(); 16], [atom.pieces(), tiling.width()]);
            thread::load(gpu, &from, [Index::ZERO; 2], slice, Walk::rows(1), &mut pieces);
            thread::store(gpu, &to, [I32::ZERO; 2], slice, Walk::rows(slice[1]), &pieces);
        } else {
            (0..atom.pieces()).for_each(|piece| from.cp_async(gpu, [piece, 0], &to));
        }
    }
}

/// Prefetches an operand's K tile at `k` into L2. A thread takes one row of a swizzle atom.
#[inline]
fn prefetch<T: Half, C: Tiled<Tiling>>(
    gpu: impl Gpu,
    operand: &Operand<View<T, Awaited, impl Descriptor<2, Index = C::Index>>>,
    work: &WorkTile<C::Index>,
    ab: usize,
    k: C::Index,
) {
    let thread = gpu.thread() as usize % C::TILING.tile[ab];
    let [row, column] = operand.at(work.corner[ab] + Index::count(thread - thread % ATOM_SIZE), k);
    let own = operand
        .source
        .map(|all| (*all).starting_at([row + Index::count(thread % ATOM_SIZE), column]));
    own.warm(gpu, [0, 0]);
}
