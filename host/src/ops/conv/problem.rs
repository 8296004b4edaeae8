//! A validated pass, and the search for an instance's best route.

use tilekit_kernels::grid::conv::implicit::Windows;
use tilekit_kernels::grid::gemm::tiled;
use tilekit_kernels::grid::{conv_async, conv_direct, conv_gather, conv_vector};

use super::correlation::{FILTER, OUTPUT};
use super::layer::Layer;
use super::output::Spare;
use super::phase::Phase;
use super::route::Route;
use super::{Conv, ConvAlgorithm, ConvPass, KERNELS};
use crate::base::{DType, Result};
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::Gemm;
use crate::ops::gemm::problem::GemmProblem;
use crate::ops::precision::{Precision, tolerance_of_sum};
use crate::plan::search::{INDEX_32_LIMIT, Prelude, cheapest};
use crate::plan::{
    Candidate, Card, Context, Implements, Index, Launch, Problem, Refusal, Search, Tolerance,
};
use crate::runtime::{Instance, Tiling};

/// A pass, and what its plan may use.
pub struct ConvProblem {
    dtype: DType,
    precision: Precision,
    algorithm: Option<ConvAlgorithm>,
    fits_32_bits: bool,
    /// None if there is nothing to write. The first is the plainest.
    routes: Vec<Route>,
    workspace_bytes: usize,
    /// The first route as a plain GEMM, if it is one.
    gemm: Option<GemmProblem>,
}

impl ConvProblem {
    pub(super) fn new(options: &Conv, layer: &Layer) -> Result<Self> {
        let Conv { precision, algorithm, .. } = *options;
        let workspace_bytes = match options.pass {
            ConvPass::Forward => options.workspace_bytes.min(2 * layer.desc(FILTER).bytes()),
            _ => options.workspace_bytes,
        };
        let mut routes = Vec::new();
        if layer.desc(OUTPUT).is_empty() {
        } else if algorithm == Some(ConvAlgorithm::Im2Col) {
            routes.push(Route::by_columns(layer, &options.window)?);
        } else {
            let whole = layer.correlation();
            routes.push(Route::plain(whole));
            routes.extend(Route::reordered(layer, &whole, workspace_bytes)?);
        }
        let gemm = routes.first().and_then(|route| {
            // A GEMM's own split-K would start where the workspace does.
            let spare = if route.bytes == 0 { workspace_bytes } else { 0 };
            let mut gemm = GemmProblem::new(route.whole.as_product()?, precision, spare);
            gemm.has_tiling = options.tiling != Tiling::new();
            Some(gemm)
        });
        let dtype = layer.desc(OUTPUT).dtype();
        let fits = |route: &Route| (route.bytes / dtype.bytes()) as i64 <= INDEX_32_LIMIT;
        let fits_32_bits = layer.fits_32_bits && routes.iter().all(fits);
        Ok(Self { dtype, precision, algorithm, fits_32_bits, routes, workspace_bytes, gemm })
    }

    pub(super) fn search(&self, search: &mut Search<'_, Conv>) {
        search.set_asked_for(self.algorithm != Some(ConvAlgorithm::Direct));
        if let Some(gemm) = &self.gemm {
            let (cost, launches) =
                (self.routes[0].microseconds(), &|it: &_| self.routes[0].launches(it));
            search.through::<Gemm>(gemm, Some(&Prelude { cost, launches }));
        }
        search.kernel::<conv_vector::Instance>(&KERNELS);
        search.kernel::<conv_gather::Instance>(&KERNELS);
        search.kernel::<conv_async::Instance>(&KERNELS);
        search.kernel::<tiled::Instance<Windows>>(&KERNELS);
        search.set_asked_for(self.algorithm.is_none_or(|asked| asked == ConvAlgorithm::Direct));
        search.kernel::<conv_direct::Instance>(&KERNELS);
    }

    fn spare(&self, route: &Route) -> Spare {
        let can_split = route.phases.len() == 1;
        let bytes = if can_split { self.workspace_bytes.saturating_sub(route.bytes) } else { 0 };
        Spare { start: route.bytes, bytes }
    }
}

impl Problem for ConvProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.fits_32_bits
    }

    fn tolerance(&self, instance: &Instance, card: &Card) -> Tolerance {
        tolerance_of_sum(self.dtype, instance, card)
    }
}

/// A kernel that runs one phase of a pass in each launch.
pub trait ConvKernel: 'static {
    type Tiling: 'static;
    /// How an instance divides a phase.
    type Schedule;

    /// The best, and its time in microseconds, unless that is over the context's limit.
    fn schedule(
        tiling: &'static Self::Tiling,
        phase: &Phase,
        spare: Spare,
        context: &Context,
    ) -> Result<(f64, Self::Schedule), Refusal>;

    fn launch<I: Index>(
        schedule: &Self::Schedule,
        phase: &Phase,
        spare: Spare,
        context: &Context,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal>;
}

// SAFETY: the views are those of a route's phases, and `schedule` checks what its kernel needs of them.
unsafe impl<K: ConvKernel> Implements<Conv> for K {
    type Tiling = K::Tiling;

    fn launches<I: Index>(
        tiling: &'static K::Tiling,
        problem: &ConvProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        problem.precision.admits(context.instance)?;
        // Each route must beat the ones before.
        let mut best = *context;
        let price = |route: &'_ Route| {
            let (mut cost, mut schedules) = (route.microseconds(), Vec::new());
            for phase in &route.phases {
                best.within(cost)?;
                let rest = Context { limit: best.limit - cost, ..best };
                let (time, schedule) = K::schedule(tiling, phase, problem.spare(route), &rest)?;
                cost += time;
                schedules.extend((!context.is_estimate).then_some(schedule));
            }
            best.within(cost)?;
            best.limit = cost;
            Ok((cost, schedules))
        };
        let priced = problem.routes.iter().map(price).zip(&problem.routes);
        let priced = priced.map(|(priced, route)| Ok((priced?, route)));
        let ((cost, schedules), route) = cheapest(priced, |((cost, _), _)| *cost)?;
        if context.is_estimate {
            return Ok(Candidate::new(cost, []));
        }
        let mut launches = route.launches(context)?;
        for (schedule, phase) in schedules.iter().zip(&route.phases) {
            launches.extend(K::launch::<I>(schedule, phase, problem.spare(route), context)?);
        }
        Ok(Candidate::new(cost, launches))
    }
}
