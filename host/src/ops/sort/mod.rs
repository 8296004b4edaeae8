//! Sorting and top-k.

pub(super) mod reference;

use tilekit_kernels::grid::Tiles;
use tilekit_kernels::grid::sort_merge::{self, Args, Keys, Lists, NARROW_COLUMNS, OWN};

use super::cost::tiles;
use super::rows::{self, Matrix};
pub(super) use super::thread_tiles::INDEXING as KERNELS;
use super::thread_tiles::bind;
use crate::base::{DType, Error, Result};
use crate::plan::fields::structures;
use crate::plan::search::{INDEX_32_LIMIT, TOO_MANY_BLOCKS};
use crate::plan::{
    Candidate, Context, Descs, Implements, Index, Key, Operand, Operation, Problem, Refusal,
    Search, WORKSPACE,
};
use crate::runtime::{Instance, Stream, Tensor, Tiling};

/// A stable argsort along one axis, or its first `k` indices: top-k.
///
/// Its operands are `x`, the indices, and optionally the sorted values. The outputs have the shape of `x`,
/// except that they may be shorter along the axis. `x` is f16, bf16, f32, f64 or an integer, and the indices
/// are i64, u32 or i32. NaN is the greatest, and the two zeros are equal. The axis is at most 2^31 - 2^24 long.
///
/// ```
/// use tilekit::{Device, Sort, ndarray::array};
///
/// let stream = Device::auto()?.stream()?;
/// let (logits, mut top) = (stream.upload(&array![1f32, 7.0, 3.0, 7.0])?, stream.empty::<u32>([3])?);
/// Sort::new(-1).descending(true).run(&stream, &logits, &mut top, None)?;
/// assert_eq!(stream.download::<u32>(&top)?, array![1, 3, 2].into_dyn());
/// # Ok::<(), tilekit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    axis: isize,
    is_descending: bool,
    tiling: Tiling,
}

impl Sort {
    /// With the smallest first along `axis`, which counts from the end if it is negative.
    pub fn new(axis: isize) -> Self {
        Self { axis, is_descending: false, tiling: Tiling::new() }
    }

    /// Whether the greatest is first. Equals still keep their order.
    #[must_use]
    pub fn descending(self, is_descending: bool) -> Self {
        Self { is_descending, ..self }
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
        indices: &mut Tensor,
        values: Option<&mut Tensor>,
    ) -> Result<()> {
        stream.run(self, [Some(x), Some(indices), values.as_deref()], ())
    }
}

/// A valid sort.
#[doc(hidden)]
pub struct SortProblem {
    input: Matrix,
    outputs: Matrix,
    keys: Keys,
    has_wide_indices: bool,
}

impl Operation for Sort {
    const NAME: &'static str = "sorting";
    type Problem = SortProblem;
    type Scalars = ();

    fn operands(&self) -> &'static [Operand] {
        const VALUES: Operand = Operand::output("values").called("the values").optional();
        const {
            &[
                Operand::input("input").called("its input"),
                Operand::output("indices").called("the indices"),
                VALUES,
            ]
        }
    }

    fn validate(&self, operands: Descs<'_>) -> Result<SortProblem> {
        let ([x, indices], values) = (operands.first(), operands.get(2));
        let (axis, dtype, mut shape) =
            (rows::axis_of(x, self.axis)?, x.dtype(), x.shape().to_vec());
        if shape.get(axis).is_some_and(|&length| length > INDEX_32_LIMIT as usize) {
            return Err(x.refuse(
                "the axis",
                [axis as i128],
                "a sort's is at most 2^31 - 2^24 long",
            ));
        } else if !matches!(indices.dtype(), DType::I64 | DType::U32 | DType::I32) {
            return Err(Error::invalid(format!(
                "a sort's indices are i64, u32 or i32, not {}",
                indices.dtype()
            )));
        } else if let Some((length, &wanted)) = shape.get_mut(axis).zip(indices.shape().get(axis)) {
            *length = wanted.min(*length);
        }
        Error::check_shape("indices", &shape, indices.shape())?;
        if let Some(values) = values {
            Error::check_type("values", dtype, values.dtype())?;
            Error::check_shape("values", &shape, values.shape())?;
        }
        let infinity = match dtype {
            DType::F16 => half::f16::INFINITY.to_bits().into(),
            DType::Bf16 => half::bf16::INFINITY.to_bits().into(),
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
            _ if dtype.is_float() => {
                return Err(Error::UnsupportedType { operation: Self::NAME, dtype });
            }
            _ => 0,
        };
        let sign = u64::from(!matches!(dtype, DType::U8 | DType::U32)) << (8 * dtype.bytes() - 1);
        Ok(SortProblem {
            input: Matrix::new(&[Some(x)], |nth| nth == axis),
            outputs: Matrix::new(&[Some(indices), values], |nth| nth == axis),
            keys: Keys {
                sign,
                infinity,
                flip: if self.is_descending { u64::MAX >> (64 - 8 * dtype.bytes()) } else { 0 },
                bytes: dtype.bytes() as u32,
            },
            has_wide_indices: indices.dtype() == DType::I64,
        })
    }

    fn search(_: &SortProblem, search: &mut Search<'_, Self>) {
        search.kernel::<sort_merge::Instance>(&KERNELS);
    }

    fn allowed(&self) -> &Tiling {
        &self.tiling
    }

    fn key(&self) -> Key {
        Key::new("sort").with("axis", self.axis).flag("descending", self.is_descending)
    }
}

impl Problem for SortProblem {
    fn takes(&self, instance: &Instance) -> bool {
        let key = if self.keys.bytes == 8 { DType::I64 } else { DType::I32 };
        instance.serves(key, key)
    }

    fn fits_32_bits(&self) -> bool {
        false
    }
}

impl SortProblem {
    /// Those of a row of that many `columns`, each made from `width` of them.
    fn lists(&self, columns: i64, width: i64) -> Lists {
        let (most, whole) =
            (self.outputs.lengths()[1].min(width), tiles(columns, width as usize) - 1);
        let pitch = whole * most + (columns - whole * width).min(most);
        Lists { address: 0, width, most, pitch, is_narrow: false }
    }
}

structures! {
    [] Lists { address, width, most, pitch, is_narrow }
    [] Keys { sign, infinity, flip, bytes }
    [] Args { blocks, keys, slot_bits, kept, columns, merges, is_narrow, is_last, has_wide_indices, from, to, x, indices, values }
}

// SAFETY: the tensors are the operands, and each launch's lists are in one of two parts of the workspace.
unsafe impl Implements<Sort> for sort_merge::Instance {
    type Tiling = sort_merge::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        problem: &SortProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        let (&SortProblem { keys, has_wide_indices, .. }, [rows, mut columns]) =
            (problem, problem.input.lengths());
        let slots = |count: i64| (count as usize).next_power_of_two().clamp(OWN, tiling.tile());
        let bytes =
            |lists: Lists| (rows * lists.pitch) as usize * if keys.bytes == 8 { 16 } else { 8 };
        let first = problem.lists(columns, slots(columns) as i64);
        // Sorting again what top-k leaves then shortens a row faster than merging would.
        let sorts_again = 4 * slots(first.most) <= tiling.tile();
        let (mut from, mut to) = (Lists { width: 0, is_narrow: keys.bytes <= 2, ..first }, first);
        let mut launches = Vec::new();
        loop {
            let (lists, is_last) = (tiles(columns, to.width as usize), to.width >= columns);
            to.is_narrow = from.is_narrow && !sorts_again && 2 * to.width <= NARROW_COLUMNS;
            let blocks = Tiles::new(
                [rows, lists, to.most],
                [tiling.tile() / slots(columns), 1, tiling.tile()],
            );
            let args = Args {
                blocks: blocks.ok_or(TOO_MANY_BLOCKS)?,
                keys,
                slot_bits: slots(columns).ilog2(),
                kept: slots(to.most) as i32,
                columns,
                merges: from.width > 0 && !sorts_again,
                is_narrow: from.is_narrow,
                is_last,
                has_wide_indices,
                from,
                to,
                x: problem.input.tensor(0),
                indices: problem.outputs.tensor(0),
                values: problem.outputs.tensor(1),
            };
            let launch = context.launch_listed(args.blocks.grid, args, |args, binding| {
                bind([(&mut args.x, 0), (&mut args.indices, 1), (&mut args.values, 2)], binding);
                args.from.address += binding.address(WORKSPACE);
                args.to.address += binding.address(WORKSPACE);
            });
            let end = if is_last { 0 } else { to.address as usize + bytes(to) };
            launches.push(launch.workspace(end).narrow(keys.bytes < 4));
            if is_last {
                return Ok(Candidate::new(1.0, launches));
            }
            let address = if to.address == 0 { bytes(first) as u64 } else { 0 };
            columns = if sorts_again { to.pitch } else { columns };
            let width = if sorts_again { slots(columns) as i64 } else { 2 * to.width };
            (from, to) = (to, Lists { address, ..problem.lists(columns, width) });
        }
    }
}
