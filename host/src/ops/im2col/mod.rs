//! im2col: laying an image's windows out as columns.

mod problem;
pub(super) mod reference;

use tilekit_kernels::element::Conversion;
use tilekit_kernels::grid::{im2col_channels, im2col_entries, im2col_plain};

use self::problem::Im2ColProblem;
use super::copy::CopyOp;
pub(super) use super::copy::KERNELS;
use super::copy::problem::Transfer;
use super::unary::{self, Plan};
use super::window::geometry::Geometry;
use crate::base::{Result, TensorDesc};
use crate::ops::Window;
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Device, Stream, Tensor, Tiling};

/// Copies each window of an image into a column. Taps in the padding give 0.
///
/// The image is `[N, C, spatial...]` with any strides, in any type. If the columns have another, each
/// element is converted as a default [`CopyOp`] would.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Im2Col {
    window: Window,
    tiling: Tiling,
}

impl Im2Col {
    /// For that window.
    pub fn new(window: Window) -> Self {
        Self { window, tiling: Tiling::new() }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Validates the problem, chooses an instance and loads it.
    pub fn plan(&self, device: &Device, image: &TensorDesc, columns: &TensorDesc) -> Result<Plan> {
        Plan::new(device, self, [image, columns])
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, image: &Tensor, columns: &mut Tensor) -> Result<()> {
        stream.run(self, [image, columns], ())
    }
}

impl Operation for Im2Col {
    const NAME: &'static str = "im2col";
    type Problem = Im2ColProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        unary::OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<Im2ColProblem> {
        let [image, columns] = operands.first();
        let geometry = Geometry::new(&self.window, image, columns)?;
        let copy = |axes| Transfer::new(axes, image, columns, Conversion::DEFAULT);
        Ok(Im2ColProblem { view: geometry.as_copy().map(copy), geometry, to: columns.dtype() })
    }

    fn search(problem: &Im2ColProblem, search: &mut Search<'_, Self>) {
        search.kernel::<im2col_entries::Instance>(&KERNELS);
        search.kernel::<im2col_channels::Instance>(&KERNELS);
        search.kernel::<im2col_plain::Instance>(&KERNELS);
        if let Some(copy) = &problem.view {
            search.through::<CopyOp>(copy);
        }
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        self.window.add_to(Key::new("im2col")).with("columns", self.window.columns.name())
    }
}

impl Stream {
    /// [`Im2Col`] in one call. The plan is cached.
    pub fn im2col(&self, image: &Tensor, columns: &mut Tensor, window: &Window) -> Result<()> {
        Im2Col::new(window.clone()).run(self, image, columns)
    }
}
