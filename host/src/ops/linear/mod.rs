//! Linear layers whose weights are quantised, or are those of several experts.

mod arguments;
mod cost;
mod dequantised;
mod kernels;
mod problem;
pub(super) mod reference;
mod split_k;

use tilekit_kernels::grid::{dequantise_blocks, linear_blocks, linear_mma, linear_tma};

use self::problem::LinearProblem;
use super::BlockFormat;
use super::epilogue::{self, Epilogue, EpilogueScalars};
pub(super) use super::quantised::KERNELS;
use crate::base::{DType, Error, Result};
use crate::plan::{Descs, Key, Operand, Operation, Search};
use crate::runtime::{Stream, Tensor, Tiling};

/// `y = x Wᵀ` through an [`Epilogue`], where W may be quantised, and each group of x's rows may have its own.
///
/// Its operands are `x` of `[M, K]`, `w` of `[N, K]` or `[groups, N, K]`, `y` of `[M, N]`, the bias, the residual, and those of
/// [`LinearOperands`] in their order. No axis is over 2^29.
///
/// | `x` | `w` | `y` |
/// |---|---|---|
/// | f16, bf16 or f32 | [GGUF's blocks](Self::blocks) | that of `x`, or f32 |
/// | f8e4m3 or f8e5m2 | either | f16, bf16 or f32 |
/// | i8 | i8 | the same, or i32, which takes no scales and no epilogue |
/// | f16 or bf16 | that of `x` | that of `x`, or f32 |
///
/// Blocks are multiplied in 16 bits: in f16 for an `x` of f16, and otherwise in bf16, to which an f32 `x` is rounded.
///
/// ```
/// use tilekit::{Device, Epilogue, Linear, LinearOperands, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let x = stream.upload(&array![[1i8, 2], [3, 4], [5, 6]])?;
/// let experts = stream.upload(&array![[[1i8, 0]], [[7, 7]], [[0, -1]]])?;
/// let sizes = stream.upload(&array![2u32, 0, 1])?;
/// let mut y = stream.empty::<i32>([3, 1])?;
/// Linear::new().run(&stream, &x, &experts, &mut y, LinearOperands::new().groups(&sizes), &Epilogue::new())?;
/// assert_eq!(stream.download::<i32>(&y)?, array![[1], [3], [-6]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    format: Option<BlockFormat>,
    splits: usize,
    tiling: Tiling,
}

impl Linear {
    /// For weights that are elements of their tensor's type.
    pub fn new() -> Self {
        Self::default()
    }

    /// For weights in one of GGUF's formats. `w` is then u8, and its last axis has the bytes of a row as they lie in the file.
    #[must_use]
    pub fn blocks(self, format: impl Into<Option<BlockFormat>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Splits K into as near this many parts as the kernel allows. With 0, as by default, the plan decides.
    #[must_use]
    pub fn splits(self, splits: usize) -> Self {
        Self { splits, ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan. The epilogue cannot be gated.
    pub fn run(
        &self,
        stream: &Stream,
        x: &Tensor,
        w: &Tensor,
        y: &mut Tensor,
        more: LinearOperands<'_>,
        epilogue: &Epilogue<'_>,
    ) -> Result<()> {
        if y.dtype() == DType::I32 && epilogue.scalars() != EpilogueScalars::default() {
            return Err(Error::invalid(NO_EPILOGUE));
        }
        stream.run(
            self,
            epilogue.ungated_operands([x, w, y])?.into_iter().chain(more.0),
            epilogue.scalars(),
        )
    }
}

/// The optional operands of a [`Linear`] layer, besides those of its epilogue.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinearOperands<'a>([Option<&'a Tensor>; 3]);

impl<'a> LinearOperands<'a> {
    /// None of them.
    pub fn new() -> Self {
        Self::default()
    }

    /// For 8-bit operands: the f32 that each one's elements are multiplied by.
    ///
    /// For whole tensors or rows, they broadcast to `[M, 1]` and to `[groups, N, 1]`. For fp8 in blocks, they broadcast to
    /// `[M, K / 128]` and to `[groups, N / 128, K / 128]`, each quotient rounded up.
    #[must_use]
    pub fn scales(self, of_x: &'a Tensor, of_w: &'a Tensor) -> Self {
        Self([Some(of_x), Some(of_w), self.0[2]])
    }

    /// A list of u8, u32, i32 or i64: how many of the rows, in turn, each of `w`'s matrices multiplies. Only the device reads it.
    /// A group may be empty, and rows after the last one are not written.
    ///
    /// A size that is negative or passes the last row is [reported](Error::BadIndex). Its group is then empty, or ends there.
    #[must_use]
    pub fn groups(self, sizes: &'a Tensor) -> Self {
        Self([self.0[0], self.0[1], Some(sizes)])
    }
}

const X: usize = 0;
const W: usize = 1;
/// Those of `x`, which those of `w` follow.
const SCALES: usize = 5;
const SIZES: usize = 7;
const NO_EPILOGUE: &str =
    "an i32 output takes no scales, bias, residual, alpha, beta or activation";

const OPERANDS: [Operand; 8] = {
    let [x, w, y, bias, residual] = epilogue::operands(["input", "weight tensor", "output"]);
    [
        x.called("the input"),
        w.called("the weights"),
        y,
        bias,
        residual,
        Operand::input("input's scale tensor").called("the input's scales").optional(),
        Operand::input("weights' scale tensor").called("the weights' scales").optional(),
        Operand::input("size list").called("the groups' sizes").optional().dividing_rows(),
    ]
};

/// With an i32 output, a plan ignores its scalars.
impl Operation for Linear {
    const NAME: &'static str = "a linear layer";
    type Problem = LinearProblem;
    type Scalars = EpilogueScalars;

    fn operands(&self) -> &'static [Operand] {
        &OPERANDS
    }

    fn validate(&self, operands: Descs<'_>) -> Result<LinearProblem> {
        LinearProblem::new(self, operands)
    }

    fn search(_: &LinearProblem, search: &mut Search<'_, Self>) {
        search.kernel::<linear_tma::Instance>(&KERNELS);
        search.kernel::<linear_blocks::Instance>(&KERNELS);
        search.kernel::<linear_mma::Instance>(&KERNELS);
        search.kernel::<dequantise_blocks::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("linear").maybe("blocks", self.format).list("splits", &[self.splits], &[0])
    }
}
