//! A transpose of narrow elements whose rows are unaligned, with vectors on both sides.
//!
//! A block reads the aligned vectors that cover each row of its tile. Rows are as far past a vector's
//! start in shared memory as in the source, so the vectors stay whole and the tile is still a plain
//! matrix. Columns are slid back to a sector's start and written as in
//! [`copy_skewed`](super::copy_skewed).

use core::marker::PhantomData;

use crate::arch::{Arch, Gpu, SECTOR_BYTES, WIDEST_ACCESS};
use crate::element::{Conversion, Element};
use crate::grid::Tiles;
use crate::instance::{Kernel, Template, Tiled, tiling};
use crate::layout::{Axes, Descriptor, Divisor, I32, Index, Pitched, Run, Strided};
use crate::thread::{self, Registers, Walk};
use crate::view::{Destination, Input, Output, Shared, Source, View};

/// The threads that write one column together.
const WRITERS: usize = 8;
/// The most vectors that a thread reads.
const MOST_LOADS: usize = 12;

tiling! {
    /// A block's tile. The source is contiguous along its columns, the destination along its rows.
    pub struct Tiling {
        /// Threads in a block.
        threads: usize = 256,
        /// The rows that a block writes, and the most columns.
        tile: [usize; 2] = [256, 64],
        /// Elements in each access, which are 16 bytes.
        vector: usize = 8,
    }
}

impl Tiling {
    /// The rows that are read before the tile's own: a sector's worth.
    pub const fn skew(&self) -> usize {
        2 * self.vector
    }

    const fn rows(&self) -> usize {
        self.skew() + self.tile[0]
    }

    /// The vectors that a thread reads of the widest tile.
    const fn loads(&self) -> usize {
        (self.rows() * (self.tile[1] / self.vector + 1)).div_ceil(self.threads)
    }

    /// Elements that a thread writes together.
    pub const fn registers(&self) -> usize {
        self.vector
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            self.tile[0].is_multiple_of(WRITERS * self.vector)
                && self.tile[1].is_multiple_of(self.vector),
            "the tile is not a whole number of vectors for each thread"
        );
        assert!(self.loads() <= MOST_LOADS, "a thread reads more than 12 vectors");
    }
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<T, I> {
    /// Where each matrix starts in the source.
    pub source: View<T, Input, Axes<I>>,
    /// And in the destination.
    pub destination: View<T, Output, Axes<I>>,
    /// A matrix's lengths, with the stride of its rows in the source and of its columns in the
    /// destination.
    pub matrix: Strided<I, 2>,
    /// The source's elements, which have no gap between them.
    pub span: I,
    /// The tiles of `[matrix, raster group, row, column in the group]`, with the rows lengthened by the skew.
    pub tiles: Tiles<I, 4>,
    /// The columns of a raster group.
    pub group_columns: I,
    /// And of a tile.
    pub width: I,
    /// The vectors that cover that many, however they are aligned.
    pub vectors: Divisor<I>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Element, I: Index, C: Tiled<Tiling, Index = I>> Kernel for Instance<T, C> {
    type Args = Args<T, I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = {
        assert!(C::TILING.vector * size_of::<T>() == WIDEST_ACCESS, "a vector is 16 bytes");
        C::TILING.threads
    };
    const SHARED_BYTES: usize =
        C::TILING.rows() * (C::TILING.tile[1] + 2 * C::TILING.vector) * size_of::<T>();
    /// Given a bound, ptxas issues a thread's loads together.
    const RESIDENT: Option<usize> = Some(4);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let Tiling { threads, tile: [height, _], vector, .. } = C::TILING;
        let [matrix, group, row, nth] = args.tiles.origin(gpu, [1, 1, height, 1]);
        let (column, Strided { lengths, strides }) =
            (group * args.group_columns + nth * args.width, args.matrix);
        let width = args.width.min(lengths[1] - column);
        let start = args.source.descriptor().place([matrix]).offset + column;
        let (lead, pitch) = Self::stage(gpu, args, start, row - I::count(C::TILING.skew()));
        gpu.barrier();

        let shared = View::<T, Shared, _>::new(0, Pitched(1));
        let (writer, first) =
            (gpu.thread() as usize % WRITERS, I::count(gpu.thread() as usize / WRITERS));
        for across in (width - first).steps_of(threads / WRITERS).map(|past| first + past) {
            let output = args.destination.map(|starts| Run {
                start: starts.place([matrix]).offset + (column + across) * strides[1],
                stride: I::ONE,
                length: lengths[0],
            });
            let slide = output.past_boundary([I::ZERO], SECTOR_BYTES);
            for step in 0..height / (WRITERS * vector) {
                let down = I::count((writer + step * WRITERS) * vector) - slide;
                let staged = lead + (down + I::count(C::TILING.skew())) * pitch + across;
                let mut values = C::Registers::<T>::zeros();
                for i in 0..vector {
                    let at = I32::of((staged + I::count(i) * pitch).get());
                    shared.read(gpu, [at, I32::ZERO], &mut values.as_mut()[i..=i]);
                }
                thread::store_in_run(
                    gpu,
                    &output,
                    row + down,
                    values.as_ref(),
                    Conversion::DEFAULT,
                );
            }
        }
    }
}

impl<T: Element, I: Index, C: Tiled<Tiling, Index = I>> Instance<T, C> {
    /// Reads the rows from `row` on, where row 0 would be at `start`. It gives where the first is in
    /// shared memory, and their pitch there.
    #[inline]
    fn stage(gpu: impl Gpu, args: &Args<T, I>, start: I, row: I) -> (I, I) {
        let (Tiling { threads, vector, .. }, Strided { lengths, strides }) =
            (C::TILING, args.matrix);
        let all = args.source.map(|_| Run { start: I::ZERO, stride: I::ONE, length: args.span });
        let past = |offset: I| I::of(offset.get() & (vector as i64 - 1));
        let base = all.past_boundary([I::ZERO], WIDEST_ACCESS);
        let lead = past(base + start + row * strides[0]);
        let pitch = args.vectors.get() * I::count(vector) + past(strides[0]);
        // A vector's offsets in the source and in shared memory, and its row in the tile.
        let locate = |nth: usize| {
            let (down, across) =
                args.vectors.divide(I::count(gpu.thread() as usize + nth * threads));
            let staged = lead + down * pitch;
            let moved = across * I::count(vector) - past(staged);
            (start + (row + down) * strides[0] + moved, staged + moved, down)
        };
        let is_read =
            |down: I| down < I::count(C::TILING.rows()) && (row + down).within(lengths[0]);
        let is_whole = |offset: I| offset >= I::ZERO && offset + I::count(vector) <= args.span;

        let mut words = [[0u32; 4]; MOST_LOADS];
        for nth in 0..C::TILING.loads() {
            let (offset, _, down) = locate(nth);
            let whole = Run {
                start: I::ZERO,
                stride: I::ONE,
                length: I::count(4 * usize::from(is_read(down) && is_whole(offset))),
            };
            let source = all.advanced(offset.get()).cast::<u32>().map(|_| whole.contiguous::<0>());
            source.read(gpu, [I::ZERO], &mut words[nth]);
        }
        let mut ragged = 0u32;
        for nth in 0..C::TILING.loads() {
            let (offset, staged, down) = locate(nth);
            if down < I::count(C::TILING.rows()) {
                let shared = View::<u32, Shared, _>::new(
                    staged.get() * size_of::<T>() as i64,
                    Pitched(1).contiguous::<1>(),
                );
                shared.write(gpu, [I32::ZERO; 2], &words[nth]);
            }
            ragged |= u32::from(is_read(down) && !is_whole(offset)) << nth;
        }
        // Only the source's first and last vectors are read by elements.
        while ragged != 0 {
            let (offset, staged, _) = locate(ragged.trailing_zeros() as usize);
            let mut values = C::Registers::<T>::zeros();
            thread::load(gpu, &all, [offset], [vector], Walk::rows(1), values.as_mut());
            let shared = View::<T, Shared, _>::new(0, Pitched(1).contiguous::<1>());
            shared.write(gpu, [I32::of(staged.get()), I32::ZERO], values.as_ref());
            ragged &= ragged - 1;
        }
        (lead, pitch)
    }
}
