//! col2im: adding columns back into an image.

mod problem;
pub(super) mod reference;

use tilekit_kernels::element::Conversion;
use tilekit_kernels::grid::{col2im_gather, col2im_scatter};

use self::problem::Col2ImProblem;
use super::copy::CopyOp;
pub(super) use super::copy::KERNELS;
use super::copy::problem::{Axis, Transfer};
use super::unary::{self, Plan};
use super::window::geometry::Geometry;
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::Window;
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Device, Stream, Tensor, Tiling};

/// How col2im adds up the entries that touch a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Col2ImAlgorithm {
    /// Each pixel sums its own entries, in f32 (f64 for f64), and rounds once. Every run gives the
    /// same bits.
    Gather,
    /// A blockwise copy with atomic adds, for f32 and f64. The order of the sums varies.
    Scatter,
}

/// Sums every column entry into the pixel that it touches, and drops those in the padding.
///
/// The image is `[N, C, spatial...]` with any strides, in f32, f64, f16 or bf16.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Col2Im {
    window: Window,
    accumulate: bool,
    algorithm: Option<Col2ImAlgorithm>,
    tiling: Tiling,
}

impl Col2Im {
    /// Overwrites the image: pixels that no window touches become 0.
    pub fn new(window: Window) -> Self {
        Self { window, accumulate: false, algorithm: None, tiling: Tiling::new() }
    }

    /// Whether to add to what the image holds.
    #[must_use]
    pub fn accumulate(self, accumulate: bool) -> Self {
        Self { accumulate, ..self }
    }

    /// Without this it gathers, unless the tiling is one that only scatter has.
    #[must_use]
    pub fn algorithm(self, algorithm: Col2ImAlgorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Validates the problem, chooses an instance and loads it.
    pub fn plan(&self, device: &Device, columns: &TensorDesc, image: &TensorDesc) -> Result<Plan> {
        Plan::new(device, self, [columns, image])
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, columns: &Tensor, image: &mut Tensor) -> Result<()> {
        stream.run(self, [columns, image], ())
    }
}

impl Operation for Col2Im {
    const NAME: &'static str = "col2im";
    type Problem = Col2ImProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        unary::OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<Col2ImProblem> {
        let ([columns, image], Self { accumulate, algorithm, .. }) = (operands.first(), self);
        let (geometry, dtype) = (Geometry::new(&self.window, image, columns)?, image.dtype());
        Error::check_type("columns", dtype, columns.dtype())?;
        let refuse = |operation| Err(Error::UnsupportedType { operation, dtype });
        match (dtype, algorithm) {
            (DType::F32 | DType::F64, _) => {}
            (DType::F16 | DType::Bf16, Some(Col2ImAlgorithm::Scatter)) => {
                return refuse("scatter col2im");
            }
            (DType::F16 | DType::Bf16, _) => {}
            _ => return refuse(Self::NAME),
        }
        let is_copy = geometry.is_partition() && !accumulate && algorithm.is_none();
        let patches = geometry.as_copy().filter(|_| is_copy).map(|axes| {
            Transfer::new(axes.map(Axis::reversed), columns, image, Conversion::DEFAULT)
        });
        let (image, accumulate, algorithm) = (image.clone(), *accumulate, *algorithm);
        Ok(Col2ImProblem { geometry, image, accumulate, algorithm, patches })
    }

    fn search(problem: &Col2ImProblem, search: &mut Search<'_, Self>) {
        if problem.algorithm != Some(Col2ImAlgorithm::Scatter) {
            search.kernel::<col2im_gather::Instance>(&KERNELS);
        }
        if problem.algorithm != Some(Col2ImAlgorithm::Gather) {
            search.kernel::<col2im_scatter::Instance>(&KERNELS);
        }
        if let Some(copy) = &problem.patches {
            search.through::<CopyOp>(copy);
        }
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let algorithm = self.algorithm.map(|algorithm| match algorithm {
            Col2ImAlgorithm::Gather => "gather",
            Col2ImAlgorithm::Scatter => "scatter",
        });
        let key =
            self.window.add_to(Key::new("col2im")).with("columns", self.window.columns.name());
        key.flag("accumulate", self.accumulate).maybe("algorithm", algorithm)
    }
}

impl Stream {
    /// [`Col2Im`] with its defaults, in one call. The plan is cached.
    pub fn col2im(&self, columns: &Tensor, image: &mut Tensor, window: &Window) -> Result<()> {
        Col2Im::new(window.clone()).run(self, columns, image)
    }
}
