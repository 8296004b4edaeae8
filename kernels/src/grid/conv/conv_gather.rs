//! Implicit GEMM on Hopper's tensor cores, for any view. Elements pass through registers one by
//! one, so K is packed densely and three channels waste nothing. On the way, f32 is split into bf16
//! terms.

use core::marker::PhantomData;

pub use super::warp_specialised::Tiling;
use super::warp_specialised::{self, StageLoader};
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::element::Float;
use crate::grid::gemm::persistent::Persistent;
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::layout::{Descriptor, Flattened, Index, Merged, Unfolded};
use crate::mma::MmaInput;
use crate::pipeline::registers::Operand;
use crate::pipeline::swizzle_atom::{ATOM_SIZE, SwizzleAtom};
use crate::pipeline::warpgroup::{self, SPLIT_WIDTH as WIDTH};
use crate::pipeline::{Fill, WarpSpecialised};
use crate::thread::{self, Walk};
use crate::view::{Awaited, View};

/// The arguments.
#[doc(hidden)]
pub type Args<T, I> = Persistent<T, I, Unfolded<I>, Flattened<Merged<I>>>;

/// The kernel for elements `T` multiplied as `M`, with tiling `C`. Each read has `VECTOR` elements.
pub struct Instance<T = (), M = (), C = (), const VECTOR: usize = 1>(PhantomData<(T, M, C)>);

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>, const VECTOR: usize> Kernel
    for Instance<T, M, C, VECTOR>
{
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance<(), (), (), VECTOR>>();
    const MATH: Math = warpgroup::math::<T, M>();
    const THREADS: usize = {
        // This checks the types where a catalog's line is written.
        let _ = Self::MATH;
        C::TILING.threads()
    };
    const SHARED_BYTES: usize = Self::BLOCK.layout().end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        const { assert!(C::TILING.tile[1] <= 128, "its tile is wider than 128") };
        warp_specialised::run::<Self, _>(gpu, args, C::epilogue());
    }
}

impl<T: Float<Sum = f32>, M: MmaInput, C: Tiled<Tiling>, const VECTOR: usize> StageLoader
    for Instance<T, M, C, VECTOR>
{
    type Element = T;
    type MmaInput = M;
    type Accumulator = C::Registers<f32>;
    const TILING: Tiling = C::TILING;
    /// What the stages leave of the memory is the cache, in which neighbouring taps meet.
    const BLOCK: WarpSpecialised = C::TILING.block(Self::TERMS, 3, Fill::Stores);

    #[inline]
    fn fill<D: Descriptor<2>>(
        gpu: impl Gpu,
        operand: &Operand<View<T, Awaited, D>>,
        [row, k]: [D::Index; 2],
        (address, rows): (u32, usize),
    ) {
        let atom = SwizzleAtom::new(gpu, C::TILING.loaders * WARPGROUP, WIDTH);
        let slice = [atom.pieces(), WIDTH];
        let mut elements = [[T::zero(); ATOM_SIZE * ATOM_SIZE / WARPGROUP]; 2];
        for nth in 0..rows / ATOM_SIZE {
            let from = atom.source(operand, [row + Index::count(nth * ATOM_SIZE), k], true);
            thread::load(
                gpu,
                &from,
                [Index::ZERO; 2],
                slice,
                Walk::rows(VECTOR),
                &mut elements[nth],
            );
            if Self::TERMS == 1 {
                warpgroup::write_atom::<T, M>(gpu, &atom, (address, rows), nth, &elements[nth]);
            }
        }
        // These producers have the registers to issue every load of the tile before they split any.
        if Self::TERMS > 1 {
            for nth in 0..rows / ATOM_SIZE {
                warpgroup::write_atom::<T, M>(gpu, &atom, (address, rows), nth, &elements[nth]);
            }
        }
    }
}
