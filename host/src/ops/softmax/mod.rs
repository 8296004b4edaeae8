//! Softmax and log-softmax.

pub(super) mod reference;

use tilekit_kernels::grid::softmax_rows::{self, Args};

pub(super) use super::rows::KERNELS;
use super::rows::{self, Matrix, Schedule, Work};
use crate::base::{DType, Result};
use crate::plan::fields::structures;
use crate::plan::{
    Candidate, Card, Context, Descs, Implements, Index, Key, Operand, Operation, Problem, Refusal,
    Search, Tolerance,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// `exp(x) / sum(exp(x))` along one axis, or the logarithm of that.
///
/// Its operands are `x` and `y`, of one shape and in f16, bf16, f32 or f64. `y` may be `x` itself.
/// Except in f64, a result under 2^-126 may be 0. A row that is all negative infinity gives NaN.
///
/// ```
/// use tilekit::{Device, Softmax, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (x, mut y) = (stream.upload(&array![[7f32, 7.0]])?, stream.empty::<f32>([1, 2])?);
/// Softmax::new(-1).run(&stream, &x, &mut y)?;
/// assert_eq!(stream.download::<f32>(&y)?, array![[0.5, 0.5]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    axis: isize,
    is_log: bool,
    tiling: Tiling,
}

impl Softmax {
    /// Along `axis`, which counts from the end if it is negative.
    pub fn new(axis: isize) -> Self {
        Self { axis, is_log: false, tiling: Tiling::new() }
    }

    /// Whether it gives the logarithm.
    #[must_use]
    pub fn log(self, is_log: bool) -> Self {
        Self { is_log, ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan. [`Plan::new`](crate::plan::Plan::new) makes
    /// an explicit one.
    pub fn run(&self, stream: &Stream, x: &Tensor, y: &mut Tensor) -> Result<()> {
        stream.run(self, [x, y], ())
    }
}

/// A valid softmax.
#[doc(hidden)]
pub struct SoftmaxProblem {
    matrix: [Matrix; 1],
    dtype: DType,
    is_log: bool,
}

impl Operation for Softmax {
    const NAME: &'static str = "softmax";
    type Problem = SoftmaxProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const { &[Operand::input("input").called("its input").overwritable(), Operand::output("output")] }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<SoftmaxProblem> {
        let [x, y] = operands.first();
        rows::check_like("output", x, y)?;
        let axis = rows::axis_of(x, self.axis)?;
        let matrix = Matrix::new(&[Some(x), Some(y)], |nth| nth == axis).sorted(0);
        Ok(SoftmaxProblem { matrix: [matrix], dtype: x.dtype(), is_log: self.is_log })
    }

    fn search(_: &SoftmaxProblem, search: &mut Search<'_, Self>) {
        search.kernel::<softmax_rows::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("softmax").with("axis", self.axis).flag("log", self.is_log)
    }
}

impl Problem for SoftmaxProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.matrix[0].fits_32_bits()
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        let underflow = if self.dtype == DType::F64 { 0.0 } else { f32::MIN_POSITIVE.into() };
        Tolerance { underflow, ..rows::tolerance(self.dtype, 16.0) }
    }
}

structures!([I: Index] Args<I> { chunks, is_log, x, y });

// SAFETY: the tensors are the two operands, whose vectors the schedule has checked.
unsafe impl Implements<Softmax> for softmax_rows::Instance {
    type Tiling = softmax_rows::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        SoftmaxProblem { matrix, is_log, .. }: &SoftmaxProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        const WORK: Work = Work {
            whole: &[0, 1],
            broadcast: &[],
            rewrites: true,
            per_element: [9.3, 3.8],
            reductions: 2.0,
        };
        Schedule::best(matrix, tiling, &WORK, context)?.candidate(context, |chunks| {
            let [x, y] = [0, 1].map(|nth| matrix[0].tensor::<I>(nth));
            context.launch_listed(
                chunks.blocks.grid,
                Args { chunks, is_log: *is_log, x, y },
                |args, binding| {
                    rows::bind(&mut args.chunks, [&mut args.x, &mut args.y], binding);
                },
            )
        })
    }
}

impl Stream {
    /// [`Softmax`] along `axis` in one call. The plan is cached.
    pub fn softmax(&self, x: &Tensor, y: &mut Tensor, axis: isize) -> Result<()> {
        Softmax::new(axis).run(self, x, y)
    }
}
