//! `tilekit softmax`.

use clap::{Args, Subcommand};
use tilekit::{Softmax, Tiling};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Softmax along one axis. Inputs: x
    Softmax(SoftmaxArgs),
}

#[derive(Clone, Args)]
pub struct SoftmaxArgs {
    /// The shape, such as 32768x4096
    #[arg(long, value_parser = list)]
    shape: Option<List>,
    /// The axis, from the end if it is negative
    #[arg(long, default_value = "-1", allow_negative_numbers = true)]
    axis: isize,
    /// Give the logarithm
    #[arg(long)]
    log: bool,
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let &Self::Softmax(SoftmaxArgs { ref shape, axis, log }) = self;
        let x = given.laid_out(given.shape("--shape", shape.as_deref(), 0)?)?;
        let rows = Rows::new(x.shape(), |nth| nth == counted(axis, x.shape().len()));
        given.unary(Normalising { axis, is_log: log, rows }, x.clone(), x)
    }

    fn draw(draw: &mut Draw<'_>) {
        draw.word("softmax");
        let rank = draw.shape(1).len();
        let axis = draw.rng.below(rank);
        let axis = draw.axis(axis, rank);
        draw.option("axis", axis);
        draw.sometimes(3, "log", "");
        draw.sometimes(4, "layout", "nhwc");
    }
}

struct Normalising {
    axis: isize,
    is_log: bool,
    /// The maximum of each, and the sum of its exponentials.
    rows: Rows<(f64, f64)>,
}

impl Task for Normalising {
    type Operation = Softmax;

    fn operation(&self, tiling: Tiling) -> Softmax {
        Softmax::new(self.axis).log(self.is_log).tiling(tiling)
    }
}

impl Reference for Normalising {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let x = &inputs.sources[0];
        let &(max, sum) = self.rows.of_element(x.position(index), |row| {
            let values = self.rows.positions(row).map(|position| x.number(position));
            let max = values.clone().fold(f64::NEG_INFINITY, f64::max);
            (max, exact_sum(values.map(|x| (x - max).exp())))
        });
        // Rounding the exponent moves the result by a share of it.
        let exponent = x.value(index) - max;
        let sum = match self.is_log {
            true => Sum::near(exponent - sum.ln(), 1.0 + sum.ln() - exponent),
            false => Sum::near(exponent.exp() / sum, exponent.exp() / sum * (1.0 - exponent / 8.0)),
        };
        Expected::Sum(sum, 1)
    }
}
