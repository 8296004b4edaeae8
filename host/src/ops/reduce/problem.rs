//! A valid reduction, and its launches.

use tilekit_kernels::grid::reduce_rows::{self, Args};
use tilekit_kernels::layout::{Axes, MAX_RANK};
use tilekit_kernels::tile::Tensor;

use super::{Reduce, Reduction};
use crate::base::{DType, Error, Result, Rounding, TensorDesc};
use crate::ops::copy::reference::convert;
use crate::ops::rows::{self, Matrix, Schedule, Work};
use crate::plan::fields::structures;
use crate::plan::{Candidate, Card, Context, Implements, Index, Problem, Refusal, Tolerance};
use crate::runtime::Instance;

pub struct ReduceProblem {
    matrix: [Matrix; 1],
    reduction: Reduction,
    /// Those of the input and of the result.
    dtypes: [DType; 2],
}

impl Reduction {
    fn is_sum(self) -> bool {
        matches!(self, Self::Sum | Self::Mean)
    }

    fn gives_position(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }
}

/// Whether each axis of `shape` is among `axes`.
pub(super) fn reduced_axes(axes: &[isize], shape: &[usize]) -> Result<[bool; MAX_RANK]> {
    let (desc, mut is_reduced) = (TensorDesc::new(DType::U8, shape)?, [false; MAX_RANK]);
    for &axis in axes {
        if std::mem::replace(&mut is_reduced[rows::axis_of(&desc, axis)?], true) {
            let found = axes.iter().map(|&axis| axis as i128);
            return Err(desc.refuse("the axis list", found, "it names an axis twice"));
        }
    }
    Ok(is_reduced)
}

impl ReduceProblem {
    pub(super) fn new(operation: &Reduce, [x, y]: [&TensorDesc; 2]) -> Result<Self> {
        let (reduction, dtype) = (operation.reduction, x.dtype());
        let (is_reduced, shape) =
            (reduced_axes(&operation.axes, x.shape())?, operation.output_shape(x.shape())?);
        let kept = shape.iter().zip(is_reduced).filter(|axis| !axis.1).map(|axis| axis.0);
        if !kept.eq(y.shape()) {
            Error::check_shape("output", &shape, y.shape())?;
        }
        if dtype.is_float() && dtype.bytes() == 1 {
            return Err(Error::UnsupportedType { operation: "a reduction", dtype });
        } else if reduction == Reduction::Mean && !dtype.is_float() {
            return Err(Error::UnsupportedType { operation: "a mean", dtype });
        }
        let allowed = match dtype {
            _ if reduction.gives_position() => [DType::I64, DType::U32],
            DType::F16 | DType::Bf16 => [dtype, DType::F32],
            DType::F32 | DType::F64 => [dtype; 2],
            _ => [dtype, DType::I64],
        };
        if y.dtype() != allowed[1] {
            Error::check_type("output", allowed[0], y.dtype())?;
        }

        let matrix =
            Matrix::new(&[Some(x), Some(&y.reshaped(&shape)?)], |nth| is_reduced[nth]).sorted(0);
        match matrix.lengths()[1] {
            0 if !reduction.is_sum() => Err(Error::invalid(format!(
                "{reduction} has no result over an axis of length 0, as in {:?}",
                x.shape()
            ))),
            count @ 0x1_0000_0001.. if y.dtype() == DType::U32 && reduction.gives_position() => {
                Err(Error::invalid(format!(
                    "u32 cannot hold the positions of {count} elements; use i64"
                )))
            }
            _ => {
                let matrix = if reduction.gives_position() { matrix } else { matrix.sorted(1) };
                Ok(Self { matrix: [matrix], reduction, dtypes: [dtype, y.dtype()] })
            }
        }
    }
}

impl Problem for ReduceProblem {
    fn takes(&self, instance: &Instance) -> bool {
        instance.reads(self.dtypes[0])
    }

    fn fits_32_bits(&self) -> bool {
        self.matrix[0].fits_32_bits()
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        let is_rounded = self.reduction.is_sum() && self.dtypes[0].is_float();
        rows::tolerance(self.dtypes[0], if is_rounded { 8.0 } else { 0.0 })
    }
}

structures!([I: Index] Args<I> { chunks, is_sum, is_mirrored, gives_position, dtype, identity, divisor, x, y });

// SAFETY: the tensors are the two operands, whose vectors the schedule has checked, and the result is
// of a type that the kernel writes.
unsafe impl Implements<Reduce> for reduce_rows::Instance {
    type Tiling = reduce_rows::Tiling;

    fn launches<I: Index>(
        tiling: &Self::Tiling,
        &ReduceProblem { ref matrix, reduction, dtypes: [from, dtype] }: &ReduceProblem,
        context: &Context,
    ) -> Result<Candidate, Refusal> {
        const VALUE: Work = Work {
            whole: &[0],
            broadcast: &[],
            rewrites: false,
            per_element: [2.5, 0.0],
            reductions: 1.0,
        };
        const POSITION: Work = Work { per_element: [10.0, 0.0], reductions: 3.0, ..VALUE };
        let (is_sum, gives_position) = (reduction.is_sum(), reduction.gives_position());
        let is_mirrored = matches!(reduction, Reduction::Min | Reduction::ArgMin);
        let schedule = Schedule::best(
            matrix,
            tiling,
            if gives_position { &POSITION } else { &VALUE },
            context,
        )?;
        schedule.candidate(context, |chunks| {
            // An integer type's nearest to an infinity is its extreme.
            let extreme = if is_mirrored { f64::INFINITY } else { f64::NEG_INFINITY };
            let identity = convert(DType::F64, extreme.to_bits(), from, Rounding::Nearest, true);
            let divisor =
                if reduction == Reduction::Mean { matrix[0].lengths()[1] as f64 } else { 1.0 };
            let [x, y] = [0, 1].map(|nth| matrix[0].tensor::<I>(nth));
            let y = Tensor { axes: [y.axes[0], Axes::new([])], ..y };
            let args = Args {
                chunks,
                is_sum,
                is_mirrored,
                gives_position,
                dtype,
                identity,
                divisor,
                x,
                y,
            };
            context.launch_listed(chunks.blocks.grid, args, |args, binding| {
                rows::bind(&mut args.chunks, [&mut args.x, &mut args.y], binding);
            })
        })
    }
}
