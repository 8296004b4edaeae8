//! `tilekit cumsum`.

use clap::Subcommand;
use tilekit::{Cumsum, Tiling};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// The cumulative sum along one axis. Inputs: x
    Cumsum {
        /// The shape, such as 32768x4096
        #[arg(long, value_parser = list)]
        shape: Option<List>,
        /// The axis, from the end if it is negative
        #[arg(long, default_value = "-1", allow_negative_numbers = true)]
        axis: isize,
    },
}

/// The reference keeps each row's sums at this many elements apart.
const STEP: usize = 64;

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &["layout"];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let &Self::Cumsum { ref shape, axis: flag } = self;
        let x = given.laid_out(given.shape("--shape", shape.as_deref(), 0)?)?;
        let axis = counted(flag, x.shape().len());
        given.unary(
            Summing { flag, axis, rows: Rows::new(x.shape(), |nth| nth == axis) },
            x.clone(),
            x,
        )
    }

    fn draw(draw: &mut Draw<'_>) {
        draw.word("cumsum");
        let rank = draw.shape(1).len();
        let axis = draw.rng.below(rank);
        let axis = draw.axis(axis, rank);
        draw.option("axis", axis);
    }
}

/// Some elements added up: as floats with their magnitudes, and as integers.
type Total = (f64, f64, i64);

struct Summing {
    /// The axis as it was given.
    flag: isize,
    axis: usize,
    rows: Rows<Vec<Total>>,
}

impl Task for Summing {
    type Operation = Cumsum;

    fn operation(&self, tiling: Tiling) -> Cumsum {
        Cumsum::new(self.flag).tiling(tiling)
    }
}

impl Reference for Summing {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let (x, own) = (&inputs.sources[0], index.get(self.axis).copied().unwrap_or(0));
        let add = |(sum, magnitude, integer): Total, at: usize| {
            (
                sum + x.number(at),
                magnitude + x.number(at).abs(),
                integer.wrapping_add(x.integer(at)),
            )
        };
        let totals = self.rows.of_element(x.position(index), |row| {
            let before = |total: &mut Total, at| Some(std::mem::replace(total, add(*total, at)));
            self.rows.positions(row).scan(Total::default(), before).step_by(STEP).collect()
        });
        let stride: usize = x.shape.iter().skip(self.axis + 1).product();
        let rest = (0..=own % STEP).rev().map(|back| x.position(index) - back * stride);
        let (sum, magnitude, integer) = rest.fold(totals[own / STEP], add);
        match x.dtype.is_float() {
            true => Expected::Sum(Sum::near(sum, magnitude), own + 1),
            false => Expected::wrapped(integer, x.dtype),
        }
    }
}
