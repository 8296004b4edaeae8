//! What becomes of a product on its way out.

use tilekit_kernels::thread::Scaling;

use crate::{Error, Result, Tensor, TensorDesc};

/// The names of [`Epilogue::addends`].
pub(super) const ADDENDS: [&str; 2] = ["bias", "residual"];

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
    pub(super) scaling: Scaling,
    pub(super) addends: [Option<&'a Tensor>; 2],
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

    /// What a plan for it is told of the bias and the residual.
    pub(super) fn descs(&self) -> [Option<TensorDesc>; 2] {
        self.addends.map(|addend| addend.map(|addend| addend.desc().clone()))
    }

    /// Scales the product. With 0, what the factors hold does not matter, NaN included.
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
