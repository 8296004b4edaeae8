//! Random numbers.

pub(super) mod reference;

use tilekit_kernels::grid::random_philox::{self, Args, Draw};

use super::MapScalars;
use super::rows::{self, Matrix};
pub(super) use super::thread_tiles::ELEMENTWISE as KERNELS;
use super::thread_tiles::{along_columns, bind, computed_as};
use crate::base::{DType, Error, Result};
use crate::plan::fields::structures;
use crate::plan::{
    Binding, Candidate, Card, Context, Descs, Implements, Index, Key, Operand, Operation, Problem,
    Refusal, Search, Tolerance,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// Fills its one operand with random numbers from Philox4x32-10, a counter-based generator.
///
/// An element depends only on the [scalars](RandomScalars) and on its row-major position, so it has the same
/// bits on every device, in every view and under every tiling.
///
/// ```
/// use tilekit::{Device, Random, RandomScalars};
///
/// let stream = Device::auto()?.stream()?;
/// let mut y = stream.empty::<f32>([1000])?;
/// Random::uniform().run(&stream, &mut y, RandomScalars::new(7).parameters(-1.0, 1.0))?;
/// assert!(stream.download::<f32>(&y)?.iter().all(|y| (-1.0..1.0).contains(y)));
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Random {
    kind: Kind,
    tiling: Tiling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Uniform,
    Normal,
    Bits,
}

/// Which numbers a [`Random`] draws.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RandomScalars {
    seed: u64,
    counter: u64,
    parameters: [f64; 2],
}

impl RandomScalars {
    /// With the counter at 0, and parameters of 0 and 1.
    pub fn new(seed: u64) -> Self {
        Self { seed, counter: 0, parameters: [0.0, 1.0] }
    }

    /// Where the counter starts. Each of its values gives four elements, or two of f64. For fresh numbers,
    /// add the length of the last tensor.
    #[must_use]
    pub fn counter(self, counter: u64) -> Self {
        Self { counter, ..self }
    }

    /// The two ends of a uniform range, or the mean and the standard deviation.
    #[must_use]
    pub fn parameters(self, first: f64, second: f64) -> Self {
        Self { parameters: [first, second], ..self }
    }
}

impl Default for RandomScalars {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Random {
    /// Floats from the start of a range up to its end, which is left out.
    pub fn uniform() -> Self {
        Self { kind: Kind::Uniform, tiling: Tiling::new() }
    }

    /// Floats with a normal distribution. Except in f64, none is over 5.8 standard deviations from the mean.
    pub fn normal() -> Self {
        Self { kind: Kind::Normal, ..Self::uniform() }
    }

    /// The generator's own words, as u32.
    pub fn bits() -> Self {
        Self { kind: Kind::Bits, ..Self::uniform() }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, output: &mut Tensor, scalars: RandomScalars) -> Result<()> {
        stream.run(self, [&*output], scalars)
    }
}

/// A valid draw.
#[doc(hidden)]
pub struct RandomProblem {
    matrix: Matrix,
    dtype: DType,
    is_uniform: bool,
}

impl Operation for Random {
    const NAME: &'static str = "this distribution";
    type Problem = RandomProblem;
    type Scalars = RandomScalars;

    fn operands(&self) -> &'static [Operand] {
        const { &[Operand::output("output")] }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<RandomProblem> {
        let [output] = operands.first();
        let dtype = output.dtype();
        if (dtype == DType::U32) != (self.kind == Kind::Bits) {
            return Err(Error::UnsupportedType { operation: Self::NAME, dtype });
        }
        Ok(RandomProblem {
            matrix: Matrix::new(&[Some(output)], |_| true),
            dtype,
            is_uniform: self.kind == Kind::Uniform,
        })
    }

    fn search(_: &RandomProblem, search: &mut Search<'_, Self>) {
        search.kernel::<random_philox::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("random").flag(["uniform", "normal", "bits"][self.kind as usize], true)
    }
}

impl Problem for RandomProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtype)
    }

    fn fits_32_bits(&self) -> bool {
        self.matrix.fits_32_bits()
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        rows::tolerance(self.dtype, 16.0)
    }
}

structures! {
    [] Draw { seed, counter, scalars, is_uniform }
    [I: Index] Args<I> { tiles, draw, y }
}

// SAFETY: the tensor is the operand, and says how its runs lie.
unsafe impl Implements<Random> for random_philox::Instance {
    type Tiling = random_philox::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        &RandomProblem { ref matrix, dtype, is_uniform }: &RandomProblem,
        context: &Context,
    ) -> Result<Candidate<RandomScalars>, Refusal> {
        let draw = Draw { seed: 0, counter: 0, scalars: [0; 2], is_uniform };
        let args =
            Args::<I> { tiles: along_columns(matrix, tiling)?, draw, y: matrix.spaced(0, tiling) };
        let launch = context.launch_listed(
            args.tiles.blocks.grid,
            args,
            move |args, binding: &Binding<'_, RandomScalars>| {
                let RandomScalars { seed, counter, parameters: [first, second] } =
                    *binding.scalars();
                args.draw = Draw {
                    seed,
                    counter,
                    scalars: MapScalars::new(first, second).bits_as(computed_as(dtype)),
                    is_uniform,
                };
                bind([(&mut args.y.tensor, 0)], binding);
            },
        );
        Ok(Candidate::new(1.0, [launch]))
    }
}
