//! An operation that is ready to run.

use std::fmt;
use std::sync::Arc;

use tilekit_kernels::thread::Scaling;

use super::choose::{Problem, choose_among};
use super::{Col2Im, CopyOp, Im2Col};
use crate::backend::{Backend, Binding, Loaded};
use crate::tensor::overlap;
use crate::{Device, Error, Instance, Result, Stream, Tensor, TensorDesc, Tiling};

/// What every plan has: its chosen instance, and its launches, loaded.
#[derive(Clone)]
pub(crate) struct Prepared {
    pub backend: Arc<dyn Backend>,
    pub instance: &'static Instance,
    pub launches: Vec<Loaded>,
}

impl Prepared {
    pub fn new(device: &Device, problem: &impl Problem, tiling: &Tiling) -> Result<Self> {
        let (instance, launches) = choose_among(device.instances(tiling), problem, tiling)?;
        let (backend, arch) = (device.backend.clone(), device.arch());
        let launches = (launches.into_iter())
            .map(|launch| {
                Ok(Loaded { function: backend.load(launch.instance, arch)?, launch, arch })
            })
            .collect::<Result<_>>()?;
        Ok(Self { backend, instance, launches })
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
        problem: &impl Problem,
        tiling: &Tiling,
        input: &TensorDesc,
        output: &TensorDesc,
    ) -> Result<Self> {
        overlap::check_self(output)?;
        let prepared = Prepared::new(device, problem, tiling)?;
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
        let operands = [input.operand(false)?, output.operand(true)?].into_iter().collect();
        let binding = Binding { operands, scaling: Scaling::NONE };
        stream.enqueue(&self.prepared.launches, &binding, &mut [input.buffer(), output.buffer()])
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
