//! `tilekit reduce`.

use clap::{Args, Subcommand};
use tilekit::{DType, Reduce, Reduction, Rounding, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Reduces some axes, which stay with length 1. Inputs: x
    Reduce(ReduceArgs),
}

#[derive(Clone, Args)]
pub struct ReduceArgs {
    /// sum, mean, max, min, argmax or argmin
    #[arg(value_parser = reduction)]
    reduction: Reduction,
    /// The shape, such as 32768x4096
    #[arg(long, value_parser = list)]
    shape: Option<List>,
    /// The axes, such as 0,2; a negative one counts from the end [default: all]
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    axes: Option<Vec<isize>>,
    /// The result's type [default: i64 for positions and sums of integers, or else the input's]
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    to: Option<DType>,
}

fn reduction(text: &str) -> Result<Reduction, String> {
    one_of(text, &Vec::from_iter(Reduction::ALL.iter().map(|&one| (one.name(), one))))
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let Self::Reduce(ReduceArgs { reduction, shape, axes, to }) = self.clone();
        let x = given.laid_out(given.shape("--shape", shape.as_deref(), 0)?)?;
        let (rank, dtype) = (x.shape().len(), x.dtype());
        let axes = axes.unwrap_or_else(|| (0..rank as isize).collect());
        let to = to.unwrap_or(match reduction {
            Reduction::ArgMax | Reduction::ArgMin => DType::I64,
            Reduction::Sum if !dtype.is_float() => DType::I64,
            _ => dtype,
        });
        let rows = Rows::new(x.shape(), |nth| axes.iter().any(|&axis| counted(axis, rank) == nth));
        let operation = Reduce::new(reduction, axes);
        let y = TensorDesc::new(to, operation.output_shape(x.shape())?)?;
        given.unary(Reducing { operation, reduction, rows, result: y.clone() }, x, y)
    }

    fn draw(draw: &mut Draw<'_>) {
        let reduction = draw.rng.pick(Reduction::ALL);
        draw.word(format!("reduce {reduction}"));
        let rank = draw.shape(1).len();
        let chosen = 1 + draw.rng.below((1 << rank) - 1);
        let axes = (0..rank).filter(|axis| chosen >> axis & 1 == 1);
        let axes = Vec::from_iter(axes.map(|axis| draw.axis(axis, rank).to_string()));
        draw.option("axes", axes.join(","));
        draw.sometimes(4, "layout", "nhwc");
        let to = draw.rng.pick(&[draw.dtype, DType::F32, DType::U32, DType::I64]);
        draw.sometimes(2, "to", to);
    }
}

struct Reducing {
    operation: Reduce,
    reduction: Reduction,
    rows: Rows<()>,
    result: TensorDesc,
}

impl Task for Reducing {
    type Operation = Reduce;

    fn operation(&self, tiling: Tiling) -> Reduce {
        self.operation.clone().tiling(tiling)
    }
}

impl Reference for Reducing {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let (x, to, length) = (&inputs.sources[0], self.result.dtype(), self.rows.length());
        let row =
            index.iter().zip(self.result.shape()).fold(0, |row, (at, length)| row * length + at);
        let positions = self.rows.positions(row);
        let bits_of = |from, bits| {
            Expected::Bits(reference::convert(from, bits, to, Rounding::Nearest, true))
        };
        match self.reduction {
            Reduction::Sum if !to.is_float() => bits_of(
                DType::I64,
                positions.map(|at| x.integer(at)).fold(0, i64::wrapping_add) as u64,
            ),
            Reduction::Sum | Reduction::Mean => {
                let terms = positions.map(|at| x.number(at));
                let sum = Sum {
                    value: exact_sum(terms.clone()),
                    ..terms.fold(Sum::default(), Sum::plus)
                };
                let is_mean = self.reduction == Reduction::Mean;
                Expected::Sum(if is_mean { sum.times(1.0 / length as f64) } else { sum }, length)
            }
            reduction => {
                let is_minimum = matches!(reduction, Reduction::Min | Reduction::ArgMin);
                let beats = |new: usize, old: usize| {
                    let (high, low) = if is_minimum { (old, new) } else { (new, old) };
                    match x.dtype.is_float() {
                        true => {
                            x.number(high) > x.number(low)
                                || (x.number(new).is_nan() && !x.number(old).is_nan())
                        }
                        false => x.integer(high) > x.integer(low),
                    }
                };
                let best = positions
                    .enumerate()
                    .reduce(|old, new| if beats(new.1, old.1) { new } else { old });
                let (column, position) = best.expect("the plan has refused an empty row");
                match reduction {
                    // Either zero will do.
                    Reduction::Max | Reduction::Min
                        if to.is_float() && x.number(position) == 0.0 =>
                    {
                        Expected::Sum(Sum::default(), 1)
                    }
                    Reduction::Max | Reduction::Min => bits_of(x.dtype, x.bits(position)),
                    _ => Expected::Bits(column as u64),
                }
            }
        }
    }
}
