//! The arguments of the GEMM kernels.

use std::array::from_fn;

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::block::product::Factor;
use tilekit_kernels::grid::product::Args;
use tilekit_kernels::grid::{Tiles, gemm_sum};
use tilekit_kernels::layout::{Batched, Strided};
use tilekit_kernels::thread::{Epilogue, Scaling};
use tilekit_kernels::view::View;

use super::product::{Matrix, Product};
use super::size::Division;
use crate::Instance;
use crate::backend::{Binding, Launch};
use crate::fields::{Fields, Index};
use crate::ops::binary::{WORKSPACE, bind_epilogue};
use crate::ops::choose::TOO_MANY_BLOCKS;

/// The places in a binding of a product's factors, and of the views of its epilogue.
#[derive(Clone, Copy)]
pub struct Places {
    pub factors: [usize; 2],
    pub written: [usize; 3],
}

impl Places {
    pub fn bind<I: Index, F: Copy, O: Copy>(self, args: &mut Args<(), I, F, O>, binding: &Binding) {
        for (factor, operand) in args.factors.iter_mut().zip(self.factors) {
            factor.source.bind(binding.operands[operand].address);
        }
        bind_epilogue(&mut args.epilogue, self.written, binding);
        // With nothing to add up, neither the factors nor alpha may reach the result.
        if binding.scaling.alpha == 0.0 || args.parts.depth == I::ZERO {
            (args.parts.depth, args.parts.chunk) = (I::ZERO, I::ZERO);
            args.epilogue.scaling.alpha = 0.0;
        }
    }
}

/// The launch with a block for each part.
pub fn launch<I: Index, F: Fields, O: Fields>(
    instance: &'static Instance,
    (args, places): (Args<(), I, F, O>, Places),
) -> Launch {
    Launch::new(instance, args.parts.tiles.grid, args, move |args, binding| {
        places.bind(args, binding)
    })
}

impl Product {
    /// The launch that multiplies. If the depth is split, it writes its parts to the workspace.
    pub fn multiply<I: Index>(
        &self,
        instance: &'static Instance,
        division: Division,
    ) -> Result<Launch, &'static str> {
        let launch = launch(instance, self.arguments::<I>(division)?);
        let size = self.size();
        Ok(Launch { workspace_bytes: size.workspace_bytes(size.splits(division.chunk)), ..launch })
    }

    /// The arguments of that launch.
    pub fn arguments<I: Index>(
        &self,
        division: Division,
    ) -> Result<(Args<(), I>, Places), &'static str> {
        let Division { along_depth, chunk, .. } = division;
        let (splits, factors) = (self.size().splits(chunk), self.factors);
        let (epilogue, written) = self.epilogue(splits);
        let args = Args {
            parts: self.size().parts(division)?,
            factors: from_fn(|side| Factor {
                source: factors[side].transposed_if(!along_depth[side]).view(0),
                along_depth: along_depth[side],
            }),
            is_turned: self.output.is_column_major(),
            epilogue,
        };
        Ok((args, Places { factors: factors.map(|matrix| matrix.operand), written }))
    }

    /// The launch that adds up the parts in the workspace.
    pub fn sum<I: Index>(
        &self,
        instance: &'static Instance,
        tiling: &gemm_sum::Tiling,
        splits: i64,
    ) -> Result<Launch, &'static str> {
        let part = self.written(splits);
        let ([lines, positions], [down, across]) = (part.lengths, tiling.block().tile);
        let [outer, middle, inner] = self.batch;
        let tiles = Tiles::new([outer, middle, inner, lines, positions], [1, 1, 1, down, across]);
        let member = Strided::new([splits, lines, positions], [lines * positions, positions, 1]);
        let (epilogue, written) = self.epilogue(1);
        let args = gemm_sum::Args::<(), I> {
            tiles: tiles.ok_or(TOO_MANY_BLOCKS)?,
            parts: View::new(0, Batched { strides: part.batch_bytes(0), member }),
            epilogue,
        };
        Ok(Launch::new(instance, args.tiles.grid, args, move |args, binding| {
            args.parts.bind(binding.operands[WORKSPACE].address);
            bind_epilogue(&mut args.epilogue, written, binding);
        }))
    }

    /// `[line, position]` of the output, or of the first of the packed parts in the workspace.
    pub fn written(&self, splits: i64) -> Matrix {
        let output = self.output.transposed_if(self.output.is_column_major());
        if splits == 1 {
            return output;
        }
        let ([lines, positions], [_, middle, inner]) = (output.lengths, self.batch);
        Matrix {
            operand: WORKSPACE,
            batch_strides: [middle * inner, inner, 1].map(|n| n * splits * lines * positions),
            strides: [positions, 1],
            alignment: WIDEST_ACCESS,
            element_bytes: self.size().sum_bytes(),
            ..output
        }
    }

    /// An epilogue, and the places in a binding of its views: the output, the addends, and then the
    /// last again. Parts go to the workspace without addends.
    fn epilogue<I: Index>(&self, splits: i64) -> (Epilogue<(), Strided<I, 2>>, [usize; 3]) {
        let addends = self.addends.iter().flatten().filter(|_| splits == 1);
        let turned = addends.map(|addend| addend.transposed_if(self.output.is_column_major()));
        let given: Vec<_> = [self.written(splits)].into_iter().chain(turned).collect();
        let matrices: [_; 3] = from_fn(|nth| given[nth.min(given.len() - 1)]);
        let split_stride = if splits > 1 { self.rows()[0] * self.rows()[1] } else { 0 };
        let epilogue = Epilogue {
            scaling: Scaling::NONE,
            addends: given.len() as u32 - 1,
            is_wide: matrices[0].element_bytes > self.dtype.bytes(),
            has_vectors: matrices
                .iter()
                .all(|one| one.vectorises(WIDEST_ACCESS / one.element_bytes)),
            views: matrices.map(|matrix| matrix.view(split_stride)),
        };
        (epilogue, matrices.map(|matrix| matrix.operand))
    }
}

impl Matrix {
    fn view<M, I: Index>(&self, split_stride: i64) -> View<(), M, Batched<Strided<I, 2>>> {
        let member = Strided::new(self.lengths, self.strides);
        View::new(0, Batched { strides: self.batch_bytes(split_stride), member })
    }

    fn batch_bytes(&self, split_stride: i64) -> [i64; 4] {
        let [outer, middle, inner] = self.batch_strides;
        [outer, middle, inner, split_stride].map(|stride| stride * self.element_bytes as i64)
    }
}
