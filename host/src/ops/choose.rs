//! Choosing an instance.

use tilekit_kernels::layout::{I32, I64};

use crate::backend::Launch;
use crate::fields::Index;
use crate::{DType, Error, Instance, Result, Tiling, instances};

/// Counts and offsets up to this fit 32 bits, with room for the overhang of a ragged tile.
pub const NARROW_LIMIT: i64 = (1 << 31) - (1 << 24);

/// How an instance would run a problem.
#[derive(Clone)]
pub struct Offer {
    /// An estimate of its time, in a unit that all the offers for one problem share.
    pub cost: f64,
    pub launches: Vec<Launch>,
}

/// A cost from this on keeps an instance from being chosen while one with a lower cost applies.
pub const ONLY_ON_REQUEST: f64 = 1e12;

/// An offer, or why the instance does not apply.
pub type Verdict = Result<Offer, &'static str>;

pub const TOO_MANY_BLOCKS: &str = "it needs more blocks than one launch has";
pub const COSTS_MORE: &str = "another instance costs less";
const TOO_LARGE: &str = "a tensor spans 2^31 elements or more, so it needs 64-bit offsets";
/// Why a kernel is refused when the options name an algorithm that is not its own.
const OTHER_ALGORITHM: &str = "it is of another algorithm";

/// Refuses an offer that is known to cost at least `cost`, if that is over `limit`.
pub fn within(limit: f64, cost: f64) -> Result<(), &'static str> {
    if cost > limit { Err(COSTS_MORE) } else { Ok(()) }
}

/// A validated problem.
pub trait Problem {
    /// The operation's name and the type that it writes, for messages.
    fn subject(&self) -> (&'static str, DType);

    /// Whether there is nothing to write.
    fn is_empty(&self) -> bool;

    /// Whether 32-bit indices are enough.
    fn is_narrow(&self) -> bool;

    /// Whether `instance` is of a kernel and types that serve this operation.
    fn considers(&self, instance: &Instance) -> bool;

    /// Whether a considered instance is of the algorithm that is asked for.
    fn is_asked_for(&self, _: &Instance) -> bool {
        true
    }

    /// The offer of such an instance, whose index type is `I`. An offer that would cost more than
    /// `limit` is not wanted, so it may be refused as soon as that shows.
    fn offer<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict;

    /// The same, but with no launches if they are slow to make.
    fn quote<I: Index>(&self, instance: &'static Instance, limit: f64) -> Verdict {
        self.offer::<I>(instance, limit)
    }
}

/// The launches of the cheapest shipped instance, for a step of a larger operation.
pub fn choose(problem: &impl Problem) -> Result<Vec<Launch>> {
    let mut ranking = rank(instances().iter(), problem, &Tiling::new(), |_| false)?;
    Ok(ranking.offers.swap_remove(0).1.launches)
}

/// What each instance makes of a problem.
#[derive(Clone, Default)]
pub struct Ranking {
    /// The cheapest first. There is at least one.
    pub offers: Vec<(&'static Instance, Offer)>,
    pub refusals: Vec<(&'static Instance, &'static str)>,
}

impl Ranking {
    fn new(
        instances: impl Iterator<Item = &'static Instance>,
        problem: &impl Problem,
        is_wanted: impl Fn(&Instance) -> bool,
    ) -> Self {
        let (mut ranking, mut lowest) = (Self::default(), f64::INFINITY);
        for instance in instances {
            match verdict(problem, instance, (!is_wanted(instance)).then_some(lowest)) {
                Ok(offer) => {
                    lowest = lowest.min(offer.cost);
                    ranking.offers.push((instance, offer));
                }
                Err(reason) => ranking.refusals.push((instance, reason)),
            }
        }
        ranking.offers.sort_by(|a, b| a.1.cost.total_cmp(&b.1.cost));
        ranking
    }

    /// The offers that may stand in for the cheapest.
    pub fn rivals(&self) -> &[(&'static Instance, Offer)] {
        let is_on_request = |nth: usize| self.offers[nth].1.cost >= ONLY_ON_REQUEST;
        let alike =
            (0..self.offers.len()).take_while(|&nth| is_on_request(nth) == is_on_request(0));
        &self.offers[..alike.count()]
    }
}

/// The offer of a considered instance or, given the `lowest` cost so far, its quote.
fn verdict(problem: &impl Problem, instance: &'static Instance, lowest: Option<f64>) -> Verdict {
    /// 64-bit arithmetic takes several instructions, so those instances are the last resort.
    const WIDE_COST: f64 = 4.0;
    if problem.is_empty() {
        return Ok(Offer { cost: 0.0, launches: Vec::new() });
    }
    require(problem.is_asked_for(instance), OTHER_ALGORITHM)?;
    require(instance.is_wide || problem.is_narrow(), TOO_LARGE)?;
    let offer = match (instance.is_wide, lowest) {
        (false, None) => problem.offer::<I32>(instance, f64::INFINITY),
        (false, Some(limit)) => problem.quote::<I32>(instance, limit),
        (true, None) => problem.offer::<I64>(instance, f64::INFINITY),
        (true, Some(limit)) => problem.quote::<I64>(instance, limit / WIDE_COST),
    }?;
    Ok(Offer { cost: offer.cost * if instance.is_wide { WIDE_COST } else { 1.0 }, ..offer })
}

/// Ranks those of `all` that `tiling` allows. Only the cheapest, and those whose offer `is_wanted`,
/// are sure to be among the offers and to have their launches.
pub fn rank(
    all: impl Iterator<Item = &'static Instance>,
    problem: &impl Problem,
    tiling: &Tiling,
    is_wanted: impl Fn(&Instance) -> bool,
) -> Result<Ranking> {
    let built: Vec<_> = all.filter(|instance| problem.considers(instance)).collect();
    if built.is_empty() {
        let (operation, dtype) = problem.subject();
        return Err(Error::UnsupportedType { operation, dtype });
    }
    let allowed = || built.iter().copied().filter(|instance| tiling.allows(instance));
    let mut ranking = Ranking::new(allowed(), problem, is_wanted);
    if let Some((cheapest, quote)) =
        ranking.offers.first_mut().filter(|(_, first)| first.launches.is_empty())
    {
        match verdict(problem, cheapest, None) {
            Ok(offer) => *quote = offer,
            // Making the launches has shown a limit, and the quote has kept others out.
            Err(_) => ranking = Ranking::new(allowed(), problem, |_| true),
        }
    }
    if !ranking.offers.is_empty() {
        return Ok(ranking);
    }
    // The most telling reason is that of an instance of the right algorithm, for any size.
    let vagueness =
        |(instance, reason): &&(&Instance, &str)| (*reason == OTHER_ALGORITHM, !instance.is_wide);
    Err(match ranking.refusals.iter().min_by_key(vagueness) {
        Some(&(instance, reason)) => {
            Error::TilingDoesNotApply { instance: instance.name().into(), reason: reason.into() }
        }
        None => tiling.not_built(&built),
    })
}

/// The cheapest of some `ways`, of which there is at least one, or else the first one's refusal.
pub fn cheapest<T>(
    ways: impl Iterator<Item = Result<T, &'static str>>,
    cost: impl Fn(&T) -> f64,
) -> Result<T, &'static str> {
    let cost = |way: &Result<T, _>| way.as_ref().map_or(f64::INFINITY, &cost);
    ways.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("there is a way")
}

/// `Err(reason)` unless `condition` holds.
pub fn require(condition: bool, reason: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(reason) }
}
