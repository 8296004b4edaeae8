//! Attention for any type, head size and strides, with FMAs in f32.
//!
//! It goes through a head 64 columns at a time. A block has 128 columns of the output, so a wider head takes
//! several launches, each of which computes the scores again.

use core::marker::PhantomData;

use super::attention_args::AttentionArgs;
use super::online_softmax::OnlineSoftmax;
use super::query_tile::{QueryTile, Specialisation};
use crate::arch::{Access, Gpu, Space, WIDEST_ACCESS};
use crate::element::{Float, cast, pack, unpack};
use crate::instance::{Const, Kernel, Template, Tiled, tiling};
use crate::math::fma;
use crate::tile::{
    Block, Blocked, Config, Distribution, Fixed, Runs, SharedLayout, SharedTile, Tile,
};

tiling! {
    /// It has only one.
    pub struct Tiling {}
}

impl Tiling {
    /// A thread's registers for the output.
    pub const fn registers(&self) -> usize {
        SIDE * COLUMNS / THREADS
    }

    /// Any tiling works.
    pub const fn check(&self) {}
}

/// The queries and the keys of a tile, and the columns of a head that are multiplied together.
pub const SIDE: usize = 64;
/// The columns of the output in one launch.
pub const COLUMNS: usize = 2 * SIDE;
const THREADS: usize = 256;
const TILE_BYTES: usize = SharedLayout::Padded.bytes(SIDE, 4 * SIDE);

type Threads<G> = Config<G, Const<THREADS>, Const<4>>;
/// Each thread has 4 by 4.
type Square<G> = Tile<f32, Blocked<Threads<G>, Const<SIDE>, Const<SIDE>>>;
type Shared<G> = SharedTile<'static, Threads<G>, f32, Const<SIDE>, Const<SIDE>>;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args {
    pub attention: AttentionArgs,
    /// The first column of the output that this launch writes.
    pub first_column: i32,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float, C: Tiled<Tiling>> Kernel for Instance<T, C> {
    type Args = Args;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = THREADS;
    const SHARED_BYTES: usize = 2 * TILE_BYTES;
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Args) {
        let fixed =
            Specialisation { queries: SIDE, keys: SIDE, has_modifiers: true, has_tables: true };
        if let Some(tile) = QueryTile::of_block(gpu, &args.attention, fixed) {
            gpu.await_earlier_launches();
            attend::<T, _>(gpu, &tile, args.first_column);
        }
    }
}

#[inline]
fn attend<T: Float, G: Gpu>(gpu: G, tile: &QueryTile<'_>, first_column: i32) {
    let (block, args, side) = (Block::<Threads<G>>::new(gpu), tile.args, SIDE as i32);
    // SAFETY: the launch has that memory, and `multiply` has a barrier on each side of its reads.
    let [a, b] = [0, TILE_BYTES as u32]
        .map(|address| unsafe { Shared::at(block, address, SharedLayout::Padded) });
    let row = gpu.thread() / 4;
    let (query, keys) = (tile.query(row), tile.key_tiles());
    let q = Row {
        start: tile.row_of(&args.q, query),
        stride: args.q.strides[3],
        length: if query.is_inside { args.head_size } else { 0 },
    };
    let (mut softmax, mut o) =
        (OnlineSoftmax::new(Blocked::of(block), SIDE, args.scoring.factor), [block.splat(0.0); 2]);
    let mut key = keys.start;
    while key < keys.end {
        let own = key + row as i32;
        let [k, v] =
            [(&args.k, args.head_size), (&args.v, args.results.columns)].map(|(tensor, length)| {
                let (start, count) = tile.keys_of(gpu, tensor, own..own + 1);
                Row { start, stride: tensor.strides[3], length: if count > 0 { length } else { 0 } }
            });
        let (mut products, mut first): (Square<G>, _) = (block.splat(0.0), 0);
        while first < args.head_size {
            q.copy::<T>(gpu, first, |column| a.address(row, column));
            k.copy::<T>(gpu, first, |column| b.address(column, row));
            (products, first) = (multiply(products, [a, b], args.head_size - first), first + side);
        }
        let scores = tile.scores::<T, _>(products, (key, SIDE));
        let correction = softmax.raise(scores);
        a.store(softmax.weigh(scores));
        for half in 0..2 {
            let first = first_column + half as i32 * side;
            if half == 0 || first < args.results.columns {
                v.copy::<T>(gpu, first, |column| b.address(row, column));
                o[half] = multiply(o[half] * correction, [a, b], tile.sequence.keys - key);
            }
        }
        key += side;
    }
    for half in 0..2 {
        tile.store::<T, _>(&softmax, o[half], (first_column + half as i32 * side, Runs::Scattered));
    }
}

/// The row of Q, K or V that four neighbouring threads copy. Past its length it is zeros.
#[derive(Clone, Copy)]
struct Row {
    start: u64,
    stride: i64,
    length: i32,
}

impl Row {
    /// Copies [`SIDE`] elements from the `first` on, as f32, each `to` the shared address of its column.
    #[inline]
    fn copy<T: Float>(self, gpu: impl Gpu, first: i32, to: impl Fn(u32) -> u32) {
        let (lane, mut values) = (gpu.thread() % 4, [T::zero(); SIDE / 4]);
        let mut address = self
            .start
            .wrapping_add_signed(i64::from(first + lane as i32).wrapping_mul(self.stride));
        for nth in 0..SIDE / 4 {
            let wanted = 4 * (nth as i32) < self.length - first - lane as i32;
            let access = Access { space: Space::Output, address, bytes: size_of::<T>(), wanted };
            // SAFETY: the launch has each element that is wanted.
            unpack(unsafe { gpu.load(access) }, &mut values[nth..=nth]);
            address = address.wrapping_add_signed(self.stride.wrapping_mul(4));
        }
        for nth in 0..SIDE / 4 {
            let address = to(4 * nth as u32 + lane).into();
            let access = Access { space: Space::Shared, address, bytes: 4, wanted: true };
            // SAFETY: it is an element of a shared tile that no other thread writes.
            unsafe { gpu.store(access, pack(&[cast::<f32>(values[nth])])) }
        }
    }
}

/// `acc + a b`, between two barriers. From `valid_k` on, the rows of `b` are zeros.
#[inline]
fn multiply<G: Gpu>(mut acc: Square<G>, [a, b]: [Shared<G>; 2], valid_k: i32) -> Square<G> {
    let (distribution, gpu) = (acc.distribution(), acc.distribution().block().gpu);
    let vector = |address: u32| {
        let access = Access {
            space: Space::Shared,
            address: address.into(),
            bytes: WIDEST_ACCESS,
            wanted: true,
        };
        // SAFETY: it is within `a` or `b`.
        unsafe { gpu.load(access) }.map(f32::from_bits)
    };
    gpu.barrier();
    for step in 0..(valid_k.min(SIDE as i32) as u32).div_ceil(4) {
        let rows: [_; 4] =
            core::array::from_fn(|i| vector(a.address(distribution.coordinate(0, i), 4 * step)));
        for k in 0..4 {
            let columns = vector(b.address(4 * step + k as u32, distribution.coordinate(1, 0)));
            acc = Tile::from_registers(distribution, |i, j| {
                fma(rows[i][k], columns[j], acc.register(i, j))
            });
        }
    }
    gpu.barrier();
    acc
}
