//! The transforms. Each is made by the [`Descriptor`] method of its name.

use core::array::from_fn;

use super::{Descriptor, Index, Place, Radix};

/// See [`Descriptor::pad`].
#[derive(Clone, Copy)]
pub struct Pad<D: Descriptor<R>, const R: usize> {
    pub(super) inner: D,
    pub(super) before: [D::Index; R],
}

impl<D: Descriptor<R>, const R: usize> Descriptor<R> for Pad<D, R> {
    type Index = D::Index;

    #[inline]
    fn place(&self, at: [D::Index; R]) -> Place<D::Index> {
        self.inner.place(from_fn(|axis| at[axis] - self.before[axis]))
    }
}

/// See [`Descriptor::slice`].
#[derive(Clone, Copy)]
pub struct Slice<D: Descriptor<R>, const R: usize> {
    pub(super) inner: D,
    pub(super) start: [D::Index; R],
    pub(super) lengths: [D::Index; R],
}

impl<D: Descriptor<R>, const R: usize> Descriptor<R> for Slice<D, R> {
    type Index = D::Index;

    #[inline]
    fn place(&self, at: [D::Index; R]) -> Place<D::Index> {
        let place = self.inner.place(from_fn(|axis| at[axis] + self.start[axis]));
        (0..R).fold(place, |place, axis| place.only_if(at[axis].within(self.lengths[axis])))
    }
}

/// See [`Descriptor::permute`].
#[derive(Clone, Copy)]
pub struct Permute<D, const R: usize> {
    pub(super) inner: D,
    pub(super) order: [usize; R],
}

impl<D: Descriptor<R>, const R: usize> Descriptor<R> for Permute<D, R> {
    type Index = D::Index;

    #[inline]
    fn place(&self, at: [D::Index; R]) -> Place<D::Index> {
        let mut lower = at;
        for axis in 0..R {
            lower[self.order[axis]] = at[axis];
        }
        self.inner.place(lower)
    }
}

/// See [`Descriptor::embed`].
#[derive(Clone, Copy)]
pub struct Embed<D: Descriptor<R>, const R: usize, const TO: usize> {
    pub(super) inner: D,
    pub(super) origin: [D::Index; R],
    pub(super) steps: [[D::Index; R]; TO],
}

impl<D: Descriptor<R>, const R: usize, const TO: usize> Descriptor<TO> for Embed<D, R, TO> {
    type Index = D::Index;

    #[inline]
    fn place(&self, at: [D::Index; TO]) -> Place<D::Index> {
        self.inner.place(from_fn(|lower| {
            (0..TO).fold(self.origin[lower], |sum, axis| sum + at[axis] * self.steps[axis][lower])
        }))
    }
}

/// A step of `distance` along one axis, for [`Descriptor::embed`].
#[inline]
pub fn along<I: Index, const R: usize>(axis: usize, distance: I) -> [I; R] {
    from_fn(|i| if i == axis { distance } else { I::ZERO })
}

/// See [`Descriptor::merge`].
#[derive(Clone, Copy)]
pub struct Merge<D: Descriptor<R>, const R: usize, const TO: usize, const N: usize> {
    pub(super) inner: D,
    pub(super) axis: usize,
    pub(super) lengths: Radix<D::Index, N>,
}

impl<D: Descriptor<R>, const R: usize, const TO: usize, const N: usize> Descriptor<TO>
    for Merge<D, R, TO, N>
{
    type Index = D::Index;

    #[inline]
    fn place(&self, at: [D::Index; TO]) -> Place<D::Index> {
        let parts = self.lengths.split(at[self.axis]);
        let lower = from_fn(|axis| match axis.checked_sub(self.axis) {
            None => at[axis],
            Some(part) if part < N => parts[part],
            Some(_) => at[axis + 1 - N],
        });
        self.inner.place(lower).only_if(at[self.axis].within(self.lengths.total()))
    }
}

/// See [`Descriptor::unmerge`].
#[derive(Clone, Copy)]
pub struct Unmerge<D: Descriptor<R>, const R: usize, const TO: usize> {
    pub(super) inner: D,
    pub(super) axis: usize,
    pub(super) row: D::Index,
}

impl<D: Descriptor<R>, const R: usize, const TO: usize> Descriptor<TO> for Unmerge<D, R, TO> {
    type Index = D::Index;

    #[inline]
    fn place(&self, at: [D::Index; TO]) -> Place<D::Index> {
        let (row, column) = (at[self.axis], at[self.axis + 1]);
        let mut lower = from_fn(|axis| at[axis + usize::from(axis > self.axis)]);
        lower[self.axis] = row * self.row + column;
        self.inner.place(lower).only_if(column.within(self.row))
    }
}

/// See [`Descriptor::contiguous`].
#[derive(Clone, Copy)]
pub struct Contiguous<D, const AXIS: usize>(pub(super) D);

impl<D: Descriptor<R>, const R: usize, const AXIS: usize> Descriptor<R> for Contiguous<D, AXIS> {
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = Some(AXIS);

    #[inline]
    fn place(&self, at: [D::Index; R]) -> Place<D::Index> {
        self.0.place(at)
    }
}
