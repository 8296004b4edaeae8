//! Layer, RMS and group norm of each row.
//!
//! Each thread keeps a count, a mean, and the sum of the squares around that mean, and joins those of
//! each new tile to them by Chan's formula. So a large mean cancels nothing. For an RMS norm every
//! mean is taken to be 0.

use core::marker::PhantomData;
use core::mem;

use super::chunks::Chunks;
pub use super::chunks::Tiling;
use crate::arch::{Arch, Gpu};
use crate::element::{Element, Float, Real};
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::Index;
use crate::math::{Floating, Number, fast};
use crate::tile::{Distribution, Tensor, Tile};

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub chunks: Chunks<I>,
    pub is_centred: bool,
    /// Whether there is a weight, and it and the bias are the same along each row.
    pub is_affine_by_row: bool,
    pub epsilon: f64,
    /// The elements that share a mean, in the last launch.
    pub count: f64,
    pub x: Tensor<I>,
    pub y: Tensor<I>,
    pub weight: Tensor<I>,
    pub bias: Tensor<I>,
    pub residual: Tensor<I>,
    pub sum: Tensor<I>,
}

/// Those of some elements of each row.
#[derive(Clone, Copy)]
struct Moments<F: Copy, D: Distribution> {
    count: Tile<F, D>,
    mean: Tile<F, D>,
    squares: Tile<F, D>,
}

/// `1 / count`, but finite for a count of 0.
#[inline]
fn inverse<F: Floating, D: Distribution>(count: Tile<F, D>) -> Tile<F, D> {
    count.max(F::of(1)).map(fast::recip)
}

impl<F: Floating, D: Distribution> Moments<F, D> {
    #[inline]
    fn join(self, other: Self) -> Self {
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let step = gap * (other.count * inverse(count));
        let squares = (step * self.count).mul_add(gap, self.squares + other.squares);
        Self { count, mean: self.mean + step, squares }
    }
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
        let (distribution, zero) = (chunk.distribution, T::Sum::zero());
        let load = |at, is_again| {
            let x = || {
                if is_again { chunk.load_again(at, T::zero()) } else { chunk.load(at, T::zero()) }
            };
            match args.residual.is_given() {
                true => (chunk.rows(&args.residual).load(at, T::zero()))
                    .zip(x(), |more: T, x: T| x.widen(gpu) + more.widen(gpu)),
                false => x().cast::<T::Sum>(),
            }
        };
        let zeros = chunk.per_row(zero);
        let (mut own, mut x) = (
            Moments { count: zeros, mean: zeros, squares: zeros },
            Tile::splat(distribution, zero),
        );
        for at in chunk.tiles() {
            x = load(at, false);
            let is_inside = chunk.x.contains(at);
            let count = is_inside.map(u32::from).fold_own_rows(Number::sum).cast();
            let mean =
                if args.is_centred { x.fold_own_rows(Number::sum) * inverse(count) } else { zeros };
            let gaps = x - Tile::splat(distribution, mean).select(is_inside, zero);
            own = own.join(Moments { count, mean, squares: gaps.own_row_squares() });
        }
        for earlier in chunk.earlier() {
            let [count, mean, squares] = [0, 1, 2].map(|nth| chunk.load_partial(nth, earlier));
            own = own.join(Moments { count, mean, squares });
        }

        let is_last = !args.chunks.later.is_given();
        let count = if is_last {
            chunk.per_row(T::Sum::of(args.count))
        } else {
            chunk.combine(own.count, Number::sum)
        };
        let share = inverse(count);
        let mean = if args.is_centred {
            chunk.combine(own.mean * own.count, Number::sum) / count
        } else {
            zeros
        };
        let gap = own.mean - mean;
        let squares = chunk.combine((gap * own.count).mul_add(gap, own.squares), Number::sum);
        if !is_last {
            chunk.store_partial(0, count);
            chunk.store_partial(1, mean);
            return chunk.store_partial(2, squares);
        }

        let mut scale = squares.mul_add(share, T::Sum::of(args.epsilon)).map(fast::rsqrt);
        let (mut shift, mut is_held) = (zeros, chunk.holds_a_tile());
        if args.is_affine_by_row {
            let of = |tensor: &Tensor<_>| chunk.column(tensor).load_broadcast::<T>(Index::ZERO);
            scale *= of(&args.weight).cast::<T::Sum>();
            shift = of(&args.bias).cast();
        }
        let output = chunk.rows(&args.y);
        for at in chunk.tiles_again() {
            x = if mem::take(&mut is_held) { x } else { load(at, true) };
            if args.sum.is_given() {
                chunk.rows(&args.sum).store(at, x.cast::<T>());
            }
            let mut y = (x - mean).mul_add(scale, shift);
            if args.weight.is_given() && !args.is_affine_by_row {
                y *= chunk.rows(&args.weight).load_broadcast::<T>(at).cast::<T::Sum>();
            }
            if args.bias.is_given() && !args.is_affine_by_row {
                y += chunk.rows(&args.bias).load_broadcast::<T>(at).cast::<T::Sum>();
            }
            output.store(at, y.cast::<T>());
        }
    }
}
