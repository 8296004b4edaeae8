//! Operations along an axis: reductions, sorting, and candle-nn's softmax, norms and RoPE.

use tilekit::{DType, Norm, NormOperands, Reduce, Reduction, Result, Rope, Softmax, Sort, Tensor};

use crate::storage::{Types, compute};
use crate::{Storage, View};

/// Which of candle-nn's three forms of RoPE.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// By halves, of `[batch, heads, positions, head]`.
    Halves,
    /// Of neighbours, in the same shape.
    Interleaved,
    /// By halves, of `[batch, positions, heads, head]`.
    PositionsFirst,
}

impl View<'_> {
    pub fn reduce(&self, reduction: Reduction, axes: &[usize]) -> Result<Storage> {
        let reduce = Reduce::new(reduction, Vec::from_iter(axes.iter().map(|&axis| axis as isize)));
        let to = matches!(reduction, Reduction::ArgMax | Reduction::ArgMin).then_some(DType::U32);
        compute(
            Types::Numbers,
            [self],
            (to, &reduce.output_shape(self.shape())?),
            |stream, [x], y| reduce.run(stream, x, y),
        )
    }

    pub fn argsort(&self, is_ascending: bool) -> Result<Storage> {
        compute(Types::Numbers, [self], (Some(DType::U32), self.shape()), |stream, [x], y| {
            Sort::new(-1).descending(!is_ascending).run(stream, x, y, None)
        })
    }

    pub fn softmax(&self) -> Result<Storage> {
        compute(Types::Numbers, [self], (None, self.shape()), |stream, [x], y| {
            Softmax::new(-1).run(stream, x, y)
        })
    }

    pub fn rms_norm(&self, weight: &View<'_>, epsilon: f32) -> Result<Storage> {
        compute(Types::Numbers, [self, weight], (None, self.shape()), |stream, [x, weight], y| {
            Norm::rms(-1).epsilon(epsilon.into()).run(
                stream,
                x,
                y,
                NormOperands::new().weight(weight),
            )
        })
    }

    pub fn layer_norm(&self, weight: &View<'_>, bias: &View<'_>, epsilon: f32) -> Result<Storage> {
        compute(
            Types::Numbers,
            [self, weight, bias],
            (None, self.shape()),
            |stream, [x, weight, bias], y| {
                Norm::layer(-1).epsilon(epsilon.into()).run(
                    stream,
                    x,
                    y,
                    NormOperands::new().weight(weight).bias(bias),
                )
            },
        )
    }

    /// candle-nn has checked that this has rank 4, and that the tables are `[positions, pairs]`, perhaps after
    /// the batch. They may have positions to spare.
    pub fn rope(&self, cos: &View<'_>, sin: &View<'_>, turn: Turn) -> Result<Storage> {
        let (axis, shape) = (if turn == Turn::PositionsFirst { 1 } else { 2 }, self.shape());
        let for_each_head = |table: &Tensor| {
            let rank = table.shape().len();
            let mut own = [if rank == 3 { shape[0] } else { 1 }, 1, 1, shape[3] / 2];
            own[axis] = shape[axis];
            table.slice(rank - 2, 0..shape[axis])?.reshape(own)
        };
        compute(Types::Numbers, [self, cos, sin], (None, shape), |stream, [x, cos, sin], y| {
            let rope = Rope::new().interleaved(turn == Turn::Interleaved);
            rope.run(stream, x, &for_each_head(cos)?, &for_each_head(sin)?, y)
        })
    }
}
