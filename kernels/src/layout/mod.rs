//! Descriptors, and the transforms that chain them.
//!
//! A [`Descriptor`] maps a coordinate to an offset and says whether it is in bounds. A transform
//! wraps one descriptor and is another, so a chain of them shows the same memory in a new shape:
//!
//! ```
//! use tilekit_kernels::layout::{Descriptor, I32, Index, Radix, Strided};
//!
//! let matrix = Strided::<I32, 2>::new([2, 3], [10, 1]);
//! let by_columns = matrix.permute([1, 0]).merge::<1, 2>(0, Radix::new([3, 2]));
//! assert_eq!(by_columns.place([I32::of(3)]).get(), Some(11));
//! assert_eq!(by_columns.place([I32::of(6)]).get(), None);
//! ```

mod axes;
mod batched;
mod index;
mod k_tile;
mod run;
mod strided;
mod transform;
mod unfolded;
mod window;

#[doc(hidden)]
pub use axes::{Axes, MAX_RANK};
#[doc(hidden)]
pub use batched::{Batch, Batched};
pub use index::{Divisor, I32, I64, Index, Radix};
#[doc(hidden)]
pub use k_tile::KTile;
#[doc(hidden)]
pub use run::{Bundle, Run};
pub use strided::{Pitched, Scrambled, Staggered, Strided, Swizzled};
pub use transform::{Contiguous, Embed, Merge, Pad, Permute, Slice, Unmerge, along};
#[doc(hidden)]
pub use unfolded::{Course, Flattened, Frame, Merged, Shift, Unfolded};
#[doc(hidden)]
pub use window::{Cover, Pairs};
pub use window::{Slide, unfold};

/// Where a coordinate lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<I> {
    /// In elements. Meaningless unless `inside`.
    pub offset: I,
    /// Whether the coordinate is in bounds.
    pub inside: bool,
}

impl<I: Index> Place<I> {
    /// The same place, in bounds only if `inside` holds too.
    #[inline]
    pub fn only_if(self, inside: bool) -> Self {
        Self { inside: self.inside & inside, ..self }
    }

    /// The offset, if it is in bounds.
    pub fn get(self) -> Option<i64> {
        self.inside.then(|| self.offset.get())
    }
}

/// The place of two independent groups of axes together.
impl<I: Index> core::ops::Add for Place<I> {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { offset: self.offset + other.offset, ..self.only_if(other.inside) }
    }
}

/// A place is a descriptor of rank 0.
impl<I: Index> Descriptor<0> for Place<I> {
    type Index = I;

    #[inline]
    fn place(&self, []: [I; 0]) -> Self {
        *self
    }
}

/// A map from coordinates of rank `R` to offsets.
#[diagnostic::on_unimplemented(
    message = "the ranks differ: `{Self}` is not a descriptor of rank {R}"
)]
pub trait Descriptor<const R: usize>: Copy {
    /// The type of coordinates and offsets.
    type Index: Index;

    /// The axis that vectors may run along, because it is known to have stride 1.
    const CONTIGUOUS: Option<usize> = None;

    /// Where `at` lies.
    fn place(&self, at: [Self::Index; R]) -> Place<Self::Index>;

    /// Puts `before` out-of-bounds entries at the start of each axis. The end needs none: what lies
    /// past it is out of bounds already.
    fn pad(self, before: [Self::Index; R]) -> Pad<Self, R> {
        Pad { inner: self, before }
    }

    /// The box of `lengths` whose corner is `start`.
    fn slice(self, start: [Self::Index; R], lengths: [Self::Index; R]) -> Slice<Self, R> {
        Slice { inner: self, start, lengths }
    }

    /// What lies from `corner` on, for coordinates that are not negative. A descriptor that can
    /// does the corner's share of the work here, once.
    #[inline]
    fn starting_at(self, corner: [Self::Index; R]) -> impl Descriptor<R, Index = Self::Index> {
        self.pad(corner.map(|at| -at))
    }

    /// Axis `i` of the result is axis `order[i]` of `self`.
    fn permute(self, order: [usize; R]) -> Permute<Self, R> {
        Permute { inner: self, order }
    }

    /// Starts at `origin`, and moves by `steps[i]` for each step along axis `i` of the result.
    fn embed<const TO: usize>(
        self,
        origin: [Self::Index; R],
        steps: [[Self::Index; R]; TO],
    ) -> Embed<Self, R, TO> {
        Embed { inner: self, origin, steps }
    }

    /// Joins the `N` axes from `axis` on into one, the last running fastest, leaving rank `TO`.
    fn merge<const TO: usize, const N: usize>(
        self,
        axis: usize,
        lengths: Radix<Self::Index, N>,
    ) -> Merge<Self, R, TO, N> {
        const { assert!(TO + N == R + 1, "merging N axes lowers the rank by N - 1") };
        Merge { inner: self, axis, lengths }
    }

    /// Splits `axis` into rows of `row` entries: two axes, leaving rank `TO`.
    fn unmerge<const TO: usize>(self, axis: usize, row: Self::Index) -> Unmerge<Self, R, TO> {
        const { assert!(TO == R + 1, "unmerging raises the rank by 1") };
        Unmerge { inner: self, axis, row }
    }

    /// Records the host's promise that each vector along `AXIS` is consecutive in memory, aligned,
    /// and wholly in or out of bounds. The emulator holds it to that.
    fn contiguous<const AXIS: usize>(self) -> Contiguous<Self, AXIS> {
        const { assert!(AXIS < R, "the contiguous axis is past the descriptor's rank") };
        Contiguous(self)
    }
}

/// A descriptor of rank 2 that knows its lengths.
#[doc(hidden)]
pub trait MatrixLayout: Descriptor<2> {
    /// Whether its rows are evenly spaced, and so cost little to find.
    const HAS_EVEN_ROWS: bool;

    /// Its rows and its columns.
    fn lengths(&self) -> [Self::Index; 2];
}

impl<D: Descriptor<R>, const R: usize> Descriptor<R> for &D {
    type Index = D::Index;
    const CONTIGUOUS: Option<usize> = D::CONTIGUOUS;

    #[inline]
    fn place(&self, at: [D::Index; R]) -> Place<D::Index> {
        D::place(self, at)
    }
}
