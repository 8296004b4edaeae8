//! A validated product, in the form that kernels take: two operands, each `[row, k]`.

use std::array::from_fn;

use super::size::GemmSize;
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::axes::{Axis, merge};
use crate::ops::epilogue::{FIRST_ADDEND, Placement, RESULT, UP, broadcast_addend};
use crate::plan::Descs;
use crate::plan::search::INDEX_32_LIMIT;

pub const CACHE_LINE: usize = 128;
const BATCH_AXES: usize = 3;
/// A, B, C, the bias and the residual.
const TENSORS: [usize; 5] = [0, 1, 2, 3, 4];

#[derive(Clone, Copy)]
struct BatchAxis {
    length: i64,
    strides: [i64; TENSORS.len()],
}

impl Axis for BatchAxis {
    fn length(&self) -> i64 {
        self.length
    }

    fn with_length(self, length: i64) -> Self {
        Self { length, ..self }
    }

    fn stride(&self, tensor: usize) -> i64 {
        self.strides[tensor]
    }
}

impl BatchAxis {
    /// The batch axes of tensors of one rank, merged, if there are then few enough.
    fn merged(batch: &[usize], tensors: &[Option<TensorDesc>]) -> Option<[Self; BATCH_AXES]> {
        let own = |(axis, &length): (usize, &usize)| {
            let stride = |tensor: usize| Some(tensors[tensor].as_ref()?.axes().nth(axis)?.1);
            Self { length: length as i64, strides: TENSORS.map(|it| stride(it).unwrap_or(0)) }
        };
        let axes = merge(batch.iter().enumerate().rev().map(own), &TENSORS);
        let unit = Self { length: 1, strides: [0; TENSORS.len()] };
        (axes.len() <= BATCH_AXES)
            .then(|| from_fn(|axis| *axes.get(BATCH_AXES - 1 - axis).unwrap_or(&unit)))
    }
}

/// A batch of matrices.
#[derive(Clone, Copy, Debug)]
pub struct BatchedMatrix {
    pub placement: Placement,
    pub batch_strides: [i64; BATCH_AXES],
    pub lengths: [i64; 2],
    pub strides: [i64; 2],
}

impl BatchedMatrix {
    /// From the last two axes of `desc`.
    fn new(operand: usize, desc: &TensorDesc, batch: [BatchAxis; BATCH_AXES]) -> Self {
        let mut axes = desc.axes().rev();
        let [columns, rows] = from_fn(|_| axes.next().expect("it is a matrix"));
        Self {
            placement: Placement::of(desc, operand),
            batch_strides: batch.map(|axis| axis.strides[operand]),
            lengths: [rows.0, columns.0],
            strides: [rows.1, columns.1],
        }
    }

    pub fn transposed(mut self) -> Self {
        self.lengths.reverse();
        self.strides.reverse();
        self
    }

    pub fn transposed_if(self, condition: bool) -> Self {
        if condition { self.transposed() } else { self }
    }

    /// Whether memory is closer along its first axis than along its second.
    pub fn is_column_major(&self) -> bool {
        let [down, across] = self.strides.map(|stride| stride.unsigned_abs().wrapping_sub(1));
        down < across
    }

    /// Whether every vector of `width` along its second axis is aligned, and wholly in or out.
    pub fn vectorises(&self, width: usize) -> bool {
        width == 1 || (self.is_aligned(width) && self.lengths[1] % width as i64 == 0)
    }

    /// Whether its second axis is contiguous, and every row starts at a multiple of `width`.
    pub fn is_aligned(&self, width: usize) -> bool {
        let mut starts = self.batch_strides.iter().chain(&self.strides[..1]);
        self.strides[1] == 1
            && self.placement.alignment.is_multiple_of(width * self.placement.element_bytes)
            && starts.all(|stride| stride % width as i64 == 0)
    }

    /// About what share of its rows start within a cache line: none, half or all.
    pub fn unaligned_rows(&self) -> f64 {
        match self.strides[0].unsigned_abs() as usize * self.placement.element_bytes % CACHE_LINE {
            0 => 0.0,
            past if past == CACHE_LINE / 2 => 0.5,
            _ => 1.0,
        }
    }

    fn fits_32_bits(&self) -> bool {
        let reach = |axis: usize| (self.lengths[axis] - 1).max(0) * self.strides[axis].abs();
        self.lengths.iter().all(|&length| length <= INDEX_32_LIMIT)
            && reach(0) + reach(1) <= INDEX_32_LIMIT
    }

    /// With a batch axis of `length` taken into its own `axis`, if their strides nest.
    fn folded(mut self, batch_axis: usize, length: i64, axis: usize) -> Option<Self> {
        let stride = std::mem::take(&mut self.batch_strides[batch_axis]);
        let [both] = merge([(self.lengths[axis], self.strides[axis]), (length, stride)], &[0])[..]
        else {
            return None;
        };
        (self.lengths[axis], self.strides[axis]) = both;
        Some(self).filter(Self::fits_32_bits)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub dtype: DType,
    pub batch: [i64; BATCH_AXES],
    /// A and B.
    pub operands: [BatchedMatrix; 2],
    /// `[m, n]`, as are the addends.
    pub output: BatchedMatrix,
    pub addends: [Option<BatchedMatrix>; 2],
    /// Whether the output holds a gate, which multiplies the product.
    pub is_gated: bool,
    /// Whether the epilogue is expected to have SiLU or a GELU. This only affects costs.
    pub has_sigmoid: bool,
    /// If an operand is an image's column matrix: which, and the elements of the image.
    pub unfolded: Option<(usize, f64)>,
}

impl Product {
    /// A times B with its addends, or if it `is_gated`, A times `up`.
    pub fn new(descs: Descs<'_>, is_gated: bool) -> Result<Self> {
        let [a, b, c] = descs.first();
        let b = descs.get(UP).filter(|_| is_gated).unwrap_or(b);
        let refuse = |rule| {
            let [a, b, c] = [a, b, c].map(|desc| desc.shape().to_vec());
            Error::Product { a, b, c, rule }
        };
        let (&[.., m, k], &[.., k_of_b, n], [batch @ .., rows, columns]) =
            (a.shape(), b.shape(), c.shape())
        else {
            return Err(refuse("each has at least two axes"));
        };
        if (k, m, n) != (k_of_b, *rows, *columns) {
            return Err(refuse("the shapes are [..., m, k], [..., k, n] and [..., m, n]"));
        }
        if !matches!(a.dtype(), DType::F32 | DType::F64 | DType::F16 | DType::Bf16) {
            return Err(Error::UnsupportedType { operation: "GEMM", dtype: a.dtype() });
        }
        Error::check_type(if is_gated { "matrix up" } else { "matrix B" }, a.dtype(), b.dtype())?;
        if !(matches!(a.dtype(), DType::F16 | DType::Bf16) && c.dtype() == DType::F32) {
            Error::check_type("matrix C", a.dtype(), c.dtype())?;
        }

        let operand = |desc: &TensorDesc, matrix: [usize; 2]| {
            let whole = desc.broadcast(&[batch, &matrix].concat());
            whole.map(Some).map_err(|_| refuse("the batch axes of A and B broadcast to C's"))
        };
        let addend = |which: usize| {
            let given = descs.get(FIRST_ADDEND + which).filter(|_| !is_gated);
            given.map(|desc| broadcast_addend(which, desc, c)).transpose()
        };
        let tensors =
            [operand(a, [m, k])?, operand(b, [k, n])?, Some(c.clone()), addend(0)?, addend(1)?];
        let batch = BatchAxis::merged(batch, &tensors).ok_or_else(|| {
            refuse("there are at most three batch axes, once those whose strides nest are merged")
        })?;
        let matrix = |nth: usize| Some(BatchedMatrix::new(nth, tensors[nth].as_ref()?, batch));
        let [a_matrix, mut b_matrix, output] =
            [0, 1, RESULT].map(|nth| matrix(nth).expect("given"));
        if is_gated {
            b_matrix.placement.operand = UP;
        }
        let product = Self {
            dtype: a.dtype(),
            batch: batch.map(|axis| axis.length),
            operands: [a_matrix, b_matrix.transposed()],
            output,
            addends: from_fn(|which| matrix(FIRST_ADDEND + which)),
            is_gated,
            has_sigmoid: false,
            unfolded: None,
        };
        Ok(product.simplified())
    }

    /// With as few batch axes as its strides allow.
    pub fn simplified(self) -> Self {
        (0..BATCH_AXES).rev().fold(self, |product, axis| {
            product.folded(axis, 0).or_else(|| product.folded(axis, 1)).unwrap_or(product)
        })
    }

    /// With a batch axis as more rows of one operand, if the other operand is the same all along it.
    fn folded(mut self, axis: usize, ab: usize) -> Option<Self> {
        let length = std::mem::replace(&mut self.batch[axis], 1);
        if length <= 1 || self.operands[1 - ab].batch_strides[axis] != 0 {
            return None;
        }
        self.operands[ab] = self.operands[ab].folded(axis, length, 0)?;
        for matrix in self.addends.iter_mut().flatten().chain([&mut self.output]) {
            *matrix = matrix.folded(axis, length, ab)?;
        }
        Some(self)
    }

    /// The transposed product: B times A.
    pub fn swapped(self) -> Self {
        Self {
            operands: [self.operands[1], self.operands[0]],
            output: self.output.transposed(),
            addends: self.addends.map(|addend| addend.map(BatchedMatrix::transposed)),
            unfolded: self.unfolded.map(|(ab, elements)| (1 - ab, elements)),
            ..self
        }
    }

    pub fn rows(&self) -> [i64; 2] {
        self.output.lengths
    }

    pub fn k(&self) -> i64 {
        self.operands[0].lengths[1]
    }

    pub fn size(&self) -> GemmSize {
        let (Self { dtype, batch, .. }, rows, k) = (*self, self.rows(), self.k());
        // An operand that a batch axis shares comes from memory once.
        let elements = |ab: usize| {
            if let Some((_, elements)) = self.unfolded.filter(|image| image.0 == ab) {
                return elements;
            }
            let own = batch.iter().zip(self.operands[ab].batch_strides).filter(|axis| axis.1 != 0);
            own.map(|axis| *axis.0 as f64).product::<f64>() * rows[ab] as f64 * k as f64
        };
        GemmSize { dtype, batch, rows, k, read: elements(0) + elements(1) }
    }

    pub fn fits_32_bits(&self) -> bool {
        let mut all =
            self.operands.iter().chain([&self.output]).chain(self.addends.iter().flatten());
        all.all(BatchedMatrix::fits_32_bits)
    }
}
