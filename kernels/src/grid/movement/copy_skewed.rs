//! A transpose for rows of any length and alignment.
//!
//! A store that covers part of a 32-byte sector costs far more than a whole one, and with odd
//! lengths every edge of a square tile would cut sectors. So each column's part of the tile is slid
//! back to where a sector starts, and the block reads one more sector's worth of rows to have them
//! all.

use core::marker::PhantomData;

use crate::arch::{Gpu, SECTOR_BYTES};
use crate::element::{Conversion, Element};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, I32, Index, Pitched, Place, Run};
use crate::thread::{self, Registers, Walk};
use crate::view::{Destination, Input, Output, Shared, Source, View};

/// The most columns that one thread reads.
const MOST_COLUMNS: usize = 8;

tiling! {
    /// A block's tile. The source is best read along its columns, and the destination is contiguous
    /// along its rows.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// Rows and columns that a block writes.
        tile: [usize; 2] = [64, 64],
        /// Elements in each write, which are 16 bytes.
        vector: usize = 4,
    }
}

impl Tiling {
    /// The rows that are read before the tile's own: a sector's worth.
    pub const fn skew(&self) -> usize {
        2 * self.vector
    }

    /// Threads across and down, as the tile is read.
    const fn readers(&self) -> [usize; 2] {
        let across = if self.tile[1] < 32 { self.tile[1] } else { 32 };
        [across, self.threads / across]
    }

    /// Threads that write one column together: at least a cache line's worth.
    const fn writers(&self) -> usize {
        if self.threads > 8 * self.tile[1] { self.threads / self.tile[1] } else { 8 }
    }

    /// The rows and columns that one thread reads.
    const fn share(&self) -> [usize; 2] {
        let [across, down] = self.readers();
        [(self.skew() + self.tile[0]).div_ceil(down), self.tile[1] / across]
    }

    /// Elements that a thread holds.
    pub const fn registers(&self) -> usize {
        self.share()[0] * self.share()[1]
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        let [rows, columns] = self.tile;
        assert!(
            columns.is_power_of_two() && self.share()[1] <= MOST_COLUMNS,
            "the tile's columns are not a power of two up to 256"
        );
        assert!(
            rows.is_multiple_of(self.writers() * self.vector)
                && (self.writers() * columns).is_multiple_of(self.threads),
            "the tile is not a whole number of vectors for each thread"
        );
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<S, D, I> {
    /// `[row, column]`.
    pub source: View<S, Input, [Axes<I>; 2]>,
    /// Where each column starts.
    pub destination: View<D, Output, Axes<I>>,
    /// The length of a column.
    pub rows: I,
    /// The tiles of `[raster group, row, column in the group]`, with the rows lengthened by the skew. Tiles
    /// share cache lines with their neighbours both ways, and the groups keep those close in time.
    pub tiles: Tiles<I, 3>,
    /// The columns of a raster group.
    pub group_columns: I,
    /// How elements are converted.
    pub conversion: Conversion,
}

/// The kernel from elements `S` to elements `D`, with tiling `C`.
pub struct Instance<S = (), D = (), C = ()>(PhantomData<(S, D, C)>);

impl<S: Element, D: Element, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
    type Args = Args<S, D, C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize =
        C::TILING.share()[0] * C::TILING.readers()[1] * Self::PITCH * size_of::<S>();

    fn run(gpu: impl Gpu, args: &Self::Args) {
        const { assert!(C::TILING.skew() * size_of::<D>() == SECTOR_BYTES, "a vector is 16 bytes") };
        let [rows, columns] = C::TILING.tile;
        let [group, row, column] = args.tiles.origin(gpu, [1, rows, columns]);
        let column = group * args.group_columns + column;
        let shared = View::<S, Shared, _>::new(0, Pitched(Self::PITCH));
        Self::stage(gpu, args, [row - Index::count(C::TILING.skew()), column], &shared);
        gpu.barrier();
        Self::drain(gpu, args, [row, column], &shared);
    }
}

impl<S: Element, D: Element, C: Tiled<Tiling>> Instance<S, D, C> {
    /// One bank more than a row, so that a column spreads over the banks.
    const PITCH: usize = C::TILING.tile[1] + 4usize.div_ceil(size_of::<S>());

    /// Reads the tile at `corner`, finding each of a thread's rows and columns once.
    #[inline]
    fn stage(
        gpu: impl Gpu,
        args: &Args<S, D, C::Index>,
        corner: [C::Index; 2],
        shared: &View<S, Shared, Pitched>,
    ) {
        let ([across, down], [rows, columns]) = (C::TILING.readers(), C::TILING.share());
        let (thread, axes) = (gpu.thread() as usize, args.source.descriptor());
        let row_of = |i: usize| thread / across + i * down;
        let column_of = |j: usize| thread % across + j * across;
        let place = |axis: usize, at| axes[axis].place([corner[axis] + Index::count(at)]);

        let mut starts = [Place { offset: Index::ZERO, inside: false }; MOST_COLUMNS];
        for j in 0..columns {
            starts[j] = place(1, column_of(j));
        }
        let mut values = C::Registers::<S>::zeros();
        for i in 0..rows {
            let row = place(0, row_of(i)).only_if(row_of(i) < C::TILING.skew() + C::TILING.tile[0]);
            for j in 0..columns {
                let value = &mut values.as_mut()[i * columns + j..][..1];
                args.source.map(|_| row + starts[j]).read(gpu, [], value);
            }
        }
        for i in 0..rows * columns {
            let at = [I32::count(row_of(i / columns)), I32::count(column_of(i % columns))];
            shared.write(gpu, at, &values.as_ref()[i..=i]);
        }
    }

    /// Writes each column's slid part of the tile at `corner`.
    #[inline]
    fn drain(
        gpu: impl Gpu,
        args: &Args<S, D, C::Index>,
        corner: [C::Index; 2],
        shared: &View<S, Shared, Pitched>,
    ) {
        let Tiling { threads, tile: [rows, columns], vector, .. } = C::TILING;
        let writers = C::TILING.writers();
        let thread = gpu.thread() as usize;
        for pass in 0..columns * writers / threads {
            let column = thread / writers + pass * (threads / writers);
            let output = args.destination.map(|starts| {
                Run::new(starts.place([corner[1] + Index::count(column)]), Index::ONE, args.rows)
            });
            let slide = output.past_boundary([Index::ZERO], SECTOR_BYTES);
            for step in 0..rows / (writers * vector) {
                let row = (thread % writers + step * writers) * vector;
                let staged =
                    [row + C::TILING.skew() - slide.get() as usize, column].map(I32::count);
                let mut values = C::Registers::<S>::zeros();
                thread::load(gpu, shared, staged, [vector, 1], Walk::rows(1), values.as_mut());
                let first = corner[0] + Index::count(row) - slide;
                thread::store_in_run(
                    gpu,
                    &output,
                    first,
                    &values.as_ref()[..vector],
                    args.conversion,
                );
            }
        }
    }
}
