//! 16-bit implicit GEMM on Hopper, for channels-last tensors. `cp.async` takes vectors of channels
//! straight from the image to shared memory. The output's columns must be one axis.

use core::marker::PhantomData;

pub use super::warp_specialised::Tiling;
use super::warp_specialised::{self, StageLoader};
use crate::arch::{Arch, Gpu, WARPGROUP};
use crate::element::Float;
use crate::grid::gemm::persistent::Persistent;
use crate::instance::{Kernel, Math, Template, Tiled};
use crate::layout::{Descriptor, Flattened, Index, Merged, Strided, Unfolded};
use crate::mma::MmaInput;
use crate::pipeline::registers::Operand;
use crate::pipeline::swizzle_atom::{ATOM_SIZE, SwizzleAtom};
use crate::pipeline::{Fill, WarpSpecialised};
use crate::view::{Awaited, View};

/// The elements in each read.
pub const VECTOR: usize = 8;

/// The arguments.
#[doc(hidden)]
pub type Args<T, I> = Persistent<T, I, Unfolded<I>, Flattened<Merged<I>, Strided<I, 1>>>;

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float<Sum = f32> + MmaInput, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args<T, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(T::FORMAT);
    const THREADS: usize = C::TILING.threads();
    const SHARED_BYTES: usize = Self::BLOCK.layout().end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        warp_specialised::run::<Self, _>(gpu, args, C::epilogue());
    }
}

impl<T: Float<Sum = f32> + MmaInput, C: Tiled<Tiling>> StageLoader for Instance<T, C> {
    type Element = T;
    type MmaInput = T;
    type Accumulator = C::Registers<f32>;
    const TILING: Tiling = C::TILING;
    const BLOCK: WarpSpecialised = C::TILING.block(1, usize::MAX, Fill::CpAsync);

    #[inline]
    fn fill<D: Descriptor<2>>(
        gpu: impl Gpu,
        operand: &Operand<View<T, Awaited, D>>,
        [row, k]: [D::Index; 2],
        (address, rows): (u32, usize),
    ) {
        let atom = SwizzleAtom::new(gpu, C::TILING.loaders * WARPGROUP, VECTOR);
        for nth in 0..rows / ATOM_SIZE {
            let from = atom.source(operand, [row + Index::count(nth * ATOM_SIZE), k], true);
            let to = atom.destination::<T>(address, nth);
            (0..atom.pieces()).for_each(|piece| from.cp_async(gpu, [piece, 0], &to));
        }
    }
}
