//! The blockwise N-d copy.

use core::array::from_fn;
use core::marker::PhantomData;

use crate::arch::Gpu;
use crate::element::Element;
use crate::layout::Index;
use crate::thread::{self, Registers, Walk, check_order, coordinate, volume};
use crate::view::{Destination, Source};

/// How a block copies a tile: its threads form a grid, and each copies one slice. As in Composable
/// Kernel, that grid is called the `cluster`. It has nothing to do with Hopper's clusters of
/// blocks.
#[derive(Clone, Copy, Debug)]
pub struct Tiling<const R: usize> {
    /// Threads in the block.
    pub threads: usize,
    /// The lengths of the tile.
    pub tile: [usize; R],
    /// The lengths of each thread's slice.
    pub slice: [usize; R],
    /// Threads along each axis.
    pub cluster: [usize; R],
    /// The axes from the slowest to the fastest, as thread numbers rise.
    pub cluster_order: [usize; R],
    /// How a thread reads its slice.
    pub source: Walk<R>,
    /// How a thread writes its slice.
    pub destination: Walk<R>,
}

impl<const R: usize> Tiling<R> {
    /// Row-major throughout, with `vector` elements in each access, and the rest derived.
    pub const fn rows(cluster: [usize; R], slice: [usize; R], vector: usize) -> Self {
        let (mut tile, mut axis) = (slice, 0);
        while axis < R {
            tile[axis] *= cluster[axis];
            axis += 1;
        }
        let walk = Walk::rows(vector);
        let (threads, cluster_order) = (volume(cluster), walk.order);
        Self { threads, tile, slice, cluster, cluster_order, source: walk, destination: walk }
    }

    /// The corner of this thread's slice of the tile at `corner`.
    #[inline]
    pub fn own_slice<I: Index>(&self, gpu: impl Gpu, corner: [I; R]) -> [I; R] {
        let coord = coordinate(gpu.thread() as usize, self.cluster, self.cluster_order);
        from_fn(|axis| corner[axis] + I::count(coord[axis] * self.slice[axis]))
    }

    /// One thread's part.
    pub const fn thread(&self) -> thread::Tiling<R> {
        thread::Tiling { slice: self.slice, source: self.source, destination: self.destination }
    }

    /// Panics, with the reason, if it cannot work.
    pub const fn check(&self) {
        assert!(
            volume(self.cluster) == self.threads,
            "the cluster does not match the block: its lengths must multiply to the thread count"
        );
        let mut axis = 0;
        while axis < R {
            assert!(
                self.slice[axis] * self.cluster[axis] == self.tile[axis],
                "the slices do not cover the tile: it must be slice times cluster on each axis"
            );
            axis += 1;
        }
        check_order(self.cluster_order);
        self.thread().check();
    }
}

impl Tiling<2> {
    /// A thread for each vector along a row of `tile`, and as many rows each as that leaves.
    pub const fn across(threads: usize, tile: [usize; 2], vector: usize) -> Self {
        let across = tile[1] / vector;
        assert!(across <= threads, "a row of the tile has more vectors than the block has threads");
        let down = threads / across;
        Self { threads, tile, ..Self::rows([down, across], [tile[0] / down, vector], vector) }
    }
}

/// A block's [`Tiling`] as a type.
pub trait Copier<const R: usize> {
    /// The tiling.
    const TILING: Tiling<R>;
    /// An array that holds one thread's slice.
    type Registers<T: Element>: Registers<T>;
}

/// Copies the tile at `from` in `source` to `to` in `destination`. Every thread of the block calls
/// it. It has no barrier.
#[inline]
pub fn copy<C, S, D, const R: usize>(
    gpu: impl Gpu,
    (source, from): (&S, [S::Index; R]),
    (destination, to): (&D, [D::Index; R]),
) where
    C: Copier<R>,
    S: Source<R>,
    D: Destination<S::Element, R>,
{
    let tiling = const {
        C::TILING.check();
        C::TILING
    };
    let (from, to) = (tiling.own_slice(gpu, from), tiling.own_slice(gpu, to));
    thread::copy::<Share<C>, _, _, R>(gpu, (source, from), (destination, to));
}

/// One thread's share of `C`.
struct Share<C>(PhantomData<C>);

impl<C: Copier<R>, const R: usize> thread::Copier<R> for Share<C> {
    const TILING: thread::Tiling<R> = C::TILING.thread();
    type Registers<T: Element> = C::Registers<T>;
}
