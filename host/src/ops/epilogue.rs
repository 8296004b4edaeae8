//! The epilogue of GEMM and convolution: its options, and its arguments for their kernels.

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::epilogue::{BIAS, EpilogueArgs, OUTPUT, RESIDUAL, Scaling};
use tilekit_kernels::layout::Batched;
use tilekit_kernels::view::View;

use super::Activation;
use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::{Binding, Operand, WORKSPACE};
use crate::runtime::Tensor;

/// The numbers of the operands that follow the two inputs.
pub(super) const RESULT: usize = 2;
pub(super) const FIRST_ADDEND: usize = 3;
pub(super) const UP: usize = 5;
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

/// The bias (0) or the residual (1) has the type of `result`, or is f32 beside 16 bits.
pub(super) fn check_addend_type(
    which: usize,
    addend: &TensorDesc,
    result: &TensorDesc,
) -> Result<()> {
    match (addend.dtype(), result.dtype()) {
        (DType::F32, DType::F16 | DType::Bf16) => Ok(()),
        (found, expected) => Error::check_type(ADDENDS[which], expected, found),
    }
}

/// Such an addend with the shape of `result`.
pub(super) fn broadcast_addend(
    which: usize,
    addend: &TensorDesc,
    result: &TensorDesc,
) -> Result<TensorDesc> {
    let operand = ADDENDS[which];
    check_addend_type(which, addend, result)?;
    let refusal =
        |_| Error::Addend { operand, found: addend.shape().into(), result: result.shape().into() };
    addend.broadcast(result.shape()).map_err(refusal)
}

/// `C = activation(alpha * product + beta * C + bias + residual)`, in f32 (f64 for f64), rounded once to
/// the type of C. For a convolution, C is the result of its pass.
#[derive(Clone, Copy, Debug)]
pub struct Epilogue<'a> {
    scaling: Scaling,
    addends: [Option<&'a Tensor>; 2],
    up: Option<&'a Tensor>,
}

impl Default for Epilogue<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Epilogue<'a> {
    /// Writes the product as it is.
    pub fn new() -> Self {
        Self { scaling: Scaling::NONE, addends: [None; 2], up: None }
    }

    /// Its alpha, beta and activation, for [`Plan::run`](crate::plan::Plan::run).
    pub fn scalars(&self) -> EpilogueScalars {
        EpilogueScalars(self.scaling)
    }

    /// Whether its activation is SiLU or a GELU.
    pub(super) fn has_sigmoid(&self) -> bool {
        self.scaling.activation.terms > 0
    }

    /// The operands of a GEMM with those inputs and that result.
    pub(super) fn operands(&self, [a, b, c]: [&'a Tensor; 3]) -> [Option<&'a Tensor>; 6] {
        [Some(a), Some(b), Some(c), self.addends[0], self.addends[1], self.up]
    }

    /// Those of a convolution.
    pub(super) fn ungated_operands(
        &self,
        tensors: [&'a Tensor; 3],
    ) -> Result<[Option<&'a Tensor>; 5]> {
        match self.operands(tensors) {
            [operands @ .., None] => Ok(operands),
            _ => Err(Error::invalid("only a GEMM can be gated")),
        }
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

    /// Adds a tensor that broadcasts to C: `[n]` for each column, `[m, 1]` for each row. It has C's
    /// type, or is f32 if that is 16-bit. A convolution takes a bias of rank 1 as one number for each
    /// channel.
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

    /// Short for [`activation`](Self::activation) with ReLU, or with none.
    #[must_use]
    pub fn relu(self, relu: bool) -> Self {
        self.activation(relu.then_some(Activation::Relu))
    }

    /// Its activation. By default there is none.
    #[must_use]
    pub fn activation(mut self, activation: impl Into<Option<Activation>>) -> Self {
        self.scaling.activation =
            activation.into().map_or(Scaling::NONE.activation, Activation::argument);
        self
    }

    /// For a GEMM: what the rest of the epilogue gives is a gate, and C becomes `gate * alpha * (A up)`. With
    /// SiLU that is SwiGLU, and with GELU it is GeGLU. `up` is another B. The gate is rounded to C's
    /// type first.
    #[must_use]
    pub fn gated(mut self, up: &'a Tensor) -> Self {
        self.up = Some(up);
        self
    }
}

/// The part of an [`Epilogue`] that may change on each run of a plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EpilogueScalars(pub(super) Scaling);

impl EpilogueScalars {
    pub(super) fn reads_output(&self) -> bool {
        self.0.beta != 0.0
    }
}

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

/// The epilogue of a kernel for inputs of `dtype`. The output and each addend come with the
/// arguments of their [`view`](Placement::view).
pub fn arguments<D: Copy>(
    dtype: DType,
    output: (Placement, [i64; 4], D),
    addends: [Option<(Placement, [i64; 4], D)>; 2],
    has_vectors: bool,
) -> (EpilogueArgs<(), D>, Targets) {
    let bias = addends[0].unwrap_or(output);
    let all = [output, bias, addends[1].unwrap_or(bias)];
    let is_wide = |view: u32| all[view as usize].0.element_bytes > dtype.bytes();
    let epilogue = EpilogueArgs {
        scaling: Scaling::NONE,
        reads: u32::from(addends[0].is_some()) << BIAS
            | u32::from(addends[1].is_some()) << RESIDUAL,
        wide: (OUTPUT..=RESIDUAL).map(|view| u32::from(is_wide(view)) << view).sum(),
        is_gated: false,
        finishes: false,
        has_vectors,
        views: all.map(|(placement, strides, member)| placement.view(strides, member)),
    };
    (epilogue, Targets(all.map(|(placement, ..)| placement.operand)))
}

impl Targets {
    /// No scalar applies to the partial sums of a split-K, and only alpha to a gated product.
    pub fn bind<D: Copy>(
        self,
        epilogue: &mut EpilogueArgs<(), D>,
        binding: &Binding<'_, EpilogueScalars>,
    ) {
        for (view, operand) in epilogue.views.iter_mut().zip(self.0) {
            view.bind(binding.address(operand));
        }
        if self.0[0] != WORKSPACE {
            let scaling = binding.scalars().0;
            epilogue.finishes = !epilogue.is_gated;
            epilogue.scaling = if epilogue.is_gated {
                Scaling { alpha: scaling.alpha, ..Scaling::NONE }
            } else {
                scaling
            };
            epilogue.reads |=
                u32::from(epilogue.is_gated || epilogue.scaling.beta != 0.0) << OUTPUT;
        }
    }
}
