//! The arguments of the GEMM kernels.

use std::array::from_fn;

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::block::product::Factor;
use tilekit_kernels::grid::product::{Args, Parts};
use tilekit_kernels::grid::{Tiles, gemm_sum};
use tilekit_kernels::layout::{Batched, Divisor, Index, Strided};
use tilekit_kernels::thread::{Epilogue, Scaling};
use tilekit_kernels::view::View;

use super::plan::WORKSPACE;
use super::product::{Matrix, Product};
use crate::Instance;
use crate::backend::{Binding, Launch};
use crate::ops::choose::{NARROW_LIMIT, TOO_MANY_BLOCKS, require};
use crate::ops::tiles;

/// The most rows in a band. About as many rows as columns then run together.
const BAND_ROWS: usize = 2048;

/// What gives a product's arguments their tensors.
pub trait Bind<I>: Fn(&mut Args<(), I>, &Binding) + Send + Sync + 'static {}
impl<I, F: Fn(&mut Args<(), I>, &Binding) + Send + Sync + 'static> Bind<I> for F {}

/// How a kernel takes a product.
#[derive(Clone, Copy)]
pub struct Division {
    /// The rows of each factor that a block takes, and the depth that it reads at a time.
    pub tile: [usize; 3],
    /// Whether it reads each factor as `[row, depth]`.
    pub along_depth: [bool; 2],
    /// A cluster's blocks along each factor.
    pub cluster: [usize; 2],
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
        let (args, bind) = self.arguments::<I>(division)?;
        let launch = Launch::new(instance, args.parts.tiles.grid, args, bind);
        Ok(Launch { workspace_bytes: self.workspace_bytes(self.splits(division.chunk)), ..launch })
    }

    /// The arguments of that launch, and what binds them.
    pub fn arguments<I: Index>(
        &self,
        division: Division,
    ) -> Result<(Args<(), I>, impl Bind<I> + use<I>), &'static str> {
        let Division { along_depth, chunk, .. } = division;
        let (splits, factors) = (self.splits(chunk), self.factors);
        let (epilogue, written) = self.epilogue(splits);
        let args = Args {
            parts: self.parts(division)?,
            factors: from_fn(|side| Factor {
                source: factors[side].transposed_if(!along_depth[side]).view(0),
                along_depth: along_depth[side],
            }),
            is_turned: self.output.is_column_major(),
            epilogue,
        };
        let has_terms = self.depth() > 0;
        Ok((args, move |args: &mut Args<(), I>, binding: &Binding| {
            for (factor, matrix) in args.factors.iter_mut().zip(factors) {
                factor.source.bind(binding.operands[matrix.operand].address);
            }
            bind(&mut args.epilogue, written, binding);
            // With nothing to add up, neither the factors nor alpha may reach the result.
            if binding.scaling.alpha == 0.0 || !has_terms {
                (args.parts.depth, args.parts.chunk) = (I::ZERO, I::ZERO);
                args.epilogue.scaling.alpha = 0.0;
            }
        }))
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
            bind(&mut args.epilogue, written, binding);
        }))
    }

    pub fn workspace_bytes(&self, splits: i64) -> usize {
        if splits > 1 { (splits * self.len()) as usize * self.sum_bytes() } else { 0 }
    }

    fn parts<I: Index>(&self, division: Division) -> Result<Parts<I>, &'static str> {
        let ([outer, middle, inner], [down, across]) = (self.batch, self.tiles(&division));
        let counts = [outer, middle, inner, self.splits(division.chunk), down * across];
        let blocks: f64 = counts.iter().map(|&count| count as f64).product();
        require(I::BITS == 64 || blocks <= NARROW_LIMIT as f64, "it needs 64-bit offsets")?;
        let height = tiles(
            down,
            tiles(down, BAND_ROWS.div_ceil(division.tile[0] * division.cluster[0])) as usize,
        );
        let last_band = tiles(down, height as usize) - 1;
        Ok(Parts {
            tiles: Tiles::new(counts, [1; 5]).ok_or(TOO_MANY_BLOCKS)?,
            band: Divisor::new(height * across),
            heights: [height, down - last_band * height].map(Divisor::new),
            last_band: I::of(last_band),
            depth: I::of(self.depth()),
            chunk: I::of(division.chunk),
        })
    }

    /// The clusters' tiles along each factor.
    pub fn tiles(&self, division: &Division) -> [i64; 2] {
        from_fn(|side| tiles(self.rows()[side], division.tile[side] * division.cluster[side]))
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
            element_bytes: self.sum_bytes(),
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

/// Binds an epilogue to those `operands`. Parts go to the workspace as they are.
fn bind<D: Copy>(epilogue: &mut Epilogue<(), D>, operands: [usize; 3], binding: &Binding) {
    for (view, operand) in epilogue.views.iter_mut().zip(operands) {
        view.bind(binding.operands[operand].address);
    }
    if operands[0] != WORKSPACE {
        epilogue.scaling = binding.scaling;
    }
}
