//! The order in which a thread visits its slice.

/// How a thread goes through a slice of rank `R`.
#[derive(Clone, Copy, Debug)]
pub struct Walk<const R: usize> {
    /// The axes, from the slowest to the fastest.
    pub order: [usize; R],
    /// Elements in each access, along the fastest axis.
    pub vector: usize,
}

impl<const R: usize> Walk<R> {
    /// Row-major, `vector` elements at a time.
    pub const fn rows(vector: usize) -> Self {
        let (mut order, mut axis) = ([0; R], 0);
        while axis < R {
            order[axis] = axis;
            axis += 1;
        }
        Self { order, vector }
    }

    /// The axis that vectors run along.
    pub const fn fastest(&self) -> usize {
        self.order[R - 1]
    }

    /// Panics, with the reason, unless it can cover `slice`.
    pub const fn check(&self, slice: [usize; R]) {
        check_order(self.order);
        assert!(self.vector.is_power_of_two(), "the vector width is not a power of two");
        assert!(
            slice[self.fastest()].is_multiple_of(self.vector),
            "the vector width does not divide the slice along the fastest axis of its order"
        );
    }

    /// Panics, with the reason, unless its vectors lie along the `contiguous` axis.
    pub const fn check_stride(&self, contiguous: Option<usize>) {
        assert!(
            self.vector == 1 || matches!(contiguous, Some(axis) if axis == self.fastest()),
            "a vector crosses a stride other than 1: the fastest axis of its order is not contiguous"
        );
    }
}

pub(crate) const fn check_order<const R: usize>(order: [usize; R]) {
    let (mut seen, mut i) = ([false; R], 0);
    while i < R {
        assert!(order[i] < R && !seen[order[i]], "an order does not name each axis once");
        seen[order[i]] = true;
        i += 1;
    }
}

pub(crate) const fn volume<const R: usize>(lengths: [usize; R]) -> usize {
    let (mut volume, mut axis) = (1, 0);
    while axis < R {
        volume *= lengths[axis];
        axis += 1;
    }
    volume
}

/// The coordinate at `position`, when a box of `lengths` is walked in `order`.
#[inline]
pub(crate) fn coordinate<const R: usize>(
    position: usize,
    lengths: [usize; R],
    order: [usize; R],
) -> [usize; R] {
    let (mut at, mut rest) = ([0; R], position as u32);
    for step in (0..R).rev() {
        let length = lengths[order[step]] as u32;
        (rest, at[order[step]]) = (rest / length, (rest % length) as usize);
    }
    at
}
