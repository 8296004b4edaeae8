//! What the implicit GEMM kernels share.
//!
//! Each pass of a convolution is a product whose one factor is an image seen as its columns. These
//! kernels are GEMM's main loops reading through that descriptor, so the columns are never written.

use super::product;
use crate::block::product::Factor;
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
