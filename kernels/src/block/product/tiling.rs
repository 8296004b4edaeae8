//! How a block divides a product among its threads, and where it keeps the factors.

use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::block;
use crate::element::Float;
use crate::layout::{Descriptor, I32, Index, Staggered};
use crate::view::{Shared, View};
use crate::wave::{Shape, Unit};

/// The most elements of one factor that a thread fetches for a slab.
pub(super) const MOST_FETCHED: usize = 32;
/// The most rows of one factor that a thread multiplies.
pub(super) const MOST_ROWS: usize = 16;
/// The most terms in one operand of a unit.
pub(super) const MOST_HELD: usize = 16;

pub(super) type Staged<T> = View<T, Shared, Staggered>;

/// A block's product. In each pair, 0 is the left factor and 1 is the right.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The rows of each factor, and the depth of a slab.
    pub tile: [usize; 3],
    /// The waves along each factor.
    pub waves: [usize; 2],
    /// The elements in each read of a factor from global memory.
    pub vector: [usize; 2],
    pub(super) unit: Shape,
    element_bytes: usize,
    sum_bytes: usize,
}

impl Tiling {
    /// For elements `T` on unit `U`.
    pub const fn new<T: Float, U: Unit>(
        tile: [usize; 3],
        waves: [usize; 2],
        vector: [usize; 2],
    ) -> Self {
        let (element_bytes, sum_bytes) = (size_of::<T>(), size_of::<T::Sum>());
        Self { tile, waves, vector, unit: U::SHAPE, element_bytes, sum_bytes }
    }

    /// Threads in the block.
    pub const fn threads(&self) -> usize {
        self.waves[0] * self.waves[1] * self.unit.lanes
    }

    /// The shared memory that it needs, from address 0.
    pub const fn shared_bytes(&self) -> usize {
        let stages = 2 * self.stage_length() * self.element_bytes;
        let band = self.band()[0] * self.band_pitch() * self.sum_bytes;
        if stages > band { stages } else { band }
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        let [rows, columns, slab] = self.tile;
        assert!(
            rows.is_power_of_two() && columns.is_power_of_two() && slab.is_power_of_two(),
            "the tile's lengths are not powers of two"
        );
        assert!(slab >= 2 * self.unit.depth, "a slab is not at least two of the unit's steps");
        assert!(
            self.rows(0) >= self.unit.rows && self.rows(1) >= 1,
            "the tile is too small to give each wave a whole product"
        );
        let mut side = 0;
        while side < 2 {
            assert!(self.rows(side) <= MOST_ROWS, "a thread has more than 16 rows of a factor");
            let fetched = self.tile[side] * slab / self.threads();
            assert!(
                self.vector[side] <= fetched && fetched <= MOST_FETCHED,
                "a thread's part of a slab is not from one vector to 32 elements"
            );
            self.fetch(side, true).check();
            self.fetch(side, false).check();
            side += 1;
        }
    }

    /// The copy of a factor's slab, whose axes are in the order of its memory.
    pub(super) const fn fetch(&self, side: usize, along_depth: bool) -> block::Tiling<2> {
        let (rows, slab) = (self.tile[side], self.tile[2]);
        let tile = if along_depth { [rows, slab] } else { [slab, rows] };
        block::Tiling::across(self.threads(), tile, self.vector[side])
    }

    /// A factor's slab in the first stage of shared memory, as `[depth, row]`, from `corner` on.
    /// Depths added to the corner's must not carry into its bits.
    #[inline]
    pub(super) fn staged<T>(&self, side: usize, corner: [I32; 2]) -> Staged<T> {
        let layout = self.slab_layout(side);
        let start = I32::count(side * self.slab_length(0)) + layout.place(corner).offset;
        View::new(0, layout).advanced(start.get())
    }

    const fn slab_layout(&self, side: usize) -> Staggered {
        Staggered::new(self.tile[side], self.element_bytes)
    }

    const fn slab_length(&self, side: usize) -> usize {
        self.slab_layout(side).start(self.tile[2])
    }

    pub(super) const fn stage_length(&self) -> usize {
        self.slab_length(0) + self.slab_length(1)
    }

    /// The seats of all the waves along a factor.
    const fn seats(&self, side: usize) -> usize {
        self.waves[side] * self.unit.seats[side]
    }

    /// The rows of a factor that each seat has.
    pub(super) const fn rows(&self, side: usize) -> usize {
        self.tile[side] / self.seats(side)
    }

    /// How many of a seat's rows are neighbours: as many as one access of the sums holds.
    pub(super) const fn width(&self, side: usize) -> usize {
        let most = WIDEST_ACCESS / self.sum_bytes;
        if self.rows(side) < most { self.rows(side) } else { most }
    }

    /// The first row of `seat` in this thread's wave. Rows are dealt to all the block's seats in
    /// turn, a [`width`](Self::width) at a time.
    #[inline]
    pub(super) fn first_row(&self, gpu: impl Gpu, side: usize, seat: u32) -> I32 {
        let (wave, across) = (gpu.thread() / self.unit.lanes as u32, self.waves[1] as u32);
        let seat = [wave / across, wave % across][side] * self.unit.seats[side] as u32 + seat;
        I32::of((seat * self.width(side) as u32).into())
    }

    /// How far a seat's `nth` row is from its first.
    pub(super) const fn row(&self, side: usize, nth: usize) -> usize {
        let width = self.width(side);
        nth / width * width * self.seats(side) + nth % width
    }

    /// The rows that all the seats are dealt in one turn.
    pub(super) const fn deal(&self) -> usize {
        self.seats(0) * self.width(0)
    }

    /// The rows and columns of the sums that go through shared memory together: one deal of rows,
    /// or the part of it that some of the waves have.
    pub(super) const fn band(&self) -> [usize; 2] {
        let (mut rows, columns) = (self.deal(), self.tile[1]);
        // The cards with waves of 64 have 64 KB, in which two blocks should fit.
        let most = if self.unit.lanes == 64 { 16 << 10 } else { 32 << 10 };
        while rows * columns * self.sum_bytes > most && rows * self.waves[0] > self.deal() {
            rows /= 2;
        }
        [rows, columns]
    }

    pub(super) const fn band_pitch(&self) -> usize {
        self.tile[1] + self.width(1)
    }
}
