//! [`gemm_tma`](super::gemm_tma) for operands that TMA cannot load. Two producer warpgroups, one for
//! each operand, bring them in through registers. On the way, f32 is split into bf16 terms.

use core::marker::PhantomData;

use super::persistent::Persistent;
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::element::Float;
use crate::instance::{Kernel, Math, Template, Tiled, tiling};
use crate::layout::{Index, KTile};
use crate::mma::MmaInput;
use crate::pipeline::swizzle_atom::{ATOM_SIZE, SwizzleAtom};
use crate::pipeline::warpgroup::{self, SPLIT_WIDTH as WIDTH};
use crate::pipeline::{Fill, Pipeline, WarpSpecialised};
use crate::thread::{self, Walk};

/// The rows of each operand in a block's tile.
pub const ROWS: usize = 128;

tiling! {
    /// How a block loads. Its tile is 128x128, and A's rows are the output's rows.
    pub struct Tiling {
        /// Elements in each read: 4, or 1 for any view.
        vector: usize = 4,
    }
}

impl Tiling {
    /// A thread's accumulator registers.
    pub const fn registers(&self) -> usize {
        ROWS / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.vector, 1 | WIDTH), "the vector width is not 1 or 4");
    }
}

/// The kernel for elements `T` multiplied as `M`, with tiling `C`.
pub struct Instance<T = (), M = (), C = ()>(PhantomData<(T, M, C)>);

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>> Kernel for Instance<T, M, C> {
    type Args = Persistent<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = warpgroup::math::<T, M>();
    const THREADS: usize = {
        // This checks the types where a catalog's line is written.
        let _ = Self::MATH;
        Self::BLOCK.threads()
    };
    const SHARED_BYTES: usize = Self::BLOCK.layout().end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        Self::BLOCK.run(
            gpu,
            const { Self::BLOCK.layout() },
            |pipeline, nth| Self::load(gpu, args, pipeline, nth as usize % 2),
            |pipeline, nth| {
                args.consume::<M, C::Registers<f32>>(gpu, (pipeline, nth), [ROWS; 2], C::epilogue())
            },
        );
    }
}

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>> Instance<T, M, C> {
    const TERMS: usize = warpgroup::terms::<T, M>();
    /// A stage holds A's terms, and then B's.
    const OPERAND_BYTES: usize = Self::TERMS * ROWS * KTile::ROW_BYTES;
    /// What the stages leave of the memory is the cache, in which a row's elements meet.
    const BLOCK: WarpSpecialised = WarpSpecialised {
        producers: 2,
        producer_registers: Some(if Self::TERMS > 1 { 96 } else { 104 }),
        tma_warps: 0,
        fill: Fill::Stores,
        most_stages: 3,
        ..WarpSpecialised::tma(2, 2 * Self::OPERAND_BYTES)
    };

    /// The producer of one operand. It loads a K tile into registers before its stage is empty.
    #[inline]
    fn load(gpu: impl Gpu, args: &Persistent<T, C::Index>, mut pipeline: Pipeline, ab: usize) {
        let atom = SwizzleAtom::new(gpu, WARPGROUP, WIDTH);
        let (slice, walk) = ([atom.pieces(), WIDTH], Walk::rows(C::TILING.vector));
        gpu.await_earlier_launches();
        args.work_tiles(gpu, [ROWS; 2], 1).for_each(|work| {
            let operand = args.product.operands[ab].map(|all| all.member(work.batch));
            let row = if ab == 0 { work.corner[0] } else { work.corner[1] };
            for k in work.k_tiles(ATOM_SIZE) {
                let mut elements =
                    [[T::zero(); ATOM_SIZE * ATOM_SIZE / WARPGROUP]; ROWS / ATOM_SIZE];
                for nth in 0..elements.len() {
                    let from =
                        atom.source(&operand, [row + Index::count(nth * ATOM_SIZE), k], true);
                    thread::load(gpu, &from, [Index::ZERO; 2], slice, walk, &mut elements[nth]);
                }
                let stage = pipeline.acquire(gpu);
                for nth in 0..elements.len() {
                    let k_tiles = (stage.address + (ab * Self::OPERAND_BYTES) as u32, ROWS);
                    warpgroup::write_atom::<T, M>(gpu, &atom, k_tiles, nth, &elements[nth]);
                }
                stage.arrive(gpu);
            }
        });
    }
}
