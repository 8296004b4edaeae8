//! Where a correlation's accumulators go: to the output, or by split-K through the workspace.

use tilekit_kernels::arch::WIDEST_ACCESS;
use tilekit_kernels::epilogue::EpilogueArgs;
use tilekit_kernels::layout::Strided;

use super::correlation::{Axis, Correlation, IMAGE, OUTPUT, coalesced, stretches, strided};
use crate::ops::axes::volume;
use crate::ops::epilogue::{self, EpilogueScalars, Targets};
use crate::ops::gemm::split_k::Reduction;
use crate::plan::{Context, Launch, Refusal};

/// In the axes of a reduction, the partial sums take the image's place.
const PARTIALS: usize = IMAGE;

impl Correlation {
    /// Whether the output's rows are closer in memory than its channels.
    pub fn is_transposed(&self) -> bool {
        let touched = |axes: &[Axis]| {
            let count = volume(axes).clamp(1, 16);
            stretches(axes, OUTPUT, count, self.dtype.bytes(), 32) / count as f64
        };
        touched(&self.ordered(&self.rows)) < touched(&[self.channels])
    }

    /// An epilogue whose views have a `batch` of those axes and each a `member`. Its splits are one
    /// whole output apart. A kernel that reads addends in vectors gives the axes of its `matrix`.
    pub fn epilogue<D: Copy>(
        &self,
        batch: [Axis; 3],
        matrix: Option<[[Axis; 4]; 2]>,
        member: impl Fn(usize) -> D,
    ) -> (EpilogueArgs<(), D>, Targets) {
        let view = |tensor: usize| {
            let [outer, middle, inner] = batch.map(|axis| axis.strides[tensor]);
            (self.placement(tensor), [outer, middle, inner, self.size().len()], member(tensor))
        };
        let addends =
            [OUTPUT + 1, OUTPUT + 2].map(|tensor| self.tensors[tensor].map(|_| view(tensor)));
        epilogue::arguments(
            self.dtype,
            view(OUTPUT),
            addends,
            matrix.is_some_and(|axes| self.has_vectors(axes, &batch)),
        )
    }

    /// Whether the rows of the output and its addends, as such matrices, are whole and aligned vectors.
    pub fn has_vectors(&self, [rows, columns]: [[Axis; 4]; 2], batch: &[Axis]) -> bool {
        (OUTPUT..5).filter(|&tensor| self.tensors[tensor].is_some()).all(|tensor| {
            let width = WIDEST_ACCESS / self.placement(tensor).element_bytes;
            self.vectorises(tensor, &columns, rows.iter().chain(batch), width)
        })
    }

    /// The launch that `multiply` makes, and then a reduction if there are several `splits`.
    pub fn launches(
        &self,
        splits: i64,
        context: &Context,
        multiply: impl FnOnce(&Self) -> Result<Launch<EpilogueScalars>, Refusal>,
    ) -> Result<Vec<Launch<EpilogueScalars>>, Refusal> {
        if splits == 1 {
            return Ok(vec![multiply(self)?]);
        }
        let (size, mut split) = (self.size(), self.packed(OUTPUT));
        split.tensors[OUTPUT] = Some(size.partials(0));
        split.forget_addends();
        let first = multiply(&split)?.workspace(size.workspace_bytes(splits));
        Ok(vec![first, self.reduction(splits, 0, context)?])
    }

    /// The launch that adds up `splits` [`packed`](Self::packed) outputs, from `start` bytes into the
    /// workspace, and runs the epilogue.
    pub fn reduction(
        &self,
        splits: i64,
        start: usize,
        context: &Context,
    ) -> Result<Launch<EpilogueScalars>, Refusal> {
        let [outer, middle, inner, rows, columns] =
            self.reduced_axes().ok_or("the output has too many axes")?;
        let (size, batch) = (self.size(), [outer, middle, inner]);
        let member = Strided::new(
            [splits, rows.length, columns.length],
            [size.len(), rows.strides[PARTIALS], columns.strides[PARTIALS]],
        );
        let strides = [outer, middle, inner, Axis::ONE].map(|axis| axis.strides[PARTIALS]);
        let reduction = Reduction {
            batch: batch.map(|axis| axis.length),
            partials: size.partials(start).view(strides, member),
            epilogue: self.epilogue(batch, None, |tensor| strided([rows, columns], tensor)),
        };
        reduction.launch(&size, None, context)
    }

    /// The output's axes, from the slowest to the fastest in the partial sums.
    fn partial_order(&self) -> [usize; 6] {
        let [a, b, c, d] = self.order(&self.rows).map(|nth| 2 + nth);
        match self.is_transposed() {
            true => [0, 1, a, b, c, d],
            false => [0, a, b, c, d, 1],
        }
    }

    /// With the strides of the partial sums in place of those of `tensor`.
    pub fn packed(mut self, tensor: usize) -> Self {
        let (order, mut stride) = (self.partial_order(), 1);
        let [n, z, y, x] = self.rows.each_mut();
        let axes = [&mut self.groups, &mut self.channels, n, z, y, x];
        for nth in order.into_iter().rev() {
            axes[nth].strides[tensor] = if axes[nth].length > 1 { stride } else { 0 };
            stride *= axes[nth].length;
        }
        self
    }

    /// The output's axes as the reduction takes them, if they are few enough.
    pub fn reduced_axes(&self) -> Option<[Axis; 5]> {
        let Self { groups, channels, rows: [n, z, y, x], .. } = self.packed(PARTIALS);
        let axes = self.partial_order().map(|nth| [groups, channels, n, z, y, x][nth]);
        let mut merged: [_; 5] = coalesced(&axes, &[PARTIALS, OUTPUT, OUTPUT + 1, OUTPUT + 2])?;
        // A block's tile has several rows, so one long axis is cut into rows.
        if merged[3].length == 1 {
            let whole = merged[4];
            let width = [16, 8, 4, 2]
                .into_iter()
                .find(|width| whole.length % width == 0)
                .unwrap_or(whole.length);
            let strides = whole.strides.map(|stride| stride * width);
            merged[3..].copy_from_slice(&[
                Axis { length: whole.length / width, strides, ..whole },
                Axis { length: width, ..whole },
            ]);
        }
        Some(merged)
    }
}
