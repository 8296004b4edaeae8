//! Rotary position embedding.

pub(super) mod reference;

use tilekit_kernels::grid::rope_pairs::{self, Args};

use super::copy::CopyOp;
use super::rows::{self, Matrix};
pub(super) use super::thread_tiles::ELEMENTWISE as KERNELS;
use super::thread_tiles::{NO_VECTORS, ahead, along_columns, bind, computed_as};
use crate::base::{Error, Result, TensorDesc};
use crate::plan::fields::structures;
use crate::plan::search::{has_small_span, require};
use crate::plan::{
    Candidate, Card, Context, Descs, Implements, Index, Key, Launch, Operand, Operation, Place,
    Problem, Refusal, Search, Tolerance,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// Rotary position embedding (RoPE): turns pairs of elements of the last axis, each by its own angle.
///
/// Its operands are `x`, the cosines, the sines and `y`, which may be `x` itself. The two tables have an
/// element for each pair, and their other axes broadcast to those of `x`. With `P` pairs, the first `2 * P`
/// elements of a head turn and the rest are copied. The tables have the type of `x`, or are f32 beside 16
/// bits. `x` has at most 7 axes.
///
/// ```
/// use tilekit::{Device, Rope, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (x, mut y) = (stream.upload(&array![1f32, 2.0, 3.0])?, stream.empty::<f32>([3])?);
/// let (cos, sin) = (stream.upload(&array![0f32])?, stream.upload(&array![1f32])?);
/// Rope::new().run(&stream, &x, &cos, &sin, &mut y)?;
/// assert_eq!(stream.download::<f32>(&y)?, array![-2.0, 1.0, 3.0].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rope {
    is_interleaved: bool,
    tiling: Tiling,
}

impl Rope {
    /// By halves: pair `i` is elements `i` and `P + i`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether pair `i` is elements `2 * i` and `2 * i + 1`.
    #[must_use]
    pub fn interleaved(self, is_interleaved: bool) -> Self {
        Self { is_interleaved, ..self }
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
        cos: &Tensor,
        sin: &Tensor,
        y: &mut Tensor,
    ) -> Result<()> {
        stream.run(self, [x, cos, sin, y], ())
    }
}

const X: usize = 0;
const Y: usize = 3;

/// A valid RoPE.
#[doc(hidden)]
pub struct RopeProblem {
    /// The operands, with the tables broadcast.
    descs: [TensorDesc; 4],
    pairs: usize,
    is_interleaved: bool,
}

impl Operation for Rope {
    const NAME: &'static str = "RoPE";
    type Problem = RopeProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const X: Operand = Operand::input("input").called("its input").overwritable();
        const {
            &[
                X,
                Operand::input("cosines").called("the cosines"),
                Operand::input("sines").called("the sines"),
                Operand::output("output"),
            ]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<RopeProblem> {
        let [x, cos, sin, y] = operands.first();
        rows::check_like("output", x, y)?;
        rows::check_like("sines", cos, sin)?;
        if cos.dtype() != computed_as(x.dtype()) {
            Error::check_type("cosines", x.dtype(), cos.dtype())?;
        }
        let refuse =
            |rule| x.refuse("the table", cos.shape().iter().map(|&length| length as i128), rule);
        let ((&head, others), &pairs) = (x.shape().split_last().zip(cos.shape().last()))
            .filter(|((_, others), _)| others.len() < 7)
            .ok_or_else(|| refuse("both have from 1 to 7 axes"))?;
        if 2 * pairs > head {
            return Err(refuse("a head has fewer pairs than that"));
        }
        let table = |desc: &TensorDesc| {
            desc.broadcast(&[others, &[pairs]].concat())
                .map_err(|_| refuse("its other axes broadcast to the input's"))
        };
        Ok(RopeProblem {
            descs: [x.clone(), table(cos)?, table(sin)?, y.clone()],
            pairs,
            is_interleaved: self.is_interleaved,
        })
    }

    fn search(_: &RopeProblem, search: &mut Search<'_, Self>) {
        search.kernel::<rope_pairs::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("rope").flag("interleaved", self.is_interleaved)
    }
}

impl Problem for RopeProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.descs[X].dtype())
    }

    fn fits_32_bits(&self) -> bool {
        self.descs.iter().all(has_small_span)
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        rows::tolerance(self.descs[X].dtype(), 2.0)
    }
}

impl RopeProblem {
    /// Part of an operand's heads, and how many bytes into it that starts. From the `first` element on, the
    /// last axis becomes those `axes`, each a length and a step.
    fn part(
        &self,
        operand: usize,
        first: usize,
        axes: &[[usize; 2]],
    ) -> Result<(TensorDesc, i64), Refusal> {
        let desc = &self.descs[operand];
        let (last, stride) =
            (desc.shape().len() - 1, desc.axes().next_back().map_or(0, |axis| axis.1 as isize));
        let shape = Vec::from_iter(
            desc.shape()[..last].iter().copied().chain(axes.iter().map(|axis| axis[0])),
        );
        let steps = axes.iter().map(|axis| stride.wrapping_mul(axis[1] as isize));
        let strides = Vec::from_iter(desc.strides()[..last].iter().copied().chain(steps));
        let start = first as isize * stride * desc.dtype().bytes() as isize;
        let part = TensorDesc::new(desc.dtype(), shape).and_then(|part| part.with_strides(strides));
        Ok((
            part.map_err(|_| "a part of it is no tensor")?
                .with_alignment(desc.alignment() | start as usize),
            start as i64,
        ))
    }

    /// The launches that copy what does not turn, unless `y` is `x`.
    fn copy_rest(&self, context: &Context) -> Result<Vec<Launch>, Refusal> {
        let (head, turned) =
            (*self.descs[X].shape().last().expect("it has an axis"), 2 * self.pairs);
        if turned == head {
            return Ok(Vec::new());
        }
        let [from, to] = [X, Y].map(|operand| self.part(operand, turned, &[[head - turned, 1]]));
        let (from, to) = (from?, to?);
        let copy = context.chain(
            &CopyOp::new(),
            [Place::new(&from.0, X, from.1), Place::new(&to.0, Y, to.1)],
            (),
            0,
        )?;
        Ok(copy.into_iter().map(|launch| launch.unless_same([X, Y])).collect())
    }
}

structures!([I: Index] Args<I> { tiles, is_interleaved, has_wide_tables, tables, x, y, ahead });

// SAFETY: the tensors are parts of the operands, and each says how its runs lie.
unsafe impl Implements<Rope> for rope_pairs::Instance {
    type Tiling = rope_pairs::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &RopeProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (&RopeProblem { ref descs, pairs, is_interleaved }, vector) = (problem, tiling.vector);
        context.within(1.0)?;
        let mut launches = problem.copy_rest(context)?;
        if pairs == 0 {
            return Ok(Candidate::new(1.0, launches));
        }
        require(
            vector == 1 || (pairs % vector == 0 && descs[Y].strides().last() == Some(&1)),
            NO_VECTORS,
        )?;
        let (second, step) = if is_interleaved { (vector, 2 * vector) } else { (pairs, vector) };
        let all = [
            (Y, 0, step),
            (Y, second, step),
            (X, 0, step),
            (X, second, step),
            (1, 0, vector),
            (2, 0, vector),
        ];
        let parts = all.iter().map(|&(operand, first, step)| {
            problem.part(operand, first, &[[pairs / vector, step], [vector, 1]])
        });
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let matrix = Matrix::new(&Vec::from_iter(parts.iter().map(|part| Some(&part.0))), |_| true)
            .sorted(1);
        (0..2).try_for_each(|half| matrix.require_vectors(half, tiling))?;

        let [y, x, tables] = [0, 2, 4].map(|first| {
            [first, first + 1].map(|nth| {
                let mut spaced = matrix.spaced::<I>(nth, tiling);
                spaced.tensor.address = parts[nth].1 as u64;
                spaced
            })
        });
        let (tiles, has_wide_tables) =
            (along_columns(&matrix, tiling)?, descs[1].dtype() != descs[X].dtype());
        let ahead = ahead(&descs[X], &descs[Y], &tiles);
        let args = Args { tiles, is_interleaved, has_wide_tables, tables, x, y, ahead };
        launches.push(context.launch_listed(tiles.blocks.grid, args, |args, binding| {
            for half in 0..2 {
                bind(
                    [
                        (&mut args.x[half].tensor, X),
                        (&mut args.y[half].tensor, Y),
                        (&mut args.tables[half].tensor, 1 + half),
                    ],
                    binding,
                );
            }
        }));
        Ok(Candidate::new(1.0, launches))
    }
}
