//! 16-bit implicit GEMM for channels-last layers with few channels, or with narrow groups.
//!
//! Such a layer has few products for each element, so a kernel that brings every tap from L2 to shared
//! memory is bound by L2. Here warps load their `mma.sync` fragments straight from global memory, and
//! neighbouring taps meet in L1. A lane loads eight neighbouring K, which permutes K alike in both
//! operands.

use core::array::from_fn;
use core::marker::PhantomData;

#[doc(hidden)]
pub use super::implicit::Args;
use crate::arch::{Arch, Gpu};
use crate::element::{Conversion, Element, pack};
use crate::epilogue::OUTPUT;
use crate::grid::gemm::multistage::Half;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Batch, Descriptor, Index, Unfolded};
use crate::mma::{Atom, MmaSync};
use crate::pipeline::{SUBTILE_ROWS, shift};
use crate::thread::{self, Registers, Walk};
use crate::view::{Awaited, Source, View, Writable};

/// The elements in each load.
pub const VECTOR: usize = 8;
/// The K that four lanes load together, and the columns that they store.
pub const K_TILE: usize = 4 * VECTOR;
/// The most rows of an operand in a warp's tile.
const MOST_ROWS: usize = 64;

tiling! {
    /// A block's tile. A's rows are the output's rows, and both operands are K-major.
    pub struct Tiling {
        /// The rows of each operand. Each warp takes 64 of the longer one's.
        tile: [usize; 2] = [256, 32],
    }
}

impl Tiling {
    /// The operand that the warps divide.
    const fn long(&self) -> usize {
        (self.tile[1] > self.tile[0]) as usize
    }

    /// The rows of an operand in a warp's tile.
    pub const fn warp_rows(&self, ab: usize) -> usize {
        if ab == self.long() { MOST_ROWS } else { self.tile[ab] }
    }

    /// Threads in the block.
    pub const fn threads(&self) -> usize {
        self.tile[self.long()] / MOST_ROWS * 32
    }

    /// The blocks on an SM.
    pub const fn resident(&self) -> usize {
        384 / self.threads()
    }

    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        self.warp_rows(0) * self.warp_rows(1) / 32
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            matches!(self.tile, [128 | 256, 32] | [16 | 32, 128 | 256]),
            "the tile is not 128 or 256 by 32, or 16 or 32 by 128 or 256"
        );
    }
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Half, I: Index, C: Tiled<Tiling, Index = I>> Kernel for Instance<T, C> {
    type Args = Args<T, I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(T::FORMAT);
    const THREADS: usize = C::TILING.threads();
    const RESIDENT: Option<usize> = Some(C::TILING.resident());
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = MmaSync::<T>::ARCHS;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Some(work) = args.scheduler.own(gpu, C::TILING.tile) else { return };
        let [warp, lane] = [gpu.thread() / 32, gpu.thread() % 32].map(|it| it as usize);
        let corner = [0, 1].map(|ab| {
            work.corner[ab] + I::count(if ab == C::TILING.long() { warp * MOST_ROWS } else { 0 })
        });
        let operands = [0, 1].map(|ab| args.operands[ab].source.member(work.batch));
        let (coord, quad) = (lane / 4, lane % 4);
        // B's rows are permuted, so that a lane's accumulator has eight neighbouring columns.
        let rows = [coord, coord / 2 * VECTOR + coord % 2].map(I::count);

        let mut acc = C::Registers::<f32>::zeros();
        gpu.await_earlier_launches();
        for k in work.k_tiles(K_TILE).map(|k| k + I::count(quad * VECTOR)) {
            let a = Self::load::<0>(gpu, &operands[0], corner[0] + rows[0], k);
            let b = Self::load::<1>(gpu, &operands[1], corner[1] + rows[1], k);
            let (down, across) =
                const { (C::TILING.warp_rows(0) / SUBTILE_ROWS, C::TILING.warp_rows(1) / 8) };
            for step in 0..2 {
                for row in 0..down {
                    let a = [a[2 * row][step], a[2 * row + 1][step]];
                    for column in 0..across {
                        let acc = &mut acc.as_mut()[4 * (row * across + column)..][..4];
                        MmaSync::<T>::multiply(gpu, &a, b[column][step], acc);
                    }
                }
            }
        }
        gpu.admit_next_launch();
        let own = [corner[0] + I::count(coord), corner[1] + I::count(quad * VECTOR)];
        Self::write(gpu, args, (work.batch, own), acc.as_mut());
    }
}

impl<T: Half, I: Index, C: Tiled<Tiling, Index = I>> Instance<T, C> {
    /// A lane's fragments of A (0) or B (1), for each eight rows from `row` on and for two steps of K.
    /// As one array, `row` and `k` would become one number, and no row would be found before the loop.
    #[inline]
    fn load<const AB: usize>(
        gpu: impl Gpu,
        operand: &View<T, Awaited, Unfolded<I>>,
        row: I,
        k: I,
    ) -> [[[u32; 2]; 2]; MOST_ROWS / 8] {
        let (operand, mut all) = (operand.map(|all| (*all).contiguous::<1>()), [[[0; 2]; 2]; _]);
        for nth in 0..const { C::TILING.warp_rows(AB) / 8 } {
            let (past, mut vector) =
                ([8 * nth, nth % 4 * 2 + nth / 4 * K_TILE][AB], [T::zero(); VECTOR]);
            operand.read(gpu, [row + I::count(past), k], &mut vector);
            let [a, b, c, d] = pack(&vector);
            all[nth] = [[a, b], [c, d]];
        }
        all
    }

    /// Straight from the registers. The accumulator is shifted through one copy of the code, 16x32
    /// elements at a time.
    #[inline]
    fn write(gpu: impl Gpu, args: &Args<T, I>, (batch, own): (Batch, [I; 2]), acc: &mut [f32]) {
        let (epilogue, across) =
            (args.epilogue.with(C::epilogue()), C::TILING.warp_rows(1) / K_TILE);
        let rows = epilogue.lengths()[0].min(I::count(C::TILING.warp_rows(0))).get() as usize;
        for nth in 0..across * rows.div_ceil(SUBTILE_ROWS) {
            let past = [nth / across * SUBTILE_ROWS, nth % across * K_TILE];
            let corner = [0, 1].map(|ab| own[ab] + I::count(past[ab]));
            let mut values: [f32; 2 * VECTOR] =
                from_fn(|i| acc[i % VECTOR / 2 * 4 + i / VECTOR * 2 + i % 2]);
            shift(acc, values.len());
            epilogue.apply_each(
                gpu,
                (batch, corner),
                |i| [i / VECTOR * 8, i % VECTOR],
                &mut values,
            );
            match (epilogue.is_wide(OUTPUT), args.epilogue.has_vectors) {
                (true, true) => {
                    store(gpu, epilogue.view::<f32, 2>(OUTPUT, batch, corner), 4, &values)
                }
                (true, false) => {
                    store(gpu, epilogue.view::<f32, 2>(OUTPUT, batch, corner), 1, &values)
                }
                (false, true) => {
                    store(gpu, epilogue.view::<T, 2>(OUTPUT, batch, corner), VECTOR, &values)
                }
                (false, false) => {
                    store(gpu, epilogue.view::<T, 2>(OUTPUT, batch, corner), 1, &values)
                }
            }
        }
    }
}

/// A lane's columns of two rows, in vectors of `width`.
#[inline]
fn store<U: Element, D: Descriptor<2>>(
    gpu: impl Gpu,
    output: View<U, impl Writable, D>,
    width: usize,
    values: &[f32],
) {
    let output = output.map(|all| (*all).contiguous::<1>()).converting(Conversion::DEFAULT);
    for half in 0..2 {
        let (at, own) = ([8 * half, 0].map(Index::count), &values[half * VECTOR..][..VECTOR]);
        thread::store(gpu, &output, at, [1, VECTOR], Walk::rows(width), own);
    }
}
