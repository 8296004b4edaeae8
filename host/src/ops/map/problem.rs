//! A valid map, and its launch.

use tilekit_kernels::epilogue::Activation;
use tilekit_kernels::grid::map_values::{self, Args, Formula};
use tilekit_kernels::grid::thread_tile::{ThreadTiles, Tiling};

use super::{Elementwise, Map, MapScalars};
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::cost::tiles;
use crate::ops::rows::{self, Matrix};
use crate::ops::thread_tiles::{
    ahead, along_columns, bind, computed_as, fastest_axis, integer_like, share_out,
};
use crate::plan::fields::{dense, structures};
use crate::plan::{
    Binding, Candidate, Card, Context, Descs, Implements, Index, Operand, Problem, Refusal,
    Tolerance,
};
use crate::runtime::Instance;

/// An input of up to this many elements stays in the cache, however it is read.
const SMALL: usize = 1 << 14;
/// The lanes that go along a transposed input, and then the threads that go along the output.
const SIDE: i64 = 16;

/// In its matrices the output is operand 0, and then come the kernel's `a`, `b` and mask.
pub struct MapProblem {
    function: Elementwise,
    dtype: DType,
    /// Every axis is one of the columns.
    flat: Matrix,
    /// If an input is transposed, with its fastest axis as the rows.
    transposed: Option<Box<Matrix>>,
}

/// The numbers of the output and of the kernel's `a`, `b` and mask. One that is not given has the output's.
fn places(function: Elementwise) -> [usize; 4] {
    match function.inputs() {
        3 => [3, 1, 2, 0],
        inputs => [inputs, 0, inputs.min(1), inputs],
    }
}

impl MapProblem {
    pub(super) fn new(
        function: Elementwise,
        names: &[Operand],
        operands: Descs<'_>,
    ) -> Result<Self> {
        let places = places(function);
        let descs = places.map(|nth| operands.get(nth).expect("every operand is required"));
        let (output, dtype) = (descs[0], descs[1].dtype());
        for (nth, &Operand { name, is_output, .. }) in names.iter().enumerate() {
            let desc = operands.get(nth).expect("every operand is required");
            let is_mask = if is_output {
                function.is_comparison()
            } else {
                function == Elementwise::Where && nth == 0
            };
            Error::check_type(name, if is_mask { DType::U8 } else { dtype }, desc.dtype())?;
            if !desc.broadcasts_to(output.shape()) {
                let (found, result) = (desc.shape().into(), output.shape().into());
                return Err(Error::Addend { operand: name, found, result });
            }
        }
        if !is_defined(function, dtype) {
            return Err(Error::UnsupportedType { operation: function.name(), dtype });
        }

        let given: [_; 4] =
            std::array::from_fn(|nth| (nth == 0 || places[nth] != places[0]).then_some(descs[nth]));
        let crossing = given[1..].iter().flatten().find_map(|input| crossing_axis(input, output));
        let matrix = |rows: Option<usize>| Matrix::new(&given, |axis| Some(axis) != rows).sorted(1);
        Ok(Self {
            function,
            dtype,
            flat: matrix(None),
            transposed: crossing.map(|axis| matrix(Some(axis)).into()),
        })
    }
}

fn is_defined(function: Elementwise, dtype: DType) -> bool {
    use Elementwise::*;
    let is_of_floats = matches!(
        function,
        Recip
            | Sqrt
            | Rsqrt
            | Exp
            | Log
            | Sin
            | Cos
            | Tanh
            | Erf
            | Sigmoid
            | Silu
            | Gelu
            | GeluTanh
            | Elu
            | Powf
            | Pow
            | Swiglu
    );
    match dtype {
        DType::F16 | DType::Bf16 | DType::F32 | DType::F64 => true,
        DType::U8 | DType::I16 | DType::U32 | DType::I32 | DType::I64 => !is_of_floats,
        _ => matches!(function, Fill | Where),
    }
}

/// The output's axis along which a large `input` is contiguous, if it is far from that along the output's own.
fn crossing_axis(input: &TensorDesc, output: &TensorDesc) -> Option<usize> {
    let missing = output.shape().len() - input.shape().len();
    let (own, along) = (fastest_axis(input)?, fastest_axis(output)?.checked_sub(missing)?);
    (input.len() > SMALL && own != along && input.shape()[along] > 1 && input.strides()[along] != 0)
        .then_some(missing + own)
}

/// The lanes of a warp read whole sectors down a column of the input, and write whole sectors of the output.
fn in_squares<I: Index>(matrix: &Matrix, tiling: &Tiling) -> Result<ThreadTiles<I>, Refusal> {
    let [rows, columns] = matrix.lengths();
    let (down, across) =
        (rows.min(SIDE) as usize, tiles(columns, tiling.slice_columns).min(SIDE) as usize);
    let width = across * tiling.slice_columns;
    let blocks = [(tiles(columns, width), [0, width]), (tiles(rows, down), [down, 0])];
    let digits = [blocks[0], blocks[1], (across as i64, [0, tiling.vector]), (down as i64, [1, 0])];
    share_out(matrix, tiling, digits, [1, across * tiling.vector])
}

impl Problem for MapProblem {
    fn takes(&self, instance: &Instance) -> bool {
        let moves_bits = matches!(self.function, Elementwise::Fill | Elementwise::Where);
        instance.reads(if moves_bits { integer_like(self.dtype) } else { self.dtype })
    }

    fn fits_32_bits(&self) -> bool {
        self.flat.fits_32_bits()
    }

    fn tolerance(&self, _: &Instance, _: &Card) -> Tolerance {
        let underflow =
            if self.dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        Tolerance { underflow, ..rows::tolerance(self.dtype, 4.0) }
    }
}

dense!([] Elementwise);
structures! {
    [] Formula { scalars, function, activation, elements }
    [I: Index] Args<I> { tiles, formula, mask, a, b, y, ahead }
}

// SAFETY: the tensors are the operands, broadcast to the output, and each says how its runs lie.
unsafe impl Implements<Map> for map_values::Instance {
    type Tiling = Tiling;

    fn launches<I: Index>(
        tiling: &Tiling,
        problem: &MapProblem,
        context: &Context,
    ) -> Result<Candidate<MapScalars>, Refusal> {
        let &MapProblem { function, dtype, ref flat, ref transposed } = problem;
        context.within(1.0)?;
        let (cost, matrix, tiles) = match transposed {
            Some(matrix) if matrix.require_vectors(0, tiling).is_ok() => {
                (1.0, &**matrix, in_squares::<I>(matrix, tiling)?)
            }
            _ => (if transposed.is_some() { 5.0 } else { 1.0 }, flat, along_columns(flat, tiling)?),
        };
        matrix.require_vectors(0, tiling)?;
        let activation = match function {
            Elementwise::Gelu => Activation::GELU,
            Elementwise::GeluTanh => Activation::GELU_TANH,
            _ => Activation::SILU,
        };
        let formula =
            Formula { scalars: [0; 2], function, activation, elements: tiling.vector as u32 };
        let [y, a, b, mask] = [0, 1, 2, 3].map(|operand| matrix.spaced(operand, tiling));
        let ahead = [1, 2].map(|nth| {
            let both = matrix
                .desc(nth)
                .zip(matrix.desc(0))
                .filter(|(x, y)| x.len() == y.len() && transposed.is_none());
            both.map(|(x, y)| ahead(x, y, &tiles)).unwrap_or_default()
        });
        let (places, of_scalars) = (
            places(function),
            if function == Elementwise::Fill { dtype } else { computed_as(dtype) },
        );
        let launch = context.launch_listed(
            tiles.blocks.grid,
            Args { tiles, formula, mask, a, b, y, ahead },
            move |args, binding: &Binding<'_, MapScalars>| {
                let [y, a, b, mask] = [&mut args.y, &mut args.a, &mut args.b, &mut args.mask]
                    .map(|one| &mut one.tensor);
                bind([(y, places[0]), (a, places[1]), (b, places[2]), (mask, places[3])], binding);
                args.formula.scalars = binding.scalars().bits_as(of_scalars);
            },
        );
        let has_mask = function.is_comparison() || function == Elementwise::Where;
        Ok(Candidate::new(cost, [launch.narrow(has_mask)]))
    }
}
