//! A validated pass, and the search for an instance's best route.

use tilekit_kernels::grid::conv::buffered;
use tilekit_kernels::grid::conv::implicit::Windows;
use tilekit_kernels::grid::gemm::persistent::Overlap;
use tilekit_kernels::grid::gemm::tiled;
use tilekit_kernels::grid::{
    conv_1d, conv_async, conv_direct, conv_gather, conv_grouped, conv_narrow, conv_ragged,
    conv_split, conv_vector, gemm_sum,
};
use tilekit_kernels::instance::Template;

use super::as_gemm::AsGemm;
use super::correlation::{FILTER, IMAGE, OUTPUT};
use super::layer::Layer;
use super::phase::{Limits, Phase};
use super::route::{LAUNCH, MOST_OVERLAPPING, OVERLAPPING_LAUNCH, Route};
use super::shapes::Role;
use super::{Conv, ConvAlgorithm, KERNELS};
use crate::base::{DType, Result};
use crate::ops::epilogue::EpilogueScalars;
use crate::ops::gemm::kernels::{GemmKernel, Loader, Visitor};
use crate::ops::gemm::problem::GemmProblem;
use crate::ops::gemm::{self, Gemm};
use crate::ops::precision::tolerance_of_sum;
use crate::plan::search::{COSTS_MORE, TOO_LARGE, cheapest, require};
use crate::plan::{
    Candidate, Card, Context, Implements, Index, Launch, Problem, Refusal, Search, Tolerance,
};
use crate::runtime::{Instance, Stream, Tiling};

/// A plan's workspace is at most this many times the size of its tensors, or what a stream keeps.
const WORKSPACE_FACTOR: usize = 8;
/// With fewer channels in a group, no kernel gains from having them last.
const FEW_CHANNELS: i64 = 8;

/// A pass, and what its plan may use.
pub struct ConvProblem {
    dtype: DType,
    limits: Limits,
    algorithm: Option<ConvAlgorithm>,
    /// Whether the options limit the instances. Only then can they mean a reduction's.
    has_tiling: bool,
    has_small_windows: bool,
    /// None if there is nothing to write. The first is the plainest.
    routes: Vec<Route>,
    /// Their own microseconds.
    overheads: Vec<f64>,
}

impl ConvProblem {
    pub(super) fn new(options: &Conv, layer: &Layer) -> Result<Self> {
        let bytes = [IMAGE, FILTER, OUTPUT]
            .map(|tensor| layer.desc(tensor).bytes().saturating_mul(WORKSPACE_FACTOR));
        let most = bytes.into_iter().fold(0, usize::saturating_add).max(Stream::WORKSPACE_BYTES);
        let workspace_bytes = options.workspace_bytes.map_or(most, |bytes| bytes.min(most));
        let routes = match options.algorithm {
            _ if layer.desc(OUTPUT).is_empty() => Vec::new(),
            Some(ConvAlgorithm::Im2Col) => vec![Route::by_columns(layer, &options.window)?],
            _ if options.forced.is_some() => vec![Route::new(layer.correlation())],
            _ => routes(layer, workspace_bytes),
        };
        Ok(Self {
            dtype: layer.desc(IMAGE).dtype(),
            limits: Limits {
                precision: options.precision,
                workspace_bytes,
                forced: options.forced,
            },
            algorithm: options.algorithm,
            has_tiling: options.tiling != Tiling::new(),
            has_small_windows: layer.has_small_windows,
            overheads: routes.iter().map(Route::microseconds).collect(),
            routes,
        })
    }

    /// That of its plainest route, if one launch of a TMA kernel can run it.
    pub(super) fn as_gemm(&self) -> Option<&GemmProblem> {
        let [phase] = self.routes.first()?.phases(self.limits) else { return None };
        phase.gemm(Loader::Tma).ok()
    }

    pub(super) fn search(&self, search: &mut Search<'_, Conv>) {
        search.set_asked_for(self.algorithm != Some(ConvAlgorithm::Direct));
        let is_gemm = |route: &'_ Route| {
            route.whole.phase_count().is_some_and(|count| count <= MOST_OVERLAPPING)
                && route.phases(self.limits)[0].gemm(Loader::Tma).is_ok()
        };
        if self.has_tiling || self.routes.iter().any(is_gemm) {
            gemm::kernels::visit(search);
            if self.has_tiling {
                search.kernel::<gemm_sum::Instance>(&gemm::KERNELS);
            }
        }
        search.kernel::<conv_vector::Instance>(&KERNELS);
        search.kernel::<conv_grouped::Instance>(&KERNELS);
        search.kernel::<conv_narrow::Instance>(&KERNELS);
        search.kernel::<buffered::Instance>(&KERNELS);
        search.kernel::<conv_split::Instance>(&KERNELS);
        search.kernel::<conv_gather::Instance>(&KERNELS);
        search.kernel::<conv_async::Instance>(&KERNELS);
        search.kernel::<tiled::Instance<Windows>>(&KERNELS);
        search.set_asked_for(self.algorithm.is_none_or(|asked| asked == ConvAlgorithm::Direct));
        search.kernel::<conv_1d::Instance>(&KERNELS);
        search.kernel::<conv_direct::Instance>(&KERNELS);
        search.kernel::<conv_ragged::Instance>(&KERNELS);
    }
}

/// Those that fit in `workspace_bytes`.
fn routes(layer: &Layer, workspace_bytes: usize) -> Vec<Route> {
    let (whole, gives) = (layer.correlation(), layer.gives);
    let mut all = vec![Route::new(whole)];
    if workspace_bytes == 0 || layer.desc(IMAGE).is_empty() || layer.desc(FILTER).is_empty() {
        return all;
    }
    // A route that copies no more than the one it is made from is that one.
    let more = |from: &Route, make: &dyn Fn(Route) -> Option<Route>| {
        make(from.clone()).filter(|route| route.repacks.len() > from.repacks.len())
    };
    let plain = Route::new(whole);
    if gives != Role::Taps {
        all.extend(more(&plain, &Route::groups_last).filter(|_| whole.groups.length > 1));
        all.extend(more(&plain, &Route::filter_as_matrix));
    }
    let channels = if gives == Role::Taps { whole.rows[0] } else { whole.k_axes[0] };
    let inputs_last =
        |route: Route| route.inputs_last(gives).filter(|_| channels.length >= FEW_CHANNELS);
    if let Some(inputs) = inputs_last(plain) {
        all.extend(more(&inputs, &|route| route.result_last(gives)));
        all.extend((!inputs.repacks.is_empty()).then_some(inputs));
    }
    all.extend(all.iter().filter_map(Route::scattering).collect::<Vec<_>>());
    if whole.spreads != [1; 3]
        && layer.has_small_windows
        && let Some(shuffled) = Route::by_shuffle(whole)
    {
        all.extend(more(&shuffled, &inputs_last));
        all.push(shuffled);
    }
    if gives == Role::Pixels && layer.has_small_windows && whole.size().k > whole.k_axes[0].length {
        all.extend(Route::by_col2im(layer, whole));
    }
    all.retain(|route| route.bytes() <= workspace_bytes);
    all
}

impl Problem for ConvProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        let fits = |route: &Route| route.whole.fits_32_bits() || route.fits_32_bits(self.limits);
        self.has_small_windows && self.routes.iter().any(fits)
    }

    fn tolerance(&self, instance: &Instance, card: &Card) -> Tolerance {
        tolerance_of_sum(self.dtype, instance, card)
    }
}

impl Visitor for Search<'_, Conv> {
    fn visit<K: GemmKernel>(&mut self) {
        self.kernel_as::<AsGemm<K>>(Template::of::<K>(), &gemm::KERNELS);
    }
}

/// A kernel that runs one phase of a pass in each launch.
pub trait ConvKernel: 'static {
    type Tiling: 'static;
    /// How an instance divides a phase.
    type Schedule;
    /// If so, its launches can overlap, and it may be able to scatter.
    const USES_TMA: bool = false;

    /// The best, and its time in microseconds, unless that is over the context's limit.
    fn schedule<I: Index>(
        tiling: &'static Self::Tiling,
        phase: &Phase,
        context: &Context,
    ) -> Result<(f64, Self::Schedule), Refusal>;

    fn launch<I: Index>(
        schedule: &Self::Schedule,
        phase: &Phase,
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
        problem.limits.precision.admits(context.instance)?;
        // Each route must beat the ones before.
        let mut best = *context;
        let price = |(route, &overhead): (&'_ Route, &f64)| {
            let (mut cost, mut schedules) = (overhead, Vec::new());
            best.within(cost)?;
            require(K::USES_TMA || !route.scatters, COSTS_MORE)?;
            for (nth, phase) in route.phases(problem.limits).iter().enumerate() {
                if nth > 0 && !(K::USES_TMA && phase.overlap.0 == Overlap::Later) {
                    cost += LAUNCH - OVERLAPPING_LAUNCH;
                }
                require(I::BITS == 64 || phase.fits_32_bits, TOO_LARGE)?;
                let rest = Context { limit: best.limit - cost, ..best };
                let (time, schedule) = K::schedule::<I>(tiling, phase, &rest)?;
                cost += time;
                best.within(cost)?;
                schedules.extend((!context.is_estimate).then_some(schedule));
            }
            best.limit = cost;
            Ok((cost, schedules))
        };
        let priced = problem.routes.iter().zip(&problem.overheads).map(price).zip(&problem.routes);
        let priced = priced.map(|(priced, route)| Ok((priced?, route)));
        let ((cost, schedules), route) = cheapest(priced, |((cost, _), _)| *cost)?;
        if context.is_estimate {
            return Ok(Candidate::new(cost, []));
        }
        let mut launches = Vec::new();
        for (schedule, phase) in schedules.iter().zip(route.phases(problem.limits)) {
            launches.extend(K::launch::<I>(schedule, phase, context)?);
        }
        Ok(Candidate::new(cost, route.launches(launches, context)?))
    }
}

// SAFETY: the launches are those of the first route, as a GEMM.
unsafe impl Implements<Conv> for gemm_sum::Instance {
    type Tiling = gemm_sum::Tiling;

    fn launches<I: Index>(
        tiling: &'static Self::Tiling,
        problem: &ConvProblem,
        context: &Context,
    ) -> Result<Candidate<EpilogueScalars>, Refusal> {
        let (route, mut launches) = (&problem.routes[0], Vec::new());
        for phase in route.phases(problem.limits) {
            require(phase.fits_32_bits, TOO_LARGE)?;
            launches.extend(
                <Self as Implements<Gemm>>::launches::<I>(
                    tiling,
                    phase.gemm(Loader::Block)?,
                    context,
                )?
                .launches,
            );
        }
        Ok(Candidate::new(f64::MAX, route.launches(launches, context)?))
    }
}
