//! Quantised weights, and the products of experts.

use tilekit::{
    BlockFormat, DType, Dequantise, Elementwise, Epilogue, Error, Linear, LinearOperands,
    Precision, Reduce, Reduction, Result, Scatter, Tensor,
};

use crate::{Storage, View};

/// Rows of weights, which are bytes if they are in blocks.
pub struct Weights<'a> {
    pub view: View<'a>,
    pub format: Option<BlockFormat>,
}

/// Which expert multiplies which row. A *slot* is one of a token's choices, and has one row of the result.
pub struct Routing<'a> {
    /// The slots, as u32, in the order of their experts.
    pub order: View<'a>,
    /// Their experts, in any order.
    pub experts: View<'a>,
    /// The slots that share each row of the input.
    pub slots_per_row: usize,
    /// What each slot's result is multiplied by.
    pub factors: Option<View<'a>>,
}

impl Storage {
    /// All of it, as weights of that `shape` in blocks of any `format`.
    pub fn weights(&self, format: Option<BlockFormat>, shape: &[usize]) -> Result<Weights<'_>> {
        let mut stored = shape.to_vec();
        if let (Some(format), Some(last)) = (format, stored.last_mut()) {
            *last = *last / format.weights() * format.bytes();
        }
        Ok(Weights {
            view: View { device: self.owner(), tensor: self.tensor().reshape(stored)? },
            format,
        })
    }
}

impl Weights<'_> {
    /// Its shape, in weights.
    fn shape(&self) -> Vec<usize> {
        let mut shape = self.view.shape().to_vec();
        if let (Some(format), Some(last)) = (self.format, shape.last_mut()) {
            *last = *last / format.bytes() * format.weights();
        }
        shape
    }

    pub fn dequantised(&self, dtype: DType) -> Result<Storage> {
        let Some(format) = self.format else { return self.view.converted(dtype) };
        self.view.device.produce(dtype, &self.shape(), |stream, y| {
            Dequantise::new(format).run(stream, &self.view.tensor, y)
        })
    }

    /// Those `rows` of a matrix, in f32.
    pub fn select(&self, rows: &View<'_>) -> Result<Storage> {
        let Some(format) = self.format else {
            return self.view.gather(rows, 0)?.whole().converted(DType::F32);
        };
        self.view.device.produce(DType::F32, &[rows.shape()[0], self.shape()[1]], |stream, y| {
            Dequantise::new(format).select(stream, &self.view.tensor, &rows.tensor, y)
        })
    }

    /// Its `R` lengths, which end with `k`, and an input `[..., k]` as a matrix, with the axes that make its rows.
    fn operands<'a, 'x, const R: usize>(
        &self,
        x: &'x View<'a>,
    ) -> Result<([usize; R], View<'a>, &'x [usize])> {
        let (Ok(lengths), Some((_, batch))) =
            (<[usize; R]>::try_from(self.shape()), x.shape().split_last())
        else {
            return Err(Error::invalid(format!(
                "{:?} cannot multiply the weights {:?}, which need {R} axes",
                x.shape(),
                self.shape()
            )));
        };
        let k = lengths[R - 1];
        Error::check_shape("input", &[batch, &[k]].concat(), x.shape())?;
        Ok((lengths, x.reshaped(&[batch.iter().product(), k])?, batch))
    }

    /// `x` `[..., k]` times the transpose of a matrix.
    pub fn multiply(&self, x: &View<'_>) -> Result<Storage> {
        let ([n, _], x, batch) = self.operands(x)?;
        let shape = [batch, &[n]].concat();
        if self.format.is_none() {
            let w = match self.view.dtype() == x.dtype() {
                true => self.view.tensor.clone(),
                false => self.view.converted(x.dtype())?.tensor().clone(),
            };
            let w = View { device: x.device, tensor: w.permute([1, 0])? };
            return Ok(Storage::new(
                x.device,
                x.matmul(&w, Precision::Full)?.tensor().reshape(shape)?,
            ));
        }
        x.device.produce(x.dtype(), &shape, |stream, y| {
            let (linear, y) =
                (Linear::new().blocks(self.format), &mut y.reshape([x.shape()[0], n])?);
            linear.run(
                stream,
                &x.tensor,
                &self.view.tensor,
                y,
                LinearOperands::new(),
                &Epilogue::new(),
            )
        })
    }

    /// For weights `[experts, n, k]`: each slot's row of `x` `[..., k]` times the transpose of its expert's, as `[slots, n]`.
    pub fn multiply_by_experts(&self, x: &View<'_>, routing: &Routing<'_>) -> Result<Storage> {
        let Routing { order, experts, slots_per_row, factors } = routing;
        let ([count, n, _], x, _) = self.operands(x)?;
        let (device, slots) = (x.device, x.shape()[0].saturating_mul(*slots_per_row));
        Error::check_shape("list of slots", &[slots], order.shape())?;

        let divisor = device.upload(DType::U32, &(*slots_per_row as u32).to_le_bytes())?;
        let sources = order.binary(&divisor.whole(), Elementwise::Div)?;
        let x = x.gather(&sources.whole(), 0)?;
        let sizes = histogram(&experts.reshaped(&[slots, 1])?, count)?;
        let y = device.produce(x.tensor().dtype(), &[slots, n], |stream, y| {
            let mut grouped = stream.empty_of(y.dtype(), y.shape())?;
            let more = LinearOperands::new().groups(&sizes);
            Linear::new().blocks(self.format).run(
                stream,
                x.tensor(),
                &self.view.tensor,
                &mut grouped,
                more,
                &Epilogue::new(),
            )?;
            Scatter::new(0).run(stream, &y.clone(), &order.tensor, &grouped, y)
        })?;
        let Some(factors) = factors else { return Ok(y) };
        y.whole().binary(
            &factors.reshaped(&[slots, 1])?.converted(y.tensor().dtype())?.whole(),
            Elementwise::Mul,
        )
    }
}

/// How often each of `count` values is in a column of `indices`. A scatter that adds would take each value's in turn.
fn histogram(indices: &View<'_>, count: usize) -> Result<Tensor> {
    let (stream, one) = (indices.device.stream(), indices.device.upload(DType::U8, &[1])?);
    let mut one_hot = stream.zeros::<u8>([indices.shape()[0], count])?;
    Scatter::new(1).run(
        stream,
        &one_hot.clone(),
        &indices.tensor,
        &one.tensor().broadcast(indices.shape())?,
        &mut one_hot,
    )?;
    let mut sums = stream.empty::<i64>([1, count])?;
    Reduce::new(Reduction::Sum, [0]).run(stream, &one_hot, &mut sums)?;
    sums.reshape([count])
}
