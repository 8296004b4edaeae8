//! What each kernel of a linear layer asks of a problem, and its launch.

use std::mem::offset_of;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::Grid;
use tilekit_kernels::grid::linear_args::Encoding;
use tilekit_kernels::grid::linear_mma::RowsOf;
use tilekit_kernels::layout::{Divisor, I32, I64, Strided};
use tilekit_kernels::pipeline::SUBTILE_ROWS;

use super::arguments::bind;
use super::*;
use crate::ops::epilogue::Placement;
use crate::ops::gemm::persistent::{clusters, no_unfolding};
use crate::ops::gemm::size::GemmSize;
use crate::ops::gemm::split_k::Reduction;
use crate::ops::quantised::{Located, Repacking};
use crate::ops::tables::byte_strides;
use crate::plan::fields::structures;
use crate::plan::search::{TOO_LARGE, TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Implements, Index, Refusal};

structures! {
    [] Encoding { dtype, format, bytes_of_256 }
    [] RowsOf { address, stride, count }
    [] linear_mma::Args<()> { grid, x, is_wide, w, group_stride, row_bytes, encoding, columns, split_length, layer }
    [] linear_tma::Args<()> { maps, has_output_map, unfolding, clusters, divided, layer }
}

/// The most splits of K that a plan tries.
const MOST_SPLITS: usize = 16;

/// The map of a matrix or a stack of them, with no address, if TMA can reach it.
fn tensor_map(it: &Located, box_rows: usize) -> Option<TensorMap> {
    let ([group, row, _], shape) =
        (byte_strides(Some(&it.desc), 3), [&[1], it.desc.shape()].concat());
    let &[groups, rows, columns] = shape.last_chunk()?;
    let can_step = |length, stride| length == 1 || (1..1 << 40).contains(&stride);
    (it.has_rows(WIDEST_ACCESS)
        && !it.desc.is_empty()
        && can_step(groups, group)
        && can_step(rows, row))
    .then(|| TensorMap {
        lengths: [columns, rows, groups, 1, 1].map(|length| length as u64),
        strides: [row, group, 0, 0].map(|stride| stride.max(WIDEST_ACCESS as i64) as u64),
        box_rows: box_rows as u32,
        element_bytes: it.desc.dtype().bytes() as u32,
        ..TensorMap::default()
    })
}

// SAFETY: the maps reach only the operands' own elements, or their copies.
unsafe impl Implements<Linear> for linear_tma::Instance {
    type Tiling = linear_tma::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &LinearProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let ([_, n, k], dtype, card) = (problem.size, problem.w.desc.dtype(), &context.card);
        require(problem.x.desc.dtype() == dtype, "its operands are of one type")?;
        require(problem.splits <= 1, "it does not split K")?;
        require(problem.has_small_output(), TOO_LARGE)?;
        let mut repacking = Repacking::default();
        let mut reachable = |it: &Located| match tensor_map(it, 1) {
            Some(_) => Ok(it.clone()),
            None => repacking.copy(it, dtype, k.next_multiple_of(WIDEST_ACCESS), card),
        };
        let operands = [reachable(&problem.x)?, reachable(&problem.w)?];

        let cost =
            |&cluster: &[usize; 2]| problem.on_tma(dtype.bytes(), tiling.tile, cluster, card);
        let shapes = [[tiling.cluster, 1], [1, tiling.cluster]];
        let divided = usize::from(cost(&shapes[1]) < cost(&shapes[0]));
        let (cluster, cost) = (shapes[divided], cost(&shapes[divided]) + repacking.cost);
        context.within(cost)?;

        let map = |ab: usize| {
            tensor_map(&operands[ab], tiling.tile[ab] / cluster[1 - ab])
                .ok_or("TMA cannot reach an operand")
        };
        let stored = tensor_map(&problem.y, SUBTILE_ROWS).filter(|_| problem.y.has_vectors());
        let (epilogue, targets) = problem.finish::<I32>();
        let (layer, tiles) = problem.arguments(
            epilogue,
            [tiling.tile[0] * cluster[0], n.div_ceil(tiling.tile[1] * cluster[1])],
        )?;
        let count = clusters(card, tiling.cluster)
            .min((card.most_blocks / tiling.cluster).max(1))
            .min(tiles);
        let args = linear_tma::Args {
            maps: [map(X)?, map(W)?, stored.unwrap_or_default()],
            has_output_map: stored.is_some(),
            unfolding: no_unfolding(),
            clusters: count as u32,
            divided: divided as u32,
            layer,
        };
        let addresses = [&operands[X], &operands[W], &problem.y].map(Located::address);
        let grid = Grid { width: (count * tiling.cluster) as u32, height: 1 };
        let mut launch = context.launch_listed(grid, args, move |args, binding| {
            bind(&mut args.layer, targets, binding);
            args.maps
                .iter_mut()
                .zip(addresses)
                .for_each(|(map, address)| map.address = address(binding));
        });
        let offset = |nth| offset_of!(linear_tma::Args<()>, maps) + nth * size_of::<TensorMap>();
        launch.dispatch.maps = (0..2 + usize::from(stored.is_some())).map(offset).collect();
        Ok(Candidate::new(cost, problem.launches(&repacking, launch, context)?))
    }
}

impl LinearProblem {
    /// `x` and `w` as `linear_mma` loads them.
    fn in_vectors(
        &self,
        repacking: &mut Repacking,
        context: &Context,
    ) -> Result<[Located; 2], Refusal> {
        let (Self { x, w, size: [.., k], .. }, card) = (self, &context.card);
        let (has_weights, columns) = match self.format {
            Some(format) => (
                w.has_rows(format.alignment()) && w.desc.alignment() >= WIDEST_ACCESS,
                w.desc.shape()[w.desc.shape().len() - 1],
            ),
            None => (w.has_vectors(), k.next_multiple_of(WIDEST_ACCESS)),
        };
        let has_activations = x.has_vectors() && x.desc.dtype().bytes() > 1;
        Ok([
            if has_activations {
                x.clone()
            } else {
                repacking.copy(x, self.half, k.next_multiple_of(8), card)?
            },
            if has_weights {
                w.clone()
            } else {
                repacking.copy(w, w.desc.dtype(), columns, card)?
            },
        ])
    }

    /// The splits of K to choose from, for stages of that `depth`.
    fn split_choices(&self, depth: usize) -> impl Iterator<Item = usize> {
        let ([m, n, k], asked) = (self.size, self.splits);
        let can_split =
            self.sizes.is_none() && self.y.desc.dtype() != DType::I32 && self.has_small_output();
        let most = if can_split {
            k.div_ceil(depth).min(Stream::WORKSPACE_BYTES / 4 / (m * n)).max(1)
        } else {
            1
        };
        let all =
            if asked > 0 { asked.min(most)..=asked.min(most) } else { 1..=most.min(MOST_SPLITS) };
        // No split is empty.
        all.map(move |splits| k.div_ceil(k.div_ceil(depth * splits).max(1) * depth).max(1))
    }
}

// SAFETY: the activations are whole, aligned vectors. So are the weights, or else they are aligned blocks that start at a vector.
unsafe impl Implements<Linear> for linear_mma::Instance {
    type Tiling = linear_mma::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &LinearProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let ([m, n, k], [tokens, rows, depth], mut repacking) =
            (problem.size, tiling.tile, Repacking::default());
        let [x, w] = problem.in_vectors(&mut repacking, context)?;
        let is_general = context.instance.types()[1] == "any";
        let costs = problem
            .split_choices(depth)
            .map(|splits| (problem.on_mma(tiling, is_general, splits, &context.card), splits));
        let (cost, splits) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a choice");
        let cost = cost + repacking.cost;
        context.within(cost)?;

        let (partials, [rows_of_y, columns_of_y]) =
            (Placement::in_workspace(repacking.bytes, 4), [m as i64, n as i64]);
        let (epilogue, targets) = match splits {
            1 => problem.finish::<I64>(),
            _ => {
                let each = Strided::new([rows_of_y, columns_of_y], [columns_of_y, 1]);
                epilogue::arguments(
                    problem.half,
                    (partials, [0, 0, 0, rows_of_y * columns_of_y], each),
                    [None; 2],
                    false,
                )
            }
        };
        let (layer, blocks) = problem.arguments(epilogue, [tokens, n.div_ceil(rows) * splits])?;
        let ([_, x_stride, _], [group_stride, w_stride, _]) =
            (byte_strides(Some(&x.desc), 3), byte_strides(Some(&w.desc), 3));
        let format = problem.format.unwrap_or(BlockFormat::Q8_0);
        let args = linear_mma::Args {
            grid: Grid::new(blocks as u64).ok_or(TOO_MANY_BLOCKS)?,
            x: RowsOf { address: 0, stride: x_stride, count: m as i32 },
            is_wide: x.desc.dtype() == DType::F32,
            w: RowsOf { address: 0, stride: w_stride, count: n as i32 },
            group_stride,
            row_bytes: (w.desc.shape()[w.desc.shape().len() - 1] * w.desc.dtype().bytes()) as i32,
            encoding: Encoding {
                dtype: w.desc.dtype(),
                format,
                bytes_of_256: (256 / format.weights() * format.bytes()) as u32,
            },
            columns: Divisor::new(n.div_ceil(rows) as i64),
            split_length: (k.div_ceil(depth * splits) * depth) as i32,
            layer,
        };
        let addresses = [&x, &w].map(Located::address);
        let launch = context.launch_listed(args.grid, args, move |args, binding| {
            bind(&mut args.layer, targets, binding);
            [args.x.address, args.w.address] = addresses.map(|address| address(binding));
        });
        let mut launches = problem.launches(&repacking, launch, context)?;
        if splits > 1 {
            let all = Strided::new(
                [splits as i64, rows_of_y, columns_of_y],
                [rows_of_y * columns_of_y, columns_of_y, 1],
            );
            let reduction = Reduction {
                batch: [1; 3],
                partials: partials.view([0; 4], all),
                epilogue: problem.finish(),
            };
            let size = GemmSize {
                dtype: problem.half,
                batch: [1; 3],
                rows: [rows_of_y, columns_of_y],
                k: k as i64,
                read: 0.0,
            };
            launches.push(
                reduction
                    .launch(&size, None, context)?
                    .workspace(repacking.bytes + 4 * splits * m * n),
            );
        }
        Ok(Candidate::new(cost, launches))
    }
}
