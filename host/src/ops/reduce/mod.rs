//! Reductions over any set of axes.

mod problem;
pub(super) mod reference;

use std::fmt;

use tilekit_kernels::grid::reduce_rows;

use self::problem::ReduceProblem;
pub(super) use super::rows::KERNELS;
use super::unary;
use crate::base::Result;
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Stream, Tensor, Tiling};

/// What a [`Reduce`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// The sum, which is 0 for no elements. Integers wrap.
    Sum,
    /// The mean of floats, which is NaN for no elements.
    Mean,
    /// The maximum, or NaN if there is one.
    Max,
    /// The minimum, or NaN if there is one.
    Min,
    /// The position of the first maximum or the first NaN, in row-major order over the reduced axes.
    ArgMax,
    /// The same for the minimum.
    ArgMin,
}

impl Reduction {
    /// Every reduction.
    pub const ALL: &[Self] =
        &[Self::Sum, Self::Mean, Self::Max, Self::Min, Self::ArgMax, Self::ArgMin];

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Max => "max",
            Self::Min => "min",
            Self::ArgMax => "argmax",
            Self::ArgMin => "argmin",
        }
    }
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A [`Reduction`] over some axes.
///
/// Its operands are `x`, in f16, bf16, f32, f64 or any integer type, and `y`, whose shape has the
/// reduced axes with length 1, or leaves them all out. Positions are i64 or u32. Other results are of
/// the type of `x`, or of the one that it is reduced in: f32 for 16-bit floats, and i64 for integers.
///
/// ```
/// use tilekit::{Device, Reduction, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (x, mut y) = (stream.upload(&array![[1f32, 9.0], [8.0, 2.0]])?, stream.empty::<i64>([2])?);
/// stream.reduce(&x, &mut y, Reduction::ArgMax, &[-1])?;
/// assert_eq!(stream.download::<i64>(&y)?, array![1, 0].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduce {
    reduction: Reduction,
    axes: Vec<isize>,
    tiling: Tiling,
}

impl Reduce {
    /// Over `axes`, which count from the end if they are negative.
    pub fn new(reduction: Reduction, axes: impl AsRef<[isize]>) -> Self {
        Self { reduction, axes: axes.as_ref().into(), tiling: Tiling::new() }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// The shape of the output for an input of `shape`, with length 1 on the reduced axes.
    pub fn output_shape(&self, shape: impl AsRef<[usize]>) -> Result<Vec<usize>> {
        let shape = shape.as_ref();
        let is_reduced = problem::reduced_axes(&self.axes, shape)?;
        Ok(shape
            .iter()
            .zip(is_reduced)
            .map(|(&length, is_reduced)| if is_reduced { 1 } else { length })
            .collect())
    }

    /// Plans and runs in one call, and caches the plan. [`Plan::new`](crate::plan::Plan::new) makes
    /// an explicit one.
    pub fn run(&self, stream: &Stream, x: &Tensor, y: &mut Tensor) -> Result<()> {
        stream.run(self, [x, y], ())
    }
}

impl Operation for Reduce {
    const NAME: &'static str = "a reduction";
    type Problem = ReduceProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        unary::OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<ReduceProblem> {
        ReduceProblem::new(self, operands.first())
    }

    fn search(_: &ReduceProblem, search: &mut Search<'_, Self>) {
        search.kernel::<reduce_rows::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        let axes = Vec::from_iter(self.axes.iter().map(isize::to_string));
        Key::new("reduce").flag(self.reduction, true).with("axes", axes.join(","))
    }
}

impl Stream {
    /// [`Reduce`] in one call. The plan is cached.
    pub fn reduce(
        &self,
        x: &Tensor,
        y: &mut Tensor,
        reduction: Reduction,
        axes: impl AsRef<[isize]>,
    ) -> Result<()> {
        Reduce::new(reduction, axes).run(self, x, y)
    }
}
