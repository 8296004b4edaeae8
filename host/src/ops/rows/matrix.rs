//! Some tensors of one shape, with the axes that are kept as rows and the reduced ones as columns.

use arrayvec::ArrayVec;
use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::layout::{Axes, MAX_RANK};
use tilekit_kernels::tile::Tensor;

use crate::base::TensorDesc;
use crate::ops::axes::{merge, vectorises, volume};
use crate::plan::Index;
use crate::plan::search::{INDEX_32_LIMIT, has_small_span};

/// The most operands that an operation has. The first is its input, and the second its result.
const OPERANDS: usize = 6;

#[derive(Clone, Copy)]
struct Axis {
    length: i64,
    strides: [i64; OPERANDS],
}

/// One operand's axes among the rows or among the columns, merged and with the fastest first.
pub type Own = ArrayVec<(i64, i64), MAX_RANK>;

#[derive(Clone)]
pub struct Matrix {
    axes: [ArrayVec<Axis, MAX_RANK>; 2],
    descs: [Option<TensorDesc>; OPERANDS],
    /// The neighbouring rows that are reduced together.
    pub sharing: i64,
}

impl Matrix {
    /// The operands broadcast to the shape of the first. Rows and columns keep the order of the axes.
    pub fn new(operands: &[Option<&TensorDesc>], is_reduced: impl Fn(usize) -> bool) -> Self {
        let descs: [_; OPERANDS] = std::array::from_fn(|nth| operands.get(nth).copied()?.cloned());
        let mut axes = [ArrayVec::new(), ArrayVec::new()];
        let shape = operands[0].expect("the input is required").shape();
        for (back, &length) in shape.iter().rev().enumerate() {
            let stride = |desc: &TensorDesc| desc.axes().nth_back(back).map(|(_, stride)| stride);
            let strides = descs.each_ref().map(|desc| desc.as_ref().and_then(stride).unwrap_or(0));
            let axis = Axis { length: length as i64, strides };
            axes[usize::from(is_reduced(shape.len() - 1 - back))].push(axis);
        }
        Self { axes, descs, sharing: 1 }
    }

    /// With the fastest axis of the rows cut into groups of `length`, each of which joins the columns.
    pub fn grouped(mut self, length: i64) -> Self {
        let whole = self.axes[0][0];
        self.axes[0][0] =
            Axis { length: whole.length / length, strides: whole.strides.map(|it| it * length) };
        self.axes[1].push(Axis { length, ..whole });
        self
    }

    /// With its rows (0) or its columns (1) in the order in which the input lies in memory.
    pub fn sorted(mut self, side: usize) -> Self {
        // A broadcast axis goes last.
        self.axes[side].sort_by_key(|axis| axis.strides[0].unsigned_abs().wrapping_sub(1));
        self
    }

    /// Its rows and its columns.
    pub fn lengths(&self) -> [i64; 2] {
        self.axes.each_ref().map(|axes| axes.iter().map(|axis| axis.length).product())
    }

    pub fn desc(&self, operand: usize) -> Option<&TensorDesc> {
        self.descs[operand].as_ref()
    }

    pub fn axes(&self, operand: usize) -> [Own; 2] {
        let own = |axis: &Axis| (axis.length, axis.strides[operand]);
        self.axes.each_ref().map(|axes| merge(axes.iter().map(own), &[0]))
    }

    /// Those of the input.
    pub fn element_bytes(&self) -> i64 {
        self.desc(0).map_or(1, |x| x.dtype().bytes() as i64)
    }

    /// The elements that a row of the input spans, if the input has no gaps and no reversed axis.
    pub fn dense_row(&self) -> Option<i64> {
        self.desc(0).filter(|x| x.span() == (0..x.len() as i64))?;
        Some(1 + self.axes(0)[1].iter().map(|(length, stride)| (length - 1) * stride).sum::<i64>())
    }

    pub fn fits_32_bits(&self) -> bool {
        self.descs.iter().flatten().all(has_small_span)
            && self.lengths().iter().all(|&length| length <= INDEX_32_LIMIT)
    }

    /// Whether the input's neighbouring rows are closer in memory than its neighbouring columns.
    pub fn is_column_major(&self) -> bool {
        let step =
            |axes: Own| axes.first().map_or(u64::MAX, |axis| axis.1.unsigned_abs().wrapping_sub(1));
        let [rows, columns] = self.axes(0).map(step);
        rows < columns
    }

    /// Whether an operand has vectors of `width` along the rows (0) or the columns (1).
    pub fn has_vectors(&self, operand: usize, side: usize, width: usize) -> bool {
        self.has_vectors_in(operand, &self.axes(operand), side, width)
    }

    /// The same, if the operand had those `axes`.
    pub fn has_vectors_in(
        &self,
        operand: usize,
        axes: &[Own; 2],
        side: usize,
        width: usize,
    ) -> bool {
        self.desc(operand).is_none_or(|desc| {
            let bytes = desc.alignment();
            let alignment =
                if bytes >= WIDEST_ACCESS { width } else { bytes / desc.dtype().bytes() };
            let all = axes[side].iter().chain(&axes[1 - side]).copied();
            volume(&axes[side]) % width as i64 == 0 && vectorises(all, width, alignment)
        })
    }

    /// Whether each such vector of an operand would be one element, repeated.
    pub fn repeats(&self, operand: usize, side: usize, width: usize) -> bool {
        let is_repeated = |axis: &(i64, i64)| axis.1 == 0 && axis.0 % width as i64 == 0;
        self.axes(operand)[side].first().is_some_and(is_repeated)
    }

    /// Whether an operand has one element for each row.
    pub fn is_constant_in_rows(&self, operand: usize) -> bool {
        self.axes(operand)[1].iter().all(|axis| axis.1 == 0)
    }

    /// Whether each operand has a single axis among the rows (0) or the columns (1).
    pub fn is_linear(&self, side: usize) -> bool {
        (0..OPERANDS).all(|operand| self.axes(operand)[side].len() <= 1)
    }

    /// An operand as a kernel takes it, at address 0.
    pub fn tensor<I: Index>(&self, operand: usize) -> Tensor<I> {
        let side = |axes: Own| if volume(&axes) == 0 { Axes::empty() } else { Axes::new(axes) };
        match self.desc(operand) {
            Some(_) => Tensor { address: 0, axes: self.axes(operand).map(side) },
            None => Tensor::absent(),
        }
    }
}
