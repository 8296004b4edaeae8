//! The kernels that copy.

use tilekit_kernels::grid::{
    copy_any, copy_box, copy_gather, copy_join, copy_nested, copy_realigned, copy_skewed,
    copy_split, copy_transpose, copy_vector,
};

use super::problem::Transfer;
use super::{CopyOp, KERNELS};
use crate::plan::fields::{dense, structures};
use crate::plan::{Candidate, Context, Implements, Index, Refusal, Search};

/// Implements each kernel by its method of [`Transfer`], and searches them in this order.
macro_rules! kernels {
    ($($kernel:ident: $method:ident,)*) => {
        pub fn search(search: &mut Search<'_, CopyOp>) {
            $(search.kernel::<$kernel::Instance>(&KERNELS);)*
        }

        // SAFETY: the views are of the copy's axes, and each method checks what its kernel needs.
        $(unsafe impl Implements<CopyOp> for $kernel::Instance {
            type Tiling = $kernel::Tiling;

            fn launches<I: Index>(
                tiling: &Self::Tiling,
                copy: &Transfer,
                context: &Context,
            ) -> Result<Candidate, Refusal> {
                in_pieces::<I>(copy, |piece| piece.$method::<I>(tiling, context))
            }
        })*
    };
}

kernels! {
    copy_vector: in_vectors,
    copy_gather: gathered,
    copy_transpose: transposed,
    copy_skewed: skewed,
    copy_realigned: realigned,
    copy_nested: nested,
    copy_split: split,
    copy_join: join,
    copy_box: in_boxes,
    copy_any: in_any_types,
}

/// The candidate for all of `copy`, which is cut into pieces if the index type needs that.
fn in_pieces<I: Index>(
    copy: &Transfer,
    candidate: impl Fn(&Transfer) -> Result<Candidate, Refusal>,
) -> Result<Candidate, Refusal> {
    let pieces = (I::BITS == 32 && !copy.is_one_piece()).then(|| copy.pieces()).flatten();
    let Some(pieces) = pieces else { return candidate(copy) };
    pieces.iter().try_fold(Candidate::new(0.0, []), |mut whole, piece| {
        let Candidate { cost, launches } = candidate(piece)?;
        whole.launches.extend(launches);
        Ok(Candidate { cost: whole.cost.max(cost), ..whole })
    })
}

dense!([I: Index] copy_gather::Rows<I>);

structures! {
    [I: Index] copy_any::Args<I> { source, destination, tiles, from, to, conversion }
    [I: Index] copy_box::Args<(), (), I> { source, destination, staged, tiles, last, conversion }
    [I: Index] copy_box::Runs<I> { boxes, splits, starts, stride, sizes, sharers }
    [I: Index] copy_gather::Args<(), (), I> { source, destination, tiles, conversion, inner, carry }
    [I: Index] copy_realigned::Args<(), I> { source, destination, matrix, span, tiles, group_columns, width, vectors }
    [I: Index] copy_join::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] copy_skewed::Args<(), (), I> { source, destination, rows, tiles, group_columns, conversion }
    [I: Index] copy_split::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] copy_transpose::Args<(), (), I> { source, destination, tiles, conversion }
    [I: Index] copy_vector::Args<(), (), I> { source, destination, tiles, conversion }
}
