//! Softmax and log-softmax of each row.
//!
//! Each thread keeps a running maximum, and a sum of exponentials that is rescaled when that grows.

use core::marker::PhantomData;

use super::chunks::Chunks;
pub use super::chunks::Tiling;
use crate::arch::{Arch, Gpu};
use crate::element::{Element, Float, cast};
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::math::{self, Floating, Number, fast};
use crate::tile::{Tensor, Tile};

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub chunks: Chunks<I>,
    pub is_log: bool,
    pub x: Tensor<I>,
    pub y: Tensor<I>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Float<Sum: Floating>, C: Tiled<Tiling> + Extents> Kernel for Instance<T, C> {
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
        let fill = cast::<T>(T::Sum::LOWEST);
        // The maximum starts at the lowest finite number, so that no infinity is taken from another.
        let mut max = chunk.per_row(T::Sum::from_bits(T::Sum::LOWEST.to_bits() - 1));
        let mut sum = chunk.per_row(T::Sum::zero());
        let mut terms = Tile::splat(chunk.distribution, T::Sum::zero());
        for at in chunk.tiles() {
            let x = chunk.load(at, fill).cast::<T::Sum>();
            let new = max.max(x.fold_own_rows(math::max));
            terms = (x - new).map(fast::exp);
            sum = sum.mul_add((max - new).map(fast::exp), terms.fold_own_rows(Number::sum));
            max = new;
        }
        for earlier in chunk.earlier() {
            let [its_max, its_sum] = [0, 1].map(|nth| chunk.load_partial::<T::Sum>(nth, earlier));
            let new = max.max(its_max);
            let more = its_sum * (its_max - new).map(fast::exp);
            (max, sum) = (new, sum.mul_add((max - new).map(fast::exp), more));
        }
        let row_max = chunk.combine(max, math::max);
        let correction = (max - row_max).map(fast::exp);
        let row_sum = chunk.combine(sum * correction, Number::sum);
        if args.chunks.later.is_given() {
            chunk.store_partial(0, row_max);
            return chunk.store_partial(1, row_sum);
        }

        let scale = if args.is_log { row_sum.log() } else { row_sum.map(fast::recip) };
        // A logarithm loads even the last tile again: keeping its exponents too would take registers.
        let (mut tiles, output) = (chunk.tiles_again(), chunk.rows(&args.y));
        if chunk.holds_a_tile()
            && !args.is_log
            && let Some(at) = tiles.next()
        {
            output.store(at, (terms * (correction * scale)).cast::<T>());
        }
        for at in tiles {
            let x = chunk.load_again(at, fill).cast::<T::Sum>() - row_max;
            let y = if args.is_log { x - scale } else { x.map(fast::exp) * scale };
            output.store(at, y.cast::<T>());
        }
    }
}
