//! The maximum or the average of each window.

use core::array::from_fn;
use core::marker::PhantomData;

use super::pixel_source::Image;
pub use super::thread_tile::Tiling;
use super::thread_tile::{Computed, Spaced, ThreadTiles};
use crate::arch::{Arch, Gpu};
use crate::element::{Element, cast};
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::{Index, Slide};
use crate::math::{Floating, Number};

/// The taps along x whose loads are in flight together.
const TOGETHER: usize = 3;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    pub is_max: bool,
    /// These are all `[z, y, x]`.
    pub taps: [I; 3],
    pub slides: [Slide<I>; 3],
    /// The first pixel that an average counts, and how many.
    pub counted: [[I; 2]; 3],
    pub image: Image<I>,
    pub y: Spaced<I>,
    /// Where each maximum is in its plane, if that is wanted.
    pub indices: Spaced<I>,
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
        let (source, image, slides) = (tile.source(&args.image.tensor), &args.image, &args.slides);
        let corners =
            image.pixels(&tile).map(|at| from_fn(|i| at[i] * slides[i].stride - slides[i].pad));
        let pixels = |tap: [I; 3]| {
            corners.map(|corner: [I; 3]| from_fn(|i| corner[i] + tap[i] * slides[i].dilation))
        };
        let fill = if args.is_max { T::As::LOWEST } else { T::As::zero() };
        let load = |tap: [I; 3]| {
            let places = pixels(tap).map(|at| image.place(at).only_if(tap[2] < args.taps[2]));
            source.load::<T>(places, cast(fill))
        };

        let mut y = tile.splat(fill);
        each_tap(args.taps, TOGETHER, |[z, row, x]| {
            let loaded: [_; TOGETHER] = from_fn(|nth| load([z, row, x + I::count(nth)]));
            match args.is_max {
                true => (0..TOGETHER).for_each(|nth| y = y.max(loaded[nth].cast::<T::As>())),
                false => (0..TOGETHER).for_each(|nth| y += loaded[nth].cast::<T::As>()),
            }
        });
        if !args.is_max {
            y *= corners.map(|corner| cast::<T::As>(1u8) / args.count::<T::As>(corner));
        }
        tile.store(&args.y, y.cast::<T>());

        if args.indices.tensor.is_given() {
            let mut indices = tile.splat(-I::ONE);
            each_tap(args.taps, 1, |tap| {
                let (values, at) = (load(tap).cast::<T::As>(), pixels(tap));
                // It is the first of equals, and the last NaN.
                indices = indices.map_registers(|i, j| {
                    let (value, index, at @ [z, row, x]) =
                        (values.register(i, j), indices.register(i, j), at.register(0, j));
                    let is_nan = value.partial_cmp(&value).is_none();
                    let wins = image.place(at).inside
                        & (is_nan | (index < I::ZERO) & (value == y.register(i, j)));
                    if wins { (z * image.sizes[1] + row) * image.sizes[2] + x } else { index }
                });
            });
            tile.store(&args.indices, indices.map(I::get));
        }
    }
}

impl<I: Index> Args<I> {
    /// The taps that the average of the window at `corner` counts.
    #[inline]
    fn count<F: Floating>(&self, corner: [I; 3]) -> F {
        let along = |i: usize| {
            let ([first, length], dilation) = (self.counted[i], self.slides[i].dilation);
            let counts =
                |tap: I| I::count((corner[i] + tap * dilation - first).within(length).into());
            cast::<F>(self.taps[i].steps_of(1).fold(I::ZERO, |sum, tap| sum + counts(tap)).get())
        };
        along(0) * along(1) * along(2)
    }
}

/// Visits every row of `taps`, and every `step`th tap of each.
#[inline]
fn each_tap<I: Index>(taps: [I; 3], step: usize, mut visit: impl FnMut([I; 3])) {
    for z in taps[0].steps_of(1) {
        for y in taps[1].steps_of(1) {
            taps[2].steps_of(step).for_each(|x| visit([z, y, x]));
        }
    }
}
