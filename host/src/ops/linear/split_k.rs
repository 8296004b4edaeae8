//! Split-K for a linear layer. The partial sums go in the workspace, and GEMM's kernel adds them up.

use tilekit_kernels::grid::index_list::Report;
use tilekit_kernels::grid::linear_args::LinearArgs;
use tilekit_kernels::grid::row_groups::RowGroups;
use tilekit_kernels::layout::{Divisor, Strided};
use tilekit_kernels::view::View;

use super::arguments::strided;
use super::*;
use crate::ops::epilogue::{Placement, Targets};
use crate::ops::gemm::size::GemmSize;
use crate::ops::gemm::split_k::Reduction;
use crate::ops::quantised::Repacking;
use crate::ops::tables::index_table;
use crate::plan::search::{INDEX_32_LIMIT, TOO_MANY_BLOCKS, require};
use crate::plan::{Candidate, Context, Index, Launch, Refusal};

/// The most splits that a plan tries.
const MOST_SPLITS: usize = 16;

/// A problem's work tiles.
pub struct SplitK<'a> {
    problem: &'a LinearProblem,
    repacking: Repacking,
    /// The tokens, the rows of the weights, and the K of a stage.
    tile: [usize; 3],
    splits: usize,
    cost: f64,
}

impl<'a> SplitK<'a> {
    /// With the number of splits that has the least `cost`.
    pub fn cheapest(
        problem: &'a LinearProblem,
        repacking: Repacking,
        tile: [usize; 3],
        cost: impl Fn(usize) -> f64,
        context: &Context,
    ) -> Result<Self, Refusal> {
        let ([m, n, k], asked, tile_k) = (problem.size, problem.splits, tile[2]);
        let can_split = problem.sizes.is_none()
            && problem.y.desc.dtype() != DType::I32
            && problem.has_small_output();
        let most = match can_split {
            true => k.div_ceil(tile_k).min(Stream::WORKSPACE_BYTES / 4 / (m * n)).max(1),
            false => 1,
        };
        let all =
            if asked > 0 { asked.min(most)..=asked.min(most) } else { 1..=most.min(MOST_SPLITS) };
        // No split is empty.
        let all = all.map(|splits| k.div_ceil(k.div_ceil(tile_k * splits).max(1) * tile_k).max(1));
        let costs = all.map(|splits| (cost(splits) + repacking.cost, splits));
        let (cost, splits) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a choice");
        context.within(cost)?;
        Ok(Self { problem, repacking, tile, splits, cost })
    }

    /// Whether the product writes the output itself.
    pub fn is_whole(&self) -> bool {
        self.splits == 1
    }

    /// The product's arguments, the most work tiles that it may have, and the operands of its epilogue.
    pub fn arguments<I: Index>(&self) -> Result<(LinearArgs<(), I>, usize, Targets), Refusal> {
        let (problem, [m, n, _]) = (self.problem, self.problem.size.map(|length| length as i64));
        let each = || (self.partials(), [0, 0, 0, m * n], Strided::new([m, n], [n, 1]));
        let (epilogue, targets) = match self.is_whole() {
            true => problem.finish(),
            false => epilogue::arguments(problem.half, each(), [None; 2], n % 4 == 0),
        };
        let ([m, n, k], [height, width, tile_k], splits) = (problem.size, self.tile, self.splits);
        let columns = n.div_ceil(width) * splits;
        // With groups there is one more, so that every size is checked.
        let count = match problem.sizes {
            Some(_) => {
                (m / height + problem.groups).min(m).saturating_mul(columns).saturating_add(1)
            }
            None => m.div_ceil(height).saturating_mul(columns),
        };
        require(count.max(columns) <= INDEX_32_LIMIT as usize, TOO_MANY_BLOCKS)?;
        let scales = |ab: usize| {
            problem.scales.as_ref().map_or(Strided::new([0; 3], [0; 3]), |both| strided(&both[ab]))
        };
        let args = LinearArgs {
            groups: RowGroups {
                sizes: index_table(problem.sizes.as_ref().map(|sizes| &sizes.desc), 1),
                count: problem.groups as u32,
                rows: m as u32,
                columns: Divisor::new(columns as i64),
                report: Report::default(),
            },
            columns: Divisor::new(n.div_ceil(width) as i64),
            k: k as i32,
            split_length: (k.div_ceil(tile_k * splits) * tile_k) as i32,
            scales: [0, 1].map(|ab| View::new(0, scales(ab))),
            scale_kind: problem.scale_kind,
            is_integer: problem.y.desc.dtype() == DType::I32,
            epilogue,
        };
        Ok((args, count, targets))
    }

    /// The `product`'s launch, between the copies and the reduction.
    pub fn candidate(
        &self,
        product: Launch<EpilogueScalars>,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let (problem, [m, n, k]) = (self.problem, self.problem.size.map(|length| length as i64));
        let product = product.narrow(true).workspace(self.repacking.bytes);
        let product =
            if problem.sizes.is_some() { product.reporting(Linear::NAME) } else { product };
        let mut launches = self.repacking.launches(context)?;
        // With no groups at all, nothing is written.
        launches.extend((problem.groups > 0).then_some(product));
        if !self.is_whole() {
            let all = Strided::new([self.splits as i64, m, n], [m * n, n, 1]);
            let partials = self.partials().view([0; 4], all);
            let reduction = Reduction { batch: [1; 3], partials, epilogue: problem.finish() };
            let size = GemmSize { dtype: problem.half, batch: [1; 3], rows: [m, n], k, read: 0.0 };
            let bytes = self.repacking.bytes + 4 * self.splits * (m * n) as usize;
            launches.push(reduction.launch(&size, None, context)?.workspace(bytes));
        }
        Ok(Candidate::new(self.cost, launches))
    }

    fn partials(&self) -> Placement {
        Placement::in_workspace(self.repacking.bytes, 4)
    }
}
