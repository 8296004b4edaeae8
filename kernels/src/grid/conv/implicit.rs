//! What the implicit GEMM kernels share.
//!
//! Each pass of a convolution is a GEMM, one of whose operands is an image seen as its column
//! matrix. These kernels are GEMM's main loops reading through that descriptor, so the matrix is
//! never written.

use crate::arch::Gpu;
use crate::grid::gemm::product::{self, oriented};
use crate::grid::gemm::scheduler::WorkTile;
use crate::grid::gemm::tiled::Operands;
use crate::layout::{Batch, Descriptor, Flattened, Index, Merged, Unfolded};
use crate::pipeline::registers::{
    Accumulator, GatherLoader, Operand, Product, VectorLoader, multiply,
};
use crate::view::{Awaited, View};

/// The arguments. An operand's source is `[row, k]`, whichever axis is contiguous.
pub type Args<T, I> = product::Args<T, I, Unfolded<I>, Flattened<Merged<I>>>;

/// An operand with the axis that is the closer in memory last, as a K tile has it. That is a constant
/// where this is inlined, so a thread finds its rows before the main loop.
#[inline]
pub(super) fn in_memory_order<T, I: Index, O>(
    args: &product::Args<T, I, Unfolded<I>, O>,
    batch: Batch,
    ab: usize,
    k_major: bool,
) -> Operand<View<T, Awaited, impl Descriptor<2, Index = I> + use<T, I, O>>> {
    let order = if k_major { [0, 1] } else { [1, 0] };
    let source = args.operands[ab].source.member(batch).map(|all| (*all).permute(order));
    Operand { source, k_major }
}

/// An image seen as its columns, and a filter, which has no padding and whose rows are one axis.
pub enum Windows {}

impl Operands for Windows {
    type Read<I: Index> = Unfolded<I>;
    type Written<I: Index> = Flattened<Merged<I>>;

    #[inline]
    fn multiply<P: Product, I: Index>(
        gpu: impl Gpu,
        args: &Args<P::Element, I>,
        work @ WorkTile { batch, corner, k_range }: &WorkTile<I>,
    ) -> Accumulator<P> {
        const { assert!(P::TILING.vector[0] == P::TILING.vector[1], "its two vectors differ") };
        if const { P::TILING.vector[0] > 1 } {
            return oriented!(args, in_vectors < P, I > (gpu, args, work));
        }
        let image = args.operands[0].map(|all| all.member(*batch));
        let plain = |all: &Unfolded<I>| Flattened(all.matrix.0.last(), all.matrix.1);
        let filter = args.operands[1].map(|all| all.member(*batch).map(plain));
        let a = GatherLoader::<P, _, 0>::new(gpu, image, corner[0], k_range.start);
        let b = GatherLoader::<P, _, 1>::new(gpu, filter, corner[1], k_range.start);
        multiply(gpu, a, b, k_range.end - k_range.start)
    }
}

/// The same, for channels that are contiguous.
#[inline]
fn in_vectors<P: Product, I: Index, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
    gpu: impl Gpu,
    args: &Args<P::Element, I>,
    WorkTile { batch, corner, k_range }: &WorkTile<I>,
) -> Accumulator<P> {
    let a = VectorLoader::<P, _, 0>::new(
        gpu,
        in_memory_order(args, *batch, 0, A_K_MAJOR),
        corner[0],
        k_range.start,
    );
    let b = VectorLoader::<P, _, 1>::new(
        gpu,
        in_memory_order(args, *batch, 1, B_K_MAJOR),
        corner[1],
        k_range.start,
    );
    multiply(gpu, a, b, k_range.end - k_range.start)
}
