//! The stages of shared memory in which tiles of K and V take turns. `cp.async` fills them if there are more than two.
//! Otherwise a tile goes through registers.

use core::marker::PhantomData;
use core::ops::Range;

use super::attention_mma::Tiling;
use super::query_tile::{QueryTile, opaque};
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS, Words};
use crate::instance::{Const, Extent, Extents, Over, Tiled, Times};
use crate::tile::SharedLayout;

/// The elements that a thread copies together.
pub const VECTOR: usize = WIDEST_ACCESS / 2;
/// The two tiles of each step along the keys.
pub const K: usize = 0;
pub const V: usize = 1;

/// The stages of tiling `C`, which Q's tile follows.
pub struct KvPipeline<'a, G, C> {
    gpu: G,
    tile: &'a QueryTile<'a>,
    /// The address of the stage to read next.
    next: u32,
    /// The key past the last tile.
    end: i32,
    marker: PhantomData<C>,
}

/// A tile in shared memory.
type Target = (u32, SharedLayout);
/// How many vectors a thread has of a tile of `R` rows.
type Vectors<C, R> = Over<Times<R, <C as Extents>::E2>, Times<<C as Extents>::E3, Const<VECTOR>>>;
/// Those vectors, on their way through registers.
type Held<C, R> = <Vectors<C, R> as Extent>::Array<Words>;

impl<'a, G: Gpu, C: Tiled<Tiling> + Extents> KvPipeline<'a, G, C> {
    const STAGES: usize = C::TILING.stages;
    const STAGE_BYTES: u32 = C::TILING.bytes(C::TILING.layout(), C::TILING.keys) as u32;
    const END: u32 = Self::STAGES as u32 * Self::STAGE_BYTES;
    const IS_ASYNC: bool = C::TILING.is_async();

    /// Starts loading Q and all but one of the stages, and gives the tile's keys.
    #[inline]
    pub fn open(gpu: G, tile: &'a QueryTile<'a>) -> (Self, Range<i32>) {
        let (args, keys) = (tile.args, tile.key_tiles());
        let pipeline = Self { gpu, tile, next: 0, end: keys.end, marker: PhantomData };
        let (q, [row, column]) = ((Self::END, SharedLayout::Padded), pipeline.corner::<C::E0>());
        gpu.await_earlier_launches();
        let held = pipeline.fetch::<C::E0>(q, |nth| {
            let query = tile.query(row + nth as u32);
            let address = tile.row_of(&args.q, query).wrapping_add(2 * u64::from(column));
            (address, query.is_inside & ((column as i32) < args.head_size))
        });
        pipeline.deposit::<C::E0>(q, held);
        for nth in 0..Self::STAGES - 1 {
            let stage = (nth as u32 * Self::STAGE_BYTES, C::TILING.layout());
            if nth > 0 {
                pipeline.await_copies(Self::STAGES - 2);
            }
            pipeline.deposit::<C::E1>(stage, pipeline.fetch_keys(stage, keys.start, nth));
        }
        (pipeline, keys)
    }

    /// The address of Q's tile, which has come by the time that the first stage has.
    #[inline]
    pub fn queries(&self) -> u32 {
        Self::END
    }

    /// Calls `work` with the address of the tile of K or V from `key` on, while the stage before it is filled again.
    #[inline]
    pub fn with_next<R>(&mut self, key: i32, which: usize, work: impl FnOnce(u32) -> R) -> R {
        let (stage, after) = (self.next, self.next + Self::STAGE_BYTES);
        let spent =
            (if stage == 0 { Self::END } else { stage } - Self::STAGE_BYTES, C::TILING.layout());
        self.next = if after == Self::END { 0 } else { after };
        self.await_copies(Self::STAGES - 2);
        self.gpu.barrier();
        let held = self.fetch_keys(spent, key, which + Self::STAGES - 1);
        let result = work(stage);
        self.deposit::<C::E1>(spent, held);
        result
    }

    /// Waits for this thread's copies.
    #[inline]
    pub fn close(self) {
        self.await_copies(0);
    }

    /// Starts loading the `nth` tile of K or V, counting from K's at `key`. Past the last, it is zeros.
    #[inline]
    fn fetch_keys(&self, to: Target, key: i32, nth: usize) -> Held<C, C::E1> {
        let (tile, args) = (self.tile, self.tile.args);
        let (tensor, columns) =
            if nth % 2 == K { (&args.k, args.head_size) } else { (&args.v, args.results.columns) };
        let (gpu, [row, column]) = (self.gpu, self.corner::<C::E1>());
        let first = opaque(gpu, key as u32 + (nth / 2 * C::TILING.keys) as u32 + row) as i32;
        let end = if (column as i32) < columns {
            self.end.min(first + C::TILING.keys_per_thread() as i32)
        } else {
            0
        };
        let (start, count) = tile.keys_of(gpu, tensor, first..end);
        let mut next = start.wrapping_add(2 * u64::from(column));
        self.fetch::<C::E1>(to, |nth| {
            let address = next;
            next = next.wrapping_add_signed(tensor.strides[2]);
            (address, (nth as i32) < count)
        })
    }

    /// The row and the column at which this thread's vectors of a tile of `R` rows start. They go down from there.
    #[inline]
    fn corner<R: Extent>(&self) -> [u32; 2] {
        let (thread, across) = (self.gpu.thread(), (C::TILING.head / VECTOR) as u32);
        [thread / across * Vectors::<C, R>::LENGTH as u32, thread % across * VECTOR as u32]
    }

    /// Where its `nth` goes in a tile.
    #[inline]
    fn place<R: Extent>(&self, (address, layout): Target, nth: usize) -> u32 {
        let [row, column] = self.corner::<R>();
        layout.address((address, 2 * C::TILING.head), [row, 2 * column], [nth as u32, 0])
    }

    /// Starts loading a tile, given the address of each of this thread's vectors in turn, and whether it is wanted.
    #[inline]
    fn fetch<R: Extent>(
        &self,
        to: Target,
        mut vector: impl FnMut(usize) -> (u64, bool),
    ) -> Held<C, R> {
        let gpu = self.gpu;
        Vectors::<C, R>::array(|nth| {
            let (address, wanted) = vector(nth);
            let from = Access { space: Space::Output, address, bytes: WIDEST_ACCESS, wanted };
            // SAFETY: the launch's rows are whole vectors, and no thread is reading the stage.
            unsafe {
                if const { Self::IS_ASYNC } {
                    gpu.cp_async(from, self.place::<R>(to, nth));
                    return [0; 4];
                }
                gpu.load(from)
            }
        })
    }

    /// Ends a [`fetch`](Self::fetch) that went through registers.
    #[inline]
    fn deposit<R: Extent>(&self, to: Target, held: Held<C, R>) {
        for nth in 0..if Self::IS_ASYNC { 0 } else { Vectors::<C, R>::LENGTH } {
            let address = self.place::<R>(to, nth).into();
            let access =
                Access { space: Space::Shared, address, bytes: WIDEST_ACCESS, wanted: true };
            // SAFETY: as in `fetch`.
            unsafe { self.gpu.store(access, held[nth]) }
        }
    }

    /// Makes a group of the last fetch, and waits until at most `pending` are running.
    #[inline]
    fn await_copies(&self, pending: usize) {
        if const { Self::IS_ASYNC } {
            self.gpu.cp_async_wait(pending);
        }
    }
}
