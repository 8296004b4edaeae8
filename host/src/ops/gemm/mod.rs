//! The general matrix product.

pub(super) mod cost;
mod cost_tma;
mod geometry;
pub(super) mod kernels;
mod kernels_tma;
pub(super) mod launches;
pub(super) mod persistent;
pub(super) mod problem;
pub(super) mod product;
pub(super) mod reference;
mod repack;
pub(super) mod size;
pub(super) mod split_k;
mod variants;

use std::fmt;

pub use geometry::GemmGeometry;
use tilekit_kernels::instance::Template;
#[doc(hidden)]
pub use variants::Variant;

use self::problem::GemmProblem;
use self::product::Product;
use self::size::Shape;
use super::Activation;
use super::epilogue::{self, Epilogue, EpilogueScalars, UP};
use super::precision::Precision;
use crate::base::{Result, TensorDesc};
use crate::plan::{Descs, Key, Operand, Operation, Plan, Search};
use crate::runtime::{Device, Instance, Kernels, Stream, Tensor, Tiling};

pub(super) static KERNELS: Kernels = family!(gemm, tilekit_images_gemm);

/// A `[..., m, k]` times B `[..., k, n]` into C `[..., m, n]`, through an [`Epilogue`].
///
/// A and B are both f32, f64, f16 or bf16. C is of their type, or f32 if they are 16-bit.
/// Transpositions, leading dimensions and offsets are all in the views. The batch axes of A and B
/// broadcast to C's. There may be three, not counting those that merge with a neighbour in every
/// tensor. A plan gives the same bits on every run.
///
/// ```
/// use tilekit::{Device, Epilogue, Gemm, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let a = stream.upload(&array![[1f32, 2.], [3., 4.]])?;
/// let b = a.permute([1, 0])?;
/// let mut c = stream.zeros::<f32>([2, 2])?;
///
/// stream.gemm(&a, &b, &mut c, &Epilogue::new())?;
///
/// let plan = Gemm::new().plan(stream.device(), a.desc(), b.desc(), c.desc())?;
/// plan.run(&stream, &a, &b, &mut c, &Epilogue::new().alpha(2.0).beta(1.0), None)?;
/// assert_eq!(stream.download::<f32>(&c)?, array![[15., 33.], [33., 75.]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gemm {
    addends: [Option<TensorDesc>; 2],
    up: Option<TensorDesc>,
    /// A user's epilogue, with the name of its type.
    epilogue: Option<(Template, &'static str)>,
    has_sigmoid: bool,
    forced: Option<Shape>,
    workspace_bytes: usize,
    precision: Precision,
    splits: usize,
    tiling: Tiling,
}

impl Gemm {
    /// With no bias, no residual and no workspace.
    pub fn new() -> Self {
        Self::default()
    }

    /// Plans for an epilogue with this bias.
    #[must_use]
    pub fn bias(mut self, bias: &TensorDesc) -> Self {
        self.addends[0] = Some(bias.clone());
        self
    }

    /// Plans for an epilogue with this residual.
    #[must_use]
    pub fn residual(mut self, residual: &TensorDesc) -> Self {
        self.addends[1] = Some(residual.clone());
        self
    }

    /// Plans for an epilogue that is [gated](Epilogue::gated) with this matrix.
    #[must_use]
    pub fn gated(self, up: &TensorDesc) -> Self {
        Self { up: Some(up.clone()), ..self }
    }

    /// Chooses the instance that is fastest with this activation. The plan still runs with any.
    #[must_use]
    pub fn activation(self, activation: impl Into<Option<Activation>>) -> Self {
        Self { has_sigmoid: Epilogue::new().activation(activation).has_sigmoid(), ..self }
    }

    /// Takes only instances whose catalog line ends in `=> E`, from the kernels that the device has
    /// [added](Device::with_kernels). It can split k if that catalog has a `gemm_sum` with `E` too.
    #[must_use]
    pub fn epilogue<E: tilekit_kernels::epilogue::Epilogue>(self) -> Self {
        let name = std::any::type_name::<E>().rsplit("::").next().unwrap_or_default();
        Self { epilogue: Some((Template::of::<E>(), name)), ..self }
    }

    /// How exactly f32 is multiplied.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The most workspace that the plan may ask for. With some, a small C with a long k can still
    /// fill the device, because k is split among blocks, and an operand with unaligned rows can be
    /// copied to where the fast kernels read it.
    #[must_use]
    pub fn workspace(self, bytes: usize) -> Self {
        Self { workspace_bytes: bytes, ..self }
    }

    /// Splits k into as near this many parts as the tile and the workspace allow. With 0, as by
    /// default, the plan decides.
    #[must_use]
    pub fn splits(self, splits: usize) -> Self {
        Self { splits, ..self }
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
        a: &TensorDesc,
        b: &TensorDesc,
        c: &TensorDesc,
    ) -> Result<GemmPlan> {
        let [bias, residual] = self.addends.each_ref().map(Option::as_ref);
        let operands = [Some(a), Some(b), Some(c), bias, residual, self.up.as_ref()];
        Plan::new(device, self, operands).map(GemmPlan)
    }

    /// Plans and runs in one call, and caches the plan. The bias, the residual and `up` are those of
    /// `epilogue`, and the workspace is the stream's own, of up to 32 MiB.
    pub fn run(
        &self,
        stream: &Stream,
        a: &Tensor,
        b: &Tensor,
        c: &mut Tensor,
        epilogue: &Epilogue<'_>,
    ) -> Result<()> {
        let options = Self { has_sigmoid: epilogue.has_sigmoid(), ..self.clone() };
        let options = options.workspace(Stream::WORKSPACE_BYTES);
        stream.run(&options, epilogue.operands([a, b, c]), epilogue.scalars())
    }
}

/// Its operands are A, B and C, and then the bias, the residual and `up`, which are optional.
impl Operation for Gemm {
    const NAME: &'static str = "GEMM";
    type Problem = GemmProblem;
    type Scalars = EpilogueScalars;

    fn operands(&self) -> &'static [Operand] {
        const {
            let [a, b, c, bias, residual] = epilogue::operands(["A", "B", "C"]);
            &[a, b, c, bias, residual, Operand::input("up").optional()]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<GemmProblem> {
        let product = Product { has_sigmoid: self.has_sigmoid, ..Product::new(operands, false)? };
        Ok(GemmProblem {
            gated: operands.get(UP).map(|_| Product::new(operands, true)).transpose()?,
            epilogue: self.epilogue.map_or(Template::NONE, |own| own.0),
            splits: self.splits,
            forced: self.forced,
            has_tiling: self.tiling != Tiling::new(),
            ..GemmProblem::new(product, self.precision, self.workspace_bytes)
        })
    }

    fn search(problem: &GemmProblem, search: &mut Search<'_, Self>) {
        kernels::search(problem, search);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let key = Key::new("gemm").maybe("precision", self.precision.name());
        let key = key.maybe("epilogue", self.epilogue.map(|own| own.1));
        let key = key.flag("sigmoid", self.has_sigmoid);
        key.list("splits", &[self.splits], &[0]).with("workspace", self.workspace_bytes)
    }
}

impl Stream {
    /// [`Gemm`] with its defaults, in one call. The plan is cached.
    pub fn gemm(
        &self,
        a: &Tensor,
        b: &Tensor,
        c: &mut Tensor,
        epilogue: &Epilogue<'_>,
    ) -> Result<()> {
        Gemm::new().run(self, a, b, c, epilogue)
    }
}

/// A [`Gemm`] that is validated, has its instance, and is loaded.
#[derive(Clone)]
pub struct GemmPlan(Plan<EpilogueScalars>);

impl GemmPlan {
    /// The instance that does the work.
    pub fn instance(&self) -> &'static Instance {
        self.0.instance()
    }

    /// The workspace that [`run`](Self::run) needs, which is often 0.
    pub fn workspace_bytes(&self) -> usize {
        self.0.workspace_bytes()
    }

    /// Queues the product. It never allocates, loads or waits.
    ///
    /// The tensors have the planned types, shapes and strides, and are at least as aligned. C and
    /// the workspace share no element with the others. The workspace is contiguous, of any type,
    /// and may hold anything. The epilogue's alpha, beta and activation may differ on each run.
    pub fn run(
        &self,
        stream: &Stream,
        a: &Tensor,
        b: &Tensor,
        c: &mut Tensor,
        epilogue: &Epilogue<'_>,
        workspace: Option<&mut Tensor>,
    ) -> Result<()> {
        let operands = epilogue.operands([a, b, c]);
        self.0.run(stream, operands, epilogue.scalars(), workspace.as_deref())
    }
}

impl fmt::Debug for GemmPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
