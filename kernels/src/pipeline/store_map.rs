//! The TMA stores of an epilogue.

use super::Unfolding;
use crate::arch::{Gpu, TensorMap};
use crate::layout::{Batch, I32, Index};

/// An output that TMA can store.
#[derive(Clone, Copy)]
pub struct StoreMap<'a> {
    /// Its box is a subtile's rows.
    pub map: &'a TensorMap,
    /// Whether the map is in im2col mode, and then which pixel each row is.
    pub unfolding: &'a Unfolding,
}

impl StoreMap<'_> {
    /// For a warp: starts the store of the subtile at `address`. The caller awaits it before that is
    /// written again.
    #[inline]
    pub(crate) fn store<I: Index>(self, gpu: impl Gpu, batch: Batch, corner: [I; 2], address: u32) {
        if !gpu.thread().is_multiple_of(32) {
            return;
        }
        let [row, column] = corner.map(|at| I32::of(at.get()));
        if self.unfolding.scatters == 1 {
            let [image, z, y, x] = self.unfolding.windows.split(row);
            let corner = [column, x, y, z, image].map(|at| at.0);
            // SAFETY: the launch vouches for the map, and the caller for the wait.
            unsafe { gpu.tma_store_im2col(self.map, corner, address) }
        } else {
            // In a split-K, the split takes the place of the last batch axis.
            let [inner, middle, outer] =
                [batch[2] + batch[3], batch[1], batch[0]].map(|at| at as i32);
            // SAFETY: as above.
            unsafe { gpu.tma_store(self.map, [column.0, row.0, inner, middle, outer], address) }
        }
    }
}
