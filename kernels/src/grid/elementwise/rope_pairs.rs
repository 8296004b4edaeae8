//! Rotary position embedding: each pair of elements turns by its own angle.
//!
//! The matrix has a column for each pair. By halves, the two parts of `x` are the pairs' first elements
//! and their second. Interleaved, they are a vector and the one after it, which hold as many pairs.

use core::marker::PhantomData;

pub use super::thread_tile::Tiling;
use super::thread_tile::{Computed, Spaced, ThreadTiles};
use crate::arch::{Arch, Gpu};
use crate::grid::rows::chunks::Ahead;
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::Index;
use crate::math::Floating;
use crate::tile::{Distribution, Tile};

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    pub is_interleaved: bool,
    /// Whether the cosines and the sines are f32 beside 16 bits.
    pub has_wide_tables: bool,
    pub tables: [Spaced<I>; 2],
    pub x: [Spaced<I>; 2],
    pub y: [Spaced<I>; 2],
    pub ahead: Ahead,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Computed<As: Floating>, I: Index, C: Tiled<Tiling, Index = I> + Extents> Kernel
    for Instance<T, C>
{
    type Args = Args<I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let tile = args.tiles.own::<C, _>(gpu);
        tile.prefetch(&args.x[0].tensor, args.ahead);
        let (first, second) = (tile.load::<T>(&args.x[0]), tile.load::<T>(&args.x[1]));
        let table = |nth: usize| match size_of::<T>() == 2 && args.has_wide_tables {
            true => tile.load::<T::As>(&args.tables[nth]),
            false => tile.load::<T>(&args.tables[nth]).cast(),
        };
        let (cos, sin, vector) = (table(0), table(1), C::TILING.vector);
        let (mut a, mut b) = (first.cast::<T::As>(), second.cast::<T::As>());
        if args.is_interleaved {
            (a, b) = shuffled(a, b, vector, |nth| nth % vector * 2 + nth / vector);
        }
        (a, b) = (a.mul_add(cos, -(b * sin)), b.mul_add(cos, a * sin));
        if args.is_interleaved {
            (a, b) = shuffled(a, b, vector, |nth| nth / 2 + nth % 2 * vector);
        }
        tile.store(&args.y[0], a.cast::<T>());
        tile.store(&args.y[1], b.cast::<T>());
    }
}

/// Joins each `vector` of `a` to that of `b`, and gives the `nth` element of the two the one at `from`.
#[inline]
fn shuffled<F: Copy, D: Distribution>(
    a: Tile<F, D>,
    b: Tile<F, D>,
    vector: usize,
    from: impl Fn(usize) -> usize,
) -> (Tile<F, D>, Tile<F, D>) {
    let half = |start: usize| {
        a.map_registers(|i, j| {
            let at = from(start + j % vector);
            let column = j - j % vector + at % vector;
            if at < vector { a.register(i, column) } else { b.register(i, column) }
        })
    };
    (half(0), half(vector))
}
