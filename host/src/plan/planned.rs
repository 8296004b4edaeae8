//! An operation that is ready to run.

use std::fmt;
use std::sync::Arc;

use tilekit_kernels::arch::WIDEST_ACCESS;

use super::choice::{Choice, arrange};
use super::launch::workspace_bytes;
use super::{Launches, Operand, Operation, Scalars, Tolerance};
use crate::base::{Error, Result, TensorDesc};
use crate::runtime::backend::{Backend, PerOperand};
use crate::runtime::tensor::overlap;
use crate::runtime::{Device, Instance, Stream, Tensor};

/// An [`Operation`] with scalars `S` that is validated, has its instance, and is loaded.
#[derive(Clone)]
pub struct Plan<S = ()> {
    backend: Arc<dyn Backend>,
    instance: &'static Instance,
    operands: &'static [Operand],
    pub(super) descs: Vec<Option<TensorDesc>>,
    launches: Launches<S>,
    workspace_bytes: usize,
    tolerance: Tolerance,
}

impl<S: Scalars> Plan<S> {
    /// Validates the problem, chooses an instance and loads it. `operands` are in the operation's
    /// order, with `None` for one that is left out. Those at the end need no `None`.
    pub fn new<'a, O: Operation<Scalars = S>>(
        device: &Device,
        operation: &O,
        operands: impl IntoIterator<Item = impl Into<Option<&'a TensorDesc>>>,
    ) -> Result<Self> {
        let (descs, watcher) =
            (arrange(operation.operands(), operands)?, &device.planner().watcher);
        let choice = Choice::new((device, device.card), operation, &descs, watcher.is_some())?;
        let report = watcher.as_ref().map(|watcher| (watcher, choice.clone()));

        let Choice { operands, descs, mut ranking, chosen, tolerances, .. } = choice;
        let winner = ranking.candidates.swap_remove(chosen);
        let plan = Self {
            backend: device.backend.clone(),
            instance: winner.instance,
            operands,
            descs,
            workspace_bytes: workspace_bytes(&winner.candidate.launches),
            launches: Launches::load(device, winner.candidate.launches)?,
            tolerance: tolerances[chosen],
        };
        if let Some((watcher, choice)) = report {
            // Nobody listens once the watching has ended.
            watcher.send(choice.with_scalars(S::default())).ok();
        }
        Ok(plan)
    }

    /// The instance that does the work.
    pub fn instance(&self) -> &'static Instance {
        self.instance
    }

    /// The workspace that [`run`](Self::run) needs, which is often 0.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// How far its results may be from the exact ones.
    pub fn tolerance(&self) -> Tolerance {
        self.tolerance
    }

    /// Queues the operation. It never allocates, loads or waits.
    ///
    /// The operands have the planned types, shapes and strides, and are at least as aligned. The
    /// outputs and the workspace share no element with the others, except that an output may be
    /// exactly an [overwritable](Operand::overwritable) input. The workspace is contiguous, of
    /// any type, and may hold anything.
    pub fn run<'a>(
        &self,
        stream: &Stream,
        operands: impl IntoIterator<Item = impl Into<Option<&'a Tensor>>>,
        scalars: S,
        workspace: Option<&Tensor>,
    ) -> Result<()> {
        self.run_arranged(stream, &arrange(self.operands, operands)?, scalars, workspace)
    }

    pub(super) fn run_arranged(
        &self,
        stream: &Stream,
        tensors: &[Option<&Tensor>],
        scalars: S,
        workspace: Option<&Tensor>,
    ) -> Result<()> {
        stream.owns("plan", &self.backend)?;
        let mut given = PerOperand::new();
        for ((operand, planned), &tensor) in self.operands.iter().zip(&self.descs).zip(tensors) {
            admit(stream, operand.name, planned.as_ref(), tensor)?;
            given.push(tensor.zip(Some(operand.is_output)));
        }
        let workspace = self.admit_workspace(stream, workspace)?;

        let named = self.operands.iter().copied().zip(tensors.iter().copied());
        let named =
            named.chain([(Operand::output("workspace").called("the workspace"), workspace)]);
        let named: PerOperand<_> =
            named.filter_map(|(operand, one)| Some((operand, one?))).collect();
        for (nth, &(_, output)) in named.iter().enumerate().filter(|(_, one)| one.0.is_output) {
            for (_, &(operand, other)) in named.iter().enumerate().filter(|it| it.0 != nth) {
                if !(operand.is_overwritable && overlap::is_same(other, output)) {
                    overlap::check_apart(other, output, operand.phrase)?;
                }
            }
        }
        // SAFETY: the operands and the workspace have been admitted.
        unsafe { self.launches.enqueue(stream, &given, workspace, scalars) }
    }

    /// The workspace, if the plan uses one.
    fn admit_workspace<'a>(
        &self,
        stream: &Stream,
        given: Option<&'a Tensor>,
    ) -> Result<Option<&'a Tensor>> {
        let bytes = self.workspace_bytes;
        let suits = |desc: &TensorDesc| {
            desc.bytes() >= bytes && desc.is_row_major() && desc.alignment() >= WIDEST_ACCESS
        };
        match given {
            _ if bytes == 0 => Ok(None),
            Some(tensor) if suits(tensor.desc()) => {
                stream.owns("workspace", &tensor.buffer().backend).map(|()| given)
            }
            _ => Err(Error::Workspace { bytes, found: given.map(|t| t.desc().clone().into()) }),
        }
    }
}

/// Fails unless `given` is on the device of `stream`, and suits a plan for `planned`.
fn admit(
    stream: &Stream,
    operand: &'static str,
    planned: Option<&TensorDesc>,
    given: Option<&Tensor>,
) -> Result<()> {
    let (planned, given) = match (planned, given) {
        (Some(planned), Some(given)) => (planned, given),
        (None, None) => return Ok(()),
        _ => return Err(Error::OperandNotAsPlanned { operand, planned: given.is_none() }),
    };
    stream.owns(operand, &given.buffer().backend)?;
    if planned.admits(given.desc()) {
        return Ok(());
    }
    let (planned, found) = (planned.clone().into(), given.desc().clone().into());
    Err(Error::NotAsPlanned { operand, planned, found })
}

impl<S> fmt::Debug for Plan<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.instance)?;
        let mut given = self.operands.iter().zip(&self.descs);
        given.try_for_each(|(Operand { name, .. }, desc)| {
            desc.iter().try_for_each(|desc| write!(f, "; {name}: {desc}"))
        })
    }
}
