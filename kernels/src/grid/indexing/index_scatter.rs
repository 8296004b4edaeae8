//! Scatter, scatter-add and index-add, with no atomics.
//!
//! The indices come sorted. The thread at the first of some equal ones goes through all of their
//! updates in order, so the result is the same on every run and is rounded once.

use core::marker::PhantomData;

use super::index_list::{IndexList, column_values};
use crate::arch::{Arch, Gpu};
pub use crate::grid::elementwise::thread_tile::Tiling;
use crate::grid::elementwise::thread_tile::{Computed, ThreadTiles};
use crate::instance::{Extents, Kernel, Template, Tiled};
use crate::layout::{Axes, Descriptor, Index, Place};
use crate::tile::Tensor;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
#[doc(hidden)]
pub struct Args<I> {
    pub tiles: ThreadTiles<I>,
    pub adds: bool,
    pub indices: IndexList<I>,
    /// Where each index was before the sort, as u32. It is left out if the axis has one element.
    pub order: Tensor<I>,
    /// Each column's coordinate along the axis, and the length of that.
    pub along: Axes<I>,
    pub length: I,
    /// Along the axis, those of the indices and their order, and of the updates.
    pub strides: [I; 2],
    /// These two are at coordinate 0.
    pub updates: Tensor<I>,
    pub y: Tensor<I>,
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
        const { assert!(C::TILING.slice_columns == 1, "a thread's tile has one column") };
        if !(tile.has(0, 0) && tile.has(1, 0)) {
            return;
        }
        let (own, indices) =
            (args.along.place([tile.position(1, 0)]).offset, args.indices.load(&tile, I::ZERO));
        let is_same = |past: I| {
            (own + past).within(args.length)
                && args.indices.load(&tile, past * args.strides[0]).register(0, 0)
                    == indices.register(0, 0)
        };
        if is_same(-I::ONE) {
            return;
        }
        let (places, output) = (args.indices.places(&tile, indices), tile.source(&args.y));
        let mut y =
            output.load(places.map(|place| place.only_if(args.adds)), T::zero()).cast::<T::As>();
        let mut past = I::ZERO;
        loop {
            let order = match args.order.is_given() {
                true => column_values::<u32, _, _>(&tile, &args.order, past * args.strides[0]),
                false => tile.per_column(|_| 0),
            };
            let moved = order.map(|at| Place { offset: I::of(at) * args.strides[1], inside: true });
            let update = tile.source(&args.updates).load(moved, T::zero()).cast::<T::As>();
            (y, past) = (if args.adds { y + update } else { update }, past + I::ONE);
            if !is_same(past) {
                return output.store(places, y.cast::<T>());
            }
        }
    }
}
