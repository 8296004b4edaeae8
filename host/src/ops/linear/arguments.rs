//! The arguments that the kernels of a linear layer share.

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::epilogue::EpilogueArgs;
use tilekit_kernels::grid::linear_args::{LinearArgs, ScaleKind};
use tilekit_kernels::grid::operand_rows::RowsOf;
use tilekit_kernels::grid::row_groups::RowGroups;
use tilekit_kernels::layout::Strided;

use super::*;
use crate::base::TensorDesc;
use crate::ops::epilogue::{FIRST_ADDEND, Placement, RESULT, Targets};
use crate::ops::quantised::Located;
use crate::ops::tables::byte_strides;
use crate::plan::fields::{dense, structures};
use crate::plan::{Binding, Index};

dense!([] ScaleKind);
structures! {
    [] RowsOf { address, group_stride, stride, count }
    [] RowGroups { sizes, count, rows, columns, report }
    [I: Index] LinearArgs<(), I> { groups, columns, k, split_length, scales, scale_kind, is_integer, epilogue }
}

/// An epilogue, and the operands of its views.
pub type Finish<I> = (EpilogueArgs<(), Strided<I, 2>>, Targets);

pub fn strided<I: Index, const R: usize>(desc: &TensorDesc) -> Strided<I, R> {
    let lengths = std::array::from_fn(|axis| desc.shape()[axis] as i64);
    Strided::new(
        lengths,
        byte_strides(Some(desc), R).map(|bytes| bytes / desc.dtype().bytes() as i64),
    )
}

impl Located {
    /// Whether its rows are whole, aligned vectors.
    pub(super) fn has_vectors(&self) -> bool {
        self.has_rows(WIDEST_ACCESS) && self.row_bytes().is_multiple_of(WIDEST_ACCESS)
    }

    /// With no address.
    pub(super) fn rows(&self) -> RowsOf {
        let ([group_stride, stride, _], shape) =
            (byte_strides(Some(&self.desc), 3), self.desc.shape());
        RowsOf { address: 0, group_stride, stride, count: shape[shape.len() - 2] as i32 }
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.desc.shape()[self.desc.shape().len() - 1] * self.desc.dtype().bytes()
    }
}

impl LinearProblem {
    /// The whole epilogue.
    pub(super) fn finish<I: Index>(&self) -> Finish<I> {
        let view =
            |it: &Located, operand| (Placement::of(&it.desc, operand), [0; 4], strided(&it.desc));
        let addends = [0, 1]
            .map(|which| self.addends[which].as_ref().map(|it| view(it, FIRST_ADDEND + which)));
        let has_vectors = self.addends.iter().flatten().chain([&self.y]).all(Located::has_vectors);
        epilogue::arguments(self.half, view(&self.y, RESULT), addends, has_vectors)
    }
}

pub fn bind<I: Index>(
    args: &mut LinearArgs<(), I>,
    targets: Targets,
    binding: &Binding<'_, EpilogueScalars>,
) {
    (args.groups.sizes.address, args.groups.report) = (binding.address(SIZES), binding.report);
    (0..2).for_each(|ab| args.scales[ab].bind(binding.address(SCALES + ab)));
    targets.bind(&mut args.epilogue, binding);
    // With nothing to add up, neither the operands nor alpha may reach the result.
    if !args.is_integer && (binding.scalars().0.alpha == 0.0 || args.k == 0) {
        (args.k, args.scale_kind, args.epilogue.scaling.alpha) = (0, ScaleKind::None, 0.0);
    }
}
