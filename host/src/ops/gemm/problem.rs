//! A validated GEMM, and the search for an instance's best schedule.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tilekit_kernels::grid::gemm::persistent::Overlap;
use tilekit_kernels::instance::Template;

use super::cost::{Cheapest, CostModel};
use super::kernels::GemmKernel;
use super::persistent::Implicit;
use super::product::Product;
use super::repack::Repacking;
use super::size::{GemmSize, MOST_SPLITS, Schedule, Shape};
use super::split_k::reducers;
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::precision::{Precision, tolerance_of_sum};
use crate::plan::search::{cheapest, require};
use crate::plan::{Candidate, Card, Context, Index, Launch, Problem, Refusal, Tolerance};
use crate::runtime::Instance;

pub(super) const NO_SPLIT: Refusal =
    "it reduces a split-K, for which K or the workspace is too small";

/// A product, and what its plan may use.
#[derive(Clone)]
pub struct GemmProblem {
    pub(crate) product: Product,
    /// What its operands are, if it is an implicit GEMM. Only kernels that load by TMA are given one.
    pub(crate) implicit: Option<Arc<Implicit>>,
    /// How its launch stands to those around it.
    pub(crate) overlap: Overlap,
    /// The second product of the gated form.
    pub(super) gated: Option<Product>,
    pub(super) epilogue: Template,
    pub(super) precision: Precision,
    pub(super) workspace_bytes: usize,
    /// As many as the options ask for, or 0.
    pub(crate) splits: usize,
    /// The only tile and cluster shape to take, as [`Variant`](super::Variant)s ask.
    pub(crate) forced: Option<Shape>,
    /// Whether the options limit the instances. Only then can they mean a reduction's.
    pub(super) has_tiling: bool,
    /// The instance that must reduce a split-K, if they do.
    pub(super) reducer: Option<&'static Instance>,
}

impl Problem for GemmProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.product.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.products().all(Product::fits_32_bits)
    }

    fn epilogue(&self) -> Template {
        self.epilogue
    }

    fn tolerance(&self, instance: &Instance, card: &Card) -> Tolerance {
        tolerance_of_sum(self.product.dtype, instance, card)
    }
}

impl GemmProblem {
    pub(crate) fn new(product: Product, precision: Precision, workspace_bytes: usize) -> Self {
        let (gated, epilogue, forced, reducer) = (None, Template::NONE, None, None);
        Self {
            product,
            implicit: None,
            overlap: Overlap::None,
            gated,
            epilogue,
            precision,
            workspace_bytes,
            splits: 0,
            forced,
            has_tiling: false,
            reducer,
        }
    }

    fn products(&self) -> impl Iterator<Item = &Product> {
        [&self.product].into_iter().chain(&self.gated)
    }

    /// An instance's launches, for one product after the other.
    pub(crate) fn candidate<K: GemmKernel, I: Index>(
        &self,
        tiling: &K::Tiling,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        self.precision.admits(context.instance)?;
        let scatters = self.implicit.as_ref().is_some_and(|it| it.scattered.is_some());
        require(!scatters || K::stores_by_tma(self.product.dtype), "it cannot scatter its rows")?;
        self.products().try_fold(Candidate::new(0.0, []), |mut all, product| {
            let rest = Context { limit: context.limit - all.cost, ..*context };
            let Candidate { cost, launches } = self.cheapest::<K, I>(product, tiling, &rest)?;
            all.launches.extend(launches);
            Ok(Candidate { cost: all.cost + cost, ..all })
        })
    }

    /// The cheapest of an instance's schedules, for A times B or for the transposed product.
    fn cheapest<K: GemmKernel, I: Index>(
        &self,
        product: &Product,
        tiling: &K::Tiling,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let can_split = K::CAN_SPLIT
            && I::BITS == 32
            && (self.epilogue == Template::NONE
                || reducers(product.dtype, context).next().is_some());
        let for_copies = if self.implicit.is_some() { 0 } else { self.workspace_bytes };
        let candidate = |whole: &Product| {
            K::check_output(whole)?;
            let check = |product: &Product, ab| K::check_operand(tiling, product, ab);
            if context.is_estimate && (0..2).all(|ab| check(whole, ab).is_ok()) {
                let spare = if can_split { self.workspace_bytes } else { 0 };
                return Ok(Candidate::new(
                    self.best_schedule::<K>(whole, tiling, spare, context)?.0,
                    [],
                ));
            }
            let repacking = Repacking::new(*whole, for_copies, check)?;
            let pieces = repacking.count() as f64;
            let copying: f64 = repacking.pieces(0).map(|piece| piece.microseconds()).sum();
            let first = repacking.first();
            let size = first.product.size();
            let spare = if can_split { first.spare(self.workspace_bytes) } else { 0 };
            let rest = Context { limit: (context.limit - copying) / pieces, ..*context };
            let (time, schedule) = self.best_schedule::<K>(&first.product, tiling, spare, &rest)?;
            let mut launches = Vec::new();
            if !context.is_estimate {
                let partials = size.workspace_bytes(size.splits(schedule.split_length));
                for piece in repacking.pieces(partials) {
                    launches.extend(piece.copies(context)?);
                    launches.extend(self.launches::<K, I>(&piece.product, schedule, context)?);
                }
            }
            Ok(Candidate::new(copying + pieces * time, launches))
        };
        cheapest([candidate(product), candidate(&product.swapped())], |one| one.cost)
    }

    /// With its time, and with `spare` bytes for the partial sums of a split-K. Of equals, the first.
    pub(super) fn best_schedule<K: GemmKernel>(
        &self,
        product: &Product,
        tiling: &K::Tiling,
        spare: usize,
        context: &Context,
    ) -> Result<(f64, Schedule), Refusal> {
        let size = product.size();
        let mut best = Cheapest::under(context.limit);
        for (schedule, model) in K::schedules(tiling, product, context)? {
            if self.forced.is_none_or(|shape| shape == schedule.shape()) {
                let splits = self.splits(&size, schedule.tile[2], spare);
                let lengths = model.split_lengths(&size, &schedule, &context.card, splits);
                best.try_splits(&model, &size, schedule, lengths, &context.card);
            }
        }
        let (time, schedule) = best.found().ok_or(NO_SPLIT)?;
        Ok((time, Schedule { overlap: self.overlap, ..schedule }))
    }

    /// The launch that multiplies, and the one that reduces a split-K.
    fn launches<K: GemmKernel, I: Index>(
        &self,
        product: &Product,
        schedule: Schedule,
        context: &Context,
    ) -> Result<impl Iterator<Item = Launch<EpilogueScalars>> + use<K, I>, Refusal> {
        let size = product.size();
        let splits = size.splits(schedule.split_length);
        let first = K::launch::<I>((product, self.implicit.as_deref()), schedule, context)?;
        let reduce = || product.reduction(splits).launch(&size, self.reducer, context);
        let second = (splits > 1).then(reduce).transpose()?;
        Ok([first.workspace(size.workspace_bytes(splits))].into_iter().chain(second))
    }

    /// How many splits there may be, with `spare` bytes for the partial sums.
    fn splits(&self, size: &GemmSize, k_tile: usize, spare: usize) -> RangeInclusive<i64> {
        let most = size.most_splits(k_tile, spare);
        let least = if self.reducer.is_some() { 2 } else { 1 };
        match self.splits.min(most as usize) as i64 {
            0 => least..=most.min(MOST_SPLITS),
            asked => asked.max(least)..=asked,
        }
    }
}
