//! How the fast window kernels share out the planes of a batch.
//!
//! Finding a pixel's taps costs more than moving them, and the answer is the same in every plane
//! (one channel of one image). So a thread finds it once and applies it to several planes. The host
//! passes N and C in either order, as axes G and P, and a thread's planes lie along P.

use core::array::from_fn;

use crate::layout::{Descriptor, Index, along};

/// Deals the P axis out into teams of planes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Teams<I> {
    /// From the first plane of one team to that of the next.
    pub team_step: I,
    /// From one plane of a team to the next.
    pub plane_step: I,
}

impl<I: Index> Teams<I> {
    /// `[G, P, ..]` as `[plane, G, team, ..]`.
    #[inline]
    pub fn split<const R: usize, const TO: usize>(
        self,
        tensor: impl Descriptor<R, Index = I>,
    ) -> impl Descriptor<TO, Index = I> {
        let steps = from_fn(|axis| match axis {
            0 => along(1, self.plane_step),
            2 => along(1, self.team_step),
            _ => along(axis - 1, I::ONE),
        });
        tensor.embed([I::ZERO; R], steps)
    }
}
