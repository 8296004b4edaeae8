//! The epilogue of GEMM and convolution: its options, and its arguments for their kernels.

use std::array::from_fn;

use arrayvec::ArrayVec;
use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::layout::Batched;
use tilekit_kernels::thread::{self, Scaling};
use tilekit_kernels::view::View;

use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::{Binding, Operand, WORKSPACE};
use crate::runtime::Tensor;

/// The numbers of the operands that follow the two inputs.
pub(super) const RESULT: usize = 2;
pub(super) const FIRST_ADDEND: usize = 3;
const ADDENDS: [&str; 2] = ["bias", "residual"];

/// The operands of a product whose inputs and result have those names.
pub(super) const fn operands([first, second, result]: [&'static str; 3]) -> [Operand; 5] {
    let [bias, residual] = [Operand::input(ADDENDS[0]), Operand::input(ADDENDS[1])];
    let [first, second] = [Operand::input(first), Operand::input(second)];
    [
        first,
        second,
        Operand::output(result),
        bias.called("the bias").optional(),
        residual.called("the residual").optional(),
    ]
}

/// The bias (0) or the residual (1) with the shape of `result`, whose type it has.
pub(super) fn broadcast_addend(
    which: usize,
    addend: &TensorDesc,
    result: &TensorDesc,
) -> Result<TensorDesc> {
    let operand = ADDENDS[which];
    Error::check_type(operand, result.dtype(), addend.dtype())?;
    let refusal =
        |_| Error::Addend { operand, found: addend.shape().into(), result: result.shape().into() };
    addend.broadcast(result.shape()).map_err(refusal)
}

/// `C = relu(alpha * product + beta * C + bias + residual)`, in f32 (f64 for f64), rounded once to
/// the type of C. For a convolution, C is the result of its pass.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    scaling: Scaling,
    addends: [Option<&'a Tensor>; 2],
}

impl Default for Epilogue<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Epilogue<'a> {
    /// Writes the product as it is.
    pub fn new() -> Self {
        Self { scaling: Scaling::NONE, addends: [None; 2] }
    }

    /// Its alpha, beta and ReLU, for [`Plan::run`](crate::plan::Plan::run).
    pub fn scalars(&self) -> EpilogueScalars {
        EpilogueScalars(self.scaling)
    }

    /// The inputs and the result, and then its addends.
    pub(super) fn operands(&self, [a, b, c]: [&'a Tensor; 3]) -> [Option<&'a Tensor>; 5] {
        [Some(a), Some(b), Some(c), self.addends[0], self.addends[1]]
    }

    /// Scales the product. With 0, what the inputs hold does not matter, NaN included.
    #[must_use]
    pub fn alpha(mut self, alpha: f64) -> Self {
        self.scaling.alpha = alpha;
        self
    }

    /// Adds this multiple of what C holds. With 0, C is not read.
    #[must_use]
    pub fn beta(mut self, beta: f64) -> Self {
        self.scaling.beta = beta;
        self
    }

    /// Adds a tensor of C's type that broadcasts to C: `[n]` for each column, `[m, 1]` for each
    /// row. A convolution takes a bias of rank 1 as one number for each channel.
    #[must_use]
    pub fn bias(mut self, bias: &'a Tensor) -> Self {
        self.addends[0] = Some(bias);
        self
    }

    /// Adds another such tensor, after the bias. To add C itself, use [`beta`](Self::beta).
    #[must_use]
    pub fn residual(mut self, residual: &'a Tensor) -> Self {
        self.addends[1] = Some(residual);
        self
    }

    /// Whether negative results become 0. NaN stays NaN.
    #[must_use]
    pub fn relu(mut self, relu: bool) -> Self {
        self.scaling.relu = relu;
        self
    }
}

/// The part of an [`Epilogue`] that may change on each run of a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EpilogueScalars(pub(super) Scaling);

impl Default for EpilogueScalars {
    fn default() -> Self {
        Self(Scaling::NONE)
    }
}

/// Where a tensor's first element is.
#[derive(Clone, Copy, Debug)]
pub struct Placement {
    /// The number of its operand, or [`WORKSPACE`].
    pub operand: usize,
    /// These two are in bytes.
    pub start: i64,
    pub alignment: usize,
    pub element_bytes: usize,
}

impl Placement {
    pub fn of(desc: &TensorDesc, operand: usize) -> Self {
        Self { operand, start: 0, alignment: desc.alignment(), element_bytes: desc.dtype().bytes() }
    }

    /// `start` is a multiple of 16.
    pub fn in_workspace(start: usize, element_bytes: usize) -> Self {
        Self { operand: WORKSPACE, start: start as i64, alignment: WIDEST_ACCESS, element_bytes }
    }

    /// Moves it on by that many elements.
    pub fn advance(&mut self, elements: i64) {
        let bytes = elements * self.element_bytes as i64;
        self.start += bytes;
        self.alignment = 1 << (self.alignment as i64 | bytes).trailing_zeros();
    }

    /// A batch of `member`s from here on. `strides` are of three batch axes and a split, in elements.
    pub fn view<M, D: Copy>(&self, strides: [i64; 4], member: D) -> View<(), M, Batched<D>> {
        let strides = strides.map(|stride| stride * self.element_bytes as i64);
        View::new(self.start, Batched { strides, member })
    }
}

/// The operands of the views of a kernel's epilogue.
#[derive(Clone, Copy)]
pub struct Targets([usize; 3]);

/// The epilogue of a kernel for inputs of `dtype`. `tensors` are the output and then any addends, each
/// with the arguments of its [`view`](Placement::view).
pub fn arguments<D: Copy>(
    dtype: DType,
    tensors: impl IntoIterator<Item = (Placement, [i64; 4], D)>,
    has_vectors: bool,
) -> (thread::Epilogue<(), D>, Targets) {
    let given = ArrayVec::<_, 3>::from_iter(tensors);
    // The last is repeated, so that a kernel finds the last addend in a fixed place.
    let all: [_; 3] = from_fn(|nth| given[nth.min(given.len() - 1)]);
    let epilogue = thread::Epilogue {
        scaling: Scaling::NONE,
        addends: given.len() as u32 - 1,
        is_wide: all[0].0.element_bytes > dtype.bytes(),
        has_vectors,
        views: all.map(|(placement, strides, member)| placement.view(strides, member)),
    };
    (epilogue, Targets(all.map(|(placement, ..)| placement.operand)))
}

impl Targets {
    /// The partial sums of a split-K go to the workspace unscaled.
    pub fn bind<D: Copy>(
        self,
        epilogue: &mut thread::Epilogue<(), D>,
        binding: &Binding<'_, EpilogueScalars>,
    ) {
        for (view, operand) in epilogue.views.iter_mut().zip(self.0) {
            view.bind(binding.address(operand));
        }
        if self.0[0] != WORKSPACE {
            epilogue.scaling = binding.scalars().0;
        }
    }
}
