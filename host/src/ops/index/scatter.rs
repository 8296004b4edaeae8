//! Scatter, scatter-add and index-add.

use tilekit_kernels::grid::index_scatter::{self, Args};
use tilekit_kernels::tile;

use super::{Indexed, KERNELS, refuse_shape};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::gemm::product::CACHE_LINE;
use crate::ops::thread_tiles::{bind, held, integer_like};
use crate::ops::{CopyOp, Sort, rows};
use crate::plan::fields::structures;
use crate::plan::{
    Candidate, Card, Context, Descs, Implements, Index, Key, Launch, Operand, Operation, Place,
    Problem, Refusal, Search, Tolerance, WORKSPACE,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// `x`, with updates put or added where indices say along one axis.
///
/// Its operands are `x`, the indices, the updates and `y`. If `y` is `x` itself, nothing else is touched.
/// Indices of rank 1 name a slice for each slice of the updates, as in PyTorch's `index_copy` and `index_add`.
/// Indices of the rank of `x` broadcast to the updates, and name a place for each.
///
/// Of updates with the same index the last is put, and they are added in order and rounded once. That takes
/// a sort of the indices, in the workspace, and no atomics. Indices are u8, u32, i32 or i64. One that is
/// negative or too large writes nothing, and the stream's next [wait](Stream::synchronize) reports it.
///
/// ```
/// use tilekit::{Device, Scatter, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (indices, updates) = (stream.upload(&array![2i64, 0, 2])?, stream.upload(&array![1f32, 2.0, 4.0])?);
/// let mut y = stream.zeros::<f32>([3])?;
/// Scatter::new(0).accumulate(true).run(&stream, &y.clone(), &indices, &updates, &mut y)?;
/// assert_eq!(stream.download::<f32>(&y)?, array![2.0, 0.0, 5.0].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    axis: isize,
    adds: bool,
    is_padded: bool,
    tiling: Tiling,
}

impl Scatter {
    /// Puts elements of any type along `axis`, which counts from the end if it is negative.
    pub fn new(axis: isize) -> Self {
        Self { axis, adds: false, is_padded: false, tiling: Tiling::new() }
    }

    /// Whether to add the updates, and not put them. The type is then f16, bf16, f32, f64 or an integer, which wraps.
    #[must_use]
    pub fn accumulate(self, accumulate: bool) -> Self {
        Self { adds: accumulate, ..self }
    }

    /// Whether the largest value of the indices' type is padding, which writes nothing and is no error.
    #[must_use]
    pub fn padded(self, is_padded: bool) -> Self {
        Self { is_padded, ..self }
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
        indices: &Tensor,
        updates: &Tensor,
        y: &mut Tensor,
    ) -> Result<()> {
        stream.run(self, [x, indices, updates, y], ())
    }
}

const X: usize = 0;
const INDICES: usize = 1;
const UPDATES: usize = 2;
const Y: usize = 3;

/// A valid scatter.
pub struct ScatterProblem {
    /// Its indices have length 1 along each other axis on which they do not change.
    indexed: Indexed,
    adds: bool,
    x: TensorDesc,
    updates: TensorDesc,
    y: TensorDesc,
    /// For each update: the updates and `y` at coordinate 0 along the axis, and that coordinate itself.
    starts: [TensorDesc; 3],
    /// The sorted indices and where each was, in the workspace, unless the axis has one.
    sorted: Option<[TensorDesc; 2]>,
}

impl Operation for Scatter {
    const NAME: &'static str = "scatter-add";
    type Problem = ScatterProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const X: Operand = Operand::input("input").called("its input").overwritable();
        const INDICES: Operand = Operand::input("indices").called("the indices");
        const {
            &[
                X,
                INDICES,
                Operand::input("updates").called("the updates"),
                Operand::output("output"),
            ]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<ScatterProblem> {
        let [x, indices, updates, y] = operands.first();
        rows::check_like("output", x, y)?;
        Error::check_type("updates", x.dtype(), updates.dtype())?;
        let mut indexed = Indexed::new(y, indices, self.axis, self.is_padded)?;
        indexed.check_within(x, "the shape of updates", updates)?;
        let (axis, shape) = (indexed.axis, updates.shape());
        if !indexed.indices.broadcasts_to(shape) || indexed.indices.shape()[axis] != shape[axis] {
            return Err(refuse_shape(
                updates,
                "the shape of indices",
                indices,
                "there is one for each update along the axis, and they broadcast to the rest",
            ));
        }
        let own = indexed.indices.axes().enumerate().map(|(nth, (length, stride))| {
            if stride == 0 && nth != axis { 1 } else { length as usize }
        });
        let own = Vec::from_iter(own);
        indexed.indices = held(&indexed.indices, &own, |_| false)?;

        let along = TensorDesc::new(DType::U8, shape)?
            .with_strides(Vec::from_iter((0..shape.len()).map(|nth| isize::from(nth == axis))))?;
        let starts =
            [held(updates, shape, |nth| nth == axis)?, held(y, shape, |nth| nth == axis)?, along];
        let sorted = [TensorDesc::new(indices.dtype(), &own)?, TensorDesc::new(DType::U32, &own)?];
        let sorted = Some(sorted).filter(|_| shape[axis] > 1);
        Ok(ScatterProblem {
            indexed,
            adds: self.adds,
            x: x.clone(),
            updates: updates.clone(),
            y: y.clone(),
            starts,
            sorted,
        })
    }

    fn search(_: &ScatterProblem, search: &mut Search<'_, Self>) {
        search.kernel::<index_scatter::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("scatter").with("axis", self.axis).flag("add", self.adds)
    }
}

impl Problem for ScatterProblem {
    fn takes(&self, instance: &Instance) -> bool {
        let dtype = self.y.dtype();
        instance.reads(if self.adds && dtype.is_float() { dtype } else { integer_like(dtype) })
    }

    /// Its instances do little arithmetic, and all have 64 bits.
    fn fits_32_bits(&self) -> bool {
        false
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        rows::tolerance(self.y.dtype(), 16.0)
    }
}

impl ScatterProblem {
    /// The launches that copy `x` unless it is `y`, and those that sort the indices, with where their order is.
    fn prepare(&self, context: &Context) -> Result<(Vec<Launch>, usize), Refusal> {
        let copy = context.chain(
            &CopyOp::new(),
            [Place::new(&self.x, X, 0), Place::new(&self.y, Y, 0)],
            (),
            0,
        )?;
        let mut launches =
            Vec::from_iter(copy.into_iter().map(|launch| launch.unless_same([X, Y])));
        let Some([sorted, order]) = self.sorted.as_ref().filter(|_| !self.updates.is_empty())
        else {
            return Ok((launches, 0));
        };
        let start = sorted.bytes().next_multiple_of(CACHE_LINE);
        let places = [
            Place::new(&self.indexed.indices, INDICES, 0),
            Place::new(order, WORKSPACE, start as i64),
            Place::new(sorted, WORKSPACE, 0),
        ];
        let end = start + order.bytes().next_multiple_of(CACHE_LINE);
        launches.extend(context.chain(&Sort::new(self.indexed.axis as isize), places, (), end)?);
        Ok((launches, start))
    }
}

structures!([I: Index] Args<I> { tiles, adds, indices, order, along, length, strides, updates, y });

// SAFETY: the tensors are the operands and what the sort leaves, whose order names only updates that exist. The
// kernel tests each index against the axis's length, and the vectors are checked here.
unsafe impl Implements<Scatter> for index_scatter::Instance {
    type Tiling = index_scatter::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &ScatterProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let ScatterProblem { indexed, updates, starts: [first_updates, y, along], sorted, .. } =
            problem;
        let cost = 1.0 / tiling.cross_vector as f64;
        context.within(cost)?;
        if updates.is_empty() {
            return Ok(Candidate::new(cost, problem.prepare(context)?.0));
        }
        let (indices, operand) =
            sorted.as_ref().map_or((&indexed.indices, INDICES), |[sorted, _]| (sorted, WORKSPACE));
        let (matrix, tiles) =
            indexed.arrange::<I>(&[updates, first_updates, y, along, indices], tiling)?;
        let strides =
            [indices, updates].map(|desc| desc.axes().nth(indexed.axis).map_or(0, |axis| axis.1));
        matrix.require_source(1, &[strides[1]], tiling)?;
        matrix.require_source(2, &[indexed.stride], tiling)?;

        let (mut launches, start) = problem.prepare(context)?;
        let order = if sorted.is_some() { matrix.tensor(4) } else { tile::Tensor::absent() };
        let args = Args {
            tiles,
            adds: problem.adds,
            indices: indexed.list(&matrix, 4),
            order: tile::Tensor { address: start as u64, ..order },
            along: matrix.tensor(3).axes[1],
            length: I::count(updates.shape()[indexed.axis]),
            strides: strides.map(I::of),
            updates: matrix.tensor(1),
            y: matrix.tensor(2),
        };
        let launch = context.launch_listed(tiles.blocks.grid, args, move |args, binding| {
            let Args { indices, order, updates, y, .. } = args;
            bind(
                [(&mut indices.tensor, operand), (order, WORKSPACE), (updates, UPDATES), (y, Y)],
                binding,
            );
            indices.report = binding.report;
        });
        let name = if problem.adds { "scatter-add" } else { "scatter" };
        launches.push(launch.reporting(name).narrow(indexed.are_bytes()));
        Ok(Candidate::new(cost, launches))
    }
}
