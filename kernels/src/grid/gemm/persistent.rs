//! Hopper's persistent kernels, whose blocks take one work tile after another: their arguments, and
//! the producer and the consumer that they share.

use core::marker::PhantomData;

use super::product::{Args, oriented};
use super::scheduler::WorkTile;
use crate::arch::{Gpu, TensorMap, WARPGROUP};
use crate::element::Float;
use crate::epilogue::Epilogue;
use crate::layout::{I32, Index, KTile, MatrixLayout, Strided};
use crate::mma::MmaInput;
use crate::pipeline::swizzle_atom::ATOM_SIZE;
use crate::pipeline::warpgroup::{multiply, multiply_split, terms};
use crate::pipeline::{EpilogueStore, Multicast, Pipeline, SUBTILE_ROWS, StoreMap, Unfolding};
use crate::thread::Registers;

/// How a launch stands to those around it. The phases of a strided convolution share their inputs and
/// write different pixels, so they run side by side.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u32)]
pub enum Overlap {
    /// It waits for the launch before.
    #[default]
    None,
    /// The same, and only then does it let the next one start.
    First,
    /// It follows a `First` or a `Later`, and does not wait for that until it ends.
    Later,
}

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Persistent<T, I, F = Strided<I, 2>, O = Strided<I, 2>> {
    /// The tensor maps of A, B, the output and the gated form's second B. Those that are not used hold
    /// nothing.
    pub maps: [TensorMap; 4],
    /// Which of them are used.
    pub uses_tma: [bool; 4],
    /// The clusters of the launch. Nothing depends on how many of them run at once.
    pub clusters: u32,
    /// A cluster's blocks along M and along N, as powers of two.
    pub cluster_shape: [u32; 2],
    /// The rows of a block's tile for a kernel that takes any, and otherwise 0.
    pub rows: u32,
    /// Whether it runs beside other launches.
    pub overlap: Overlap,
    /// For an implicit GEMM.
    pub unfolding: Unfolding,
    /// Its work tiles are those of whole clusters.
    pub product: Args<T, I, F, O>,
}

impl<T: Float, I: Index, F: Copy, O: MatrixLayout<Index = I>> Persistent<T, I, F, O> {
    /// A producer warpgroup that loads by TMA, with a warp for A and one for each B. Whole warps run
    /// the loop, which keeps it short and in uniform registers.
    #[inline]
    pub fn produce(&self, gpu: impl Gpu, pipeline: Pipeline, tile: [usize; 2]) {
        let (warp, unfolding) = (gpu.shuffle(gpu.thread() / 32 % 4, 0) as usize, &self.unfolding);
        if warp >= pipeline.layout.producers {
            // What follows this launch waits only for it, so it must not end before earlier ones.
            if self.overlap == Overlap::Later && gpu.block()[0] == 0 {
                gpu.await_earlier_launches();
            }
            return;
        }
        // An image has a loop for each order, so that what K does not change is found before the loop.
        let k_major = self.product.operands[warp.min(1)].k_major;
        match unfolding.spatial_axes > 0 && unfolding.operand as usize == warp {
            false => self.load(gpu, (pipeline, warp), tile, k_major, None),
            true if k_major => self.load(gpu, (pipeline, warp), tile, true, Some(unfolding)),
            true => self.load(gpu, (pipeline, warp), tile, false, Some(unfolding)),
        }
    }

    #[inline(always)]
    fn load(
        &self,
        gpu: impl Gpu,
        (mut pipeline, warp): (Pipeline, usize),
        tile: [usize; 2],
        k_major: bool,
        unfolding: Option<&Unfolding>,
    ) {
        let (ab, cluster) = (warp.min(1), pipeline.layout.cluster);
        let (rows, smem_row) =
            if ab == 0 { (tile[0], 0) } else { (tile[1], tile[0] + warp / 2 * tile[1]) };
        let k_tile = KTile { rows, bytes: size_of::<T>(), k_major };
        let (map, multicast) = (&self.maps[warp + warp / 2], self.multicast(gpu, cluster, ab));
        self.await_inputs(gpu);
        self.work_tiles(gpu, tile, cluster).for_each(|work| {
            let [row, _, inner, middle, outer] = self.corner(&work, ab);
            let row = if ab == 0 { row - self.overhang(&work) as i32 } else { row };
            let (mut tap, mut member) = (I32::ZERO..I32::ZERO, I32::ZERO);
            for k in work.k_tiles(k_tile.k()).map(|k| I32::of(k.get())) {
                if unfolding.is_none() && k >= tap.end {
                    (tap, member) = self.unfolding.tap_at(k);
                }
                let corner = [row, (k - tap.start).0, inner + member.0, middle, outer];
                let (stage, offset) = (pipeline.acquire(gpu), smem_row * KTile::ROW_BYTES);
                gpu.wave_barrier();
                stage.expect_bytes(gpu, k_tile.size());
                stage.load(gpu, (k_tile, offset), (map, unfolding), corner, multicast);
            }
        });
        pipeline.close(gpu);
    }

    /// For a kernel that takes any rows: the whole subtiles of a work tile that are past the output's
    /// end. A is loaded from that many rows earlier, because TMA is slow at rows that are out of bounds.
    #[inline]
    pub fn overhang(&self, work: &WorkTile<I>) -> u32 {
        let [rows, _] = self.product.epilogue.views[0].descriptor().member.lengths();
        let inside = (rows - work.corner[0]).max(I::ONE).min(I::of(self.rows.into())).get() as u32;
        (self.rows - inside) / SUBTILE_ROWS as u32 * SUBTILE_ROWS as u32
    }

    /// A consumer warpgroup that multiplies 64 rows of A as `M`, into registers `R`. If that is narrower than the
    /// elements, the stages hold their terms.
    #[inline]
    pub fn consume<M: MmaInput, R: Registers<f32>>(
        &self,
        gpu: impl Gpu,
        (mut pipeline, warpgroup): (Pipeline, u32),
        tile: [usize; 2],
        epilogue: PhantomData<impl Epilogue>,
    ) where
        T: Float<Sum = f32>,
    {
        let (product, layout) = (&self.product, pipeline.layout);
        let mut store = EpilogueStore::new(
            gpu,
            product.epilogue.with(epilogue),
            self.output(),
            layout.epilogue,
        );
        self.await_inputs(gpu);
        self.work_tiles(gpu, tile, layout.cluster).for_each(|work| {
            let acc = &mut R::zeros();
            let (pipeline, k_range, rows) =
                (&mut pipeline, &work.k_range, (64 * warpgroup, tile[0]));
            let row = work.corner[0] + I::of((gpu.thread() / 32 * SUBTILE_ROWS as u32).into());
            store.prefetch_addend(gpu, work.batch, [row, work.corner[1]], tile[1]);
            if const { terms::<T, M>() > 1 } {
                oriented!(product, multiply_split<R, _>(gpu, pipeline, k_range, rows, acc));
            } else if k_range.is_empty() {
                // Only the epilogue is left.
            } else if const { size_of::<T>() == 2 && (size_of::<R>() / 2).is_multiple_of(ATOM_SIZE) } {
                oriented!(product, multiply<M, R, _> (gpu, pipeline, k_range, rows, acc));
            } else if const { size_of::<T>() == 2 } && !product.operands[0].k_major {
                multiply::<M, R, _, false, true>(gpu, pipeline, k_range, rows, acc);
            } else {
                multiply::<M, R, _, true, true>(gpu, pipeline, k_range, rows, acc);
            }
            store.write(gpu, work.batch, [row, work.corner[1]], acc.as_mut());
        });
        store.close(gpu);
    }

    /// A kernel that loads by TMA calls this first. It starts fetching the maps, which the first loads
    /// and stores would otherwise wait for.
    #[inline]
    pub fn start(&self, gpu: impl Gpu) {
        if gpu.thread() == WARPGROUP as u32 {
            for nth in 0..self.maps.len() {
                if self.uses_tma[nth] {
                    gpu.prefetch_tensor_map(&self.maps[nth]);
                }
            }
        }
        if self.overlap == Overlap::First {
            gpu.await_earlier_launches();
        }
    }

    /// Waits until it may touch global memory.
    #[inline]
    pub fn await_inputs(&self, gpu: impl Gpu) {
        if self.overlap != Overlap::Later {
            gpu.await_earlier_launches();
        }
    }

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
    fn multicast(&self, gpu: impl Gpu, cluster: usize, ab: usize) -> Multicast {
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
        let other = |pair: [u32; 2]| if ab == 0 { pair[1] } else { pair[0] };
        Multicast { log2: other(cluster_shape), own: other(coord), mask }
    }

    /// The row, K and the batch coordinates of a work tile in an operand's map.
    #[inline]
    pub fn corner(&self, work: &WorkTile<I>, ab: usize) -> [i32; 5] {
        // A map has a broadcast axis as one of length 1.
        let strides = self.product.operands[ab].source.descriptor().strides;
        let batch = |axis| if strides[axis] == 0 { 0 } else { work.batch[axis] };
        let row = if ab == 0 { work.corner[0] } else { work.corner[1] };
        [row.get(), work.k_range.start.get(), batch(2), batch(1), batch(0)].map(|at| at as i32)
    }

    /// The output's map, if TMA can store it.
    #[inline]
    pub fn output(&self) -> Option<StoreMap<'_>> {
        self.uses_tma[2].then_some(StoreMap { map: &self.maps[2], unfolding: &self.unfolding })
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
