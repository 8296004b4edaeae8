//! The arguments of Hopper's persistent kernels, whose blocks take one work tile after another.

use super::product::Args;
use super::scheduler::WorkTile;
use crate::arch::{Gpu, TensorMap};
use crate::element::Float;
use crate::layout::{Index, MatrixLayout, Strided};
use crate::pipeline::EpilogueStore;
use crate::pipeline::Multicast;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Persistent<T, I, F = Strided<I, 2>, O = Strided<I, 2>> {
    /// The tensor maps of A, B and the output. Those that are not used hold nothing.
    pub maps: [TensorMap; 3],
    /// Which of them are used.
    pub uses_tma: [bool; 3],
    /// The clusters of the launch. Nothing depends on how many of them run at once.
    pub clusters: u32,
    /// A cluster's blocks along M and along N, as powers of two.
    pub cluster_shape: [u32; 2],
    /// Its work tiles are those of whole clusters.
    pub product: Args<T, I, F, O>,
}

impl<T: Float<Sum = f32>, I: Index, F: Copy, O: MatrixLayout<Index = I>> Persistent<T, I, F, O> {
    /// This block's work tiles, for clusters of `cluster` blocks that each take a `tile`.
    #[inline]
    pub fn work_tiles(
        &self,
        gpu: impl Gpu,
        tile: [usize; 2],
        cluster: usize,
    ) -> impl Iterator<Item = WorkTile<I>> {
        let (cluster_shape, coord) = (self.cluster_shape(cluster), self.coord(gpu, cluster));
        let whole = [0, 1].map(|ab| I::count(tile[ab] << cluster_shape[ab]));
        let tiles =
            self.product.scheduler.strided(gpu.block()[0] / cluster as u32, self.clusters, whole);
        tiles.map(move |work| {
            let own = |ab: usize| work.corner[ab] + I::count(coord[ab] as usize * tile[ab]);
            WorkTile { corner: [own(0), own(1)], ..work }
        })
    }

    /// The multicast group of an operand: the blocks of this one's cluster that have the same rows
    /// of it.
    #[inline]
    pub fn multicast(&self, gpu: impl Gpu, cluster: usize, ab: usize) -> Multicast {
        let (cluster_shape, coord) = (self.cluster_shape(cluster), self.coord(gpu, cluster));
        // The masks of the cluster's first row and first column. For rows of 1, 2 or 4 blocks the
        // column is 0b1111, 0b0101 or 0b0001, which are the three nibbles of 0x15f.
        let first_row = (1 << (1 << cluster_shape[1])) - 1;
        let first_column = (0x15f >> (4 * cluster_shape[1])) & ((1 << cluster) - 1);
        let mask = if ab == 0 {
            first_row << (coord[0] << cluster_shape[1])
        } else {
            first_column << coord[1]
        };
        Multicast { log2: cluster_shape[1 - ab], own: coord[1 - ab], mask }
    }

    /// The row, K and the batch coordinates of a K tile in an operand's map.
    #[inline]
    pub fn corner(&self, work: &WorkTile<I>, ab: usize, k: I) -> [i32; 5] {
        // A map has a broadcast axis as one of length 1.
        let strides = self.product.operands[ab].source.descriptor().strides;
        let batch = |axis| if strides[axis] == 0 { 0 } else { work.batch[axis] };
        [work.corner[ab].get(), k.get(), batch(2), batch(1), batch(0)].map(|at| at as i32)
    }

    /// This warp's epilogue store. The warps' memory starts at `address`.
    #[inline]
    pub fn epilogue_store(&self, gpu: impl Gpu, address: usize) -> EpilogueStore<'_, T, O> {
        EpilogueStore::new(
            gpu,
            &self.product.epilogue,
            self.uses_tma[2].then_some(&self.maps[2]),
            address,
        )
    }

    #[inline]
    fn cluster_shape(&self, cluster: usize) -> [u32; 2] {
        if cluster == 1 { [0; 2] } else { self.cluster_shape }
    }

    /// This block's coordinate in its cluster, along M and N.
    #[inline]
    fn coord(&self, gpu: impl Gpu, cluster: usize) -> [u32; 2] {
        let (number, across) = (gpu.block()[0] % cluster as u32, self.cluster_shape(cluster)[1]);
        [number >> across, number & ((1 << across) - 1)]
    }
}
