//! An operation that is ready to run.

use std::fmt;
use std::sync::Arc;

use tilekit_kernels::thread::Scaling;

use super::choose::{Problem, rank};
use super::{Col2Im, CopyOp, Im2Col};
use crate::backend::{Backend, Loaded};
use crate::tensor::overlap;
use crate::tuning::{Choice, Key};
use crate::{Device, Error, Instance, Result, Stream, Tensor, TensorDesc, Tiling};

/// The options of an operation.
pub(super) trait Options {
    fn tiling(&self) -> &Tiling;

    /// All the others, as a tuning file has them.
    fn key(&self) -> Key;
}

/// What every plan has: its chosen instance, and its launches, loaded.
#[derive(Clone)]
pub(crate) struct Prepared {
    pub backend: Arc<dyn Backend>,
    pub instance: &'static Instance,
    pub launches: Vec<Loaded>,
}

impl Prepared {
    /// `operands` are in the order of a [`Binding`](crate::backend::Binding).
    pub(super) fn new(
        device: &Device,
        options: &impl Options,
        problem: &impl Problem,
        operands: &[Option<(&'static str, &TensorDesc)>],
    ) -> Result<Self> {
        let tiling = options.tiling();
        let key = || options.key().finish(tiling, operands.iter().map(|one| Some(one.as_ref()?.1)));
        let tuned = device.tuning.as_ref().and_then(|tuning| tuning.entry(device, key()));
        let is_wanted = |instance: &Instance| {
            device.watcher.is_some() || tuned.as_ref().is_some_and(|tuned| tuned.names(instance))
        };
        let ranking = rank(device.instances(tiling), problem, tiling, is_wanted)?;
        let chosen = tuned.map_or(0, |tuned| tuned.choose(&ranking));
        let (instance, offer) = &ranking.offers[chosen];
        let launches = device.load_all(&offer.launches)?;
        let prepared = Self { backend: device.backend.clone(), instance, launches };
        if let Some(watcher) = &device.watcher {
            let operands = operands.iter().map(|one| one.map(|(name, desc)| (name, desc.clone())));
            let choice = Choice { key: key(), operands: operands.collect(), ranking, chosen };
            // Nobody listens once the watching has ended.
            watcher.send(choice).ok();
        }
        Ok(prepared)
    }
}

/// Fails unless `given` is on the device of `stream`, and suits a plan for `planned`.
pub(super) fn admit(
    stream: &Stream,
    operand: &'static str,
    planned: &TensorDesc,
    given: &Tensor,
) -> Result<()> {
    stream.owns(operand, &given.buffer().backend)?;
    if planned.admits(given.desc()) {
        return Ok(());
    }
    let (planned, found) = (planned.clone().into(), given.desc().clone().into());
    Err(Error::NotAsPlanned { operand, planned, found })
}

/// An operation from one tensor to another that is validated, has its instance, and is loaded.
#[derive(Clone)]
pub struct Plan {
    prepared: Prepared,
    input: TensorDesc,
    output: TensorDesc,
}

impl Plan {
    pub(super) fn new(
        device: &Device,
        options: &impl Options,
        problem: &impl Problem,
        input: &TensorDesc,
        output: &TensorDesc,
    ) -> Result<Self> {
        overlap::check_self(output)?;
        let prepared = Prepared::new(
            device,
            options,
            problem,
            &[Some(("input", input)), Some(("output", output))],
        )?;
        Ok(Self { prepared, input: input.clone(), output: output.clone() })
    }

    /// The instance that does the work.
    pub fn instance(&self) -> &'static Instance {
        self.prepared.instance
    }

    /// Queues the operation. It never allocates, loads or waits.
    ///
    /// The tensors have the planned types, shapes and strides, are at least as aligned, and share
    /// no element.
    pub fn run(&self, stream: &Stream, input: &Tensor, output: &mut Tensor) -> Result<()> {
        stream.owns("plan", &self.prepared.backend)?;
        admit(stream, "input", &self.input, input)?;
        admit(stream, "output", &self.output, output)?;
        overlap::check_apart(input, output, "its input")?;
        let tensors = [Some(input), Some(&*output)];
        stream.enqueue(&self.prepared.launches, &tensors, |place| place == 1, Scaling::NONE)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {} to {}", self.instance(), self.input, self.output)
    }
}

/// An operation of the one-call forms that has a [`Plan`].
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Call {
    Col2Im(Col2Im),
    Im2Col(Im2Col),
    Copy(CopyOp),
}

impl Call {
    pub fn run(self, stream: &Stream, input: &Tensor, output: &mut Tensor) -> Result<()> {
        let (device, key) =
            (stream.device(), (self, [input.desc().clone(), output.desc().clone()]));
        let plan = device.plans.unary.get(key, |(call, [input, output])| match call {
            Self::Col2Im(op) => op.plan(device, input, output),
            Self::Im2Col(op) => op.plan(device, input, output),
            Self::Copy(op) => op.plan(device, input, output),
        })?;
        plan.run(stream, input, output)
    }
}
