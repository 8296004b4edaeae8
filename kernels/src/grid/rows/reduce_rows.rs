//! The sum, the mean, the maximum or the minimum of each row, or where that is.
//!
//! A minimum is the maximum of the [mirrored](Number::mirror) values.

use core::marker::PhantomData;

pub use super::chunks::Tiling;
use super::chunks::{Chunk, Chunks};
use crate::arch::{Arch, Gpu};
use crate::element::{DType, Element, bf16, cast, f16};
use crate::instance::{Extent, Extents, Kernel, Template, Tiled};
use crate::layout::Index;
use crate::math::{self, Number};
use crate::tile::{Distribution, PerRow, Tensor, Tile};

/// A type that is reduced.
#[doc(hidden)]
pub trait Reducible: Element {
    /// What it is reduced in.
    type Wide: Number;
}

macro_rules! reducible {
    ($($($type:ty),* => $wide:ty;)*) => {$($(
        impl Reducible for $type {
            type Wide = $wide;
        }
    )*)*};
}

reducible! {
    f16, bf16, f32 => f32;
    f64 => f64;
    u8, i8, i16, u32, i32, i64 => i64;
}

type ForRows<T, D> = Tile<T, PerRow<D>>;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub chunks: Chunks<I>,
    pub is_sum: bool,
    pub is_mirrored: bool,
    pub gives_position: bool,
    /// That of `y`: the input's or the wide one, or for positions u32 or i64.
    pub dtype: DType,
    /// The bits of an element that changes no result.
    pub identity: u64,
    /// What a sum of floats is divided by.
    pub divisor: f64,
    pub x: Tensor<I>,
    /// It has one column.
    pub y: Tensor<I>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Reducible, C: Tiled<Tiling> + Extents> Kernel for Instance<T, C> {
    type Args = Args<C::Index>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const SHARED_BYTES: usize = C::TILING.shared_bytes();
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;
    const ARCHS: &'static [Arch] = C::TILING.archs();

    fn run(gpu: impl Gpu, args: &Self::Args) {
        if args.chunks.is_spare(gpu) {
            return;
        }
        let chunk = args.chunks.own::<T, C, _>(gpu, &args.x);
        let (mut values, positions) = match args.is_sum {
            true => (sum(&chunk), chunk.per_row(0)),
            false => maximum(args, &chunk),
        };
        if args.chunks.later.is_given() {
            chunk.store_partial(0, values);
            return chunk.store_partial(1, positions);
        }
        if args.is_mirrored {
            values = values.map(Number::mirror);
        } else if args.divisor != 1.0 && T::DTYPE.is_some_and(DType::is_float) {
            values /= cast::<T::Wide>(args.divisor);
        }
        let (y, at) = (chunk.column(&args.y), Index::ZERO);
        match (args.gives_position, args.dtype) {
            (true, DType::U32) => y.store(at, positions.cast::<u32>()),
            (true, _) => y.store(at, positions),
            (_, dtype) if Some(dtype) == T::DTYPE => y.store(at, values.cast::<T>()),
            _ => y.store(at, values),
        }
    }
}

#[inline]
fn sum<T: Reducible, I: Index, D: Distribution>(chunk: &Chunk<'_, T, I, D>) -> ForRows<T::Wide, D> {
    let mut sum = chunk.per_row(T::Wide::zero());
    for at in chunk.tiles() {
        sum += chunk.load(at, T::zero()).cast::<T::Wide>().fold_own_rows(Number::sum);
    }
    for earlier in chunk.earlier() {
        sum += chunk.load_partial::<T::Wide>(0, earlier);
    }
    sum.across_threads(Number::sum)
}

/// Whether `value` is the `maximum` of some values that it is among. A NaN is above all others.
#[inline]
fn reaches<T: Number>(value: T, maximum: T) -> bool {
    (value == maximum) | value.partial_cmp(&value).is_none()
}

/// The maximum of each row, and the first position that has it, if that is wanted.
#[inline]
fn maximum<T: Reducible, I: Index, D: Distribution>(
    args: &Args<I>,
    chunk: &Chunk<'_, T, I, D>,
) -> (ForRows<T::Wide, D>, ForRows<i64, D>) {
    let distribution = chunk.distribution;
    // A thread that finds nothing above the lowest value has that at its first position.
    let first = if args.chunks.earlier.is_given() { 0 } else { chunk.origin.1.get() };
    let (mut max, mut positions) = (chunk.per_row(T::Wide::LOWEST), chunk.per_row(first));
    // A thread takes its positions in order, so of equals it keeps the one that it has.
    let mut update = |values: Tile<T::Wide, _>, at: Tile<i64, _>| {
        let new = max.max(values);
        (max, positions) = (new, positions.select(max.zip(new, reaches), at));
    };
    for at in chunk.tiles() {
        let x = chunk.load(at, T::from_bits(args.identity)).cast::<T::Wide>();
        let own = match args.is_mirrored {
            true => x.fold_own_rows(math::min),
            false => x.fold_own_rows(math::max),
        };
        let find = |i, _| {
            let mut found = D::OwnColumns::LENGTH - 1;
            for step in 2..D::OwnColumns::LENGTH + 1 {
                let j = D::OwnColumns::LENGTH - step;
                found = if reaches(x.register(i, j), own.register(i, 0)) { j } else { found };
            }
            at.get() + chunk.distance(1, found)
        };
        update(
            if args.is_mirrored { own.map(Number::mirror) } else { own },
            match args.gives_position {
                true => Tile::from_registers(PerRow(distribution), find),
                false => chunk.per_row(0),
            },
        );
    }
    for earlier in chunk.earlier() {
        update(chunk.load_partial(0, earlier), chunk.load_partial(1, earlier));
    }
    let row_max = max.across_threads(math::max);
    if args.gives_position {
        positions = positions.select(max.zip(row_max, reaches), i64::MAX).across_threads(math::min);
    }
    (row_max, positions)
}
