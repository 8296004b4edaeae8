//! A validated GEMM, and the search for an instance's best schedule.

use super::cost::{self, CostTerms};
use super::product::Product;
use super::size::{MOST_SPLITS, Schedule};
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::precision::{Precision, tolerance_of_sum};
use crate::plan::search::cheapest;
use crate::plan::{Candidate, Card, Context, Launch, Problem, Refusal, Tolerance};
use crate::runtime::Instance;

pub(super) const NO_SPLIT: Refusal =
    "it reduces a split-K, for which K or the workspace is too small";

/// A product, and what its plan may use.
#[derive(Clone, Copy)]
pub struct GemmProblem {
    pub(super) product: Product,
    pub(super) precision: Precision,
    pub(super) workspace_bytes: usize,
    /// As many as the options ask for, or 0.
    pub(super) splits: usize,
    /// Whether the options limit the instances. Only then can they mean a reduction's.
    pub(crate) has_tiling: bool,
    /// The instance that must reduce a split-K, if they do.
    pub(super) reducer: Option<&'static Instance>,
}

impl Problem for GemmProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.product.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.product.fits_32_bits()
    }

    fn tolerance(&self, instance: &Instance, card: &Card) -> Tolerance {
        tolerance_of_sum(self.product.dtype, instance, card)
    }
}

/// The schedules that an instance allows, with K not yet split.
pub(super) type Schedules = Result<arrayvec::ArrayVec<(Schedule, CostTerms), 3>, Refusal>;

impl GemmProblem {
    pub(crate) fn new(product: Product, precision: Precision, workspace_bytes: usize) -> Self {
        Self { product, precision, workspace_bytes, splits: 0, has_tiling: false, reducer: None }
    }

    /// The cheapest of an instance's `schedules`, for A times B or for the transposed product.
    pub(super) fn candidate(
        &self,
        context: &Context,
        can_split: bool,
        schedules: impl Fn(&Product) -> Schedules,
        launch: impl Fn(&Product, Schedule) -> Result<Launch<EpilogueScalars>, Refusal>,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        self.precision.admits(context.instance)?;
        let candidate = |product: Product| {
            let size = product.size();
            let priced = schedules(&product)?.into_iter().filter_map(|(schedule, terms)| {
                let lengths = self.split_lengths(schedule.tile[2], can_split);
                cost::best_split(&size, (schedule, &terms), lengths, &context.card, context.limit)
            });
            let (cost, schedule) = priced.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or(NO_SPLIT)?;
            if context.is_estimate {
                return Ok(Candidate::new(cost, []));
            }
            let splits = size.splits(schedule.split_length);
            let first = launch(&product, schedule)?.workspace(size.workspace_bytes(splits));
            let reduce = || product.reduction(splits).launch(&size, self.reducer, context);
            let second = (splits > 1).then(reduce).transpose()?;
            Ok(Candidate::new(cost, [first].into_iter().chain(second)))
        };
        let orders = [self.product, self.product.swapped()];
        cheapest(orders.map(candidate), |one| one.cost)
    }

    /// The lengths that a split may have.
    fn split_lengths(&self, k_tile: usize, can_split: bool) -> impl Iterator<Item = i64> {
        let size = self.product.size();
        let most = if can_split { size.most_splits(k_tile, self.workspace_bytes) } else { 1 };
        let least = if self.reducer.is_some() { 2 } else { 1 };
        let splits = match self.splits.min(most as usize) as i64 {
            0 => least..=most.min(MOST_SPLITS),
            asked => asked.max(least)..=asked,
        };
        size.split_lengths(k_tile, splits)
    }
}
