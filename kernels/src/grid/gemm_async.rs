//! 16-bit GEMM for Ampere and later: `cp.async` into a ring of slabs, `ldmatrix`, and `mma.sync`.
//! Factors that vectors do not fit come in through registers instead, on Hopper too.

use core::marker::PhantomData;
use core::mem::replace;

pub use super::product::Args;
use super::product::{Part, oriented};
use crate::arch::{Arch, Gpu};
use crate::block::squares::{SIDE, Squares};
use crate::element::Float;
use crate::instance::{Kernel, Tiled, tiling};
use crate::layout::{I32, Index, Slab};
use crate::thread::{self, Registers, Walk};
use crate::wave::{Mma, Multiplicand, Outlet, Reader, Unit};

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
    const fn threads(&self) -> usize {
        32 * (self.tile[0] / self.rows) * (self.tile[1] / SIDE)
    }

    /// The elements that a thread moves together.
    const fn width(&self) -> usize {
        if self.vector == 1 { 2 } else { self.vector }
    }

    const fn stage_bytes(&self) -> usize {
        (self.tile[0] + self.tile[1]) * Slab::LINE_BYTES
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
            self.stages * self.stage_bytes() <= 99 << 10,
            "the stages pass the 99 KB of shared memory of consumer cards"
        );
    }
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T, C>(PhantomData<(T, C)>);

/// A lane's operands at one step: of each factor, up to four times 16 rows.
type Operands = [[[[u32; 2]; 2]; 4]; 2];

impl<T, C> Kernel for Instance<T, C>
where
    T: Float<Sum = f32> + Multiplicand<Operand = [u32; 2], Sum = f32>,
    C: Tiled<Tiling>,
{
    type Args = Args<T, C::Index>;
    const THREADS: usize = C::TILING.threads();
    const SHARED_BYTES: usize = C::TILING.stages * C::TILING.stage_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] =
        if C::TILING.vector == 1 { Mma::<T>::ARCHS } else { &[Arch::Sm80] };

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Tiling { tile, rows, stages, .. } = C::TILING;
        let Some(part) = args.parts.own(gpu, tile) else { return };
        let (warp, across) = (gpu.thread() / 32, (tile[1] / SIDE) as u32);
        let own = [warp / across * rows as u32, warp % across * SIDE as u32];
        let mut sums = C::Registers::<f32>::zeros();

        gpu.await_earlier_launches();
        for stage in 0..stages - 1 {
            let depth = part.depths.start + Index::count(stage * SIDE);
            for side in 0..2 {
                Self::fill(gpu, args, &part, side, depth, (stage * C::TILING.stage_bytes()) as u32);
            }
            gpu.await_copies(stages - 2);
        }
        gpu.barrier();
        oriented!(args, Self::multiply(gpu, args, &part, own, sums.as_mut()));
        gpu.await_copies(0);
        gpu.admit_next_launch();
        gpu.barrier();

        let mut outlet = Outlet::new(gpu, &args.epilogue, None, 0);
        let [row, column] = [0, 1].map(|side| part.corner[side] + Index::of(own[side].into()));
        for strip in 0..rows / 16 {
            let corner = [row + Index::count(16 * strip), column];
            outlet.write(gpu, part.batch, corner, &mut sums.as_mut()[32 * strip..][..32]);
        }
    }
}

impl<T, C> Instance<T, C>
where
    T: Float<Sum = f32> + Multiplicand<Operand = [u32; 2], Sum = f32>,
    C: Tiled<Tiling>,
{
    /// Where each factor's slab is in a stage.
    const OFFSETS: [u32; 2] = [0, (C::TILING.tile[0] * Slab::LINE_BYTES) as u32];

    /// Starts bringing a factor's slab at `depth` to the stage at `address`. Past the part's end it
    /// brings zeros.
    #[inline]
    fn fill(
        gpu: impl Gpu,
        args: &Args<T, C::Index>,
        part: &Part<C::Index>,
        side: usize,
        depth: C::Index,
        address: u32,
    ) {
        let (tiling, factor) = (C::TILING, args.factors[side].map(|all| all.member(part.batch)));
        let squares = Squares::new(gpu, tiling.threads(), tiling.width());
        for nth in 0..tiling.tile[side] / SIDE {
            let row = part.corner[side] + Index::count(nth * SIDE);
            let from = squares.source(&factor, [row, depth], depth < part.depths.end);
            let to = squares.destination::<T>(address + Self::OFFSETS[side], nth);
            if tiling.vector == 1 {
                let (mut pieces, slice) = ([T::zero(); 16], [squares.pieces(), tiling.width()]);
                thread::load(gpu, &from, [Index::ZERO; 2], slice, Walk::rows(1), &mut pieces);
                thread::store(gpu, &to, [I32::ZERO; 2], slice, Walk::rows(slice[1]), &pieces);
            } else {
                (0..squares.pieces()).for_each(|piece| from.start_copy(gpu, [piece, 0], &to));
            }
        }
    }

    /// The main loop, for the warp whose rows start at `own`. The first stage is full.
    #[inline]
    fn multiply<const LEFT: bool, const RIGHT: bool>(
        gpu: impl Gpu,
        args: &Args<T, C::Index>,
        part: &Part<C::Index>,
        own: [u32; 2],
        sums: &mut [f32],
    ) {
        let (Tiling { tile, rows, stages, .. }, size) = (C::TILING, C::TILING.stage_bytes() as u32);
        let slab =
            |side: usize| Slab { rows: tile[side], bytes: 2, along_depth: [LEFT, RIGHT][side] };
        let readers = [0, 1].map(|side| Reader::new(gpu, slab(side), side, own[side]));
        let read = |stage: u32, step| {
            let mut operands = Operands::default();
            for side in 0..2 {
                for nth in 0..[rows, SIDE][side] / 16 {
                    operands[side][nth] =
                        readers[side].read(gpu, stage + Self::OFFSETS[side], nth, step);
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
                    (spent, stage) = (
                        stage,
                        if stage + size == stages as u32 * size { 0 } else { stage + size },
                    );
                }
                let [left, right] = replace(&mut next, read(stage, (step + 1) % Slab::STEPS));
                if step < 2 {
                    Self::fill(
                        gpu,
                        args,
                        part,
                        step,
                        depth + Index::count((stages - 1) * SIDE),
                        spent,
                    );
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
}
