//! The arguments of Hopper's kernels, whose blocks stay and take one part after another.

use super::product::{Args, Part};
use crate::arch::{Gpu, TensorMap};
use crate::block::Sharers;
use crate::element::Float;
use crate::layout::{Index, Matrix, Strided};
use crate::wave::Outlet;

/// The arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Persistent<T, I, F = Strided<I, 2>, O = Strided<I, 2>> {
    /// The two factors and the output. Those that are not used hold nothing.
    pub maps: [TensorMap; 3],
    /// Which of them are used.
    pub is_mapped: [bool; 3],
    /// The clusters of the launch. Nothing depends on how many of them run at once.
    pub clusters: u32,
    /// A cluster's blocks along each factor, as powers of two.
    pub stance: [u32; 2],
    /// Its parts are those of whole clusters.
    pub product: Args<T, I, F, O>,
}

impl<T: Float<Sum = f32>, I: Index, F: Copy, O: Matrix<Index = I>> Persistent<T, I, F, O> {
    /// This block's parts, for clusters of `cluster` blocks that each take a `tile`.
    #[inline]
    pub fn parts(
        &self,
        gpu: impl Gpu,
        tile: [usize; 2],
        cluster: usize,
    ) -> impl Iterator<Item = Part<I>> {
        let (stance, seat) = (self.stance(cluster), self.seat(gpu, cluster));
        let whole = [0, 1].map(|side| I::count(tile[side] << stance[side]));
        let parts = self.product.parts.share(gpu.block()[0] / cluster as u32, self.clusters, whole);
        parts.map(move |part| {
            let own = |side: usize| part.corner[side] + I::count(seat[side] as usize * tile[side]);
            Part { corner: [own(0), own(1)], ..part }
        })
    }

    /// The blocks of this one's cluster that have the same rows of a factor.
    #[inline]
    pub fn sharers(&self, gpu: impl Gpu, cluster: usize, side: usize) -> Sharers {
        let (stance, seat) = (self.stance(cluster), self.seat(gpu, cluster));
        // The masks of the first row and the first column, for rows of 1, 2 or 4 blocks.
        let first_row = (1 << (1 << stance[1])) - 1;
        let first_column = (0x15f >> (4 * stance[1])) & ((1 << cluster) - 1);
        let mask =
            if side == 0 { first_row << (seat[0] << stance[1]) } else { first_column << seat[1] };
        Sharers { log2: stance[1 - side], own: seat[1 - side], mask }
    }

    /// The row, the depth and the batch coordinates of a slab in a factor's map.
    #[inline]
    pub fn corner(&self, part: &Part<I>, side: usize, depth: I) -> [i32; 5] {
        // A map has a broadcast axis as one of length 1.
        let strides = self.product.factors[side].source.descriptor().strides;
        let batch = |axis| if strides[axis] == 0 { 0 } else { part.batch[axis] };
        [part.corner[side].get(), depth.get(), batch(2), batch(1), batch(0)].map(|at| at as i32)
    }

    /// This warp's outlet. The warps' memory starts at `address`.
    #[inline]
    pub fn outlet(&self, gpu: impl Gpu, address: usize) -> Outlet<'_, T, O> {
        Outlet::new(
            gpu,
            &self.product.epilogue,
            self.is_mapped[2].then_some(&self.maps[2]),
            address,
        )
    }

    #[inline]
    fn stance(&self, cluster: usize) -> [u32; 2] {
        if cluster == 1 { [0; 2] } else { self.stance }
    }

    /// This block's place in its cluster, along each factor.
    #[inline]
    fn seat(&self, gpu: impl Gpu, cluster: usize) -> [u32; 2] {
        let (number, across) = (gpu.block()[0] % cluster as u32, self.stance(cluster)[1]);
        [number >> across, number & ((1 << across) - 1)]
    }
}
