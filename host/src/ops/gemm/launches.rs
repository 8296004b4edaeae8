//! The arguments of the GEMM kernels.

use std::array::from_fn;

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::epilogue::EpilogueArgs;
use tilekit_kernels::grid::gemm::product::Args;
use tilekit_kernels::grid::gemm::scheduler::TileScheduler;
use tilekit_kernels::layout::Strided;
use tilekit_kernels::pipeline::registers::Operand;

use super::product::{BatchedMatrix, Product};
use super::size::Schedule;
use super::split_k::Reduction;
use crate::ops::epilogue::{self, EpilogueScalars, Placement, Targets};
use crate::plan::fields::{Fields, dense, structures};
use crate::plan::{Binding, Context, Index, Launch, Refusal};

/// The plan's operands that are a kernel's A and B, and its epilogue's.
#[derive(Clone, Copy)]
pub struct Sources {
    pub operands: [usize; 2],
    pub epilogue: Targets,
}

impl Sources {
    pub fn bind<I: Index, F: Copy, O: Copy>(
        self,
        args: &mut Args<(), I, F, O>,
        binding: &Binding<'_, EpilogueScalars>,
    ) {
        for (operand, number) in args.operands.iter_mut().zip(self.operands) {
            operand.source.bind(binding.address(number));
        }
        self.epilogue.bind(&mut args.epilogue, binding);
        // With nothing to add up, neither the operands nor alpha may reach the result.
        if binding.scalars().0.alpha == 0.0 || args.scheduler.k == I::ZERO {
            (args.scheduler.k, args.scheduler.split_length) = (I::ZERO, I::ZERO);
            args.epilogue.scaling.alpha = 0.0;
        }
    }
}

/// The launch with a block for each work tile.
pub fn launch<I: Index, F: Fields, O: Fields>(
    (args, sources): (Args<(), I, F, O>, Sources),
    context: &Context,
) -> Launch<EpilogueScalars> {
    let grid = args.scheduler.tiles.grid;
    context.launch_listed(grid, args, move |args, binding| sources.bind(args, binding))
}

impl Product {
    /// Those of the launch that multiplies. A split-K writes its partial sums to the workspace.
    pub fn arguments<I: Index>(
        &self,
        schedule: Schedule,
    ) -> Result<(Args<(), I>, Sources), Refusal> {
        let (size, k_major) = (self.size(), schedule.k_major);
        let (epilogue, targets) = self.epilogue(size.splits(schedule.split_length));
        let operand = |ab: usize| {
            let (placement, strides, member) =
                self.operands[ab].transposed_if(!k_major[ab]).view(0);
            Operand { source: placement.view(strides, member), k_major: k_major[ab] }
        };
        let args = Args {
            scheduler: size.scheduler(schedule)?,
            operands: from_fn(operand),
            is_transposed: self.output.is_column_major(),
            epilogue,
        };
        let operands = self.operands.map(|matrix| matrix.placement.operand);
        Ok((args, Sources { operands, epilogue: targets }))
    }

    pub fn reduction(&self, splits: i64) -> Reduction {
        let BatchedMatrix { placement, batch_strides, lengths: [rows, columns], .. } =
            self.written(splits);
        let member = Strided::new([splits, rows, columns], [rows * columns, columns, 1]);
        let partials =
            placement.view(from_fn(|axis| *batch_strides.get(axis).unwrap_or(&0)), member);
        Reduction { batch: self.batch, partials, epilogue: self.epilogue(1) }
    }

    /// The output with its contiguous axis last, or the first of the packed splits in the workspace.
    pub fn written(&self, splits: i64) -> BatchedMatrix {
        let output = self.output.transposed_if(self.output.is_column_major());
        if splits == 1 {
            return output;
        }
        let ([rows, columns], [_, middle, inner]) = (output.lengths, self.batch);
        BatchedMatrix {
            placement: self.size().partials(0),
            batch_strides: [middle * inner, inner, 1].map(|n| n * splits * rows * columns),
            strides: [columns, 1],
            ..output
        }
    }

    /// Partial sums go to the workspace without addends.
    fn epilogue<I: Index>(&self, splits: i64) -> (EpilogueArgs<(), Strided<I, 2>>, Targets) {
        let (output, is_transposed) = (self.written(splits), self.output.is_column_major());
        let addends =
            self.addends.map(|one| Some(one.filter(|_| splits == 1)?.transposed_if(is_transposed)));
        let mut all = addends.iter().flatten().chain([&output]);
        let has_vectors =
            all.all(|one| one.vectorises(WIDEST_ACCESS / one.placement.element_bytes));
        let split_stride = if splits > 1 { self.rows()[0] * self.rows()[1] } else { 0 };
        let addends = addends.map(|one| Some(one?.view(0)));
        let (args, targets) =
            epilogue::arguments(self.dtype, output.view(split_stride), addends, has_vectors);
        (EpilogueArgs { is_gated: self.is_gated, ..args }, targets)
    }
}

impl BatchedMatrix {
    /// Its placement, with the arguments of a [`view`](Placement::view) of it.
    fn view<I: Index>(&self, split_stride: i64) -> (Placement, [i64; 4], Strided<I, 2>) {
        let [outer, middle, inner] = self.batch_strides;
        let member = Strided::new(self.lengths, self.strides);
        (self.placement, [outer, middle, inner, split_stride], member)
    }
}

dense!([I: Index] TileScheduler<I>);

structures! {
    [I: Index, F: Fields, O: Fields] Args<(), I, F, O> { scheduler, operands, is_transposed, epilogue }
}
