//! The arguments that the kernels of a linear layer share, with their scales and their general epilogue.

use core::marker::PhantomData;
use core::num::Wrapping;

use super::row_groups::RowGroups;
pub use super::weight_runs::Encoding;
use crate::arch::Gpu;
use crate::element::{Element, Float, cast};
use crate::epilogue::{EpilogueArgs, Finisher, Linear, OUTPUT, RESIDUAL};
use crate::layout::{Descriptor, I32, Index, Strided};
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
    pub k: i32,
    /// Those of the activations and of the weights, as `[group, row, block of K]`. For blocks, the weights' rows count in
    /// blocks too.
    pub scales: [View<f32, Awaited, Strided<I32, 3>>; 2],
    pub scale_kind: ScaleKind,
    /// Whether the output is i32, to which no epilogue applies.
    pub is_integer: bool,
    pub epilogue: EpilogueArgs<T, Strided<I, 2>>,
}

impl<T: Float<Sum = f32>, I: Index> LinearArgs<T, I> {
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

/// Some of the output, or of one split's partial sums.
#[derive(Clone, Copy)]
pub(super) struct Subtile {
    pub split: i32,
    pub corner: [i32; 2],
    /// The row past its group.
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
