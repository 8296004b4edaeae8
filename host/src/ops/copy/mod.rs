//! Copying and converting between any two views.

mod boxes;
mod cost;
mod gather;
mod kernels;
mod narrow;
pub(super) mod problem;
pub(super) mod reference;
mod transpose;
mod vector;

use tilekit_kernels::element::Conversion;

use self::problem::{Axis, Transfer};
use super::unary::{self, Plan};
use crate::base::{Error, Result, Rounding, TensorDesc};
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Device, Kernels, Stream, Tensor, Tiling};

pub(super) static KERNELS: Kernels = family!(movement, tilekit_images_movement);

/// Copies a view into another of the same shape, converting if their types differ.
///
/// Permuting, slicing, flipping and broadcasting are all done by the views. Floats round once and
/// keep subnormals, NaN stays NaN, and integer results follow Rust's `as`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CopyOp {
    conversion: Conversion,
    tiling: Tiling,
}

impl Default for CopyOp {
    fn default() -> Self {
        Self::new()
    }
}

impl CopyOp {
    /// Rounds to nearest, and saturates fp8.
    pub fn new() -> Self {
        Self { conversion: Conversion::DEFAULT, tiling: Tiling::new() }
    }

    /// How f16 and bf16 results are rounded.
    #[must_use]
    pub fn rounding(mut self, rounding: Rounding) -> Self {
        self.conversion.rounding = rounding;
        self
    }

    /// Whether an fp8 result that is too large, or infinite, becomes the largest finite value.
    /// Otherwise it becomes infinity, or NaN in a type that has none.
    #[must_use]
    pub fn saturate(mut self, saturate: bool) -> Self {
        self.conversion.saturate = saturate;
        self
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Validates the problem, chooses an instance and loads it.
    pub fn plan(
        &self,
        device: &Device,
        source: &TensorDesc,
        destination: &TensorDesc,
    ) -> Result<Plan> {
        Plan::new(device, self, [source, destination])
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, source: &Tensor, destination: &mut Tensor) -> Result<()> {
        stream.run(self, [source, destination], ())
    }
}

impl Operation for CopyOp {
    const NAME: &'static str = "copy";
    type Problem = Transfer;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        unary::OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<Transfer> {
        let [source, destination] = operands.first();
        Error::check_shape("destination", source.shape(), destination.shape())?;
        let axes = (source.axes().zip(destination.axes()))
            .map(|((length, source), (_, destination))| Axis { length, source, destination });
        Ok(Transfer::new(axes, source, destination, self.conversion))
    }

    fn search(_: &Transfer, search: &mut Search<'_, Self>) {
        kernels::search(search);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let Conversion { rounding, saturate } = self.conversion;
        let key = Key::new("copy").flag("round=zero", rounding == Rounding::TowardZero);
        key.flag("no-saturate", !saturate)
    }
}

impl Stream {
    /// [`CopyOp`] with its defaults, in one call. The plan is cached.
    pub fn copy(&self, source: &Tensor, destination: &mut Tensor) -> Result<()> {
        CopyOp::new().run(self, source, destination)
    }
}
