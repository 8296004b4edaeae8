//! Choosing an instance.

use tilekit_kernels::layout::{I32, I64, Index};

use crate::backend::Launch;
use crate::{DType, Error, Instance, Result, Tiling, instances};

/// Counts and offsets up to this fit 32 bits, with room for the overhang of a ragged tile.
pub const NARROW_LIMIT: i64 = (1 << 31) - (1 << 24);

/// How an instance would run a problem.
pub struct Offer {
    /// An estimate of its time, as a multiple of the time at the memory limit.
    pub cost: f64,
    pub launches: Vec<Launch>,
}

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
    choose_among(instances().iter(), problem, &Tiling::new()).map(|(_, launches)| launches)
}

/// The cheapest of `all` that `tiling` allows, and its launches.
pub fn choose_among(
    all: impl Iterator<Item = &'static Instance>,
    problem: &impl Problem,
    tiling: &Tiling,
) -> Result<(&'static Instance, Vec<Launch>)> {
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
    let cost = |verdict: &Verdict| verdict.as_ref().map_or(f64::INFINITY, |offer| offer.cost);
    // If all refuse, an instance for any size has the most telling reason.
    let best = (built.iter().filter(|instance| tiling.allows(instance)))
        .map(|&instance| (instance, verdict(instance)))
        .min_by(|a, b| cost(&a.1).total_cmp(&cost(&b.1)).then(b.0.is_wide().cmp(&a.0.is_wide())));
    match best {
        Some((instance, Ok(offer))) => Ok((instance, offer.launches)),
        Some((instance, Err(reason))) => Err(Error::TilingDoesNotApply {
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
