//! Convolution, transposed convolution, and their gradients.

mod as_gemm;
mod correlation;
mod cost;
mod direct;
mod grouped;
mod implicit;
mod kernels;
mod layer;
mod one_axis;
mod operand;
mod output;
mod phase;
mod pieces;
mod problem;
pub(super) mod reference;
mod repack;
mod route;
mod scatter;
mod shapes;
mod transposed;

use std::fmt;

use self::layer::Layer;
use self::problem::ConvProblem;
use super::epilogue::{self, Epilogue, EpilogueScalars};
use super::gemm::Variant;
use super::gemm::size::Shape;
use super::precision::Precision;
use super::window::Window;
use crate::base::{Error, Result, TensorDesc};
use crate::plan::{Descs, Key, Operand, Operation, Plan, Search};
use crate::runtime::{Device, Instance, Kernels, Stream, Tensor, Tiling};

pub(super) static KERNELS: Kernels = family!(conv, tilekit_images_conv);

/// What a [`Conv`] computes, and so what its tensors are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConvPass {
    /// From the image and the weights to the output.
    #[default]
    Forward,
    /// From the output's gradient and the weights to the image's gradient.
    Data,
    /// From the image and the output's gradient to the weights' gradient.
    Weights,
}

/// A way to convolve. By default a plan takes whichever of the first two is faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConvAlgorithm {
    /// Each thread adds up a few outputs. It suits groups of few channels.
    Direct,
    /// A matrix product that reads the image as if it were its column matrix.
    Implicit,
    /// Writes the column matrix to the workspace, whatever limit that has, and multiplies it. It is
    /// there for comparison, and cannot give an image's gradient or a transposed convolution.
    Im2Col,
}

/// Cross-correlates an image `[N, C, spatial...]` with weights `[K, C / groups, filter...]` into an
/// output `[N, K, spatial...]`, through an [`Epilogue`], or gives a gradient of that.
///
/// All are f32, f64, f16 or bf16, though the gradient of 16-bit weights may be f32. Each has its own strides, so channels-last is a permuted
/// view. A plan gives the same bits on every run.
///
/// ```
/// use tilekit::{Conv, ConvPass, Device, Epilogue, Window, ndarray::Array4};
///
/// let stream = Device::auto()?.stream()?;
/// let image = stream.upload(&Array4::<f32>::ones([1, 2, 4, 4]))?;
/// let weights = stream.upload(&Array4::<f32>::ones([8, 2, 3, 3]))?;
/// let conv = Conv::new(Window::new([3, 3]).pad([1, 1]));
///
/// let mut output = stream.zeros::<f32>(conv.output_shape(image.shape(), 8)?)?;
/// conv.run(&stream, &image, &weights, &mut output, &Epilogue::new().relu(true))?;
/// assert_eq!(stream.download::<f32>(&output)?[[0, 0, 1, 1]], 18.0);
///
/// let mut gradient = stream.zeros::<f32>(image.shape())?;
/// let backward = conv.pass(ConvPass::Data);
/// let plan = backward.plan(stream.device(), output.desc(), weights.desc(), gradient.desc())?;
/// plan.run(&stream, &output, &weights, &mut gradient, &Epilogue::new(), None)?;
/// assert_eq!(stream.download::<f32>(&gradient)?[[0, 0, 0, 0]], 400.0);
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conv {
    window: Window,
    groups: usize,
    /// If it is transposed.
    output_pad: Option<Vec<usize>>,
    pass: ConvPass,
    addends: [Option<TensorDesc>; 2],
    /// With none, as much as the one-call forms may take.
    workspace_bytes: Option<usize>,
    precision: Precision,
    algorithm: Option<ConvAlgorithm>,
    tiling: Tiling,
    /// The only shape and splits to take, as [`Variant`]s ask.
    forced: Option<(Shape, usize)>,
}

impl Conv {
    /// The forward pass, with one group, no bias, no residual and no workspace.
    pub fn new(window: Window) -> Self {
        Self {
            window,
            groups: 1,
            output_pad: None,
            pass: ConvPass::Forward,
            addends: [None, None],
            workspace_bytes: Some(0),
            precision: Precision::Full,
            algorithm: None,
            tiling: Tiling::new(),
            forced: None,
        }
    }

    /// Divides the channels of the image and the output into groups that do not meet.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Makes it a transposed convolution, with weights `[C, K / groups, filter...]`: the window
    /// slides over the output, which is `output_pad` longer at the end of each axis.
    #[must_use]
    pub fn transposed(self, output_pad: impl AsRef<[usize]>) -> Self {
        Self { output_pad: Some(output_pad.as_ref().into()), ..self }
    }

    /// What it computes.
    #[must_use]
    pub fn pass(self, pass: ConvPass) -> Self {
        Self { pass, ..self }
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

    /// How exactly f32 is multiplied.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// The most workspace that the plan may ask for, for copies of its tensors in other layouts and for
    /// split-K. Every pass runs with none, though many are slower.
    #[must_use]
    pub fn workspace(self, bytes: usize) -> Self {
        Self { workspace_bytes: Some(bytes), ..self }
    }

    /// Lets the plan ask for as much workspace as [`run`](Self::run) may take: eight times the size of its
    /// three tensors, or 32 MiB if that is more. It has `run`'s entry in a tuning file.
    #[must_use]
    pub fn ample_workspace(self) -> Self {
        Self { workspace_bytes: None, ..self }
    }

    /// Limits the choice of algorithm.
    #[must_use]
    pub fn algorithm(self, algorithm: ConvAlgorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Validates the problem, chooses an instance and loads it. The [`ConvPass`] says what the
    /// tensors are.
    pub fn plan(
        &self,
        device: &Device,
        first: &TensorDesc,
        second: &TensorDesc,
        result: &TensorDesc,
    ) -> Result<ConvPlan> {
        let [bias, residual] = self.addends.each_ref().map(Option::as_ref);
        let operands = [Some(first), Some(second), Some(result), bias, residual];
        Plan::new(device, self, operands).map(ConvPlan)
    }

    /// Every way in which the TMA kernels can run it on its tensors as they lie.
    #[doc(hidden)]
    pub fn variants(&self, device: &Device, descs: [&TensorDesc; 3]) -> Result<Vec<Variant<Self>>> {
        let [first, second, result] = descs.map(Some);
        let problem = self.validate(Descs(&[first, second, result, None, None]))?;
        let options =
            |tiling, shape, splits| Self { tiling, forced: Some((shape, splits)), ..self.clone() };
        Ok(problem
            .as_gemm()
            .map_or_else(Vec::new, |gemm| Variant::all(device, &gemm.product, &options)))
    }

    /// Plans and runs in one call, and caches the plan. The bias and the residual are those of
    /// `epilogue`, and the [workspace](Self::ample_workspace) comes from the stream. If the device
    /// is short of memory, it makes do with 32 MiB.
    pub fn run(
        &self,
        stream: &Stream,
        first: &Tensor,
        second: &Tensor,
        result: &mut Tensor,
        epilogue: &Epilogue<'_>,
    ) -> Result<()> {
        let operands = epilogue.ungated_operands([first, second, result])?;
        let run = |options: Self| stream.run(&options, operands, epilogue.scalars());
        match run(self.clone().ample_workspace()) {
            Err(Error::OutOfMemory { .. }) => run(self.clone().workspace(Stream::WORKSPACE_BYTES)),
            outcome => outcome,
        }
    }
}

/// Its operands are the three tensors of its [`ConvPass`], and then the bias and the residual, which
/// are optional.
impl Operation for Conv {
    const NAME: &'static str = "convolution";
    type Problem = ConvProblem;
    type Scalars = EpilogueScalars;

    fn operands(&self) -> &'static [Operand] {
        const OUTPUT: &str = "output's gradient";
        match self.pass {
            ConvPass::Forward => const { &epilogue::operands(["image", "weights", "output"]) },
            ConvPass::Data => {
                const { &epilogue::operands([OUTPUT, "weights", "image's gradient"]) }
            }
            ConvPass::Weights => {
                const { &epilogue::operands(["image", OUTPUT, "weights' gradient"]) }
            }
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<ConvProblem> {
        ConvProblem::new(self, &Layer::new(self, operands)?)
    }

    fn search(problem: &ConvProblem, search: &mut Search<'_, Self>) {
        problem.search(search);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let pass = match self.pass {
            ConvPass::Forward => "forward",
            ConvPass::Data => "data",
            ConvPass::Weights => "weights",
        };
        let algorithm = self.algorithm.map(|algorithm| match algorithm {
            ConvAlgorithm::Direct => "direct",
            ConvAlgorithm::Implicit => "implicit",
            ConvAlgorithm::Im2Col => "im2col",
        });
        // The shapes give the output's padding.
        let name = if self.output_pad.is_some() { "conv-transpose" } else { "conv" };
        let key = self.window.add_to(Key::new(name).with("pass", pass));
        let key = key.list("groups", &[self.groups], &[1]).maybe("algorithm", algorithm);
        // Stored files have that for the one-call forms.
        let workspace_bytes = self.workspace_bytes.unwrap_or(Stream::WORKSPACE_BYTES);
        key.maybe("precision", self.precision.name()).with("workspace", workspace_bytes)
    }
}

impl Stream {
    /// The forward pass of a [`Conv`] with its defaults, in one call. The plan is cached.
    pub fn conv(
        &self,
        image: &Tensor,
        weights: &Tensor,
        output: &mut Tensor,
        window: &Window,
        epilogue: &Epilogue<'_>,
    ) -> Result<()> {
        Conv::new(window.clone()).run(self, image, weights, output, epilogue)
    }
}

/// A [`Conv`] that is validated, has its instance, and is loaded.
#[derive(Clone)]
pub struct ConvPlan(Plan<EpilogueScalars>);

impl ConvPlan {
    /// The instance that does the work.
    pub fn instance(&self) -> &'static Instance {
        self.0.instance()
    }

    /// The workspace that [`run`](Self::run) needs, which is often 0.
    pub fn workspace_bytes(&self) -> usize {
        self.0.workspace_bytes()
    }

    /// Queues the pass. It never allocates, loads or waits.
    ///
    /// The tensors have the planned types, shapes and strides, and are at least as aligned. The
    /// result and the workspace share no element with the others. The workspace is contiguous, of
    /// any type, and may hold anything. The epilogue's alpha, beta and activation may differ on each run.
    pub fn run(
        &self,
        stream: &Stream,
        first: &Tensor,
        second: &Tensor,
        result: &mut Tensor,
        epilogue: &Epilogue<'_>,
        workspace: Option<&mut Tensor>,
    ) -> Result<()> {
        let operands = epilogue.ungated_operands([first, second, result])?;
        self.0.run(stream, operands, epilogue.scalars(), workspace.as_deref())
    }
}

impl fmt::Debug for ConvPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
