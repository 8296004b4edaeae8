//! Choosing an instance.

use tilekit_kernels::layout::{I32, I64, Index};

use crate::backend::Launch;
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

    /// The offer of a considered instance, whose index type is `I`.
    fn offer<I: Index>(&self, instance: &'static Instance) -> Verdict;
}

/// The launches of the cheapest shipped instance, for a step of a larger operation.
pub fn choose(problem: &impl Problem) -> Result<Vec<Launch>> {
    Ok(rank(instances().iter(), problem, &Tiling::new())?.offers.swap_remove(0).1.launches)
}

/// What each instance makes of a problem.
#[derive(Clone, Default)]
pub struct Ranking {
    /// The cheapest first. There is at least one.
    pub offers: Vec<(&'static Instance, Offer)>,
    pub refusals: Vec<(&'static Instance, &'static str)>,
}

impl Ranking {
    /// The offers that may stand in for the cheapest.
    pub fn rivals(&self) -> &[(&'static Instance, Offer)] {
        let is_on_request = |nth: usize| self.offers[nth].1.cost >= ONLY_ON_REQUEST;
        let alike =
            (0..self.offers.len()).take_while(|&nth| is_on_request(nth) == is_on_request(0));
        &self.offers[..alike.count()]
    }
}

/// Ranks those of `all` that `tiling` allows.
pub fn rank(
    all: impl Iterator<Item = &'static Instance>,
    problem: &impl Problem,
    tiling: &Tiling,
) -> Result<Ranking> {
    let built: Vec<_> = all.filter(|instance| problem.considers(instance)).collect();
    if built.is_empty() {
        let (operation, dtype) = problem.subject();
        return Err(Error::UnsupportedType { operation, dtype });
    }
    let verdict = |instance: &'static Instance| match instance.is_wide() {
        _ if problem.is_empty() => Ok(Offer { cost: 0.0, launches: Vec::new() }),
        // 64-bit arithmetic takes several instructions, so these are the last resort.
        true => {
            problem.offer::<I64>(instance).map(|offer| Offer { cost: 4.0 * offer.cost, ..offer })
        }
        false if problem.is_narrow() => problem.offer::<I32>(instance),
        false => Err("it needs 64-bit offsets"),
    };
    let mut ranking = Ranking::default();
    for &instance in built.iter().filter(|instance| tiling.allows(instance)) {
        match verdict(instance) {
            Ok(offer) => ranking.offers.push((instance, offer)),
            Err(reason) => ranking.refusals.push((instance, reason)),
        }
    }
    ranking.offers.sort_by(|a, b| a.1.cost.total_cmp(&b.1.cost));
    // If all refuse, an instance for any size has the most telling reason.
    match ranking.refusals.iter().min_by_key(|(instance, _)| !instance.is_wide()) {
        _ if !ranking.offers.is_empty() => Ok(ranking),
        Some(&(instance, reason)) => Err(Error::TilingDoesNotApply {
            instance: instance.name().into(),
            reason: reason.into(),
        }),
        None => Err(tiling.not_built(&built)),
    }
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
