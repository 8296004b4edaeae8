//! A plan from two tensors to a third, through an epilogue.

use std::fmt;

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::thread;

use super::choose::Problem;
use super::epilogue::ADDENDS;
use super::plan::{Options, Prepared, admit};
use crate::backend::{Binding, workspace_bytes};
use crate::tensor::overlap;
use crate::{Device, Epilogue, Error, Result, Stream, Tensor, TensorDesc};

/// The places of the operands in a [`Binding`], after the two inputs.
pub const RESULT: usize = 2;
pub const FIRST_ADDEND: usize = 3;
pub const WORKSPACE: usize = 5;
const WRITTEN: [usize; 2] = [RESULT, WORKSPACE];

#[derive(Clone)]
pub(crate) struct Binary {
    pub prepared: Prepared,
    pub workspace_bytes: usize,
    /// Of the inputs and the result.
    names: [&'static str; 3],
    tensors: [TensorDesc; 3],
    addends: [Option<TensorDesc>; 2],
}

impl Binary {
    pub(super) fn new(
        device: &Device,
        options: &impl Options,
        problem: &impl Problem,
        operands: [(&'static str, &TensorDesc); 3],
        addends: &[Option<TensorDesc>; 2],
    ) -> Result<Self> {
        overlap::check_self(operands[RESULT].1)?;
        let given =
            ADDENDS.into_iter().zip(addends).map(|(name, desc)| Some((name, desc.as_ref()?)));
        let all: Vec<_> = operands.into_iter().map(Some).chain(given).collect();
        let prepared = Prepared::new(device, options, problem, &all)?;
        Ok(Self {
            workspace_bytes: workspace_bytes(prepared.launches.iter().map(|loaded| &loaded.launch)),
            prepared,
            names: operands.map(|(name, _)| name),
            tensors: operands.map(|(_, desc)| desc.clone()),
            addends: addends.clone(),
        })
    }

    /// The caller has the result and the workspace to itself.
    pub fn run(
        &self,
        stream: &Stream,
        [a, b, c]: [&Tensor; 3],
        epilogue: &Epilogue<'_>,
        workspace: Option<&Tensor>,
    ) -> Result<()> {
        stream.owns("plan", &self.prepared.backend)?;
        let [bias, residual] = epilogue.addends;
        for ((name, planned), given) in self.names.iter().zip(&self.tensors).zip([a, b, c]) {
            admit(stream, name, planned, given)?;
        }
        for ((operand, planned), given) in ADDENDS.iter().zip(&self.addends).zip(epilogue.addends) {
            match (planned, given) {
                (Some(planned), Some(given)) => admit(stream, operand, planned, given)?,
                (None, None) => {}
                _ => return Err(Error::OperandNotAsPlanned { operand, planned: given.is_none() }),
            }
        }
        let workspace = self.admit_workspace(stream, workspace)?;

        let tensors = [Some(a), Some(b), Some(c), bias, residual, workspace];
        let names = self.names.into_iter().chain(["the bias", "the residual", "the workspace"]);
        for (place, (tensor, name)) in tensors.into_iter().zip(names).enumerate() {
            for written in WRITTEN.into_iter().filter(|&written| written != place) {
                if let (Some(tensor), Some(written)) = (tensor, tensors[written]) {
                    overlap::check_apart(tensor, written, name)?;
                }
            }
        }
        let is_written = |place| WRITTEN.contains(&place);
        stream.enqueue(&self.prepared.launches, &tensors, is_written, epilogue.scaling)
    }

    /// With the stream's own workspace, if that is large enough.
    pub fn run_in_scratch(
        &self,
        stream: &Stream,
        tensors: [&Tensor; 3],
        epilogue: &Epilogue<'_>,
    ) -> Result<()> {
        let run = |scratch: &Tensor| self.run(stream, tensors, epilogue, Some(scratch));
        match self.workspace_bytes {
            bytes @ 1..=Stream::SCRATCH_BYTES => stream.with_scratch(bytes, run),
            _ => self.run(stream, tensors, epilogue, None),
        }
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

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b, c] = &self.tensors;
        write!(f, "{} from {a} and {b} to {c}", self.prepared.instance)
    }
}

/// Binds an epilogue to those `operands`. Parts go to the workspace as they are.
pub fn bind_epilogue<D: Copy>(
    epilogue: &mut thread::Epilogue<(), D>,
    operands: [usize; 3],
    binding: &Binding,
) {
    for (view, operand) in epilogue.views.iter_mut().zip(operands) {
        view.bind(binding.operands[operand].address);
    }
    if operands[0] != WORKSPACE {
        epilogue.scaling = binding.scaling;
    }
}
