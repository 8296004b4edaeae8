//! Ranking the instances that can run a problem.

use std::ptr;

use tilekit_kernels::instance::Template;
use tilekit_kernels::layout::{I32, I64};

use super::{Candidate, Card, Context, Implements, Launch, Operation, Problem, Refusal, Scalars};
use crate::base::{Result, TensorDesc};
use crate::runtime::{Instance, Kernels, Tiling};

/// Counts and offsets up to this fit 32 bits, with 2^24 to spare for the overhang of a ragged tile.
pub const INDEX_32_LIMIT: i64 = (1 << 31) - (1 << 24);
/// A cost from this on keeps an instance from being chosen while one with a lower cost applies.
pub const ONLY_ON_REQUEST: f64 = 1e12;
/// 64-bit arithmetic takes about four instructions for one, so those instances are the last resort.
const INDEX_64_COST: f64 = 4.0;

pub const TOO_MANY_BLOCKS: Refusal = "it needs more blocks than one launch has";
pub const COSTS_MORE: Refusal = "another instance costs less";
pub const TOO_LARGE: Refusal = "a tensor spans 2^31 elements or more, so it needs 64-bit offsets";
pub const WORKSPACE_TOO_LARGE: Refusal = "its workspace would be too large";
const OTHER_EPILOGUE: Refusal = "it is built with another epilogue than the options name";
const OTHER_ALGORITHM: Refusal = "it is of another algorithm";

/// Whether 32-bit offsets reach all of a tensor.
pub fn has_small_span(desc: &TensorDesc) -> bool {
    desc.span().end - desc.span().start <= INDEX_32_LIMIT
}

/// Whether 32 bits also count its elements, which outnumber its span if it is broadcast.
pub fn has_small_span_and_len(desc: &TensorDesc) -> bool {
    has_small_span(desc) && desc.len() <= INDEX_32_LIMIT as usize
}

/// What a search is for.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub card: Card,
    pub tiling: &'a Tiling,
    /// Catalogs whose instances are searched beside those of the operation's own.
    pub added: &'a [&'static Kernels],
    /// Whether there is nothing to write, so that any instance will do.
    pub is_empty: bool,
    /// Whether an instance must be among the candidates, with its launches, even if it cannot win.
    pub is_wanted: &'a dyn Fn(&Instance) -> bool,
}

/// What each instance makes of a problem.
#[derive(Clone)]
pub(crate) struct Ranking<S> {
    /// The cheapest first.
    pub candidates: Vec<Ranked<S>>,
    pub refusals: Vec<(&'static Instance, Refusal)>,
    /// Those that take the problem's types, but that the tiling does not allow.
    pub others: Vec<&'static Instance>,
    lowest: f64,
}

#[derive(Clone)]
pub(crate) struct Ranked<S> {
    pub instance: &'static Instance,
    pub candidate: Candidate<S>,
    is_added: bool,
}

/// Collects the candidates of the kernels that an [`Operation`] names.
pub struct Search<'a, O: Operation> {
    problem: &'a O::Problem,
    query: &'a Query<'a>,
    ranking: &'a mut Ranking<O::Scalars>,
    /// The one instance to ask, if the others' costs are known.
    only: Option<&'static Instance>,
    fits_32_bits: bool,
    is_asked_for: bool,
}

impl<O: Operation> Search<'_, O> {
    /// Asks each instance of kernel `K` in `catalog`, and in those that the device has
    /// [added](crate::Device::with_kernels).
    pub fn kernel<K: Implements<O>>(&mut self, catalog: &'static Kernels) {
        self.kernel_as::<K>(Template::of::<K>(), catalog);
    }

    /// The same for the kernel of `template`, which `K` stands for.
    pub(crate) fn kernel_as<K: Implements<O>>(
        &mut self,
        template: Template,
        catalog: &'static Kernels,
    ) {
        let problem = self.problem;
        self.ask_each(template, catalog, &|context| {
            let tiling = context.instance.tiling_as().ok_or("its tiling is of another kernel")?;
            match context.instance.is_wide {
                false => K::launches::<I32>(tiling, problem, context),
                true => K::launches::<I64>(tiling, problem, context),
            }
        });
    }

    /// Says whether the kernels that follow are of the algorithm that the options ask for.
    pub(crate) fn set_asked_for(&mut self, is_asked_for: bool) {
        self.is_asked_for = is_asked_for;
    }

    /// Also searches the kernels of another operation, whose `problem` is this one in its terms, with
    /// the same operands.
    pub(crate) fn through<P: Operation<Scalars = O::Scalars>>(&mut self, problem: &P::Problem) {
        let Self { query, only, is_asked_for, .. } = *self;
        let (ranking, fits_32_bits) =
            (&mut *self.ranking, self.fits_32_bits && problem.fits_32_bits());
        P::search(
            problem,
            &mut Search { problem, query, ranking, only, fits_32_bits, is_asked_for },
        );
    }

    fn ask_each(
        &mut self,
        template: Template,
        catalog: &'static Kernels,
        ask: Ask<'_, Candidate<O::Scalars>>,
    ) {
        let Query { card, tiling, added, .. } = *self.query;
        // An added instance with no image must be asked for.
        let is_offered = |one: &&Instance| *tiling != Tiling::new() || one.has_image(card.arch);
        let added = added.iter().flat_map(|&more| {
            more.of(template).filter(is_offered).map(move |one| (one, more, true))
        });
        let all = catalog.of(template).map(|one| (one, catalog, false)).chain(added);
        for (instance, catalog, is_added) in all {
            if self.only.is_some_and(|only| !ptr::eq(only, instance))
                || !(self.problem.takes(instance) && tiling.reaches(instance, card.arch))
            {
                continue;
            } else if !tiling.allows(instance) {
                self.ranking.others.push(instance);
                continue;
            }
            match self.candidate(instance, catalog, ask) {
                Ok(candidate) => {
                    self.ranking.lowest = self.ranking.lowest.min(candidate.cost);
                    self.ranking.candidates.push(Ranked { instance, candidate, is_added });
                }
                Err(reason) => self.ranking.refusals.push((instance, reason)),
            }
        }
    }

    fn candidate(
        &self,
        instance: &'static Instance,
        catalog: &'static Kernels,
        ask: Ask<'_, Candidate<O::Scalars>>,
    ) -> Result<Candidate<O::Scalars>, Refusal> {
        let Query { card, is_empty, is_wanted, .. } = *self.query;
        if is_empty {
            return Ok(Candidate::new(0.0, []));
        }
        require(instance.epilogue == self.problem.epilogue(), OTHER_EPILOGUE)?;
        require(self.is_asked_for, OTHER_ALGORITHM)?;
        require(instance.is_wide || self.fits_32_bits, TOO_LARGE)?;
        require(instance.is_built_for(card.arch), "it is not built for this architecture")?;

        let is_estimate = self.only.is_none() && !is_wanted(instance);
        let scale = if instance.is_wide { INDEX_64_COST } else { 1.0 };
        let limit = if is_estimate { self.ranking.lowest / scale } else { f64::INFINITY };
        let context = Context { instance, catalog, card, limit, is_estimate };
        let Candidate { cost, launches } = ask(&context)?;
        Ok(Candidate { cost: cost * scale, launches })
    }
}

type Ask<'a, T> = &'a dyn Fn(&Context) -> Result<T, Refusal>;

impl<S: Scalars> Ranking<S> {
    /// Only the cheapest instance, and those that the query wants, are sure to be among the
    /// candidates and to have their launches.
    pub fn new<O: Operation<Scalars = S>>(problem: &O::Problem, query: &Query<'_>) -> Self {
        let mut ranking = Self::of::<O>(problem, query, None);
        let estimate = ranking.candidates.first_mut().filter(|it| it.candidate.launches.is_empty());
        if let Some(first) = estimate.filter(|_| !query.is_empty) {
            match Self::of::<O>(problem, query, Some(first.instance)).candidates.pop() {
                Some(whole) if whole.candidate.cost <= first.candidate.cost => *first = whole,
                // Building the launches has shown a limit, and the estimate has kept others out.
                _ => {
                    return Self::of::<O>(problem, &Query { is_wanted: &|_| true, ..*query }, None);
                }
            }
        }
        ranking
    }

    fn of<O: Operation<Scalars = S>>(
        problem: &O::Problem,
        query: &Query<'_>,
        only: Option<&'static Instance>,
    ) -> Self {
        let (candidates, refusals, others) = Default::default();
        let mut ranking = Self { candidates, refusals, others, lowest: f64::INFINITY };
        let mut search = Search {
            problem,
            query,
            ranking: &mut ranking,
            only,
            fits_32_bits: problem.fits_32_bits(),
            is_asked_for: true,
        };
        O::search(problem, &mut search);
        // Of equals, the earlier in the catalogs wins.
        let order = |one: &Ranked<S>| (one.is_added, one.instance.rank);
        let by_cost = |a: &Ranked<S>, b: &Ranked<S>| a.candidate.cost.total_cmp(&b.candidate.cost);
        ranking.candidates.sort_by(|a, b| by_cost(a, b).then(order(a).cmp(&order(b))));
        ranking
    }

    /// The candidates that may stand in for the cheapest.
    pub fn interchangeable(&self) -> &[Ranked<S>] {
        let is_on_request = |nth: usize| self.candidates[nth].candidate.cost >= ONLY_ON_REQUEST;
        let alike =
            (0..self.candidates.len()).take_while(|&n| is_on_request(n) == is_on_request(0));
        &self.candidates[..alike.count()]
    }

    /// The most telling refusal, which is that of an instance of the right algorithm for any size.
    pub fn refusal(&self) -> Option<(&'static Instance, Refusal)> {
        let vagueness = |(one, reason): &(&Instance, _)| {
            ([OTHER_EPILOGUE, OTHER_ALGORITHM].map(|other| *reason == other), !one.is_wide)
        };
        self.refusals.iter().copied().min_by_key(vagueness)
    }

    /// With the scalars of every launch fixed.
    pub fn with_scalars(self, scalars: S) -> Ranking<()> {
        let Self { candidates, refusals, others, lowest } = self;
        let fix = |Ranked { instance, candidate: Candidate { cost, launches }, is_added }| {
            let launches = launches.into_iter().map(|one: Launch<S>| one.with_scalars(scalars));
            Ranked { instance, candidate: Candidate::new(cost, launches), is_added }
        };
        Ranking { candidates: candidates.into_iter().map(fix).collect(), refusals, others, lowest }
    }
}

/// Whether every output is empty.
pub(crate) fn is_empty(operation: &impl Operation, descs: &[Option<&TensorDesc>]) -> bool {
    let mut operands = operation.operands().iter().zip(descs);
    operands.all(|(operand, desc)| !operand.is_output || desc.is_none_or(TensorDesc::is_empty))
}

/// The launches of the cheapest instance for a step of a larger operation, which is not empty.
pub(crate) fn cheapest_launches<O: Operation>(
    problem: &O::Problem,
    tiling: &Tiling,
    card: Card,
) -> Result<Vec<Launch<O::Scalars>>, Refusal> {
    let query = Query { card, tiling, added: &[], is_empty: false, is_wanted: &|_| false };
    let ranking = Ranking::new::<O>(problem, &query);
    let refusal = ranking.refusal().map_or("no instance runs one of its steps", |found| found.1);
    ranking.candidates.into_iter().next().map(|first| first.candidate.launches).ok_or(refusal)
}

/// The cheapest of some `choices`, of which there is at least one, or else the first one's refusal.
pub(crate) fn cheapest<T>(
    choices: impl IntoIterator<Item = Result<T, Refusal>>,
    cost: impl Fn(&T) -> f64,
) -> Result<T, Refusal> {
    let cost = |choice: &Result<T, _>| choice.as_ref().map_or(f64::INFINITY, &cost);
    choices.into_iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("there is a choice")
}

/// `Err(reason)` unless `condition` holds.
pub(crate) fn require(condition: bool, reason: Refusal) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(reason) }
}
