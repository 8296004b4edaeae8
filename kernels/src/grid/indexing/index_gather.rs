//! Select and gather: each column of the output comes from where its index says.

use core::marker::PhantomData;

use super::index_list::IndexList;
use crate::arch::{Arch, Gpu};
use crate::element::Element;
use crate::grid::elementwise::thread_tile::ThreadTiles;
pub use crate::grid::elementwise::thread_tile::Tiling;
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::Index;
use crate::tile::Tensor;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    pub indices: IndexList<I>,
    /// At index 0.
    pub x: Tensor<I>,
    pub y: Tensor<I>,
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
        let places = args.indices.places(&tile, args.indices.load(&tile, I::ZERO));
        tile.store_vectors(&args.y, tile.source(&args.x).load(places, T::zero()));
    }
}
