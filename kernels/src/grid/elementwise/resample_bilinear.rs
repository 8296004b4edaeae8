//! Bilinear resizing. A thread goes down a strip of the output, in several planes. It keeps the last two
//! rows of the image, interpolated along x, so that growing an image loads each of them once.

use core::marker::PhantomData;

use super::pixel_source::{Image, Ratio};
pub use super::thread_tile::Tiling;
use super::thread_tile::{Computed, ThreadTiles};
use crate::arch::{Arch, Gpu};
use crate::element::{Element, cast};
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::{Index, Place};
use crate::math::Floating;
use crate::tile::Tensor;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    /// Along y and x.
    pub ratios: [Ratio<I>; 2],
    /// The reciprocals of their denominators.
    pub reciprocals: [f64; 2],
    pub image: Image<I>,
    /// The output's rows in a strip, and in a plane.
    pub heights: [I; 2],
    /// From each of them to the next.
    pub pitch: I,
    pub y: Tensor<I>,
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
        const { assert!(C::TILING.slice_columns == C::TILING.vector, "a strip is one vector wide") };
        let (tile, image) = (args.tiles.own::<C, _>(gpu), &args.image);
        let (source, output, pixels) =
            (tile.source(&image.tensor), tile.source(&args.y), image.pixels(&tile));
        // The first of the two neighbours along an axis, and the weight of each.
        let neighbours = |axis: usize, at: I| {
            let (first, rest) = args.ratios[axis].of(at);
            let weight = |part: I| cast::<T::As>(part.get()) * cast(args.reciprocals[axis]);
            (first, [weight(args.ratios[axis].over.get() - rest), weight(rest)])
        };
        let offset = |axis: usize, at: I| at.min(image.sizes[axis] - I::ONE) * image.strides[axis];
        let across = pixels.map(|[_, _, x]| neighbours(1, x));
        let interpolated = |row: I| {
            let side = |nth: usize| {
                let at = |(x, _)| Place {
                    offset: offset(1, row) + offset(2, x + I::count(nth)),
                    inside: true,
                };
                (
                    source.load(across.map(at), T::zero()).cast::<T::As>(),
                    across.map(|(_, weights)| weights[nth]),
                )
            };
            let (left, right) = (side(0), side(1));
            left.0.mul_add(left.1, right.0 * right.1)
        };

        // `rows` are the two of the image before `next`.
        let (mut rows, mut next, top) =
            ([tile.splat(T::As::zero()); 2], I::ZERO, pixels.register(0, 0)[1]);
        for down in args.heights[0].min(args.heights[1] - top).steps_of(1) {
            let (first, weights) = neighbours(0, top + down);
            next = next.max(first);
            while next - first < I::count(2) {
                (rows, next) = ([rows[1], interpolated(next)], next + I::ONE);
            }
            let moved = tile.per_column(|_| Place { offset: down * args.pitch, inside: true });
            output.store(moved, rows[0].mul_add(weights[0], rows[1] * weights[1]).cast::<T>());
        }
    }
}
