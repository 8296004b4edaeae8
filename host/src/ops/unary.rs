//! The plan of an operation from one tensor to another.

use std::fmt;

use crate::base::{Result, TensorDesc};
use crate::plan::{self, Operand, Operation};
use crate::runtime::{Device, Instance, Stream, Tensor};

pub(super) const OPERANDS: &[Operand] =
    &[Operand::input("input").called("its input"), Operand::output("output")];

/// An operation from one tensor to another that is validated, has its instance, and is loaded.
#[derive(Clone)]
pub struct Plan(plan::Plan);

impl Plan {
    pub(super) fn new(
        device: &Device,
        operation: &impl Operation<Scalars = ()>,
        operands: [&TensorDesc; 2],
    ) -> Result<Self> {
        plan::Plan::new(device, operation, operands).map(Self)
    }

    /// The instance that does the work.
    pub fn instance(&self) -> &'static Instance {
        self.0.instance()
    }

    /// Queues the operation. It never allocates, loads or waits.
    ///
    /// The tensors have the planned types, shapes and strides, are at least as aligned, and share
    /// no element.
    pub fn run(&self, stream: &Stream, input: &Tensor, output: &mut Tensor) -> Result<()> {
        self.0.run(stream, [input, output], (), None)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
