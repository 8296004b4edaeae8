//! An operation that is ready to run.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

use super::choose::{Problem, choose};
use super::{Col2Im, CopyOp, Im2Col};
use crate::backend::{Backend, Loaded};
use crate::tensor::overlap;
use crate::{Device, Error, Instance, Result, Stream, Tensor, TensorDesc, Tiling};

/// An operation from one tensor to another that is validated, has its instance, and is loaded.
#[derive(Clone)]
pub struct Plan {
    backend: Arc<dyn Backend>,
    input: TensorDesc,
    output: TensorDesc,
    instance: &'static Instance,
    launches: Vec<Loaded>,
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
        let (instance, launches) = choose(problem, tiling)?;
        let backend = device.backend.clone();
        let launches = (launches.into_iter())
            .map(|launch| {
                Ok(Loaded { function: backend.load(launch.instance, device.arch())?, launch })
            })
            .collect::<Result<_>>()?;
        Ok(Self { backend, input: input.clone(), output: output.clone(), instance, launches })
    }

    /// The instance that does the work.
    pub fn instance(&self) -> &'static Instance {
        self.instance
    }

    /// Queues the operation. It never allocates, loads or waits.
    ///
    /// The tensors have the planned types, shapes and strides, are at least as aligned, and share
    /// no element.
    pub fn run(&self, stream: &Stream, input: &Tensor, output: &mut Tensor) -> Result<()> {
        stream.owns("plan", &self.backend)?;
        for (operand, planned, given) in
            [("input", &self.input, input), ("output", &self.output, output)]
        {
            stream.owns(operand, &given.buffer().backend)?;
            if !planned.admits(given.desc()) {
                let (planned, found) = (planned.clone().into(), given.desc().clone().into());
                return Err(Error::NotAsPlanned { operand, planned, found });
            }
        }
        overlap::check_apart(input, output)?;
        let operands = [input.operand(false), output.operand(true)];
        stream.enqueue(&self.launches, &operands, &mut [input.buffer(), output.buffer()])
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {} to {}", self.instance, self.input, self.output)
    }
}

/// An operation of the one-call forms.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Call {
    Col2Im(Col2Im),
    Im2Col(Im2Col),
    Copy(CopyOp),
}

/// The plans of the one-call forms.
#[derive(Default)]
pub struct PlanCache(RwLock<HashMap<(Call, TensorDesc, TensorDesc), Arc<Plan>>>);

impl PlanCache {
    /// Planning again is cheap once the module is loaded, so a full cache just starts afresh.
    const CAPACITY: usize = 1024;
}

impl Call {
    pub fn run(self, stream: &Stream, input: &Tensor, output: &mut Tensor) -> Result<()> {
        let (device, key) = (stream.device(), (self, input.desc().clone(), output.desc().clone()));
        let known =
            device.plans.0.read().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        if let Some(plan) = known {
            return plan.run(stream, input, output);
        }
        let plan = Arc::new(match &key.0 {
            Self::Col2Im(op) => op.plan(device, &key.1, &key.2),
            Self::Im2Col(op) => op.plan(device, &key.1, &key.2),
            Self::Copy(op) => op.plan(device, &key.1, &key.2),
        }?);
        let mut plans = device.plans.0.write().unwrap_or_else(PoisonError::into_inner);
        if plans.len() >= PlanCache::CAPACITY {
            plans.clear();
        }
        plans.insert(key, plan.clone());
        drop(plans);
        plan.run(stream, input, output)
    }
}
