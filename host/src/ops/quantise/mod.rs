//! From floats to fp8 or i8, with scales.

pub(super) mod reference;

use tilekit_kernels::grid::Grid;
use tilekit_kernels::grid::linear_args::SCALE_BLOCK;
use tilekit_kernels::grid::quantise_segments::{self, Pass, THREADS};
use tilekit_kernels::layout::{Radix, Strided};
use tilekit_kernels::view::View;

pub(super) use super::quantised::KERNELS;
use super::quantised::{Located, check_lengths};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::plan::fields::{dense, structures};
use crate::plan::search::{has_small_span_and_len, require};
use crate::plan::{
    Candidate, Context, Descs, Implements, Index, Key, Operand, Operation, Problem, Refusal,
    Search, WORKSPACE,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// What shares one scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Granularity {
    /// The whole matrix.
    Tensor,
    /// Each row.
    Row,
    /// Each 128 elements of a row, or the rest of it.
    Block,
}

impl Granularity {
    /// Every granularity.
    pub const ALL: &[Self] = &[Self::Tensor, Self::Row, Self::Block];

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tensor => "tensor",
            Self::Row => "row",
            Self::Block => "block",
        }
    }

    /// The shape of the scales of a matrix of that shape.
    pub const fn scales_shape(self, [rows, columns]: [usize; 2]) -> [usize; 2] {
        match self {
            Self::Tensor => [1, 1],
            Self::Row => [rows, 1],
            Self::Block => [rows, columns.div_ceil(SCALE_BLOCK)],
        }
    }
}

/// Quantises a matrix of activations for a [`Linear`](crate::Linear) layer: `x` is about `y * scale`.
///
/// Its operands are `x`, of f32, f16 or bf16; `y`, of its shape in f8e4m3, f8e5m2 or i8; and the f32 scales, of
/// [their granularity's shape](Granularity::scales_shape). A plan may leave either output out. No axis is over 2^29.
///
/// A scale is the largest magnitude of its elements over the largest value of `y`'s type, which is 127 for i8, and is at least
/// 2^-126. `y` is `x` times the scale's reciprocal, rounded to the nearest, and to the even at a tie. A NaN makes its scale NaN.
///
/// ```
/// use tilekit::{Device, Granularity, Quantise, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let x = stream.upload(&array![[254f32, -3.0], [0.0, 0.0]])?;
/// let (mut y, mut scales) = (stream.empty::<i8>([2, 2])?, stream.empty::<f32>([2, 1])?);
/// Quantise::new(Granularity::Row).run(&stream, &x, &mut y, &mut scales)?;
/// assert_eq!(stream.download::<i8>(&y)?, array![[127, -2], [0, 0]].into_dyn());
/// assert_eq!(stream.download::<f32>(&scales)?[[0, 0]], 2.0);
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantise {
    granularity: Granularity,
    to: Option<DType>,
    tiling: Tiling,
}

impl Quantise {
    /// With one scale for each such part of `x`.
    pub fn new(granularity: Granularity) -> Self {
        Self { granularity, to: None, tiling: Tiling::new() }
    }

    /// The type of `y`, which a plan that gives only the scales needs.
    #[must_use]
    pub fn to(self, dtype: DType) -> Self {
        Self { to: Some(dtype), ..self }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(
        &self,
        stream: &Stream,
        x: &Tensor,
        y: &mut Tensor,
        scales: &mut Tensor,
    ) -> Result<()> {
        stream.run(self, [x, y, scales], ())
    }
}

#[doc(hidden)]
pub struct QuantiseProblem {
    granularity: Granularity,
    shape: [usize; 2],
    /// That of `y`, and its largest value.
    to: (DType, f32),
    descs: [Option<TensorDesc>; 3],
    from: DType,
}

impl Operation for Quantise {
    const NAME: &'static str = "quantising";
    type Problem = QuantiseProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const {
            &[
                Operand::input("input").called("its input"),
                Operand::output("output").called("the output").optional(),
                Operand::output("scale tensor").called("the scales").optional(),
            ]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<QuantiseProblem> {
        let [x] = operands.first();
        let shape = x.shape().try_into();
        let shape = shape.map_err(|_| {
            Error::invalid(format!("quantising takes a matrix, not shape {:?}", x.shape()))
        })?;
        check_lengths(Self::NAME, x.shape())?;
        let to = self.to.or(operands.get(1).map(TensorDesc::dtype));
        let to = to.ok_or_else(|| Error::invalid("quantising needs an output, or its type"))?;
        let limit = match (x.dtype(), to) {
            (DType::F32 | DType::F16 | DType::Bf16, DType::F8E4M3) => 448.0,
            (DType::F32 | DType::F16 | DType::Bf16, DType::F8E5M2) => 57344.0,
            (DType::F32 | DType::F16 | DType::Bf16, DType::I8) => 127.0,
            (DType::F32 | DType::F16 | DType::Bf16, _) => {
                return Err(Error::invalid(format!(
                    "quantising gives f8e4m3, f8e5m2 or i8, not {to}"
                )));
            }
            (dtype, _) => return Err(Error::UnsupportedType { operation: Self::NAME, dtype }),
        };
        for (nth, dtype, shape) in
            [(1, to, shape), (2, DType::F32, self.granularity.scales_shape(shape))]
        {
            let (Some(desc), name) = (operands.get(nth), self.operands()[nth].name) else {
                continue;
            };
            Error::check_type(name, dtype, desc.dtype())?;
            Error::check_shape(name, &shape, desc.shape())?;
        }
        let descs = [0, 1, 2].map(|nth| operands.get(nth).cloned());
        Ok(QuantiseProblem {
            granularity: self.granularity,
            shape,
            to: (to, limit),
            descs,
            from: x.dtype(),
        })
    }

    fn search(_: &QuantiseProblem, search: &mut Search<'_, Self>) {
        search.kernel::<quantise_segments::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("quantise").with("scales", self.granularity.name()).maybe("to", self.to)
    }
}

impl Problem for QuantiseProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.from)
    }

    fn fits_32_bits(&self) -> bool {
        self.descs.iter().flatten().all(has_small_span_and_len)
    }
}

impl QuantiseProblem {
    /// An operand that is left out is empty.
    fn view<T, M, I: Index>(&self, operand: usize) -> View<T, M, Strided<I, 2>> {
        let axis = |nth| {
            self.descs[operand].as_ref().and_then(|desc| desc.axes().nth(nth)).unwrap_or((0, 0))
        };
        View::new(0, Strided::new([axis(0).0, axis(1).0], [axis(0).1, axis(1).1]))
    }
}

dense!([] Pass);
structures!([I: Index] quantise_segments::Args<(), I> { pass, blocks, team, segments, length, x, y, scales, maxima, dtype, limit });

// SAFETY: the views are the operands' own, and vectors are whole and aligned.
unsafe impl Implements<Quantise> for quantise_segments::Instance {
    type Tiling = quantise_segments::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &QuantiseProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let ([rows, columns], vector) = (problem.shape, tiling.vector);
        let has_vectors =
            |desc: &TensorDesc| Located::new(desc, 0).has_rows(vector * desc.dtype().bytes());
        let has_vectors =
            columns.is_multiple_of(vector) && problem.descs[..2].iter().flatten().all(has_vectors);
        require(vector == 1 || has_vectors, "the rows are not whole, aligned vectors")?;

        // With one scale, a segment is only a share of the work, and fewer blocks leave fewer maxima.
        let (length, blocks_per_sm, passes) = match problem.granularity {
            Granularity::Tensor => {
                (columns.clamp(1, 4 * THREADS * vector), 8, &[Pass::Measure, Pass::Convert][..])
            }
            Granularity::Row => (columns.max(1), 64, &[Pass::Whole][..]),
            Granularity::Block => (SCALE_BLOCK, 64, &[Pass::Whole][..]),
        };
        let segments = [rows.max(1), columns.div_ceil(length).max(1)];
        let team = length.div_ceil(2 * vector).next_power_of_two().min(THREADS);
        let blocks = (segments[0] * segments[1])
            .div_ceil(THREADS / team)
            .min(blocks_per_sm * context.card.multiprocessors);
        let launch = |&pass: &Pass| {
            let args = quantise_segments::Args::<(), I> {
                pass,
                blocks: blocks as u32,
                team: team.ilog2(),
                segments: Radix::new(segments.map(|count| count as i64)),
                length: I::count(length),
                x: problem.view(0),
                y: problem.view(1),
                scales: problem.view(2),
                maxima: View::new(0, Strided::new([blocks as i64], [1])),
                dtype: problem.to.0,
                limit: problem.to.1,
            };
            let launch = context.launch_listed(
                Grid { width: blocks as u32, height: 1 },
                args,
                |args, binding| {
                    args.x.bind(binding.address(0));
                    args.y.bind(binding.address(1));
                    args.scales.bind(binding.address(2));
                    args.maxima.bind(binding.address(WORKSPACE));
                },
            );
            launch.narrow(true).workspace(if pass == Pass::Whole { 0 } else { 4 * blocks })
        };
        Ok(Candidate::new(1.0 / vector as f64, passes.iter().map(launch)))
    }
}
