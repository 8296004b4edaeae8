//! Random numbers from Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
//!
//! Each value of the counter gives four words: four elements in row-major order, or two of f64. So an
//! element depends only on the seed and on its position.

use core::marker::PhantomData;

pub use super::thread_tile::Tiling;
use super::thread_tile::{Computed, Spaced, ThreadTiles};
use crate::arch::{Arch, Gpu, Words};
use crate::element::{Element, cast};
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::Index;
use crate::math::{self, Floating};

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    pub draw: Draw,
    pub y: Spaced<I>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Computed<As: Drawn>, I: Index, C: Tiled<Tiling, Index = I> + Extents> Kernel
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
        let (draw, each) = (&args.draw, 16 / size_of::<T::As>());
        const {
            assert!(
                C::TILING.vector.is_multiple_of(16 / size_of::<T::As>()),
                "a vector is not whole counters"
            )
        };
        let numbers = tile.per_column(|j| match j % each {
            0 => T::As::four(
                draw,
                philox(
                    draw.seed,
                    draw.counter.wrapping_add(tile.position(1, j).get() as u64 / each as u64),
                ),
            ),
            _ => [T::As::zero(); 4],
        });
        let y = tile
            .splat(())
            .map_registers(|_, j| numbers.register(0, j - j % each)[j % each])
            .cast::<T>();
        // Rounding may reach the end of a uniform range, which is not part of it.
        let [low, high] = draw.scalars.map(|bits| cast::<T>(T::As::from_bits(bits)));
        let is_end = |y: T| draw.is_uniform && y.to_bits() == high.to_bits();
        tile.store(&args.y, y.map(|y| if is_end(y) { low } else { y }));
    }
}

/// Which numbers to draw.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Draw {
    pub seed: u64,
    /// That of the first element.
    pub counter: u64,
    /// The bits of the range's ends, or of the mean and the standard deviation, in the arithmetic's type.
    pub scalars: [u64; 2],
    pub is_uniform: bool,
}

#[inline]
fn philox(seed: u64, counter: u64) -> Words {
    let mut words = [counter as u32, (counter >> 32) as u32, 0, 0];
    for round in 0..10u32 {
        let key = |half: u64, step: u32| (half as u32).wrapping_add(round.wrapping_mul(step));
        let (a, b) = (u64::from(words[0]) * 0xd251_1f53, u64::from(words[2]) * 0xcd9e_8d57);
        words = [
            (b >> 32) as u32 ^ words[1] ^ key(seed, 0x9e37_79b9),
            b as u32,
            (a >> 32) as u32 ^ words[3] ^ key(seed >> 32, 0xbb67_ae85),
            a as u32,
        ];
    }
    words
}

/// Two numbers, from two fractions in `[0, 1)`. Normal ones are by Box and Muller's method.
#[inline]
fn pair<F: Floating>(draw: &Draw, [u, v]: [F; 2]) -> [F; 2] {
    let [a, b] = draw.scalars.map(F::from_bits);
    if draw.is_uniform {
        return [math::fma(u, b - a, a), math::fma(v, b - a, a)];
    }
    let (radius, angle) =
        (b * math::sqrt(F::of(-2) * math::log(F::of(1) - u)), F::of(core::f64::consts::TAU) * v);
    [math::fma(radius, math::cos(angle), a), math::fma(radius, math::sin(angle), a)]
}

/// A type that numbers are drawn in.
#[doc(hidden)]
pub trait Drawn: Element {
    /// The elements that one value of the counter gives.
    fn four(draw: &Draw, words: Words) -> [Self; 4];
}

impl Drawn for u32 {
    #[inline]
    fn four(_: &Draw, words: Words) -> [Self; 4] {
        words
    }
}

impl Drawn for f32 {
    #[inline]
    fn four(draw: &Draw, words: Words) -> [Self; 4] {
        let fraction = |nth: usize| (words[nth] >> 8) as f32 / (1 << 24) as f32;
        let ([a, b], [c, d]) =
            (pair(draw, [fraction(0), fraction(1)]), pair(draw, [fraction(2), fraction(3)]));
        [a, b, c, d]
    }
}

impl Drawn for f64 {
    #[inline]
    fn four(draw: &Draw, words: Words) -> [Self; 4] {
        let bits =
            |nth: usize| u64::from(words[2 * nth + 1]) << 21 | u64::from(words[2 * nth]) >> 11;
        let fraction = |nth| bits(nth) as i64 as f64 / (1u64 << 53) as f64;
        let [a, b] = pair(draw, [fraction(0), fraction(1)]);
        [a, b, 0.0, 0.0]
    }
}
