//! Functions of each element, and matrix products.

use tilekit::{DType, Elementwise, Epilogue, Error, Gemm, Map, MapScalars, Precision, Result};

use crate::storage::{Types, compute};
use crate::{Storage, View};

/// That of one of candle's unary or binary operations.
pub fn function_named(name: &str) -> Result<Elementwise> {
    let own = match name {
        "gelu" => "gelu-tanh",
        "gelu_erf" => "gelu",
        "round" => "round-away",
        "minimum" => "min",
        "maximum" => "max",
        same => same,
    };
    let found = Elementwise::ALL.iter().find(|function| function.name() == own);
    found.copied().ok_or_else(|| Error::invalid(format!("tilekit has no function {name}")))
}

impl View<'_> {
    pub fn unary(&self, function: Elementwise, [alpha, beta]: [f64; 2]) -> Result<Storage> {
        compute(Types::Numbers, [self], (None, self.shape()), |stream, x, y| {
            Map::new(function).run(stream, &x, y, MapScalars::new(alpha, beta))
        })
    }

    pub fn binary(&self, other: &View<'_>, function: Elementwise) -> Result<Storage> {
        let to = function.is_comparison().then_some(DType::U8);
        compute(Types::Numbers, [self, other], (to, self.shape()), |stream, x, y| {
            stream.map(function, &x, y)
        })
    }

    /// `yes` where this is not 0, and `no` elsewhere.
    pub fn choose(&self, yes: &View<'_>, no: &View<'_>) -> Result<Storage> {
        if self.dtype() != DType::U8 {
            let mask = self
                .binary(&self.device.zeros(self.dtype(), 1)?.view(&[], &[], 0)?, Elementwise::Ne)?;
            return mask.whole().choose(yes, no);
        }
        self.device.produce(yes.dtype(), self.shape(), |stream, y| {
            stream.map(Elementwise::Where, &[&self.tensor, &yes.tensor, &no.tensor], y)
        })
    }

    pub fn fill(mut self, value: MapScalars) -> Result<()> {
        Map::new(Elementwise::Fill).run(self.device.stream(), &[], &mut self.tensor, value)
    }

    /// `[..., m, k]` times `[..., k, n]`, with the same batch axes.
    pub fn matmul(&self, other: &View<'_>, precision: Precision) -> Result<Storage> {
        let (Some((batch, &[m, k])), Some(&n)) =
            (self.shape().split_last_chunk(), other.shape().last())
        else {
            return Err(Error::invalid("matmul needs matrices"));
        };
        // A product has three batch axes, and more may not merge.
        if batch.len() > 3 {
            let count = batch.iter().product();
            let (a, b) = (self.reshaped(&[count, m, k])?, other.reshaped(&[count, k, n])?);
            return a.matmul(&b, precision);
        }
        self.device.produce(self.dtype(), &[batch, &[m, n]].concat(), |stream, y| {
            Gemm::new().precision(precision).run(
                stream,
                &self.tensor,
                &other.tensor,
                y,
                &Epilogue::new(),
            )
        })
    }

    /// With that `shape`, by a copy if its strides need one.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let copied = |_| self.converted(self.dtype())?.tensor().reshape(shape);
        Ok(View { device: self.device, tensor: self.tensor.reshape(shape).or_else(copied)? })
    }
}
