//! The GEMM kernels that load by TMA, each with the schedules that it allows.

use std::iter::successors;

use tilekit_kernels::grid::gemm_swapped::{self, ROW_STEP};
use tilekit_kernels::grid::{gemm_gated, gemm_tma, gemm_warp};
use tilekit_kernels::layout::KTile;
use tilekit_kernels::pipeline::swizzle_atom::ATOM_SIZE;

use super::Gemm;
use super::cost::{Addends, CostTerms};
use super::cost_tma::{Form, TmaCost};
use super::kernels::{GemmKernel, Loader, Schedules};
use super::problem::GemmProblem;
use super::product::Product;
use super::size::Schedule;
use crate::base::DType;
use crate::ops::cost::tiles;
use crate::ops::epilogue::EpilogueScalars;
use crate::plan::search::require;
use crate::plan::{Candidate, Context, Implements, Index, Refusal};

impl<const RESIDENT: usize> GemmKernel for gemm_tma::Instance<(), (), (), RESIDENT> {
    type Tiling = gemm_tma::Tiling;
    type Cost = TmaCost;
    const LOADER: Loader = Loader::Tma;

    fn stores_by_tma(_: DType) -> bool {
        true
    }

    fn check_operand(tiling: &Self::Tiling, product: &Product, ab: usize) -> Result<(), Refusal> {
        let is_k_major = product.check_wgmma(tiling.tile, ab)?;
        require(is_k_major || tiling.tile[ab] % ATOM_SIZE == 0, "its tile needs B to be K-major")
    }

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        _: &Context,
    ) -> Result<impl Schedules<TmaCost>, Refusal> {
        let form = Form { block: tiling.block(RESIDENT), is_swapped: false };
        Ok(clustered(product.tma_schedule(tiling.tile), TmaCost::new(product, form)))
    }
}

impl GemmKernel for gemm_swapped::Instance {
    type Tiling = gemm_swapped::Tiling;
    type Cost = TmaCost;
    const LOADER: Loader = Loader::Tma;

    fn stores_by_tma(dtype: DType) -> bool {
        dtype.bytes() == 2
    }

    fn check_operand(tiling: &Self::Tiling, product: &Product, ab: usize) -> Result<(), Refusal> {
        require(product.check_wgmma(tiling.tile, ab)? || ab == 1, "it needs A to be K-major")
    }

    /// With each height that divides the output's rows evenly into some number of tiles.
    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules<TmaCost>, Refusal> {
        let rows = product.rows()[0];
        let even = move |most: usize| {
            (tiles(rows, tiles(rows, most) as usize) as usize).next_multiple_of(ROW_STEP)
        };
        // Once there are two waves of tiles, those of under half the height only load more.
        let across = product.size().members() * tiles(product.rows()[1], tiling.tile[1]);
        let enough = 2 * context.card.multiprocessors as i64;
        let least = move |last: usize| {
            if across * tiles(rows, last) > enough { tiling.tile[0] / 2 } else { ROW_STEP }
        };
        let next = move |&last: &usize| (last > least(last)).then(|| even(last - ROW_STEP));
        let cost = TmaCost::new(product, Form { block: tiling.block(false), is_swapped: true });
        let tallest = Schedule { has_any_rows: true, ..product.tma_schedule(tiling.tile) };
        Ok(successors(Some(even(tiling.tile[0])), next).flat_map(move |height| {
            clustered(
                Schedule { tile: [height, tallest.tile[1], tallest.tile[2]], ..tallest },
                cost,
            )
        }))
    }
}

// SAFETY: the views are those of the two products, which `gemm_swapped` takes, and which differ only in
// where B is.
unsafe impl Implements<Gemm> for gemm_gated::Instance {
    type Tiling = gemm_gated::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &GemmProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        type Plain = gemm_swapped::Instance;
        let (gate, up) = (problem.product, problem.gated.ok_or("it is for the gated form")?);
        let [b, other] = [gate, up].map(|product| product.operands[1]);
        let are_alike = (gate.batch, gate.rows()) == (up.batch, up.rows())
            && (b.strides, b.batch_strides) == (other.strides, other.batch_strides);
        require(are_alike, "it needs both Bs to have the same strides")?;
        require(problem.splits < 2 && problem.reducer.is_none(), "it does not split K")?;
        Plain::check_output(&gate)?;
        for (product, ab) in [(&gate, 0), (&gate, 1), (&up, 1)] {
            Plain::check_operand(tiling, product, ab)?;
        }

        // It costs what one product with both Bs' columns would.
        let mut wide = gate;
        (wide.operands[1].lengths[0], wide.output.lengths[1]) =
            (2 * gate.rows()[1], 2 * gate.rows()[1]);
        let unsplit = GemmProblem { splits: 1, ..problem.clone() };
        let (time, mut schedule) = unsplit.best_schedule::<Plain>(&wide, tiling, 0, context)?;
        schedule.tile[1] /= 2;
        let launch =
            gate.persistent_launch::<I>(schedule, (&[gate.operands[0], b, other], None), context)?;
        Ok(Candidate::new(time, [launch]))
    }
}

impl GemmKernel for gemm_warp::Instance {
    type Tiling = gemm_warp::Tiling;
    type Cost = CostTerms;
    const LOADER: Loader = Loader::Tma;

    fn check_operand(tiling: &Self::Tiling, product: &Product, ab: usize) -> Result<(), Refusal> {
        product.check_tma([gemm_warp::ROWS, tiling.columns], ab).map(drop)
    }

    fn schedules(
        tiling: &Self::Tiling,
        product: &Product,
        context: &Context,
    ) -> Result<impl Schedules, Refusal> {
        let schedule = product.tma_schedule([gemm_warp::ROWS, tiling.columns]);
        let terms = CostTerms::warp(schedule.tile, context);
        Ok([(schedule, terms.adding(Addends::of(product), schedule.tile))])
    }
}

impl Product {
    fn tma_schedule(&self, [rows, columns]: [usize; 2]) -> Schedule {
        self.schedule([rows, columns, KTile::ROW_BYTES / self.dtype.bytes()])
    }

    /// Whether an operand is K-major, if TMA can load it.
    fn check_tma(&self, tile: [usize; 2], ab: usize) -> Result<bool, Refusal> {
        let schedule = self.tma_schedule(tile);
        let map = self.operands[ab].k_tile_map(self.batch, tile[ab], schedule.k_major[ab], 1);
        map.map(|_| schedule.k_major[ab])
            .ok_or("TMA needs contiguous rows, aligned to 16 bytes and in rising order")
    }

    /// The same, if `wgmma` can read it too.
    fn check_wgmma(&self, tile: [usize; 2], ab: usize) -> Result<bool, Refusal> {
        let is_k_major = self.check_tma(tile, ab)?;
        require(self.dtype.bytes() == 2 || is_k_major, "in tf32 it needs A and B both K-major")?;
        Ok(is_k_major)
    }
}

/// The schedule of a block, with each shape of its cluster.
fn clustered(alone: Schedule, cost: TmaCost) -> impl Iterator<Item = (Schedule, TmaCost)> {
    let blocks = cost.form.block.cluster;
    (0..=blocks.ilog2())
        .map(move |log2| (Schedule { cluster: [1 << log2, blocks >> log2], ..alone }, cost))
}
