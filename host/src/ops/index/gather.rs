//! Select and gather.

use tilekit_kernels::grid::index_gather::{self, Args};

use super::{Indexed, KERNELS};
use crate::base::{Error, Result, TensorDesc};
use crate::ops::thread_tiles::{NO_VECTORS, bind, held};
use crate::plan::fields::structures;
use crate::plan::search::require;
use crate::plan::{
    Candidate, Context, Descs, Implements, Index, Key, Operand, Operation, Problem, Refusal, Search,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// Copies the elements of `x`, of any type, that indices name along one axis.
///
/// Its operands are `x`, the indices and `y`. Indices of rank 1 select whole slices, as an embedding does.
/// Indices of the rank of `x` name one element each, and `y` has their shape.
///
/// Indices are u8, u32, i32 or i64. One that is negative or too large reads as 0, and the stream's next
/// [wait](Stream::synchronize) reports it.
///
/// ```
/// use tilekit::{Device, Gather, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (table, tokens) = (stream.upload(&array![[1f32, 2.0], [3.0, 4.0]])?, stream.upload(&array![1u32, 1, 0])?);
/// let mut y = stream.empty::<f32>([3, 2])?;
/// Gather::new(0).run(&stream, &table, &tokens, &mut y)?;
/// assert_eq!(stream.download::<f32>(&y)?, array![[3.0, 4.0], [3.0, 4.0], [1.0, 2.0]].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    axis: isize,
    is_padded: bool,
    tiling: Tiling,
}

impl Gather {
    /// Along `axis`, which counts from the end if it is negative.
    pub fn new(axis: isize) -> Self {
        Self { axis, is_padded: false, tiling: Tiling::new() }
    }

    /// Whether the largest value of the indices' type is padding, which reads as 0 and is no error.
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
    pub fn run(&self, stream: &Stream, x: &Tensor, indices: &Tensor, y: &mut Tensor) -> Result<()> {
        stream.run(self, [x, indices, y], ())
    }
}

/// A valid select or gather.
pub struct GatherProblem {
    indexed: Indexed,
    name: &'static str,
    /// At index 0, for each element of `y`.
    x: TensorDesc,
    y: TensorDesc,
}

impl Operation for Gather {
    const NAME: &'static str = "gather";
    type Problem = GatherProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const {
            &[
                Operand::input("input").called("its input"),
                Operand::input("indices").called("the indices"),
                Operand::output("output"),
            ]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<GatherProblem> {
        let [x, indices, y] = operands.first();
        let (indexed, selects) =
            (Indexed::new(x, indices, self.axis, self.is_padded)?, indices.shape().len() == 1);
        let mut shape = if selects { x.shape() } else { indices.shape() }.to_vec();
        shape[indexed.axis] = indexed.indices.shape()[indexed.axis];
        Error::check_type("output", x.dtype(), y.dtype())?;
        Error::check_shape("output", &shape, y.shape())?;
        indexed.check_within(x, "the shape of indices", y)?;
        let (x, name) = (
            held(x, &shape, |axis| axis == indexed.axis)?,
            if selects { "select" } else { "gather" },
        );
        Ok(GatherProblem { indexed, name, x, y: y.clone() })
    }

    fn search(_: &GatherProblem, search: &mut Search<'_, Self>) {
        search.kernel::<index_gather::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("gather").with("axis", self.axis)
    }
}

impl Problem for GatherProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.serves(self.y.dtype(), self.y.dtype())
    }

    /// Its instances do little arithmetic, and all have 64 bits.
    fn fits_32_bits(&self) -> bool {
        false
    }
}

structures!([I: Index] Args<I> { tiles, indices, x, y });

// SAFETY: the tensors are the operands, the kernel tests each index against the axis's length, and the vectors
// are checked here.
unsafe impl Implements<Gather> for index_gather::Instance {
    type Tiling = index_gather::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        GatherProblem { indexed, name, x, y }: &GatherProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        require(tiling.vector == 1, NO_VECTORS)?;
        let (matrix, tiles) = indexed.arrange::<I>(&[y, x, &indexed.indices], tiling)?;
        matrix.require_source(0, &[], tiling)?;
        matrix.require_source(1, &[indexed.stride], tiling)?;
        let args = Args {
            tiles,
            indices: indexed.list(&matrix, 2),
            x: matrix.tensor(1),
            y: matrix.tensor(0),
        };
        let launch = context.launch_listed(tiles.blocks.grid, args, |args, binding| {
            bind([(&mut args.x, 0), (&mut args.indices.tensor, 1), (&mut args.y, 2)], binding);
            args.indices.report = binding.report;
        });
        Ok(Candidate::new(
            1.0 / tiling.cross_vector as f64,
            [launch.reporting(name).narrow(indexed.are_bytes())],
        ))
    }
}
