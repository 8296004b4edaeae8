//! How a block distributes a tile among its threads, and where it keeps the operands.

use crate::arch::{Gpu, WIDEST_ACCESS};
use crate::block;
use crate::element::Float;
use crate::layout::{Descriptor, I32, Index, Staggered};
use crate::mma::{Atom, AtomShape};
use crate::view::{Shared, View};

/// The most elements of one operand that a thread fetches for a K tile.
pub(super) const MOST_FETCHED: usize = 32;
/// The most rows of one operand that a thread multiplies.
pub(super) const MOST_ROWS: usize = 16;
/// The most K that one lane holds of a row, in any atom.
pub(super) const MOST_K_PER_LANE: usize = 16;

pub(super) type SharedTile<T> = View<T, Shared, Staggered>;

/// A block's tile. In each pair, 0 is A and 1 is B.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The rows of each operand, and K of a K tile.
    pub tile: [usize; 3],
    /// The waves along each operand.
    pub waves: [usize; 2],
    /// The elements in each read of an operand from global memory.
    pub vector: [usize; 2],
    pub(super) atom: AtomShape,
    element_bytes: usize,
    sum_bytes: usize,
}

impl Tiling {
    /// For elements `T` on atom `U`.
    pub const fn new<T: Float, U: Atom>(
        tile: [usize; 3],
        waves: [usize; 2],
        vector: [usize; 2],
    ) -> Self {
        let (element_bytes, sum_bytes) = (size_of::<T>(), size_of::<T::Sum>());
        Self { tile, waves, vector, atom: U::SHAPE, element_bytes, sum_bytes }
    }

    /// Threads in the block.
    pub const fn threads(&self) -> usize {
        self.waves[0] * self.waves[1] * self.atom.lanes
    }

    /// The shared memory that it needs, from address 0.
    pub const fn shared_bytes(&self) -> usize {
        let stages = 2 * self.stage_length() * self.element_bytes;
        let subtile = self.subtile()[0] * self.subtile_pitch() * self.sum_bytes;
        if stages > subtile { stages } else { subtile }
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        let [rows, columns, k_tile] = self.tile;
        assert!(
            rows.is_power_of_two() && columns.is_power_of_two() && k_tile.is_power_of_two(),
            "the tile's lengths are not powers of two"
        );
        assert!(k_tile >= 2 * self.atom.k, "a K tile is not at least two of the atom's steps");
        assert!(
            self.rows(0) >= self.atom.rows && self.rows(1) >= 1,
            "the tile is too small to give each wave a whole MMA atom"
        );
        let mut ab = 0;
        while ab < 2 {
            assert!(self.rows(ab) <= MOST_ROWS, "a thread has more than 16 rows of an operand");
            let fetched = self.tile[ab] * k_tile / self.threads();
            assert!(
                self.vector[ab] <= fetched && fetched <= MOST_FETCHED,
                "a thread's share of a K tile is not from one vector to 32 elements"
            );
            self.load_global(ab, true).check();
            self.load_global(ab, false).check();
            ab += 1;
        }
    }

    /// The copy of an operand's K tile, whose axes are in the order of its memory.
    pub(super) const fn load_global(&self, ab: usize, k_major: bool) -> block::Tiling<2> {
        let (rows, k_tile) = (self.tile[ab], self.tile[2]);
        let tile = if k_major { [rows, k_tile] } else { [k_tile, rows] };
        block::Tiling::across(self.threads(), tile, self.vector[ab])
    }

    /// An operand's K tile in the first stage of shared memory, as `[k, row]`, from `corner` on. A
    /// K that is added to the corner's must not carry into its bits.
    #[inline]
    pub(super) fn shared<T>(&self, ab: usize, corner: [I32; 2]) -> SharedTile<T> {
        let layout = self.k_tile_layout(ab);
        let start = I32::count(ab * self.k_tile_length(0)) + layout.place(corner).offset;
        View::new(0, layout).advanced(start.get())
    }

    const fn k_tile_layout(&self, ab: usize) -> Staggered {
        Staggered::new(self.tile[ab], self.element_bytes)
    }

    const fn k_tile_length(&self, ab: usize) -> usize {
        self.k_tile_layout(ab).start(self.tile[2])
    }

    pub(super) const fn stage_length(&self) -> usize {
        self.k_tile_length(0) + self.k_tile_length(1)
    }

    /// The lane coordinates of all the waves along an operand.
    const fn coords(&self, ab: usize) -> usize {
        self.waves[ab] * self.atom.coords[ab]
    }

    /// The rows of an operand at each coordinate.
    pub(super) const fn rows(&self, ab: usize) -> usize {
        self.tile[ab] / self.coords(ab)
    }

    /// How many of a coordinate's rows are neighbours: as many accumulator elements as fit one
    /// access.
    pub(super) const fn width(&self, ab: usize) -> usize {
        let most = WIDEST_ACCESS / self.sum_bytes;
        if self.rows(ab) < most { self.rows(ab) } else { most }
    }

    /// The first row of `coord` in this thread's wave. Rows go round-robin to all the block's
    /// coordinates, a [`width`](Self::width) at a time.
    #[inline]
    pub(super) fn first_row(&self, gpu: impl Gpu, ab: usize, coord: u32) -> I32 {
        let (wave, across) = (gpu.thread() / self.atom.lanes as u32, self.waves[1] as u32);
        let coord = [wave / across, wave % across][ab] * self.atom.coords[ab] as u32 + coord;
        I32::of((coord * self.width(ab) as u32).into())
    }

    /// How far a coordinate's `nth` row is from its first.
    pub(super) const fn row(&self, ab: usize, nth: usize) -> usize {
        let width = self.width(ab);
        nth / width * width * self.coords(ab) + nth % width
    }

    /// The rows of A after which that distribution repeats.
    pub(super) const fn repeat(&self) -> usize {
        self.coords(0) * self.width(0)
    }

    /// The rows and columns of the accumulator that go through shared memory together: one repeat
    /// of the distribution, or the share of it that some of the waves have.
    pub(super) const fn subtile(&self) -> [usize; 2] {
        let (mut rows, columns) = (self.repeat(), self.tile[1]);
        // The cards with waves of 64 have 64 KB, in which two blocks should fit.
        let most = if self.atom.lanes == 64 { 16 << 10 } else { 32 << 10 };
        while rows * columns * self.sum_bytes > most && rows * self.waves[0] > self.repeat() {
            rows /= 2;
        }
        [rows, columns]
    }

    pub(super) const fn subtile_pitch(&self) -> usize {
        self.tile[1] + self.width(1)
    }
}
