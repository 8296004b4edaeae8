//! Attention on every architecture's matrix cores, with `mma.sync`, MFMA or WMMA.
//!
//! The heads of a group share a tile, and K and V may be paged, so on Hopper this is the kernel that decodes. Four
//! waves load K and V together. They divide the queries, or where there are few, the keys.

use core::marker::PhantomData;

use super::attention_args::AttentionArgs;
use super::kv_pipeline::{K, KvPipeline, V, VECTOR};
use super::online_softmax::{OnlineSoftmax, corrected, like};
use super::query_tile::{QueryTile, Specialisation};
use crate::arch::{Arch, Format, Gpu};
use crate::instance::{Const, Extent, Extents, Kernel, Math, Over, Template, Tiled, Times, tiling};
use crate::mma::wave::{WaveAtom, with_atom};
use crate::tile::SharedLayout::Padded;
use crate::tile::{
    Accumulator, Block, Config, Fixed, Half, Runs, Setup, SharedLayout, SharedTile, Tile,
};

tiling! {
    /// A block's tiles. Their sizes are powers of two, and each wave has at least 16 queries by 16 keys.
    pub struct Tiling {
        /// The largest head.
        head: usize = 128,
        /// The rows of Q.
        queries: usize = 64,
        /// The rows of K and of V.
        keys: usize = 64,
        /// The waves that share the keys: 1, 2 or 4.
        waves_n: usize = 1,
        /// Four waves: 128, or 256 for CDNA.
        threads: usize = 128,
        /// The tiles of K or V in shared memory. With more than two, it is for Ampere and later.
        stages: usize = 2,
        /// 1 leaves out the soft cap, ALiBi, the additive mask, offsets, lengths, pages and the swizzle, for which
        /// there are no registers.
        plain: usize = 0,
    }
    extents(queries, keys, head, threads, waves_n);
}

impl Tiling {
    /// The neighbouring keys of which a thread copies one vector each. They must be on one page.
    pub const fn keys_per_thread(&self) -> usize {
        self.keys * self.head / VECTOR / self.threads
    }

    /// The queries and the keys of a wave.
    pub const fn wave_tile(&self) -> [usize; 2] {
        [self.queries * self.waves_n / 4, self.keys / self.waves_n]
    }

    /// Whether `cp.async` fills the stages.
    pub(super) const fn is_async(&self) -> bool {
        self.stages > 2
    }

    /// That of K and V. Q is loaded only once, and padding spares its addresses some registers.
    pub(super) const fn layout(&self) -> SharedLayout {
        if self.is_async() && self.plain == 0 { SharedLayout::Swizzled } else { Padded }
    }

    /// The size of that many rows of Q, K or V.
    pub(super) const fn bytes(&self, layout: SharedLayout, rows: usize) -> usize {
        layout.bytes(rows, 2 * self.head)
    }

    const fn shared_bytes(&self) -> usize {
        self.bytes(self.layout(), self.stages * self.keys) + self.bytes(Padded, self.queries)
    }

    /// The shared memory in which a wave hands over its accumulator, and then its softmax.
    const fn handover_bytes(&self) -> [usize; 2] {
        [
            Padded.bytes(self.wave_tile()[0], 4 * self.head),
            Padded.bytes(self.wave_tile()[0], 4 * 16),
        ]
    }

    /// A thread's registers for the output.
    pub const fn registers(&self) -> usize {
        self.queries * self.waves_n * self.head / self.threads
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.stages, 2..=6), "there are not 2 to 6 stages");
        assert!(self.head >= 64, "a row of K is under 128 bytes");
        assert!(
            matches!(self.threads, 128 | 256) && self.waves_n <= 4,
            "a block is not four waves"
        );
        let fewest = if self.queries < self.keys { self.queries } else { self.keys };
        assert!(
            fewest * self.head >= VECTOR * self.threads,
            "a tile has fewer vectors than there are threads"
        );
        let [acc, softmax] = self.handover_bytes();
        assert!(
            self.waves_n == 1 || 4 * (acc + softmax) <= self.shared_bytes(),
            "the waves' results do not fit the stages"
        );
        assert!(
            self.shared_bytes() <= 99 << 10,
            "the tiles pass the 99 KB of shared memory of consumer cards"
        );
    }
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Half, C: Tiled<Tiling> + Extents> Kernel for Instance<T, C> {
    type Args = AttentionArgs;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = if Self::THREADS == 256 { Math::Mfma } else { Math::TensorCores(T::FORMAT) };
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = C::TILING.shared_bytes();
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = match (C::TILING.is_async(), Self::THREADS, T::FORMAT) {
        (true, ..) => &[Arch::Sm80, Arch::Sm90a],
        (_, 256, _) => &[Arch::Gfx90a, Arch::Gfx942],
        (.., Format::F16) => &[Arch::Sm75, Arch::Gfx1100, Arch::Gfx1201],
        _ => &[Arch::Gfx1100, Arch::Gfx1201],
    };

    fn run(gpu: impl Gpu, args: &AttentionArgs) {
        with_atom!(gpu, Self::ARCHS, |Atom| Self::attend(Block::<Wave<_, Atom>>::new(gpu), args))
    }
}

/// A wave, as a block of its own.
type Wave<G, A> = Config<
    G,
    Times<<A as WaveAtom>::RowLanes, <A as WaveAtom>::ColumnLanes>,
    Const<VECTOR>,
    A,
    Const<1>,
>;
/// The sizes of its tiles.
type Queries<C> = Over<Times<<C as Extents>::E0, <C as Extents>::E4>, Const<4>>;
type Keys<C> = Over<<C as Extents>::E1, <C as Extents>::E4>;
type Head<C> = <C as Extents>::E2;
/// Its queries by `N`.
type Rows<S, C, N> = Accumulator<S, Queries<C>, N>;

impl<T: Half, C: Tiled<Tiling> + Extents> Instance<T, C> {
    const FIXED: Specialisation = {
        let (Tiling { queries, keys, .. }, is_general) = (C::TILING, C::TILING.plain == 0);
        Specialisation { queries, keys, has_modifiers: is_general, has_tables: is_general }
    };

    #[inline]
    fn attend<S: Setup>(wave: Block<S>, args: &AttentionArgs) {
        let gpu = wave.gpu;
        let Some(whole) = &QueryTile::of_block(gpu, args, Self::FIXED) else { return };
        // The shuffle tells the compiler that the wave agrees.
        let number = gpu.shuffle(gpu.thread() / S::Threads::LENGTH as u32, 0);
        let ([height, width], across) = (C::TILING.wave_tile(), C::TILING.waves_n as u32);
        let (row, column) = (number / across * height as u32, number % across * width as u32);
        let tile = QueryTile { first_row: whole.first_row + row as i32, ..*whole };
        let (mut pipeline, keys) = KvPipeline::<_, C>::open(gpu, whole);
        let below = |layout, rows: u32| rows * C::TILING.bytes(layout, 1) as u32;
        // SAFETY: these are parts of the pipeline's tiles, which it has filled before it gives a stage.
        let (q, own) = unsafe {
            let q = SharedTile::<S, T, Queries<C>, Head<C>>::at(
                wave,
                pipeline.queries() + below(Padded, row),
                Padded,
            );
            let layout = C::TILING.layout();
            (q, move |stage| {
                SharedTile::<S, T, Keys<C>, Head<C>>::at(
                    wave,
                    stage + below(layout, column),
                    layout,
                )
            })
        };

        let zeros: Tile<f32, Rows<S, C, Keys<C>>> = wave.splat(0.0);
        let mut o: Tile<f32, Rows<S, C, Head<C>>> = wave.splat(0.0);
        let mut softmax = OnlineSoftmax::new(Accumulator::of(wave), width, args.scoring.factor);
        // A wave with no queries only loads, and leaves shared memory's bandwidth to the others.
        let is_idle = C::TILING.plain == 0 && across == 1 && !tile.query(0).is_inside;
        let mut key = keys.start;
        while is_idle && key < keys.end {
            pipeline.with_next(key, K, |_| ());
            pipeline.with_next(key, V, |_| ());
            key += C::TILING.keys as i32;
        }
        while key < keys.end {
            let (weights, correction) = pipeline.with_next(key, K, |k| {
                let scores = tile.scores::<T, _>(
                    zeros.mma(q, own(k).transposed()),
                    (key + column as i32, width),
                );
                let correction = softmax.raise(scores);
                (softmax.weigh(scores).cast::<T>(), correction)
            });
            o = corrected(o, correction);
            o = pipeline.with_next(key, V, |v| o.mma(weights, own(v)));
            key += C::TILING.keys as i32;
        }
        pipeline.close();
        if across > 1 {
            o = Self::merged(wave, number, &mut softmax, o);
        }
        if column == 0 {
            tile.store::<T, _>(&softmax, o, (0, Runs::Vectors));
        }
    }

    /// For the first of the waves that share some queries: the results of them all. Every wave calls it.
    #[inline]
    fn merged<S: Setup>(
        wave: Block<S>,
        number: u32,
        softmax: &mut OnlineSoftmax<Rows<S, C, Keys<C>>>,
        mut o: Tile<f32, Rows<S, C, Head<C>>>,
    ) -> Tile<f32, Rows<S, C, Head<C>>> {
        let ([acc_bytes, state_bytes], across) =
            (C::TILING.handover_bytes(), C::TILING.waves_n as u32);
        // SAFETY: `check` has found room, and there is a barrier on each side of the stores.
        let places = |number: u32| unsafe {
            let first = number * (acc_bytes + state_bytes) as u32;
            let acc = SharedTile::<S, f32, Queries<C>, Head<C>>::at(wave, first, Padded);
            (
                acc,
                SharedTile::<S, f32, Queries<C>, Const<16>>::at(
                    wave,
                    first + acc_bytes as u32,
                    Padded,
                ),
            )
        };
        wave.gpu.barrier();
        if !number.is_multiple_of(across) {
            places(number).0.store(o);
            places(number).1.store(softmax.state(Rows::<S, C, Const<16>>::of(wave)));
        }
        wave.gpu.barrier();
        if number.is_multiple_of(across) {
            for nth in 1..across {
                let (acc, state) = places(number + nth);
                let [ours, theirs] =
                    softmax.absorb(state.load::<Rows<S, C, Const<16>>>()).map(|it| like(it, o));
                o = acc.load::<Rows<S, C, Head<C>>>().mul_add(theirs, o * ours);
            }
        }
        o
    }
}
