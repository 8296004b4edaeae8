//! What the implicit GEMM kernels share.
//!
//! Each pass of a convolution is a product whose one factor is an image seen as its columns. These
//! kernels are GEMM's main loops reading through that descriptor, so the columns are never written.

use super::product::{self, Part};
use crate::arch::Gpu;
use crate::block::product::{Factor, Gather, Product, multiply};
use crate::layout::{Batch, Descriptor, Flattened, Index, Merged, Unfolded};
use crate::view::{Awaited, View};

/// The arguments. A factor's source is `[row, depth]` whichever way it lies.
pub type Args<T, I> = product::Args<T, I, Unfolded<I>, Flattened<Merged<I>>>;

/// A factor with the axis that is the closer in memory last, as a slab has it. That is a constant
/// where this is inlined, so a thread finds its rows before the main loop.
#[inline]
pub(super) fn lying<T, I: Index, O>(
    args: &product::Args<T, I, Unfolded<I>, O>,
    batch: Batch,
    side: usize,
    along_depth: bool,
) -> Factor<View<T, Awaited, impl Descriptor<2, Index = I> + use<T, I, O>>> {
    let order = if along_depth { [0, 1] } else { [1, 0] };
    let source = args.factors[side].source.member(batch).map(|all| (*all).permute(order));
    Factor { source, along_depth }
}

/// One block of a tiled convolution. The left factor is the image. The right has no padding, and
/// its rows are one axis.
#[inline]
pub(super) fn run<P: Product, I: Index>(gpu: impl Gpu, args: &Args<P::Element, I>) {
    let [rows, columns, _] = P::TILING.tile;
    let Some(Part { batch, corner, depths }) = args.parts.own(gpu, [rows, columns]) else { return };
    let image = args.factors[0].map(|all| all.member(batch));
    let plain = |all: &Unfolded<I>| Flattened(all.matrix.0.last(), all.matrix.1);
    let filter = args.factors[1].map(|all| all.member(batch).map(plain));

    gpu.await_earlier_launches();
    let left = Gather::<P, _, 0>::new(gpu, image, corner[0], depths.start);
    let right = Gather::<P, _, 1>::new(gpu, filter, corner[1], depths.start);
    let sums = multiply::<P, I>(gpu, left, right, depths.end - depths.start);
    gpu.admit_next_launch();
    sums.finish(gpu, &args.epilogue, (batch, corner), args.is_turned);
}
