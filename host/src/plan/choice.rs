//! From an operation and its operands to the candidate that a plan takes.

use super::search::{Query, Ranked, Ranking, is_empty};
use super::{Card, Descs, Operand, Operation, Problem, Scalars, Tolerance};
use crate::base::{Error, Result, TensorDesc};
use crate::runtime::backend::PerOperand;
use crate::runtime::tensor::overlap;
use crate::runtime::{Device, Instance};

/// One entry of `given` for each of `operands`. Optional ones at the end may be left out.
pub fn arrange<'a, T: 'a>(
    operands: &[Operand],
    given: impl IntoIterator<Item = impl Into<Option<&'a T>>>,
) -> Result<PerOperand<Option<&'a T>>> {
    let mut all: PerOperand<Option<_>> = given.into_iter().map(Into::into).collect();
    if all.len() > operands.len() {
        let (most, count) = (operands.len(), all.len());
        return Err(Error::invalid(format!("the operation has {most} operands, not {count}")));
    }
    all.resize(operands.len(), None);
    match operands.iter().zip(&all).find(|(operand, one)| one.is_none() && !operand.is_optional) {
        Some((Operand { name, .. }, _)) => Err(Error::invalid(format!("the {name} is missing"))),
        None => Ok(all),
    }
}

/// What a plan chose, and what from.
#[derive(Clone)]
pub struct Choice<S = ()> {
    /// The problem's name in a tuning file, if that was needed.
    pub key: String,
    pub operands: &'static [Operand],
    pub descs: Vec<Option<TensorDesc>>,
    /// It has at least one candidate.
    pub ranking: Ranking<S>,
    /// The place of the one that is taken.
    pub chosen: usize,
    /// For each candidate that has its launches.
    pub tolerances: Vec<Tolerance>,
}

impl<S: Scalars> Choice<S> {
    /// If it `is_complete`, it has its key, and the launches of every instance that applies.
    pub fn new<O: Operation<Scalars = S>>(
        (device, card): (&Device, Card),
        operation: &O,
        descs: &[Option<&TensorDesc>],
        is_complete: bool,
    ) -> Result<Self> {
        let (operands, problem) = (operation.operands(), operation.validate(Descs(descs))?);
        let outputs = operands.iter().zip(descs).filter(|(operand, _)| operand.is_output);
        let mut outputs = outputs.filter_map(|(_, desc)| *desc);
        outputs.clone().try_for_each(overlap::check_self)?;

        let (planner, tiling) = (device.planner(), operation.allowed());
        let key = match is_complete || planner.tuning.is_some() {
            true => operation.key().finish(tiling, operands, descs),
            false => String::new(),
        };
        let tuned = planner.tuning.as_ref().and_then(|tuning| tuning.entry(device, &key));
        let is_wanted =
            |one: &Instance| is_complete || tuned.as_ref().is_some_and(|it| it.names(one));
        let is_empty = is_empty(operation, descs);
        let query = Query { card, tiling, added: &planner.added, is_empty, is_wanted: &is_wanted };
        let ranking = Ranking::new::<O>(&problem, &query);
        if ranking.candidates.is_empty() {
            return Err(match (ranking.refusal(), outputs.next()) {
                (Some((instance, reason)), _) => Error::TilingDoesNotApply {
                    instance: instance.name().into(),
                    reason: reason.into(),
                },
                (_, Some(output)) if ranking.others.is_empty() => {
                    Error::UnsupportedType { operation: O::NAME, dtype: output.dtype() }
                }
                _ => tiling.not_built(&ranking.others),
            });
        }

        let tolerance = |Ranked { candidate, .. }: &Ranked<S>| {
            let each =
                candidate.launches.iter().map(|one| problem.tolerance(one.instance(), &card));
            each.fold(Tolerance::EXACT, Tolerance::max)
        };
        Ok(Self {
            chosen: tuned.map_or(0, |tuned| tuned.choose(&ranking)),
            tolerances: ranking.candidates.iter().map(tolerance).collect(),
            descs: descs.iter().map(|desc| desc.cloned()).collect(),
            key,
            operands,
            ranking,
        })
    }

    pub fn with_scalars(self, scalars: S) -> Choice {
        let Self { key, operands, descs, ranking, chosen, tolerances } = self;
        Choice { key, operands, descs, ranking: ranking.with_scalars(scalars), chosen, tolerances }
    }

    /// Each operand that is given, with its number.
    pub fn tensors(&self) -> impl Iterator<Item = (usize, &Operand, &TensorDesc)> {
        let all = self.operands.iter().zip(&self.descs).enumerate();
        all.filter_map(|(nth, (operand, desc))| Some((nth, operand, desc.as_ref()?)))
    }
}
