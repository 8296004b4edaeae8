//! The operations as candle's custom ops, with their gradients.

#[cfg(gpu)]
use candle_core::CudaStorage;
use candle_core::{CpuStorage, CustomOp1, CustomOp2, DType, Layout, Result, Shape, Tensor, bail};
use tilekit::{Conv, ConvPass, Window};

use crate::cpu;

pub enum Unary {
    Im2Col(Window),
    Col2Im(Window),
    Cast(DType),
}

pub enum Binary {
    Conv(Box<Conv>),
    Matmul,
}

/// An operation, and the shape of its result.
pub struct Op<K> {
    pub kind: K,
    pub shape: Shape,
}

impl<K> Op<K> {
    pub fn new(kind: K, shape: impl Into<Shape>) -> Self {
        Self { kind, shape: shape.into() }
    }
}

impl Unary {
    pub fn gives(&self, input: DType) -> DType {
        if let Self::Cast(dtype) = self { *dtype } else { input }
    }
}

pub fn dtype(dtype: DType) -> Result<tilekit::DType> {
    Ok(match dtype {
        DType::U8 => tilekit::DType::U8,
        DType::U32 => tilekit::DType::U32,
        DType::I16 => tilekit::DType::I16,
        DType::I32 => tilekit::DType::I32,
        DType::I64 => tilekit::DType::I64,
        DType::BF16 => tilekit::DType::Bf16,
        DType::F16 => tilekit::DType::F16,
        DType::F32 => tilekit::DType::F32,
        DType::F64 => tilekit::DType::F64,
        DType::F8E4M3 => tilekit::DType::F8E4M3,
        other => bail!("tilekit has no type {}", other.as_str()),
    })
}

/// Sums need floats of 16 bits or more.
pub fn check_sums(operation: &str, dtype: DType) -> Result<()> {
    if !matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64) {
        bail!("{operation} is not built for {}", dtype.as_str());
    }
    Ok(())
}

impl CustomOp1 for Op<Unary> {
    fn name(&self) -> &'static str {
        match self.kind {
            Unary::Im2Col(_) => "tilekit-im2col",
            Unary::Col2Im(_) => "tilekit-col2im",
            Unary::Cast(_) => "tilekit-cast",
        }
    }

    fn cpu_fwd(&self, input: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        Ok((cpu::unary(self, (input, layout))?, self.shape.clone()))
    }

    #[cfg(gpu)]
    fn cuda_fwd(&self, input: &CudaStorage, layout: &Layout) -> Result<(CudaStorage, Shape)> {
        Ok((crate::gpu::unary(self, (input, layout))?, self.shape.clone()))
    }

    fn bwd(&self, input: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let adjoint = match &self.kind {
            Unary::Im2Col(window) => Unary::Col2Im(window.clone()),
            Unary::Col2Im(window) => Unary::Im2Col(window.clone()),
            Unary::Cast(_) => Unary::Cast(input.dtype()),
        };
        gradient.apply_op1(Self::new(adjoint, input.shape())).map(Some)
    }
}

impl Op<Binary> {
    pub fn apply(self, first: &Tensor, second: &Tensor) -> Result<Tensor> {
        let (name, types) = (self.name(), [first, second].map(|one| one.dtype().as_str()));
        if first.dtype() != second.dtype() {
            bail!("{name} needs one type, not {} and {}", types[0], types[1]);
        }
        check_sums(name, first.dtype())?;
        first.apply_op2(second, self)
    }
}

impl CustomOp2 for Op<Binary> {
    fn name(&self) -> &'static str {
        match self.kind {
            Binary::Conv(_) => "tilekit-conv",
            Binary::Matmul => "tilekit-matmul",
        }
    }

    fn cpu_fwd(
        &self,
        first: &CpuStorage,
        first_layout: &Layout,
        second: &CpuStorage,
        second_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let inputs = [(first, first_layout), (second, second_layout)];
        Ok((cpu::binary(self, inputs)?, self.shape.clone()))
    }

    #[cfg(gpu)]
    fn cuda_fwd(
        &self,
        first: &CudaStorage,
        first_layout: &Layout,
        second: &CudaStorage,
        second_layout: &Layout,
    ) -> Result<(CudaStorage, Shape)> {
        let inputs = [(first, first_layout), (second, second_layout)];
        Ok((crate::gpu::binary(self, inputs)?, self.shape.clone()))
    }

    fn bwd(
        &self,
        first: &Tensor,
        second: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let Binary::Conv(conv) = &self.kind else {
            let of_first = crate::matmul(gradient, &second.t()?)?;
            return Ok((Some(of_first), Some(crate::matmul(&first.t()?, gradient)?)));
        };
        let pass = |pass, [a, b, like]: [&Tensor; 3]| {
            let op = Self::new(Binary::Conv(Box::new(conv.clone().pass(pass))), like.shape());
            like.track_op().then(|| a.apply_op2_no_bwd(b, &op)).transpose()
        };
        Ok((
            pass(ConvPass::Data, [gradient, second, first])?,
            pass(ConvPass::Weights, [first, gradient, second])?,
        ))
    }
}
