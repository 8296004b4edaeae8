//! The arguments that the kernels of a linear layer share, with their work tiles, scales and general epilogue.

use core::marker::PhantomData;
use core::num::Wrapping;
use core::ops::Range;

use super::row_groups::{Cursor, RowGroups};
pub use super::weight_runs::Encoding;
use crate::arch::Gpu;
use crate::element::{Element, Float, cast};
use crate::epilogue::{EpilogueArgs, Finisher, Linear, OUTPUT, RESIDUAL};
use crate::layout::{Descriptor, Divisor, I32, Index, Strided};
use crate::pipeline::shift;
use crate::view::{Awaited, Destination, Output, Source, View};

/// The columns of a block that has one scale, and the rows of the weights' blocks.
pub const SCALE_BLOCK: usize = 128;

/// What the scales are of.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
pub enum ScaleKind {
    /// There are none.
    None,
    /// Rows, or whole tensors. They multiply the whole sum.
    Rows,
    /// Blocks. They multiply the sum of each block of K.
    Blocks,
}

/// One layer, whose output is `T`, or f32 or i32.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LinearArgs<T, I> {
    pub groups: RowGroups,
    /// The tiles along the weights' rows. A row of work tiles has that many for each split of K.
    pub columns: Divisor<I32>,
    pub k: i32,
    /// A multiple of the K of a stage.
    pub split_length: i32,
    /// Those of the activations and of the weights, as `[group, row, block of K]`. For blocks, the weights' rows count in
    /// blocks too.
    pub scales: [View<f32, Awaited, Strided<I32, 3>>; 2],
    pub scale_kind: ScaleKind,
    /// Whether the output is i32, to which no epilogue applies.
    pub is_integer: bool,
    pub epilogue: EpilogueArgs<T, Strided<I, 2>>,
}

impl<T: Float<Sum = f32>, I: Index> LinearArgs<T, I> {
    /// As [`RowGroups::find`], for work tiles of that many rows of the activations and of the weights.
    #[inline]
    pub(super) fn find(
        &self,
        gpu: impl Gpu,
        cursor: &mut Cursor,
        number: u32,
        [height, width]: [u32; 2],
    ) -> Option<WorkTile> {
        let found = self.groups.find(gpu, cursor, number, height)?;
        let (Wrapping(split), Wrapping(column)) =
            self.columns.divide(Wrapping(found.column as i32));
        let (corner, k) = ([found.rows.start, column * width as i32], split * self.split_length);
        Some(WorkTile {
            group: found.group,
            place: Subtile { split, corner, end: found.rows.end.min(corner[0] + height as i32) },
            k_range: k..self.k.min(k + self.split_length),
        })
    }

    /// A scale of the activations (0) or the weights (1), or 0 if it is out of bounds.
    #[inline]
    pub(super) fn scale(&self, gpu: impl Gpu, ab: usize, at: [i32; 3]) -> f32 {
        let mut scale = [0.0];
        self.scales[ab].read(gpu, at.map(Wrapping), &mut scale);
        scale[0]
    }

    #[inline]
    pub(super) fn finisher(&self) -> Finisher<'_, T, Strided<I, 2>, Linear> {
        self.epilogue.with(PhantomData)
    }

    /// Finishes and writes `acc` by elements, where `at` gives each one's distance from the corner. It touches no row from
    /// `end` on, which may be another group's. An integer comes as its bits.
    #[inline]
    pub(super) fn write_each(
        &self,
        gpu: impl Gpu,
        place: Subtile,
        at: impl Fn(usize) -> [usize; 2],
        acc: &mut [f32],
    ) {
        let (finisher, at) = (self.finisher(), |nth| at(nth).map(I::count));
        if !self.is_integer {
            finisher.apply(gpu, acc, acc.len(), |view, _, values| match finisher.is_wide(view) {
                true => read_each(gpu, self.view::<f32>(view, place), at, values),
                false => read_each(gpu, self.view::<T>(view, place), at, values),
            });
        }
        let (wide, narrow) = (self.view::<f32>(OUTPUT, place), self.view::<T>(OUTPUT, place));
        match finisher.is_wide(OUTPUT) {
            true => (0..acc.len()).for_each(|i| wide.write(gpu, at(i), &[acc[i]])),
            false => (0..acc.len()).for_each(|i| narrow.write(gpu, at(i), &[cast(acc[i])])),
        }
    }

    /// The same for a `wgmma`'s accumulator, whose first `length` columns run along `axis` of the output. They are shifted
    /// through one copy of the code, 32 at a time.
    #[inline]
    pub(super) fn write_accumulator(
        &self,
        gpu: impl Gpu,
        mut place: Subtile,
        (axis, length): (usize, i32),
        at: impl Fn(usize) -> [usize; 2],
        acc: &mut [f32],
    ) {
        const REGISTERS: usize = 16;
        for _ in I32::of(length.into()).steps_of(2 * REGISTERS) {
            self.write_each(gpu, place, &at, &mut acc[..REGISTERS]);
            shift(acc, REGISTERS);
            place.corner[axis] += 2 * REGISTERS as i32;
        }
    }

    /// A view of the epilogue, within a subtile.
    #[inline]
    pub(super) fn view<U>(
        &self,
        view: u32,
        Subtile { split, corner, end }: Subtile,
    ) -> View<U, Output, impl Descriptor<2, Index = I> + use<T, I, U>> {
        let whole = self.epilogue.views[view.min(RESIDUAL) as usize].cast::<U>().member([
            0,
            0,
            0,
            split.into(),
        ]);
        whole.map(|&Strided { lengths: [_, columns], strides }| {
            Strided { lengths: [I::of(end.into()), columns], strides }
                .starting_at(corner.map(|at| I::of(at.into())))
        })
    }
}

/// One product of a block.
pub(super) struct WorkTile {
    pub group: i32,
    pub place: Subtile,
    pub k_range: Range<i32>,
}

/// Some of the output, or of one split's partial sums.
#[derive(Clone, Copy)]
pub(super) struct Subtile {
    pub split: i32,
    pub corner: [i32; 2],
    /// The row past its work tile, or past its group if that ends first.
    pub end: i32,
}

#[inline]
fn read_each<U: Element, D: Descriptor<2>>(
    gpu: impl Gpu,
    view: View<U, Output, D>,
    at: impl Fn(usize) -> [D::Index; 2],
    values: &mut [f32],
) {
    for i in 0..values.len() {
        let mut element = [U::zero()];
        view.read(gpu, at(i), &mut element);
        values[i] = cast(element[0]);
    }
}
