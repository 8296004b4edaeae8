//! From a problem to its plan.

use std::cell::OnceCell;

use super::case::{Job, Operation};
use super::conv::Convolution;
use super::gemm::Multiplication;
use super::values::Algorithm;
use crate::{
    Col2Im, Conv, ConvPlan, CopyOp, Device, Gemm, GemmPlan, Im2Col, Instance, Plan, Result, Stream,
    Tensor, Tiling,
};

impl Job {
    pub fn plan(&self, device: &Device, tiling: Tiling) -> Result<Ready<'_>> {
        let (input, output) = (&self.inputs[0].seen, &self.output.seen);
        let plan = match &self.operation {
            Operation::Col2Im { window, accumulate, algorithm } => {
                let op = Col2Im::new(window.clone()).accumulate(*accumulate).tiling(tiling);
                match algorithm {
                    Some(Algorithm::Col2Im(algorithm)) => op.algorithm(*algorithm),
                    _ => op,
                }
                .plan(device, input, output)
            }
            Operation::Im2Col { window } => {
                Im2Col::new(window.clone()).tiling(tiling).plan(device, input, output)
            }
            Operation::Copy { rounding, saturate, .. } => {
                let op = CopyOp::new().rounding(*rounding).saturate(*saturate);
                op.tiling(tiling).plan(device, input, output)
            }
            Operation::Gemm(gemm) => {
                let op = gemm.options(&self.inputs).workspace(Stream::SCRATCH_BYTES).tiling(tiling);
                let plan = op.plan(device, input, &self.inputs[1].seen, output)?;
                return Ok(Ready::Gemm(gemm, Box::new((op, plan))));
            }
            Operation::Conv(conv) => {
                let op = conv.options(&self.inputs).workspace(Stream::SCRATCH_BYTES).tiling(tiling);
                let plan = op.plan(device, input, &self.inputs[1].seen, output)?;
                return Ok(Ready::Conv(conv, Box::new((op, plan, OnceCell::new()))));
            }
        };
        Ok(Ready::Unary(Box::new(plan?)))
    }
}

/// A job with its instance chosen.
pub enum Ready<'a> {
    Unary(Box<Plan>),
    /// It runs as one call. The plan is the same as that call makes.
    Gemm(&'a Multiplication, Box<(Gemm, GemmPlan)>),
    /// So does this, unless a column matrix needs a larger workspace, which its first run makes.
    Conv(&'a Convolution, Box<(Conv, ConvPlan, OnceCell<Tensor>)>),
}

impl Ready<'_> {
    pub fn instance(&self) -> &'static Instance {
        match self {
            Self::Unary(plan) => plan.instance(),
            Self::Gemm(_, planned) => planned.1.instance(),
            Self::Conv(_, planned) => planned.1.instance(),
        }
    }

    pub fn workspace_bytes(&self) -> usize {
        match self {
            Self::Unary(_) => 0,
            Self::Gemm(_, planned) => planned.1.workspace_bytes(),
            Self::Conv(_, planned) => planned.1.workspace_bytes(),
        }
    }

    pub fn run(&self, stream: &Stream, inputs: &[Tensor], output: &mut Tensor) -> Result<()> {
        match self {
            Self::Unary(plan) => plan.run(stream, &inputs[0], output),
            Self::Gemm(gemm, planned) => {
                planned.0.run(stream, &inputs[0], &inputs[1], output, &gemm.epilogue(inputs))
            }
            Self::Conv(conv, planned) => {
                let ((op, plan, own), epilogue) = (&**planned, conv.fusion.epilogue(inputs));
                if plan.workspace_bytes() <= Stream::SCRATCH_BYTES {
                    return op.run(stream, &inputs[0], &inputs[1], output, &epilogue);
                } else if own.get().is_none() {
                    own.set(stream.zeros::<u8>([plan.workspace_bytes()])?).ok();
                }
                plan.run(
                    stream,
                    &inputs[0],
                    &inputs[1],
                    output,
                    &epilogue,
                    own.get().cloned().as_mut(),
                )
            }
        }
    }
}
