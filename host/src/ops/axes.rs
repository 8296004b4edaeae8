//! Merging axes, and running vectors along them.

use arrayvec::ArrayVec;
use tilekit_kernels::layout::MAX_RANK;

/// An axis that several tensors have, each with its own stride.
pub trait Axis: Copy {
    fn length(&self) -> i64;
    fn with_length(self, length: i64) -> Self;
    fn stride(&self, tensor: usize) -> i64;
}

/// The length and the stride of one tensor's axis.
impl Axis for (i64, i64) {
    fn length(&self) -> i64 {
        self.0
    }

    fn with_length(self, length: i64) -> Self {
        (length, self.1)
    }

    fn stride(&self, _: usize) -> i64 {
        self.1
    }
}

/// The fewest axes that reach the same elements of `tensors` in the same order. In both lists the
/// fastest is first.
pub fn merge<A: Axis>(
    axes: impl IntoIterator<Item = A>,
    tensors: &[usize],
) -> ArrayVec<A, MAX_RANK> {
    let mut merged = ArrayVec::<A, _>::new();
    for slow in axes.into_iter().filter(|axis| axis.length() != 1) {
        let nests = |fast: &&mut A| {
            let next = |&tensor: &usize| fast.stride(tensor).checked_mul(fast.length());
            tensors.iter().all(|tensor| next(tensor) == Some(slow.stride(*tensor)))
        };
        match merged.last_mut().filter(nests) {
            Some(fast) => *fast = fast.with_length(fast.length() * slow.length()),
            None => merged.push(slow),
        }
    }
    merged
}

pub fn volume(axes: &[impl Axis]) -> i64 {
    axes.iter().map(Axis::length).product()
}

/// Whether vectors of `width` elements are consecutive and aligned, given `axes` as (length,
/// stride) with the fastest first, and the alignment of offset 0 in elements.
pub fn vectorises(
    axes: impl IntoIterator<Item = (i64, i64)>,
    width: usize,
    alignment: usize,
) -> bool {
    let (width, mut run) = (width as i64, 1);
    let fits = |(length, stride): (i64, i64)| {
        // Nested axes form one run until that holds whole vectors. The rest must step by them.
        if run % width == 0 {
            return stride % width == 0;
        }
        let nests = stride == run;
        run *= length;
        nests
    };
    let all_fit = axes.into_iter().filter(|&(length, _)| length != 1).all(fits);
    all_fit && run % width == 0 && alignment as i64 % width == 0
}

/// Where to cut an axis of two or more in two, so that vectors and tiles stay whole.
pub fn about_half(length: i64) -> i64 {
    let grain = 1 << (length / 2).ilog2().min(8);
    length / 2 / grain * grain
}
