//! Attention on every architecture's matrix cores, with `mma.sync`, MFMA or WMMA. Each wave has its own queries.
//!
//! The heads of a group share a tile, and K and V may be paged, so on Hopper this is the kernel that decodes. Tiles
//! of K and V take turns in a ring of shared memory, which `cp.async` fills where there is one.

use core::marker::PhantomData;

use super::attention_args::{AttentionArgs, HeadTensor};
use super::online_softmax::{OnlineSoftmax, corrected};
use super::query_tile::{Design, QueryTile, opaque};
use crate::arch::{Access, Arch, AsyncCopy, Format, Gpu, Space, WIDEST_ACCESS, Words};
use crate::instance::{Const, Extent, Extents, Kernel, Math, Over, Template, Tiled, Times, tiling};
use crate::mma::wave::{WaveAtom, with_atom};
use crate::tile::{Accumulator, Block, Config, Fixed, Half, Runs, Setup, SharedTile, Tile, pitch};

tiling! {
    /// A block's tiles. Their sizes are powers of two.
    pub struct Tiling {
        /// The largest head.
        head: usize = 128,
        /// At least 16 for each wave.
        queries: usize = 64,
        /// At least 16.
        keys: usize = 64,
        /// Four waves: 128, or 256 for CDNA.
        threads: usize = 128,
        /// The tiles of K or V in the ring. With more than two, it is for Ampere and later.
        stages: usize = 2,
        /// 1 leaves out the soft cap, ALiBi, the additive mask, offsets, lengths and pages, for whose code there are no registers.
        plain: usize = 0,
    }
    extents(queries, keys, head, threads);
}

impl Tiling {
    /// The neighbouring keys of which a thread copies one vector each. They must be on one page.
    pub const fn keys_per_thread(&self) -> usize {
        self.keys * self.head / VECTOR / self.threads
    }

    const fn bytes(&self, rows: usize) -> usize {
        rows * pitch(self.head, 2)
    }

    /// A thread's registers for the output.
    pub const fn registers(&self) -> usize {
        self.queries * self.head / self.threads
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.stages, 2..=6), "there are not 2 to 6 stages");
        assert!(matches!(self.threads, 128 | 256), "a block is not four waves");
        assert!(
            self.keys_per_thread() > 0,
            "a tile of keys has fewer vectors than there are threads"
        );
        assert!(
            self.bytes(self.queries + self.stages * self.keys) <= 99 << 10,
            "the tiles pass the 99 KB of shared memory of consumer cards"
        );
    }
}

const VECTOR: usize = WIDEST_ACCESS / 2;

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Half, C: Tiled<Tiling> + Extents> Kernel for Instance<T, C> {
    type Args = AttentionArgs;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = if Self::THREADS == 256 { Math::Mfma } else { Math::TensorCores(T::FORMAT) };
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize =
        C::TILING.bytes(C::TILING.queries + C::TILING.stages * C::TILING.keys);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = match (C::TILING.stages, Self::THREADS, T::FORMAT) {
        (3.., ..) => &[Arch::Sm80, Arch::Sm90a],
        (_, 256, _) => &[Arch::Gfx90a, Arch::Gfx942],
        (.., Format::F16) => &[Arch::Sm75, Arch::Gfx1100, Arch::Gfx1201],
        _ => &[Arch::Gfx1100, Arch::Gfx1201],
    };

    fn run(gpu: impl Gpu, args: &AttentionArgs) {
        with_atom!(gpu, Self::ARCHS, |Atom| Self::attend(
            Block::<FourWaves<_, Atom>>::new(gpu),
            args
        ))
    }
}

/// Each wave has whole rows of an accumulator.
type FourWaves<G, A> = Config<
    G,
    Times<Const<4>, Times<<A as WaveAtom>::RowLanes, <A as WaveAtom>::ColumnLanes>>,
    Const<VECTOR>,
    A,
    Const<1>,
>;

impl<T: Half, C: Tiled<Tiling> + Extents> Instance<T, C> {
    #[inline]
    fn attend<S: Setup>(block: Block<S>, args: &AttentionArgs) {
        let (Tiling { queries, keys, .. }, is_general) = (C::TILING, C::TILING.plain == 0);
        let design = Design { queries, keys, has_modifiers: is_general, has_tables: is_general };
        let Some(tile) = &QueryTile::of_block(block.gpu, args, design) else { return };
        let (width, keys) = (C::TILING.keys as i32, tile.key_tiles());
        let mut ring = Ring::<S, T, C> { block, tile, next: 0, end: keys.end, marker: PhantomData };
        let q = ring.open(keys.start);
        let mut key = keys.start;
        // In decoding most waves have no queries. They only load, and leave shared memory's bandwidth to the rest.
        let wave = block.gpu.shuffle(block.gpu.thread() / (Self::THREADS as u32 / 4), 0);
        if is_general && !tile.query(wave * queries as u32 / 4).is_inside {
            while key < keys.end {
                ring.with_next(key, K, |_| ());
                ring.with_next(key, V, |_| ());
                key += width;
            }
            return ring.await_copies(0);
        }
        let zeros: Tile<f32, Accumulator<S, C::E0, C::E1>> = block.splat(0.0);
        let mut o: Tile<f32, Accumulator<S, C::E0, C::E2>> = block.splat(0.0);
        let mut softmax =
            OnlineSoftmax::new(Accumulator::of(block), C::TILING.keys, args.scoring.factor);
        while key < keys.end {
            let (weights, correction) = ring.with_next(key, K, |k| {
                let scores = tile.scores::<T, _>(zeros.mma(q, k.transposed()), key);
                let correction = softmax.raise(scores);
                (softmax.weigh(scores).cast::<T>(), correction)
            });
            o = corrected(o, correction);
            o = ring.with_next(key, V, |v| o.mma(weights, v));
            key += width;
        }
        ring.await_copies(0);
        tile.store::<T, _>(&softmax, o, (0, Runs::Vectors));
    }
}

/// The two tiles of each step along the keys.
const K: usize = 0;
const V: usize = 1;

/// The stages of shared memory, which Q's tile follows.
struct Ring<'a, S: Setup, T, C> {
    block: Block<S>,
    tile: &'a QueryTile<'a>,
    /// The address of the stage to read next.
    next: u32,
    /// The key past the last tile.
    end: i32,
    marker: PhantomData<(T, C)>,
}

/// A thread's vectors of a tile of `R` rows, on their way through registers.
type Vectors<C, R> = Over<Times<R, <C as Extents>::E2>, Times<<C as Extents>::E3, Const<VECTOR>>>;
type Held<C, R> = <Vectors<C, R> as Extent>::Array<Words>;

impl<S: Setup, T: Half, C: Tiled<Tiling> + Extents> Ring<'_, S, T, C> {
    const STAGES: usize = C::TILING.stages;
    const STAGE_BYTES: u32 = C::TILING.bytes(C::TILING.keys) as u32;
    const END: u32 = Self::STAGES as u32 * Self::STAGE_BYTES;
    const IS_ASYNC: bool = Self::STAGES > 2;

    /// Starts loading Q, and all but one of the stages from `key` on. Q has come by the time the first has.
    #[inline]
    fn open(&self, key: i32) -> SharedTile<'static, S, T, C::E0, C::E2> {
        let (tile, args, [row, column]) = (self.tile, self.tile.args, self.corner::<C::E0>());
        let held = self.fetch::<C::E0>(Self::END, |nth| {
            let query = tile.query(row + nth as u32);
            let address = tile.row_of(&args.q, query).wrapping_add(2 * u64::from(column));
            (address, query.is_inside & ((column as i32) < args.head_size))
        });
        self.deposit::<C::E0>(Self::END, held);
        for nth in 0..Self::STAGES - 1 {
            let address = nth as u32 * Self::STAGE_BYTES;
            if nth > 0 {
                self.await_copies(Self::STAGES - 2);
            }
            self.deposit::<C::E1>(address, self.fetch_keys(address, key, nth));
        }
        // SAFETY: the launch has that memory, and it is read only after a barrier.
        unsafe { SharedTile::at(self.block, Self::END) }
    }

    /// Calls `work` with the tile of K or V from `key` on, while the last stage that was read is filled again.
    #[inline]
    fn with_next<R>(
        &mut self,
        key: i32,
        which: usize,
        work: impl FnOnce(SharedTile<'_, S, T, C::E1, C::E2>) -> R,
    ) -> R {
        let (stage, after) = (self.next, self.next + Self::STAGE_BYTES);
        let spent = if stage == 0 { Self::END } else { stage } - Self::STAGE_BYTES;
        self.next = if after == Self::END { 0 } else { after };
        self.await_copies(Self::STAGES - 2);
        self.block.gpu.barrier();
        let held = self.fetch_keys(spent, key, which + Self::STAGES - 1);
        // SAFETY: the barrier is after the writes to this stage, and the next one is before any more.
        let result = work(unsafe { SharedTile::at(self.block, stage) });
        self.deposit::<C::E1>(spent, held);
        result
    }

    /// Starts loading the `nth` tile of K or V, counting from K's at `key`. Past the last, it is zeros.
    #[inline]
    fn fetch_keys(&self, to: u32, key: i32, nth: usize) -> Held<C, C::E1> {
        let (tile, args) = (self.tile, self.tile.args);
        let (tensor, columns): (&HeadTensor, _) =
            if nth % 2 == K { (&args.k, args.head_size) } else { (&args.v, args.results.columns) };
        let (gpu, [row, column]) = (self.block.gpu, self.corner::<C::E1>());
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
        let (thread, across) = (self.block.gpu.thread(), (C::TILING.head / VECTOR) as u32);
        [thread / across * Vectors::<C, R>::LENGTH as u32, thread % across * VECTOR as u32]
    }

    /// Where its `nth` goes, in the tile at `address`.
    #[inline]
    fn place<R: Extent>(&self, address: u32, nth: usize) -> u32 {
        let [row, column] = self.corner::<R>();
        address + row * C::TILING.bytes(1) as u32 + 2 * column + C::TILING.bytes(nth) as u32
    }

    /// Starts loading a tile, given the address of each of this thread's vectors in turn, and whether it is wanted.
    #[inline]
    fn fetch<R: Extent>(
        &self,
        to: u32,
        mut vector: impl FnMut(usize) -> (u64, bool),
    ) -> Held<C, R> {
        let gpu = self.block.gpu;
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
    fn deposit<R: Extent>(&self, to: u32, held: Held<C, R>) {
        for nth in 0..if Self::IS_ASYNC { 0 } else { Vectors::<C, R>::LENGTH } {
            let address = self.place::<R>(to, nth).into();
            let access =
                Access { space: Space::Shared, address, bytes: WIDEST_ACCESS, wanted: true };
            // SAFETY: as in `fetch`.
            unsafe { self.block.gpu.store(access, held[nth]) }
        }
    }

    /// Makes a group of the last fetch, and waits until at most `pending` are running.
    #[inline]
    fn await_copies(&self, pending: usize) {
        if const { Self::IS_ASYNC } {
            self.block.gpu.cp_async_wait(pending);
        }
    }
}
