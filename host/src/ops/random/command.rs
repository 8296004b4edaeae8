//! `tilekit random`.

use clap::{Args, Subcommand, ValueEnum};
use tilekit::{DType, Random, RandomScalars, Rounding, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// Draws random numbers from --seed. It has no inputs
    Random(RandomArgs),
}

#[derive(Clone, Args)]
pub struct RandomArgs {
    /// Uniform from 0 to 1, standard normal, or u32 words
    #[arg(ignore_case = true)]
    distribution: Distribution,
    /// The shape, such as 32768x4096
    #[arg(long, value_parser = list)]
    shape: List,
    /// Where the generator's counter starts
    #[arg(long, value_name = "N", default_value = "0")]
    counter: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Distribution {
    Uniform,
    Normal,
    Bits,
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        0
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let &Self::Random(RandomArgs { distribution, ref shape, counter }) = self;
        let own = if distribution == Distribution::Bits { DType::U32 } else { DType::F32 };
        let output = TensorDesc::new(given.options.dtype.unwrap_or(own), shape)?;
        let scalars = RandomScalars::new(given.options.seed.unwrap_or(0)).counter(counter);
        let task = Box::new(Drawing { distribution, scalars, output: output.clone() });
        Ok(Job { task, inputs: Vec::new(), output: Operand::new(output, None)? })
    }

    fn draw(draw: &mut Draw<'_>) {
        let (distribution, counter) =
            (draw.rng.pick(&["uniform", "normal", "bits"]), draw.rng.pick(&[0, u32::MAX - 9]));
        draw.word(format!("random {distribution} --counter {counter}"));
        draw.shape(1);
    }
}

struct Drawing {
    distribution: Distribution,
    scalars: RandomScalars,
    output: TensorDesc,
}

impl Task for Drawing {
    type Operation = Random;

    fn operation(&self, tiling: Tiling) -> Random {
        [Random::uniform, Random::normal, Random::bits][self.distribution as usize]().tiling(tiling)
    }

    fn scalars(&self) -> RandomScalars {
        self.scalars
    }
}

impl Reference for Drawing {
    fn expected(&self, index: &[usize], _: &Inputs<'_>) -> Expected {
        let position =
            index.iter().zip(self.output.shape()).fold(0, |all, (at, length)| all * length + at);
        let dtype = self.output.dtype();
        let value =
            reference::random(&self.operation(Tiling::new()), self.scalars, dtype, position as u64);
        let bits = reference::convert(DType::F64, value.to_bits(), dtype, Rounding::Nearest, true);
        match self.distribution {
            // The angle's rounding moves it by a share of the radius, which is seldom over 4.
            Distribution::Normal => Expected::Sum(Sum::near(value, 4.0), 1),
            Distribution::Uniform if reference::value(dtype, bits) == 1.0 => Expected::Bits(0),
            _ => Expected::Bits(bits),
        }
    }
}
