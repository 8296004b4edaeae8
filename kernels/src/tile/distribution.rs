//! Which thread and which register hold each element of a tile.
//!
//! In every distribution a thread holds some rows crossed with some columns, and some bits of its
//! number choose the rows and others the columns. Bits that choose neither make copies.

use core::marker::PhantomData;

use super::{Block, Config, Setup};
use crate::arch::Gpu;
use crate::instance::{Const, Extent, Extents, Max, Over, Times};
use crate::mma::wave::WaveAtom;

/// An axis of a tile or a view: an [`Extent`], or `()` for one that is absent and so broadcasts.
pub trait Axis: Copy + sealed::Sealed + 'static {
    #[doc(hidden)]
    type Extent: Extent;
    #[doc(hidden)]
    const IS_ABSENT: bool;
}

impl<E: Extent> sealed::Sealed for E {}
impl<E: Extent> Axis for E {
    type Extent = E;
    const IS_ABSENT: bool = false;
}

impl sealed::Sealed for () {}
impl Axis for () {
    type Extent = Const<1>;
    const IS_ABSENT: bool = true;
}

mod sealed {
    pub trait Sealed {}
    pub trait Shipped {}
}

/// The rows, or the columns, that one thread holds.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Spread {
    /// The first of them, and the distance from each run of neighbours to the next.
    pub(crate) first: u32,
    pub(crate) step: u32,
    /// The bits of a thread's number that choose them.
    pub(crate) threads: u32,
}

impl Spread {
    /// That of an axis of which every thread holds all.
    pub(super) const WHOLE: Self = Self { first: 0, step: 1, threads: 0 };

    /// `count` threads, whose numbers are `apart`, take a `run` each in turn. Both are powers of two.
    #[inline]
    pub(crate) fn cyclic(thread: u32, count: u32, apart: u32, run: usize) -> Self {
        let first = (thread >> apart.trailing_zeros() & (count - 1)) * run as u32;
        Self { first, step: count * run as u32, threads: (count - 1) * apart }
    }

    /// The same in each of `count` parts of an axis of that `length`, which more threads choose.
    #[inline]
    fn in_parts(self, thread: u32, count: u32, apart: u32, length: usize) -> Self {
        let parts = Self::cyclic(thread, count, apart, length / count as usize);
        Self { first: self.first + parts.first, threads: self.threads | parts.threads, ..self }
    }
}

/// How a tile's elements are shared out among a block's threads.
pub trait Distribution: Copy + sealed::Shipped {
    /// That of the block.
    type Setup: Setup;
    /// The tile's first axis.
    type Rows: Axis;
    /// The tile's second axis.
    type Columns: Axis;

    /// The rows and the columns that a thread holds.
    #[doc(hidden)]
    type OwnRows: Extent;
    #[doc(hidden)]
    type OwnColumns: Extent;
    /// How many of each are neighbours.
    #[doc(hidden)]
    const RUNS: [usize; 2];

    /// The block whose threads hold the tile.
    fn block(self) -> Block<Self::Setup>;

    #[doc(hidden)]
    fn spreads(self) -> [Spread; 2];

    /// The row (0) or the column (1) that is this thread's `nth`.
    #[doc(hidden)]
    #[inline]
    fn coordinate(self, axis: usize, nth: usize) -> u32 {
        let (Spread { first, step, .. }, run) = (self.spreads()[axis], Self::RUNS[axis]);
        first + (nth / run) as u32 * step + (nth % run) as u32
    }

    /// Whether this thread is the first of those that hold the same elements.
    #[doc(hidden)]
    #[inline]
    fn is_first_copy(self) -> bool {
        let ([rows, columns], all) = (self.spreads(), <Self::Setup as Setup>::Threads::LENGTH);
        self.block().gpu.thread() & (all as u32 - 1) & !(rows.threads | columns.threads) == 0
    }
}

/// A [`Distribution`] that follows from its type.
pub trait Fixed: Distribution {
    /// That of `block`.
    fn of(block: Block<Self::Setup>) -> Self;
}

macro_rules! fixed {
    ($($(#[$doc:meta])* $name:ident: $bound:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<S: Setup, Rows, Columns>(Block<S>, PhantomData<(Rows, Columns)>);

        impl<S: Setup, R, C> sealed::Shipped for $name<S, R, C> {}

        impl<S: Setup, R: $bound, C: $bound> Fixed for $name<S, R, C> {
            #[inline]
            fn of(block: Block<S>) -> Self {
                Self(block, PhantomData)
            }
        }
    )*};
}

fixed! {
    /// The distribution that loads and stores best. Neighbouring threads hold neighbouring vectors of
    /// a row, and the threads that a row does not need go on to the next.
    Blocked: Axis;
    /// The distribution of the matrix cores' results. The waves divide the tile into rectangles, each
    /// of whole 16x16 fragments. If they divide only its rows, it is also that of their operand A.
    Accumulator: Extent;
}

/// The columns that a thread holds of a [`Blocked`] tile: a vector, or more if the threads run out.
type BlockedColumns<S, C> =
    Max<Over<C, <S as Setup>::Threads>, Over<C, Over<C, <S as Setup>::Vector>>>;
/// Its threads along the rows, copies included.
type BlockedDown<S, C> = Over<<S as Setup>::Threads, Over<C, BlockedColumns<S, C>>>;

impl<S: Setup, R: Axis, C: Axis> Distribution for Blocked<S, R, C> {
    type Setup = S;
    type Rows = R;
    type Columns = C;
    type OwnRows = Over<R::Extent, BlockedDown<S, C::Extent>>;
    type OwnColumns = BlockedColumns<S, C::Extent>;
    const RUNS: [usize; 2] = {
        let (vector, columns) = (S::Vector::LENGTH, C::Extent::LENGTH);
        [1, if vector < columns { vector } else { columns }]
    };

    #[inline]
    fn block(self) -> Block<S> {
        self.0
    }

    #[inline]
    fn spreads(self) -> [Spread; 2] {
        let down = (R::Extent::LENGTH / Self::OwnRows::LENGTH) as u32;
        let across = (C::Extent::LENGTH / Self::OwnColumns::LENGTH) as u32;
        let thread = self.0.gpu.thread();
        [Spread::cyclic(thread, down, across, 1), Spread::cyclic(thread, across, 1, Self::RUNS[1])]
    }
}

pub(super) type RowLanes<S> = <<S as Setup>::Atom as WaveAtom>::RowLanes;
pub(super) type ColumnLanes<S> = <<S as Setup>::Atom as WaveAtom>::ColumnLanes;
/// The waves that share the rows of an [`Accumulator`].
pub(super) type WavesM<S> =
    Over<Over<<S as Setup>::Threads, Times<RowLanes<S>, ColumnLanes<S>>>, <S as Setup>::WavesN>;

/// What a lane holds of a fragment of the matrix cores.
#[inline]
pub(super) fn fragment<S: Setup>(block: Block<S>) -> [Spread; 2] {
    let (down, across) = (RowLanes::<S>::LENGTH as u32, ColumnLanes::<S>::LENGTH as u32);
    let apart = if S::Atom::IS_NVIDIA { [across, 1] } else { [1, down] };
    let (thread, run) = (block.gpu.thread(), <S::Atom as WaveAtom>::Run::LENGTH);
    [Spread::cyclic(thread, down, apart[0], 1), Spread::cyclic(thread, across, apart[1], run)]
}

impl<S: Setup, R: Extent, C: Extent> Accumulator<S, R, C> {
    pub(super) const fn check() {
        assert!(
            S::HAS_ATOM,
            "a kernel that uses the matrix cores needs `waves_n` in its `#[kernel]`"
        );
        assert!(
            R::LENGTH >= 16 * WavesM::<S>::LENGTH && C::LENGTH >= 16 * S::WavesN::LENGTH,
            "each wave needs 16x16 of an accumulator: use larger tiles, or fewer threads"
        );
    }
}

impl<S: Setup, R: Extent, C: Extent> Distribution for Accumulator<S, R, C> {
    type Setup = S;
    type Rows = R;
    type Columns = C;
    type OwnRows = Over<Over<R, WavesM<S>>, RowLanes<S>>;
    type OwnColumns = Over<Over<C, S::WavesN>, ColumnLanes<S>>;
    const RUNS: [usize; 2] = [1, <S::Atom as WaveAtom>::Run::LENGTH];

    #[inline]
    fn block(self) -> Block<S> {
        self.0
    }

    #[inline]
    fn spreads(self) -> [Spread; 2] {
        const { Self::check() };
        let ([rows, columns], thread) = (fragment(self.0), self.0.gpu.thread());
        let lanes = (RowLanes::<S>::LENGTH * ColumnLanes::<S>::LENGTH) as u32;
        let (down, across) = (WavesM::<S>::LENGTH as u32, S::WavesN::LENGTH as u32);
        [
            rows.in_parts(thread, down, lanes * across, R::LENGTH),
            columns.in_parts(thread, across, lanes, C::LENGTH),
        ]
    }
}

/// One value for each row of a tile that has distribution `D`. Every thread with part of the row has it.
#[derive(Clone, Copy)]
pub struct PerRow<D>(pub(crate) D);

impl<D> sealed::Shipped for PerRow<D> {}

impl<D: Distribution> Distribution for PerRow<D> {
    type Setup = D::Setup;
    type Rows = D::Rows;
    type Columns = ();
    type OwnRows = D::OwnRows;
    type OwnColumns = Const<1>;
    const RUNS: [usize; 2] = [D::RUNS[0], 1];

    #[inline]
    fn block(self) -> Block<D::Setup> {
        self.0.block()
    }

    #[inline]
    fn spreads(self) -> [Spread; 2] {
        [self.0.spreads()[0], Spread::WHOLE]
    }
}

impl<D: Fixed> Fixed for PerRow<D> {
    #[inline]
    fn of(block: Block<D::Setup>) -> Self {
        Self(D::of(block))
    }
}

/// The same for each column.
#[derive(Clone, Copy)]
pub struct PerColumn<D>(pub(crate) D);

impl<D> sealed::Shipped for PerColumn<D> {}

impl<D: Distribution> Distribution for PerColumn<D> {
    type Setup = D::Setup;
    type Rows = ();
    type Columns = D::Columns;
    type OwnRows = Const<1>;
    type OwnColumns = D::OwnColumns;
    const RUNS: [usize; 2] = [1, D::RUNS[1]];

    #[inline]
    fn block(self) -> Block<D::Setup> {
        self.0.block()
    }

    #[inline]
    fn spreads(self) -> [Spread; 2] {
        [Spread::WHOLE, self.0.spreads()[1]]
    }
}

impl<D: Fixed> Fixed for PerColumn<D> {
    #[inline]
    fn of(block: Block<D::Setup>) -> Self {
        Self(D::of(block))
    }
}

/// A distribution whose threads are arranged at run time, so that one instance serves rows of many
/// lengths. Its type gives what a thread holds: `R` by `C` elements, in runs of `RunR` and `RunC`.
#[derive(Clone, Copy)]
pub(crate) struct Arranged<S: Setup, R, C, RunR, RunC> {
    block: Block<S>,
    spreads: [Spread; 2],
    marker: PhantomData<(R, C, RunR, RunC)>,
}

/// That of a tiling whose extents are its threads, its slice's rows and columns, and its vectors along each.
pub(crate) type Slices<G, C> = Arranged<
    Config<G, <C as Extents>::E0>,
    <C as Extents>::E1,
    <C as Extents>::E2,
    <C as Extents>::E3,
    <C as Extents>::E4,
>;

/// Panics, with the reason, if such a tiling cannot work.
pub(crate) const fn check_slice(threads: usize, slice: [usize; 2], vectors: [usize; 2]) {
    assert!(vectors[0] == 1 || vectors[1] == 1, "only one axis can be contiguous");
    assert!(
        vectors[0] <= slice[0] && vectors[1] <= slice[1],
        "the vector width does not divide the slice"
    );
    assert!(64 <= threads && threads <= 1024, "a block has from 64 to 1024 threads");
}

impl<S: Setup, R, C, RunR: Extent, RunC: Extent> Arranged<S, R, C, RunR, RunC> {
    /// With that many `threads` along each axis, whose numbers are that far `apart`.
    #[inline]
    pub fn new(block: Block<S>, threads: [u32; 2], apart: [u32; 2]) -> Self {
        let spread =
            |axis: usize, run| Spread::cyclic(block.gpu.thread(), threads[axis], apart[axis], run);
        Self {
            block,
            spreads: [spread(0, RunR::LENGTH), spread(1, RunC::LENGTH)],
            marker: PhantomData,
        }
    }
}

impl<S: Setup, R, C, RunR, RunC> sealed::Shipped for Arranged<S, R, C, RunR, RunC> {}

impl<S: Setup, R: Extent, C: Extent, RunR: Extent, RunC: Extent> Distribution
    for Arranged<S, R, C, RunR, RunC>
{
    type Setup = S;
    type Rows = R;
    type Columns = C;
    type OwnRows = R;
    type OwnColumns = C;
    const RUNS: [usize; 2] = [RunR::LENGTH, RunC::LENGTH];

    #[inline]
    fn block(self) -> Block<S> {
        self.block
    }

    #[inline]
    fn spreads(self) -> [Spread; 2] {
        self.spreads
    }
}
