//! A valid norm, and its launches.

use tilekit_kernels::grid::norm_rows::{self, Args};

use super::{Kind, Norm};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::rows::{self, Matrix, Schedule, Work};
use crate::plan::fields::structures;
use crate::plan::{
    Candidate, Card, Context, Descs, Implements, Index, Problem, Refusal, Tolerance,
};
use crate::runtime::Instance;

pub struct NormProblem {
    /// Each stands for the whole problem.
    matrices: Vec<Matrix>,
    dtype: DType,
    is_centred: bool,
    epsilon: f64,
}

impl NormProblem {
    pub(super) fn new(kind: Kind, epsilon: f64, operands: Descs<'_>) -> Result<Self> {
        let ([x, y], sum) = (operands.first(), operands.get(5));
        rows::check_like("output", x, y)?;
        sum.map_or(Ok(()), |sum| rows::check_like("sum", x, sum))?;
        if !(0.0..f64::INFINITY).contains(&epsilon) {
            return Err(Error::invalid(format!(
                "epsilon is {epsilon}, but must be finite and not negative"
            )));
        }
        let channels = match (kind, x.shape()) {
            (Kind::Group { groups }, &[_, channels, ..])
                if groups > 0 && channels % groups == 0 =>
            {
                Some(channels)
            }
            (Kind::Group { groups }, shape) => {
                return Err(Error::invalid(format!(
                    "{shape:?} is not [N, C, ...] with C a multiple of {groups} groups"
                )));
            }
            _ => None,
        };
        let broadcast = |nth, operand, channels: Option<usize>| {
            let Some(desc) = operands.get(nth) else { return Ok(None) };
            Error::check_type(operand, x.dtype(), desc.dtype())?;
            let refusal =
                |_| Error::Addend { operand, found: desc.shape().into(), result: x.shape().into() };
            match channels {
                Some(channels) => along_channels(operand, desc, channels, x.shape().len()),
                None => desc.broadcast(x.shape()).map_err(refusal),
            }
            .map(Some)
        };
        let more = [
            broadcast(2, "weight", channels)?,
            broadcast(3, "bias", channels)?,
            broadcast(4, "residual", None)?,
        ];
        let all = [Some(x), Some(y), more[0].as_ref(), more[1].as_ref(), more[2].as_ref(), sum];

        let matrices = match kind {
            Kind::Layer { axis } | Kind::Rms { axis } => {
                let first = rows::axis_of(x, axis)?;
                vec![Matrix::new(&all, |nth| nth >= first).sorted(0).sorted(1)]
            }
            // A row is a group, or else a channel, which has vectors where channels are last.
            Kind::Group { groups } => {
                let mut by_channel = Matrix::new(&all, |nth| nth >= 2).sorted(1);
                let sharing = (x.shape()[1] / groups).max(1) as i64;
                let by_group = by_channel.clone().grouped(sharing).sorted(0).sorted(1);
                by_channel.sharing = sharing;
                vec![by_group, by_channel]
            }
        };
        Ok(Self {
            matrices,
            dtype: x.dtype(),
            is_centred: !matches!(kind, Kind::Rms { .. }),
            epsilon,
        })
    }
}

/// `[C]` as `[C, 1, ...]`, which broadcasts to a tensor of that `rank`.
fn along_channels(
    operand: &'static str,
    desc: &TensorDesc,
    channels: usize,
    rank: usize,
) -> Result<TensorDesc> {
    Error::check_shape(operand, &[channels], desc.shape())?;
    desc.reshaped(&Vec::from_iter((1..rank).map(|axis| if axis == 1 { channels } else { 1 })))
}

impl Problem for NormProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.matrices.iter().all(Matrix::fits_32_bits)
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        rows::tolerance(self.dtype, 16.0)
    }
}

structures!([I: Index] Args<I> { chunks, is_centred, is_affine_by_row, epsilon, count, x, y, weight, bias, residual, sum });

// SAFETY: the tensors are the operands, whose vectors the schedule has checked.
unsafe impl Implements<Norm> for norm_rows::Instance {
    type Tiling = norm_rows::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        &NormProblem { ref matrices, is_centred, epsilon, .. }: &NormProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        const WORK: Work = Work {
            whole: &[0, 1, 4, 5],
            broadcast: &[2, 3],
            rewrites: true,
            per_element: [3.0, 13.0],
            reductions: 2.0,
        };
        let schedule = Schedule::best(matrices, tiling, &WORK, context)?;
        let count = (schedule.matrix.lengths()[1] * schedule.matrix.sharing) as f64;
        let is_affine_by_row = schedule.matrix.desc(2).is_some()
            && WORK.broadcast.iter().all(|&nth| schedule.matrix.is_constant_in_rows(nth));
        schedule.candidate(context, |chunks| {
            let [x, y, weight, bias, residual, sum] =
                std::array::from_fn(|nth| schedule.matrix.tensor::<I>(nth));
            let args = Args {
                chunks,
                is_centred,
                is_affine_by_row,
                epsilon,
                count,
                x,
                y,
                weight,
                bias,
                residual,
                sum,
            };
            context.launch_listed(chunks.blocks.grid, args, |args, binding| {
                let Args { chunks, x, y, weight, bias, residual, sum, .. } = args;
                rows::bind(chunks, [x, y, weight, bias, residual, sum], binding);
            })
        })
    }
}
