//! A GEMM that is ready to run.

use std::fmt;

use arrayvec::ArrayVec;
use tilekit_kernels::arch::WIDEST_ACCESS;

use super::offers::Request;
use super::product::Product;
use crate::backend::{Binding, Operand};
use crate::ops::epilogue::ADDENDS;
use crate::ops::plan::{Prepared, admit};
use crate::tensor::overlap;
use crate::{Device, Epilogue, Error, Gemm, Instance, Result, Stream, Tensor, TensorDesc};

/// The places of the operands in a [`Binding`], after A and B.
pub const C: usize = 2;
pub const FIRST_ADDEND: usize = 3;
pub const WORKSPACE: usize = 5;

/// A [`Gemm`] that is validated, has its instance, and is loaded.
#[derive(Clone)]
pub struct GemmPlan {
    pub(crate) prepared: Prepared,
    matrices: [TensorDesc; 3],
    addends: [Option<TensorDesc>; 2],
    workspace_bytes: usize,
}

impl GemmPlan {
    pub(super) fn new(device: &Device, options: &Gemm, matrices: [&TensorDesc; 3]) -> Result<Self> {
        let product = Product::new(matrices, &options.addends)?;
        overlap::check_self(matrices[C])?;
        let prepared =
            Prepared::new(device, &Request::new(device, options, product), &options.tiling)?;
        let needs = prepared.launches.iter().map(|loaded| loaded.launch.workspace_bytes);
        Ok(Self {
            workspace_bytes: needs.max().unwrap_or(0),
            prepared,
            matrices: matrices.map(TensorDesc::clone),
            addends: options.addends.clone(),
        })
    }

    /// The instance that does the work.
    pub fn instance(&self) -> &'static Instance {
        self.prepared.instance
    }

    /// The workspace that [`run`](Self::run) needs, which is often 0.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// Queues the product. It never allocates, loads or waits.
    ///
    /// The tensors have the planned types, shapes and strides, and are at least as aligned. C and
    /// the workspace share no element with the others. The workspace is contiguous, of any type,
    /// and may hold anything. The epilogue's alpha, beta and ReLU may differ on each run.
    pub fn run(
        &self,
        stream: &Stream,
        a: &Tensor,
        b: &Tensor,
        c: &mut Tensor,
        epilogue: &Epilogue<'_>,
        workspace: Option<&mut Tensor>,
    ) -> Result<()> {
        stream.owns("plan", &self.prepared.backend)?;
        let (c, [bias, residual]) = (&*c, epilogue.addends);
        for ((name, planned), given) in ["A", "B", "C"].iter().zip(&self.matrices).zip([a, b, c]) {
            admit(stream, name, planned, given)?;
        }
        for ((operand, planned), given) in ADDENDS.iter().zip(&self.addends).zip(epilogue.addends) {
            match (planned, given) {
                (Some(planned), Some(given)) => admit(stream, operand, planned, given)?,
                (None, None) => {}
                _ => return Err(Error::OperandNotAsPlanned { operand, planned: given.is_none() }),
            }
        }
        let workspace = self.admit_workspace(stream, workspace.as_deref())?;

        let tensors = [Some(a), Some(b), Some(c), bias, residual, workspace];
        let names = ["A", "B", "C", "the bias", "the residual", "the workspace"];
        let mut binding = Binding { operands: ArrayVec::new(), scaling: epilogue.scaling };
        for (place, (tensor, name)) in tensors.into_iter().zip(names).enumerate() {
            let is_written = place == C || place == WORKSPACE;
            binding.operands.push(tensor.map_or(Operand::default(), |t| t.operand(is_written)));
            for written in [C, WORKSPACE].into_iter().filter(|&written| written != place) {
                if let (Some(tensor), Some(written)) = (tensor, tensors[written]) {
                    overlap::check_apart(tensor, written, name)?;
                }
            }
        }
        let mut buffers: ArrayVec<_, 6> = tensors.iter().flatten().map(|t| t.buffer()).collect();
        stream.enqueue(&self.prepared.launches, &binding, &mut buffers)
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

impl fmt::Debug for GemmPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c] = &self.matrices;
        write!(f, "{} from {a} and {b} to {c}", self.instance())
    }
}
