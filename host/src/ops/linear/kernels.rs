//! What each kernel of a linear layer asks of a problem, and its launch.

use std::mem::offset_of;

use tilekit_kernels::arch::{TensorMap, WIDEST_ACCESS};
use tilekit_kernels::grid::Grid;
use tilekit_kernels::grid::linear_args::Encoding;
use tilekit_kernels::layout::{I32, I64, KTile};
use tilekit_kernels::pipeline::SUBTILE_ROWS;

use super::arguments::bind;
use super::split_k::SplitK;
use super::*;
use crate::ops::gemm::persistent::{clusters, no_unfolding};
use crate::ops::quantised::{Located, Repacking};
use crate::ops::tables::byte_strides;
use crate::plan::fields::structures;
use crate::plan::search::{TOO_LARGE, TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Implements, Index, Refusal};

structures! {
    [] Encoding { dtype, format, bytes_of_256 }
    [] linear_blocks::Args<()> { map, blocks, w, layer }
    [] linear_mma::Args<()> { grid, x, is_wide, w, row_bytes, encoding, layer }
    [] linear_tma::Args<()> { maps, has_output_map, unfolding, clusters, divided, layer }
}

const UNREACHABLE: Refusal = "TMA cannot reach an operand";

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
        let ([.., k], dtype, card) = (problem.size, problem.w.desc.dtype(), &context.card);
        require(problem.x.desc.dtype() == dtype, "its operands are of one type")?;
        require(problem.has_small_output(), TOO_LARGE)?;
        let mut repacking = Repacking::default();
        let mut reachable = |it: &Located| match tensor_map(it, 1) {
            Some(_) => Ok(it.clone()),
            None => repacking.copy(it, dtype, k.next_multiple_of(WIDEST_ACCESS), card),
        };
        let operands = [reachable(&problem.x)?, reachable(&problem.w)?];

        let cost =
            |cluster, splits| problem.on_tma(dtype.bytes(), tiling.tile, cluster, splits, card);
        let shapes = [[tiling.cluster, 1], [1, tiling.cluster]];
        let divided = usize::from(cost(shapes[1], 1) < cost(shapes[0], 1));
        let (cluster, tile_k) = (shapes[divided], KTile::ROW_BYTES / dtype.bytes());
        let tile = [tiling.tile[0] * cluster[0], tiling.tile[1] * cluster[1], tile_k];
        let split =
            SplitK::cheapest(problem, repacking, tile, |splits| cost(cluster, splits), context)?;

        let map = |ab: usize| {
            tensor_map(&operands[ab], tiling.tile[ab] / cluster[1 - ab]).ok_or(UNREACHABLE)
        };
        let stored = tensor_map(&problem.y, SUBTILE_ROWS)
            .filter(|_| problem.y.has_vectors() && split.is_whole());
        let (layer, tiles, targets) = split.arguments::<I32>()?;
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
        split.candidate(launch, context)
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
                w.row_bytes(),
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
}

// SAFETY: the activations are whole, aligned vectors. So are the weights, or else they are aligned blocks that start at a vector.
unsafe impl Implements<Linear> for linear_mma::Instance {
    type Tiling = linear_mma::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &LinearProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let mut repacking = Repacking::default();
        let [x, w] = problem.in_vectors(&mut repacking, context)?;
        let is_general = context.instance.types()[1] == "any";
        let cost = |splits| problem.on_mma(tiling, is_general, splits, &context.card);
        let split = SplitK::cheapest(problem, repacking, tiling.tile, cost, context)?;

        let (layer, blocks, targets) = split.arguments::<I64>()?;
        let format = problem.format.unwrap_or(BlockFormat::Q8_0);
        let args = linear_mma::Args {
            grid: Grid::new(blocks as u64).ok_or(TOO_MANY_BLOCKS)?,
            x: x.rows(),
            is_wide: x.desc.dtype() == DType::F32,
            w: w.rows(),
            row_bytes: w.row_bytes() as i32,
            encoding: Encoding {
                dtype: w.desc.dtype(),
                format,
                bytes_of_256: (256 / format.weights() * format.bytes()) as u32,
            },
            layer,
        };
        let addresses = [&x, &w].map(Located::address);
        let launch = context.launch_listed(args.grid, args, move |args, binding| {
            bind(&mut args.layer, targets, binding);
            [args.x.address, args.w.address] = addresses.map(|address| address(binding));
        });
        split.candidate(launch, context)
    }
}

// SAFETY: the map reaches only the activations or their copy. The weights start and end at whole vectors, and have no gaps
// within one.
unsafe impl Implements<Linear> for linear_blocks::Instance {
    type Tiling = linear_blocks::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &LinearProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let (LinearProblem { x, w, size: [.., k], .. }, card) = (problem, &context.card);
        require(k.is_multiple_of(linear_blocks::TILE_K), "K is not a multiple of 256")?;
        require(problem.has_small_output(), TOO_LARGE)?;
        let is_packed = w.has_rows(2)
            && w.desc.span() == (0..w.desc.len() as i64)
            && (w.desc.alignment() | w.desc.len()).is_multiple_of(WIDEST_ACCESS);
        let mut repacking = Repacking::default();
        let w = match w.has_vectors() || is_packed {
            true => w.clone(),
            false => {
                repacking.copy(w, DType::U8, w.row_bytes().next_multiple_of(WIDEST_ACCESS), card)?
            }
        };
        let x = match tensor_map(x, 1) {
            Some(_) if x.desc.dtype() == problem.half => x.clone(),
            _ => repacking.copy(x, problem.half, *k, card)?,
        };
        let tile = [tiling.tokens, linear_blocks::ROWS, linear_blocks::TILE_K];
        let cost = |splits| problem.on_blocks(tiling.tokens, splits, card);
        let split = SplitK::cheapest(problem, repacking, tile, cost, context)?;

        let (layer, tiles, targets) = split.arguments::<I32>()?;
        let args = linear_blocks::Args {
            map: tensor_map(&x, tiling.tokens).ok_or(UNREACHABLE)?,
            blocks: clusters(card, 1).min(card.most_blocks).min(tiles) as u32,
            w: w.rows(),
            layer,
        };
        let (addresses, grid) =
            ([&x, &w].map(Located::address), Grid { width: args.blocks, height: 1 });
        let mut launch = context.launch_listed(grid, args, move |args, binding| {
            bind(&mut args.layer, targets, binding);
            [args.map.address, args.w.address] = addresses.map(|address| address(binding));
        });
        launch.dispatch.maps = [offset_of!(linear_blocks::Args<()>, map)].into_iter().collect();
        split.candidate(launch, context)
    }
}
