//! What one step of the direct kernel reads, as `[channel, y, x, group]`.

use core::hint::select_unpredictable;

use crate::layout::{Descriptor, Divisor, I64, Index, Place, Strided};

/// A tensor of `[channel, _, z, y, x, group]` from `corner` on, in steps of `units` along y and x.
///
/// Checking bounds would take as long as loading, so it checks only those that it is told to.
#[derive(Clone, Copy)]
pub struct Patch<I> {
    pub tensor: Strided<I, 6>,
    pub corner: [I; 6],
    pub units: [I; 2],
    /// Whether it may leave the channels, and whether it may leave z, y and x.
    pub overhangs: [bool; 2],
    /// Whether steps along x are one element, and so are constants of the instructions.
    pub is_dense: bool,
}

impl<I: Index> Descriptor<4> for Patch<I> {
    type Index = I64;

    #[inline]
    fn place(&self, at: [I64; 4]) -> Place<I64> {
        let [channel, y, x, group] = at.map(|at| I::of(at.0));
        let x = if self.is_dense { x } else { x * self.units[1] };
        let moved = [channel, I::ZERO, I::ZERO, y * self.units[0], x, group];
        let within =
            |axis: usize| (self.corner[axis] + moved[axis]).within(self.tensor.lengths[axis]);
        let [channels, pixels] = self.overhangs;
        // Selecting the row's offset keeps LLVM from holding a register for each element's.
        let (row, has_row) = (
            self.tensor.place(self.corner).offset + moved[3] * self.tensor.strides[3],
            within(2) & within(3),
        );
        let (strided, dense) = if self.is_dense { (I::ZERO, at[2]) } else { (x, I64::ZERO) };
        let along_row = self.tensor.place([channel, I::ZERO, I::ZERO, I::ZERO, strided, group]);
        let start = select_unpredictable(has_row, row, I::ZERO) + along_row.offset;
        Place {
            offset: I64::of(start.get()) + dense,
            inside: (!channels | within(0)) & (!pixels | has_row & within(4)),
        }
    }
}

/// An image whose pixels are `by` apart along each spatial axis, with nothing between them.
#[derive(Clone, Copy)]
pub struct Spread<'a, I> {
    pub image: Strided<I, 6>,
    pub by: &'a [Divisor<I>; 3],
}

impl<I: Index> Spread<'_, I> {
    /// Whether `[z, y, x]` lies between two pixels, counting those of the padding.
    #[inline]
    pub fn is_between(&self, at: [I; 3]) -> bool {
        let rest = |axis: usize| self.by[axis].divide(at[axis].max(I::ZERO - at[axis])).1;
        (rest(0) != I::ZERO) | (rest(1) != I::ZERO) | (rest(2) != I::ZERO)
    }
}

impl<I: Index> Descriptor<6> for Spread<'_, I> {
    type Index = I;

    #[inline]
    fn place(&self, mut at: [I; 6]) -> Place<I> {
        let mut is_pixel = true;
        for axis in 0..3 {
            let (pixel, rest) = self.by[axis].divide(at[2 + axis]);
            is_pixel &= (at[2 + axis] >= I::ZERO) & (rest == I::ZERO);
            at[2 + axis] = pixel;
        }
        self.image.place(at).only_if(is_pixel)
    }
}
