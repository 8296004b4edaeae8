//! The arguments of the GEMM kernels.

use std::array::from_fn;

use tilekit_kernels::block::product::Factor;
use tilekit_kernels::grid::product::{Args, Parts};
use tilekit_kernels::grid::{Tiles, gemm_sum};
use tilekit_kernels::layout::{Batched, Index, Strided};
use tilekit_kernels::thread::{Epilogue, Scaling};
use tilekit_kernels::view::View;

use super::plan::{FIRST_ADDEND, WORKSPACE};
use super::product::{Matrix, Product};
use crate::Instance;
use crate::backend::{Binding, Launch};
use crate::ops::choose::{NARROW_LIMIT, TOO_MANY_BLOCKS, require};
use crate::ops::tiles;

/// The most tiles of rows in a group. About as many rows as columns then run together.
const GROUP: usize = 12;

/// How a kernel takes a product.
#[derive(Clone, Copy)]
pub struct Division {
    /// The rows of each factor that a block takes, and the depth that it reads at a time.
    pub tile: [usize; 3],
    /// Whether it reads each factor as `[row, depth]`.
    pub along_depth: [bool; 2],
    /// The depth of each split, in whole slabs.
    pub chunk: i64,
}

impl Product {
    pub fn splits(&self, chunk: i64) -> i64 {
        tiles(self.depth(), chunk as usize).max(1)
    }

    /// The launch that multiplies. If the depth is split, it writes its parts to the workspace.
    pub fn multiply<I: Index>(
        &self,
        instance: &'static Instance,
        division: Division,
    ) -> Result<Launch, &'static str> {
        let Division { along_depth, chunk, .. } = division;
        let (splits, factors) = (self.splits(chunk), self.factors);
        let parts = self.parts::<I>(division)?;
        let args = Args::<(), I> {
            parts,
            factors: from_fn(|side| Factor {
                source: factors[side].transposed_if(!along_depth[side]).view(0),
                along_depth: along_depth[side],
            }),
            is_turned: self.output.is_column_major(),
            epilogue: self.epilogue(splits),
        };
        let (output, has_terms) = (self.written(splits).operand, self.depth() > 0);
        let launch = Launch::new(instance, parts.tiles.grid, args, move |args, binding| {
            for (factor, matrix) in args.factors.iter_mut().zip(factors) {
                factor.source.bind(binding.operands[matrix.operand].address);
            }
            bind(&mut args.epilogue, output, binding);
            // With nothing to add up, neither the factors nor alpha may reach the result.
            if binding.scaling.alpha == 0.0 || !has_terms {
                (args.parts.depth, args.parts.chunk) = (I::ZERO, I::ZERO);
                args.epilogue.scaling.alpha = 0.0;
            }
        });
        Ok(Launch { workspace_bytes: self.workspace_bytes(splits), ..launch })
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
        let args = gemm_sum::Args::<(), I> {
            tiles: tiles.ok_or(TOO_MANY_BLOCKS)?,
            parts: View::new(0, Batched { strides: part.batch_bytes(0), member }),
            epilogue: self.epilogue(1),
        };
        let output = self.output.operand;
        Ok(Launch::new(instance, args.tiles.grid, args, move |args, binding| {
            args.parts.bind(binding.operands[WORKSPACE].address);
            bind(&mut args.epilogue, output, binding);
        }))
    }

    pub fn workspace_bytes(&self, splits: i64) -> usize {
        if splits > 1 { (splits * self.len()) as usize * self.sum_bytes() } else { 0 }
    }

    fn parts<I: Index>(
        &self,
        Division { tile, chunk, .. }: Division,
    ) -> Result<Parts<I>, &'static str> {
        let ([outer, middle, inner], [rows, columns]) = (self.batch, self.rows());
        let (down, across) = (tiles(rows, tile[0]), tiles(columns, tile[1]));
        let groups = if across > 1 { tiles(down, GROUP) } else { 1 };
        let group = tiles(down, groups as usize);
        let counts = [outer, middle, inner, self.splits(chunk), groups, across, group];
        let blocks: f64 = counts.iter().map(|&count| count as f64).product();
        require(I::BITS == 64 || blocks <= NARROW_LIMIT as f64, "it needs 64-bit offsets")?;
        Ok(Parts {
            tiles: Tiles::new(counts, [1; 7]).ok_or(TOO_MANY_BLOCKS)?,
            group: I::of(group),
            rows: I::of(rows),
            depth: I::of(self.depth()),
            chunk: I::of(chunk),
        })
    }

    /// `[line, position]` of the output, or of the first of the packed parts in the workspace.
    fn written(&self, splits: i64) -> Matrix {
        let output = self.output.transposed_if(self.output.is_column_major());
        if splits == 1 {
            return output;
        }
        let ([lines, positions], [_, middle, inner]) = (output.lengths, self.batch);
        Matrix {
            operand: WORKSPACE,
            batch_strides: [middle * inner, inner, 1].map(|n| n * splits * lines * positions),
            strides: [positions, 1],
            element_bytes: self.sum_bytes(),
            ..output
        }
    }

    fn epilogue<I: Index>(&self, splits: i64) -> Epilogue<(), Strided<I, 2>> {
        let (output, is_turned) = (self.written(splits), self.output.is_column_major());
        let addends = self.addends.map(|addend| addend.filter(|_| splits == 1));
        Epilogue {
            output: output.view(if splits > 1 { self.rows()[0] * self.rows()[1] } else { 0 }),
            addends: addends
                .map(|addend| addend.map_or(output, |a| a.transposed_if(is_turned)).view(0)),
            scaling: Scaling::NONE,
            adds: addends.map(|addend| addend.is_some()),
            is_wide: output.element_bytes > self.dtype.bytes(),
        }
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

/// Binds an epilogue that writes operand `output`. Parts go to the workspace as they are.
fn bind<D: Copy>(epilogue: &mut Epilogue<(), D>, output: usize, binding: &Binding) {
    epilogue.output.bind(binding.operands[output].address);
    if output != WORKSPACE {
        epilogue.scaling = binding.scaling;
        for (addend, operand) in epilogue.addends.iter_mut().zip(&binding.operands[FIRST_ADDEND..])
        {
            addend.bind(operand.address);
        }
    }
}
