//! Layer, RMS and group norm.

mod problem;
pub(super) mod reference;

use tilekit_kernels::grid::norm_rows;

use self::problem::NormProblem;
pub(super) use super::rows::KERNELS;
use crate::base::Result;
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Stream, Tensor, Tiling};

/// `y = (x - mean) / sqrt(variance + epsilon) * weight + bias`, with the biased variance.
///
/// Its operands are `x`, `y`, and the optional ones of [`NormOperands`] in their order. All have one
/// type: f16, bf16, f32 or f64.
///
/// ```
/// use tilekit::{Device, Norm, NormOperands, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (x, weight) = (stream.upload(&array![[1f32, 5.0]])?, stream.upload(&array![2f32, 3.0])?);
/// let mut y = stream.empty::<f32>([1, 2])?;
/// Norm::layer(-1).epsilon(0.0).run(&stream, &x, &mut y, NormOperands::new().weight(&weight))?;
/// assert_eq!(stream.download::<f32>(&y)?, array![[-2.0, 3.0]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Norm {
    kind: Kind,
    epsilon_bits: u64,
    tiling: Tiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Layer { axis: isize },
    Rms { axis: isize },
    Group { groups: usize },
}

impl Norm {
    fn new(kind: Kind) -> Self {
        Self { kind, epsilon_bits: 1e-5f64.to_bits(), tiling: Tiling::new() }
    }

    /// Over `axis`, which counts from the end if it is negative, and all the axes after it.
    pub fn layer(axis: isize) -> Self {
        Self::new(Kind::Layer { axis })
    }

    /// The same, with the mean taken to be 0.
    pub fn rms(axis: isize) -> Self {
        Self::new(Kind::Rms { axis })
    }

    /// Over each of that many `groups` of channels of each member of `[N, C, ...]`, in any layout.
    pub fn group(groups: usize) -> Self {
        Self::new(Kind::Group { groups })
    }

    /// What is added to the variance. By default it is 1e-5.
    #[must_use]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon_bits: epsilon.to_bits(), ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan. [`Plan::new`](crate::plan::Plan::new) makes
    /// an explicit one.
    pub fn run(
        &self,
        stream: &Stream,
        x: &Tensor,
        y: &mut Tensor,
        more: NormOperands<'_>,
    ) -> Result<()> {
        stream.run(self, [Some(x), Some(y)].into_iter().chain(more.0), ())
    }
}

/// The optional operands of a [`Norm`]. Each output may be `x` or the residual itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct NormOperands<'a>([Option<&'a Tensor>; 4]);

impl<'a> NormOperands<'a> {
    /// None of them.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, nth: usize, tensor: &'a Tensor) -> Self {
        self.0[nth] = Some(tensor);
        self
    }

    /// It broadcasts to `x`. For a group norm it is `[C]`.
    #[must_use]
    pub fn weight(self, weight: &'a Tensor) -> Self {
        self.with(0, weight)
    }

    /// As the weight.
    #[must_use]
    pub fn bias(self, bias: &'a Tensor) -> Self {
        self.with(1, bias)
    }

    /// It broadcasts to `x`, and is added to it first. The sum is normalised before it is rounded.
    #[must_use]
    pub fn residual(self, residual: &'a Tensor) -> Self {
        self.with(2, residual)
    }

    /// A second output, which gets `x` plus the residual.
    #[must_use]
    pub fn sum(self, sum: &'a mut Tensor) -> Self {
        self.with(3, sum)
    }
}

impl Operation for Norm {
    const NAME: &'static str = "norm";
    type Problem = NormProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const OPERANDS: &[Operand] = &[
            Operand::input("input").called("its input").overwritable(),
            Operand::output("output").called("the output"),
            Operand::input("weight").called("the weight").optional(),
            Operand::input("bias").called("the bias").optional(),
            Operand::input("residual").called("the residual").optional().overwritable(),
            Operand::output("sum").called("the sum").optional(),
        ];
        OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<NormProblem> {
        NormProblem::new(self.kind, f64::from_bits(self.epsilon_bits), operands)
    }

    fn search(_: &NormProblem, search: &mut Search<'_, Self>) {
        search.kernel::<norm_rows::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        match self.kind {
            Kind::Layer { axis } => Key::new("norm layer").with("axis", axis),
            Kind::Rms { axis } => Key::new("norm rms").with("axis", axis),
            Kind::Group { groups } => Key::new("norm group").with("groups", groups),
        }
    }
}
