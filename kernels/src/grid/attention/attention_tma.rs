//! Attention on Hopper, as a persistent, warp-specialised kernel. A producer warp loads Q, K and V by TMA, and each
//! consumer warpgroup multiplies 64 queries with `wgmma`.
//!
//! A consumer computes one tile's softmax while the last tile's `P V` runs, and the tensor cores have the other
//! consumers' products for the rest of that time.

use core::marker::PhantomData;
use core::ops::Range;

use super::async_product::{Rows, Width, pinned, start_scores, start_values};
use super::attention_args::{AttentionArgs, HeadTensor};
use super::online_softmax::{OnlineSoftmax, corrected};
use super::query_tile::{QueryTile, Specialisation};
use crate::arch::{Arch, Gpu, TensorMap};
use crate::instance::{Extents, Kernel, Math, Template, Tiled, tiling};
use crate::layout::KTile;
use crate::pipeline::{MOST_BYTES, Multicast, Pipeline, PipelineLayout, WarpSpecialised};
use crate::tile::{Block, Fixed, Half, Runs, Tile};

tiling! {
    /// A block's tiles.
    pub struct Tiling {
        /// The largest head: a multiple of 16.
        head: usize = 128,
        /// 64 for each consumer.
        queries: usize = 128,
        /// A multiple of 16.
        keys: usize = 128,
        /// 1 leaves out the soft cap, ALiBi and the additive mask, for whose code there are no registers.
        plain: usize = 0,
    }
    extents(keys.next_power_of_two(), head.next_power_of_two());
}

impl Tiling {
    const fn consumers(&self) -> usize {
        self.queries / 64
    }

    const fn block(&self) -> WarpSpecialised {
        let producer_registers = Some(if self.consumers() == 2 { 24 } else { 32 });
        WarpSpecialised { producer_registers, ..WarpSpecialised::tma(self.consumers(), 0) }
    }

    /// The pipeline of K and V, whose tiles are a stage each, and that of Q, whose stages follow those. Q has a
    /// second stage if that leaves four for K and V.
    const fn layouts(&self) -> [PipelineLayout; 2] {
        let row_bytes = self.head.div_ceil(64) * KTile::ROW_BYTES;
        let (q_bytes, kv_bytes) = (self.queries * row_bytes, self.keys * row_bytes);
        let q_stages = if 2 * q_bytes + 4 * kv_bytes <= MOST_BYTES { 2 } else { 1 };
        let fitting = (MOST_BYTES - q_stages * q_bytes) / kv_bytes;
        let stages = if fitting < 8 { fitting } else { 8 };
        let kv = PipelineLayout {
            stages,
            stage_bytes: kv_bytes,
            epilogue: stages * kv_bytes,
            mbarriers: stages * kv_bytes + q_stages * q_bytes,
            producers: 1,
            consumers: 4 * self.consumers(),
            uses_cp_async: false,
            is_pingpong: false,
            cluster: 1,
        };
        [kv, PipelineLayout { stages: q_stages, stage_bytes: q_bytes, mbarriers: kv.end(), ..kv }]
    }

    /// A thread's registers for the output.
    pub const fn registers(&self) -> usize {
        self.head / 2
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(matches!(self.queries, 128 | 192), "there are not two or three consumers");
        assert!(self.layouts()[0].stages >= 3, "shared memory does not hold three tiles of keys");
    }
}

/// See [`Args::is_ragged`].
#[doc(hidden)]
pub const RAGGED: i32 = 1 << 30;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args {
    /// Of Q, K and V, as `[column, position, 1, head, batch]` unless it [`is_ragged`](Self::is_ragged).
    pub maps: [TensorMap; 3],
    /// Whether the device has the lengths of the keys. What follows a sequence may be NaN, and must load as zeros.
    /// So a sequence lies at the end of an axis of [`RAGGED`] positions, where TMA finds the rest out of bounds. The
    /// third axis, which has a position's stride too, moves on to where the sequence ends. The last one moves back
    /// by `RAGGED` positions, with a stride that wraps the address around.
    pub is_ragged: bool,
    /// For those maps: the positions from one batch of K, and of V, to the next.
    pub batch_positions: [i32; 2],
    pub attention: AttentionArgs,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

/// The widths of the scores and of the output.
struct Keys<C>(C);
struct Head<C>(C);

impl<C: Tiled<Tiling> + Extents> Width for Keys<C> {
    const LENGTH: usize = C::TILING.keys;
    type Extent = C::E0;
}

impl<C: Tiled<Tiling> + Extents> Width for Head<C> {
    const LENGTH: usize = C::TILING.head;
    type Extent = C::E1;
}

impl<T: Half, C: Tiled<Tiling> + Extents> Kernel for Instance<T, C> {
    type Args = Args;
    const TEMPLATE: Template = Template::of::<Instance>();
    const MATH: Math = Math::TensorCores(T::FORMAT);
    const THREADS: usize = C::TILING.block().threads();
    const SHARED_BYTES: usize = C::TILING.layouts()[1].end();
    const RESIDENT: Option<usize> = Some(1);
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = &[Arch::Sm90a];

    fn run(gpu: impl Gpu, args: &Args) {
        let [kv, q] = const { C::TILING.layouts() };
        if gpu.thread() == 0 {
            (0..3).for_each(|nth| gpu.prefetch_tensor_map(&args.maps[nth]));
        }
        let q = Pipeline::open(gpu, q);
        const { C::TILING.block() }.run(
            gpu,
            kv,
            |kv, _| {
                if gpu.shuffle(gpu.thread() / 32 % 4, 0) == 0 {
                    Self::produce(gpu, args, [kv, q]);
                }
            },
            |kv, nth| Self::consume(gpu, &args.attention, [kv, q], nth),
        );
    }
}

impl<T: Half, C: Tiled<Tiling> + Extents> Instance<T, C> {
    const QUERIES: usize = C::TILING.queries;
    const KEYS: usize = C::TILING.keys;
    const FIXED: Specialisation = Specialisation {
        queries: Self::QUERIES,
        keys: Self::KEYS,
        has_modifiers: C::TILING.plain == 0,
        has_tables: true,
    };
    /// Where Q's stages start.
    const Q: u32 = C::TILING.layouts()[0].epilogue as u32;

    /// Calls `work` with each of this block's tiles, and its keys. Rounds of tiles go over the blocks forwards and
    /// backwards in turn, which evens out work that grows or shrinks along their order.
    #[inline]
    fn each_tile<'a>(
        gpu: impl Gpu,
        args: &'a AttentionArgs,
        mut work: impl FnMut(QueryTile<'a>, Range<i32>),
    ) {
        let (mut number, blocks) = (gpu.block()[0], args.order.grid.width);
        let mut step = 2 * (blocks - number) - 1;
        gpu.await_earlier_launches();
        while number < args.order.work_tiles {
            if let Some(tile) = QueryTile::new(gpu, args, number, Self::FIXED) {
                work(tile, tile.key_tiles());
            }
            (number, step) = (number + step, 2 * blocks - step);
        }
    }

    /// Loads each tile in the order of its use. There is always one tile of keys, if only a masked one.
    #[inline]
    fn produce(
        gpu: impl Gpu,
        Args { maps, is_ragged, batch_positions, attention: args }: &Args,
        [mut kv, mut q]: [Pipeline; 2],
    ) {
        let load = |pipeline: &mut Pipeline, (offset, rows), map, corner: [i32; 4]| {
            let [position, end, head, batch] = corner;
            let (stage, k_tile) = (pipeline.acquire(gpu), KTile { rows, bytes: 2, k_major: true });
            stage.expect_bytes(gpu, pipeline.layout.stage_bytes);
            for nth in 0..C::TILING.head.div_ceil(64) {
                let (to, corner) =
                    (offset + nth * k_tile.size(), [position, 64 * nth as i32, end, head, batch]);
                stage.load(gpu, (k_tile, to), (map, None), corner, Multicast::ALONE);
            }
        };
        Self::each_tile(gpu, args, |tile, keys| {
            let sequence = &tile.sequence;
            // In a map, an axis that broadcasts has one element.
            let corner = |tensor: &HeadTensor, position, head| {
                let along = |axis: usize, index| if tensor.strides[axis] == 0 { 0 } else { index };
                [position, 0, along(1, head), along(0, sequence.batch)]
            };
            let mut load_keys = |nth: usize, tensor, key| {
                let [.., head, batch] = corner(tensor, key, tile.kv_head());
                let end = batch * batch_positions[nth - 1] + sequence.first_key + sequence.keys;
                let corner = if *is_ragged {
                    [RAGGED - sequence.keys + key, end, head, RAGGED]
                } else {
                    [key, 0, head, batch]
                };
                load(&mut kv, (0, Self::KEYS), &maps[nth], corner);
            };
            let queries = corner(&args.q, sequence.first_query + tile.first_row, tile.first_head);
            load(&mut q, (Self::Q as usize, Self::QUERIES), &maps[0], queries);
            let mut key = keys.start;
            load_keys(1, &args.k, key);
            while key + (Self::KEYS as i32) < keys.end {
                load_keys(1, &args.k, key + Self::KEYS as i32);
                load_keys(2, &args.v, key);
                key += Self::KEYS as i32;
            }
            load_keys(2, &args.v, key);
        });
    }

    #[inline]
    fn consume<G: Gpu>(
        gpu: G,
        args: &AttentionArgs,
        [mut kv, mut queries]: [Pipeline; 2],
        nth: u32,
    ) {
        let (block, first_row, width) = (Block::new(gpu), 64 * nth, Self::KEYS as i32);
        let (q_times_k, plus_p_times_v) =
            (start_scores::<T, Keys<C>, Head<C>, G>, start_values::<T, Keys<C>, Head<C>, G>);
        Self::each_tile(gpu, args, |mut tile, keys| {
            tile.first_row += first_row as i32;
            let mut softmax =
                OnlineSoftmax::new(Rows::<G, Keys<C>>::of(block), Self::KEYS, args.scoring.factor);
            let mut weigh = |products, key| {
                let scores = tile.scores::<T, _>(products, (key, Self::KEYS));
                let correction = softmax.raise(scores);
                (softmax.weigh(scores), correction)
            };
            let stage = queries.wait_full(gpu);
            let q = (Self::Q + stage.address + first_row * KTile::ROW_BYTES as u32, Self::QUERIES);

            let products = q_times_k(gpu, q, kv.wait_full(gpu)).wait(&kv, 0);
            let mut p = weigh(products, keys.start).0.cast::<T>();
            let mut o: Tile<f32, Rows<G, Head<C>>> = block.splat(0.0);
            let (mut key, mut next) = (keys.start + width, kv.wait_full(gpu));
            while key < keys.end {
                let products = q_times_k(gpu, q, next);
                let pending = plus_p_times_v(gpu, o, p, kv.wait_full(gpu));
                let (weights, correction) = weigh(products.wait(&kv, 1), key);
                let weights = pinned::<Keys<C>, G>(gpu, weights);
                // This wait is a loop, which keeps ptxas from moving the wait for `P V` ahead of the softmax.
                next = kv.wait_full(gpu);
                o = pinned::<Head<C>, G>(gpu, corrected(pending.wait(&kv, 0), correction));
                (p, key) = (weights.cast(), key + width);
            }
            queries.release(gpu, stage);
            o = plus_p_times_v(gpu, o, p, next).wait(&kv, 0);
            tile.store::<T, _>(&softmax, o, (0, Runs::Vectors));
        });
    }
}
