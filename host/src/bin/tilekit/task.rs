//! One case's operation: how to plan it, and what its result should be.

use tilekit::plan::{Explanation, Operation, Plan, Tolerance};
use tilekit::{DType, Device, Instance, Result, Stream, Tensor, Tiling};

use super::case::{Job, Operand};
use super::data::Data;
use super::sum::Sum;

/// What one element of the result should be.
pub enum Expected {
    Bits(u64),
    /// With the number of its terms.
    Sum(Sum, usize),
    /// Such a sum, unless terms that a kernel may leave out make it NaN.
    SumOrNan(Sum, usize),
    /// A gate, which is rounded, times another such sum.
    Gated([Sum; 2], usize),
}

impl Expected {
    /// The low bits of an integer, as `dtype` has them.
    pub fn wrapped(value: i64, dtype: DType) -> Self {
        Self::Bits(value as u64 & u64::MAX >> (64 - 8 * dtype.bytes()))
    }
}

/// What a case was run on.
pub struct Inputs<'a> {
    /// In the order of the job's.
    pub sources: &'a [Data],
    /// What the output held, if it is added to.
    pub initial: Option<&'a Data>,
}

/// A case of one operation.
pub trait Task: Reference + 'static {
    type Operation: Operation;

    fn operation(&self, tiling: Tiling) -> Self::Operation;

    fn scalars(&self) -> <Self::Operation as Operation>::Scalars {
        Default::default()
    }
}

/// What the command needs to know to check a case, and to report it.
pub trait Reference: Send + Sync {
    /// The element of the result at `index`.
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected;

    /// Whether the output is added to.
    fn accumulates(&self) -> bool {
        false
    }

    /// Those that the whole result adds up.
    fn products(&self) -> u128 {
        0
    }

    /// Those that it reads and writes, if that is not all of its tensors.
    fn bytes(&self) -> Option<usize> {
        None
    }

    /// How many terms the reference looks at for the whole result.
    fn terms(&self) -> u128 {
        self.products()
    }

    /// Whether random inputs should reach the subnormals and the overflow of the narrow types.
    fn is_widely_scaled(&self) -> bool {
        false
    }

    /// For the closing table of GEMMs: its sizes, its flags and its type.
    fn summary(&self) -> Option<([usize; 3], [bool; 4], DType)> {
        None
    }
}

/// A [`Task`] of any operation.
pub trait AnyTask: Reference {
    fn plan(&self, job: &Job, device: &Device, tiling: Tiling) -> Result<Ready>;
    fn explain(&self, job: &Job, device: &Device, tiling: Tiling) -> Result<Explanation>;
}

/// Runs a plan on the inputs, the output and the workspace.
type Run = dyn Fn(&Stream, &[&Tensor], &Tensor, &Tensor) -> Result<()>;

/// A job with its instance chosen.
pub struct Ready {
    pub instance: &'static Instance,
    pub workspace_bytes: usize,
    pub tolerance: Tolerance,
    pub run: Box<Run>,
}

/// For each operand of `operation`, its place among the job's inputs and then its output.
fn places(operation: &impl Operation, job: &Job) -> Vec<Option<usize>> {
    let mut required = (0..job.inputs.len()).filter(|&nth| job.inputs[nth].name.is_none());
    let place = |operand: &tilekit::plan::Operand| match operand {
        _ if operand.is_optional => {
            job.inputs.iter().chain([&job.output]).position(|it| it.name == Some(operand.name))
        }
        _ if operand.is_output => Some(job.inputs.len()),
        _ => required.next(),
    };
    operation.operands().iter().map(place).collect()
}

fn descs<'a>(
    places: &[Option<usize>],
    job: &'a Job,
) -> impl Iterator<Item = Option<&'a tilekit::TensorDesc>> {
    let operand = |nth: usize| -> &Operand { job.inputs.get(nth).unwrap_or(&job.output) };
    places.iter().map(move |place| place.map(|nth| &operand(nth).seen))
}

impl<T: Task> AnyTask for T {
    fn plan(&self, job: &Job, device: &Device, tiling: Tiling) -> Result<Ready> {
        let (operation, scalars) = (self.operation(tiling), self.scalars());
        let places = places(&operation, job);
        let plan = Plan::new(device, &operation, descs(&places, job))?;
        Ok(Ready {
            instance: plan.instance(),
            workspace_bytes: plan.workspace_bytes(),
            tolerance: plan.tolerance(),
            run: Box::new(move |stream, inputs, output, workspace| {
                let tensor = |nth: usize| inputs.get(nth).copied().unwrap_or(output);
                plan.run(stream, places.iter().map(|it| it.map(tensor)), scalars, Some(workspace))
            }),
        })
    }

    fn explain(&self, job: &Job, device: &Device, tiling: Tiling) -> Result<Explanation> {
        let operation = self.operation(tiling);
        Explanation::new(device, &operation, descs(&places(&operation, job), job), self.scalars())
    }
}
