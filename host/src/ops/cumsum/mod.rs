//! Cumulative sums.

pub(super) mod reference;

use tilekit_kernels::grid::cumsum_lanes::{self, Args, MOST_LANES};
use tilekit_kernels::layout::{Divisor, Strided};
use tilekit_kernels::view::View;

use super::cost::tiles;
use super::rows::{self, Matrix};
pub(super) use super::thread_tiles::INDEXING as KERNELS;
use super::thread_tiles::{NO_DIGIT, bind, integer_like, share_out};
use crate::base::{DType, Result};
use crate::plan::fields::structures;
use crate::plan::{
    Candidate, Card, Context, Descs, Implements, Index, Key, Operand, Operation, Problem, Refusal,
    Search, Tolerance, WORKSPACE,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// With this many rows side by side in memory, each thread may have rows of its own.
const MANY_ROWS: i64 = 256;
/// The threads that keep an SM busy.
const THREADS_PER_SM: usize = 1024;
/// The most totals that a lane adds up before it starts.
const MOST_TOTALS: usize = 128;

/// The sum of each element and those before it along one axis.
///
/// Its operands are `x` and `y`, of one shape and type, and `y` may be `x` itself. 16-bit floats are added in
/// f32, and integers wrap.
///
/// ```
/// use tilekit::{Cumsum, Device, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (x, mut y) = (stream.upload(&array![1u32, 2, 3])?, stream.empty::<u32>([3])?);
/// Cumsum::new(0).run(&stream, &x, &mut y)?;
/// assert_eq!(stream.download::<u32>(&y)?, array![1, 3, 6].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cumsum {
    axis: isize,
    tiling: Tiling,
}

impl Cumsum {
    /// Along `axis`, which counts from the end if it is negative.
    pub fn new(axis: isize) -> Self {
        Self { axis, tiling: Tiling::new() }
    }

    /// Limits the choice of instance.
    #[must_use]
    pub fn tiling(self, tiling: Tiling) -> Self {
        Self { tiling, ..self }
    }

    /// Plans and runs in one call, and caches the plan.
    pub fn run(&self, stream: &Stream, x: &Tensor, y: &mut Tensor) -> Result<()> {
        stream.run(self, [x, y], ())
    }
}

/// A valid cumulative sum.
#[doc(hidden)]
pub struct CumsumProblem {
    matrix: Matrix,
    dtype: DType,
}

impl Operation for Cumsum {
    const NAME: &'static str = "a cumulative sum";
    type Problem = CumsumProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const { &[Operand::input("input").called("its input").overwritable(), Operand::output("output")] }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<CumsumProblem> {
        let [x, y] = operands.first();
        rows::check_like("output", x, y)?;
        let axis = rows::axis_of(x, self.axis)?;
        Ok(CumsumProblem {
            matrix: Matrix::new(&[Some(x), Some(y)], |nth| nth == axis).sorted(0),
            dtype: x.dtype(),
        })
    }

    fn search(_: &CumsumProblem, search: &mut Search<'_, Self>) {
        search.kernel::<cumsum_lanes::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("cumsum").with("axis", self.axis)
    }
}

impl Problem for CumsumProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(if self.dtype.is_float() { self.dtype } else { integer_like(self.dtype) })
    }

    fn fits_32_bits(&self) -> bool {
        self.matrix.fits_32_bits()
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        rows::tolerance(self.dtype, 16.0)
    }
}

structures!([I: Index] Args<I> { tiles, lanes, chunk, is_first, totals, x, y });

// SAFETY: the tensors are the operands, each of which says how its runs lie, and the totals are in the workspace.
unsafe impl Implements<Cumsum> for cumsum_lanes::Instance {
    type Tiling = cumsum_lanes::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        CumsumProblem { matrix, .. }: &CumsumProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let ([rows, columns], is_crossed) = (matrix.lengths(), tiling.cross_vector > 1);
        let lanes = match is_crossed || (matrix.is_column_major() && rows >= MANY_ROWS) {
            true => 1,
            false => {
                (tiles(columns, tiling.slice_columns) as usize).next_power_of_two().min(MOST_LANES)
            }
        };
        // Few rows are cut into chunks, which costs a second reading.
        let (down, width) = (tiles(rows, tiling.slice_rows), lanes * tiling.slice_columns);
        let filling = context.card.multiprocessors * THREADS_PER_SM / (down as usize * lanes);
        let most = if filling < 4 {
            1
        } else {
            filling.min(MOST_TOTALS * lanes).min(columns as usize / (4 * width))
        };
        let chunk = (tiles(columns, most.max(1)) as usize).next_multiple_of(width);
        let chunks = tiles(columns, chunk);

        let digits = [
            NO_DIGIT,
            (chunks, [0, chunk]),
            (down, [tiling.slice_rows, 0]),
            (lanes as i64, [0, tiling.vector]),
        ];
        let tiles =
            share_out::<I>(matrix, tiling, digits, [tiling.cross_vector, lanes * tiling.vector])?;
        let totals = if chunks > 1 { chunks } else { 0 };
        let launch = |is_first| {
            let args = Args {
                tiles,
                lanes: lanes as u32,
                chunk: Divisor::new(chunk as i64),
                is_first,
                totals: View::new(
                    0,
                    Strided::new([rows, totals], if lanes > 1 { [totals, 1] } else { [1, rows] }),
                ),
                x: matrix.spaced(0, tiling),
                y: matrix.spaced(1, tiling),
            };
            let launch = context.launch_listed(tiles.blocks.grid, args, |args, binding| {
                bind([(&mut args.x.tensor, 0), (&mut args.y.tensor, 1)], binding);
                args.totals.bind(binding.address(WORKSPACE));
            });
            launch.workspace((rows * totals) as usize * size_of::<i64>())
        };
        let cost = match matrix.require_vectors(1, tiling) {
            Ok(()) if I::BITS == 64 => 3.0,
            Ok(()) if is_crossed && rows < MANY_ROWS => 8.0,
            Ok(()) => 1.0,
            Err(refusal) if is_crossed => return Err(refusal),
            Err(_) => 2.0,
        };
        Ok(Candidate::new(
            cost,
            [true, false][usize::from(chunks == 1)..].iter().copied().map(launch),
        ))
    }
}
