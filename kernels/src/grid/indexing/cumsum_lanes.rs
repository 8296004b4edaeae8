//! The cumulative sum of each row.
//!
//! A few lanes of a wave go along one chunk of a row. Where a row has several chunks, one launch leaves
//! each chunk's total in the workspace, and the next starts from those before its own.

use core::marker::PhantomData;

use crate::arch::{Arch, Gpu};
use crate::collective::{lane, shuffle};
use crate::element::Element;
pub use crate::grid::elementwise::thread_tile::Tiling;
use crate::grid::elementwise::thread_tile::{Computed, Spaced, ThreadTiles};
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::{Divisor, Index, Strided};
use crate::math::Number;
use crate::thread::Registers;
use crate::view::{Destination, Output, Source, View};

/// The most lanes that share a row.
pub const MOST_LANES: usize = 32;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    /// The lanes that share a row, a power of two.
    pub lanes: u32,
    /// The columns of a chunk, which are whole tiles of all those lanes.
    pub chunk: Divisor<I>,
    /// Whether this launch only finds the totals.
    pub is_first: bool,
    /// `[row, chunk]`, in slots of 8 bytes.
    pub totals: View<i64, Output, Strided<I, 2>>,
    pub x: Spaced<I>,
    pub y: Spaced<I>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Computed, I: Index, C: Tiled<Tiling, Index = I> + Extents> Kernel for Instance<T, C> {
    type Args = Args<I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let tile = args.tiles.own::<C, _>(gpu);
        let Tiling { slice_rows, slice_columns, vector, .. } = C::TILING;
        let lanes = if C::TILING.cross_vector > 1 { 1 } else { args.lanes };
        let (chunk, own) =
            (args.chunk.divide(tile.first[1]).0, I::of((lane(gpu) & (lanes - 1)).into()));
        let mut carries = C::Registers::<T::As>::zeros();
        let carries = carries.as_mut();
        if !args.is_first && args.totals.descriptor().lengths[1] > I::ZERO {
            for i in 0..slice_rows {
                let (mut earlier, mut bits) = (own, [0]);
                while earlier < chunk {
                    args.totals.read(gpu, [tile.position(0, i), earlier], &mut bits);
                    carries[i] = Number::sum(carries[i], Element::from_bits(bits[0] as u64));
                    earlier = earlier + I::of(lanes.into());
                }
                carries[i] = scan(gpu, lanes, carries[i]).1;
            }
        }

        let (mut tile, width) = (tile, I::of(lanes.into()) * I::count(slice_columns));
        let mut left = args.chunk.get();
        while left > I::ZERO {
            let (x, mut sums) = (tile.load::<T>(&args.x).cast::<T::As>(), C::Registers::zeros());
            for run in 0..slice_rows * slice_columns / vector {
                let (i, first) = (run * vector / slice_columns, run * vector % slice_columns);
                let sums = &mut sums.as_mut()[run * vector..][..vector];
                sums[0] = x.register(i, first);
                (1..vector)
                    .for_each(|j| sums[j] = Number::sum(sums[j - 1], x.register(i, first + j)));
                let (before, total) = scan(gpu, lanes, sums[vector - 1]);
                (0..vector)
                    .for_each(|j| sums[j] = Number::sum(Number::sum(carries[i], before), sums[j]));
                carries[i] = Number::sum(carries[i], total);
            }
            if !args.is_first {
                tile.store(
                    &args.y,
                    x.map_registers(|i, j| sums.as_ref()[i * slice_columns + j]).cast::<T>(),
                );
            }
            (tile.first[1], left) = (tile.first[1] + width, left - width);
        }
        if args.is_first && own == I::ZERO {
            for i in 0..slice_rows {
                args.totals.write(
                    gpu,
                    [tile.position(0, i), chunk],
                    &[carries[i].to_bits() as i64],
                );
            }
        }
    }
}

/// Among each `lanes` lanes: the sum of the values before this one's, and that of them all.
#[inline]
fn scan<N: Number>(gpu: impl Gpu, lanes: u32, mut value: N) -> (N, N) {
    if lanes == 1 {
        return (N::zero(), value);
    }
    let (lane, own) = (lane(gpu), lane(gpu) & (lanes - 1));
    let earlier = |value: N, distance: u32| {
        let found = shuffle(gpu, value, lane.saturating_sub(distance));
        if own >= distance { found } else { N::zero() }
    };
    for step in 0..MOST_LANES.ilog2() {
        value = N::sum(earlier(value, 1 << step), value);
    }
    (earlier(value, 1), shuffle(gpu, value, lane | (lanes - 1)))
}
