//! Shared memory as more registers. Each thread takes back what it put there, so it needs no barrier.

use super::transfer::{Places, Runs};
use super::{Distribution, Setup, Tile};
use crate::arch::{Gpu, Space};
use crate::collective::scratch_bytes;
use crate::element::Element;
use crate::instance::Extent;

/// The launch has shared memory for each `slot`, after the scratch of its reductions.
impl<T: Element, D: Distribution> Tile<T, D> {
    #[inline]
    #[track_caller]
    pub(crate) fn store_to_slot(self, slot: u32) {
        // SAFETY: the launch vouches for the slot, and the places are whole vectors.
        unsafe { self.write(&Self::slot(self.distribution, slot)) }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn load_from_slot(distribution: D, slot: u32) -> Self {
        // SAFETY: as in `store_to_slot`.
        unsafe { Self::read(distribution, &Self::slot(distribution, slot), T::zero()) }
    }

    /// Neighbouring threads have neighbouring vectors, which are on different banks.
    #[inline]
    fn slot(distribution: D, slot: u32) -> Places<impl Fn(usize, usize) -> (u64, bool)> {
        let (threads, columns) = (<D::Setup as Setup>::Threads::LENGTH, D::OwnColumns::LENGTH);
        let own = distribution.block().gpu.thread() * Self::VECTOR as u32;
        let first = own + slot * (threads * D::OwnRows::LENGTH * columns) as u32;
        let at = move |i, j| {
            let nth = if D::RUNS[0] > 1 { j * D::OwnRows::LENGTH + i } else { i * columns + j };
            let bytes = (first + (nth * threads) as u32) * size_of::<T>() as u32;
            (u64::from(scratch_bytes(threads) as u32 + bytes), true)
        };
        Places { space: Space::Shared, runs: Runs::Vectors, at }
    }
}
