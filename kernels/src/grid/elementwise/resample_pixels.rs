//! Padding and nearest resizing: each pixel of the output is a copy of one of the image.

use core::array::from_fn;
use core::marker::PhantomData;

use super::pixel_source::{Image, Ratio};
pub use super::thread_tile::Tiling;
use super::thread_tile::{Spaced, ThreadTiles};
use crate::arch::{Arch, Gpu};
use crate::element::Element;
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::Index;
use crate::math;
use crate::tile::{Distribution, Tile};

/// With [`Rule::Scale`], every size is under this. From there on, the unit of an f32 is 1.
#[doc(hidden)]
pub const MOST_SCALED: u32 = 1 << 23;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    pub rule: Rule,
    /// These are all `[z, y, x]`.
    pub pads: [I; 3],
    pub scales: [f32; 3],
    pub ratios: [Ratio<I>; 3],
    pub image: Image<I>,
    pub y: Spaced<I>,
}

/// The kernel for elements `T`, with tiling `C`.
pub struct Instance<T = (), C = ()>(PhantomData<(T, C)>);

impl<T: Element, I: Index, C: Tiled<Tiling, Index = I> + Extents> Kernel for Instance<T, C> {
    type Args = Args<I>;
    const TEMPLATE: Template = Template::of::<Instance>();
    const THREADS: usize = C::TILING.threads;
    const RESIDENT: Option<usize> = Some(C::TILING.resident);
    const RESIDENT_ARCHS: &'static [Arch] = &[Arch::Sm90a];
    const STARTS_EARLY: bool = true;

    fn run(gpu: impl Gpu, args: &Self::Args) {
        let tile = args.tiles.own::<C, _>(gpu);
        let (image, own) = (&args.image, args.image.pixels(&tile));
        let pixels = match args.rule {
            Rule::Zero => args.along(own, |_, at, _| at),
            Rule::Reflect => args.along(own, |_, at, last| at.max(-at).min(last + last - at)),
            Rule::Replicate => args.along(own, |_, at, last| at.min(last).max(I::ZERO)),
            Rule::Circular => args.along(own, |_, at, last| {
                at + (I::count((at < I::ZERO).into()) - I::count((at > last).into()))
                    * (last + I::ONE)
            }),
            Rule::Scale => args.along(own, |i, at, last| {
                // A cast would saturate, which takes several instructions.
                let whole =
                    math::floor(at.get() as i32 as f32 * args.scales[i]) + MOST_SCALED as f32;
                I::of((whole.to_bits() % MOST_SCALED).into()).min(last)
            }),
            Rule::Ratio => args.along(own, |i, at, _| args.ratios[i].of(at).0),
        };
        tile.store(
            &args.y,
            tile.source(&image.tensor).load(pixels.map(|at| image.place(at)), T::zero()),
        );
    }
}

impl<I: Index> Args<I> {
    /// Gives `pixel` each axis, a coordinate along it less the pad, and the image's last.
    #[inline]
    fn along<D: Distribution>(
        &self,
        own: Tile<[I; 3], D>,
        pixel: impl Fn(usize, I, I) -> I,
    ) -> Tile<[I; 3], D> {
        own.map(|at| from_fn(|i| pixel(i, at[i] - self.pads[i], self.image.sizes[i] - I::ONE)))
    }
}

/// Which pixel of the image one of the output is, once the pads are taken off.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u32)]
#[doc(hidden)]
pub enum Rule {
    /// The same one, or none.
    Zero,
    /// Outside the image, its mirror image.
    Reflect,
    /// The nearest in the image.
    Replicate,
    /// The one at the other end.
    Circular,
    /// By the scales, in f32.
    Scale,
    /// By the ratios, exactly.
    Ratio,
}
