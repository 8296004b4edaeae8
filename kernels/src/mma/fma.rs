//! Plain FMA, as an [`Atom`].

use core::marker::PhantomData;

use super::{Atom, AtomShape};
use crate::arch::{Arch, Gpu};
use crate::element::Real;
use crate::instance::Math;

/// One fused multiply-add in each lane. The lanes form a 4x8 grid, so that they share most of what
/// they read. They exchange nothing, so the size of a wave does not matter.
pub struct Fma<R>(PhantomData<R>);

impl<R: Real> Atom for Fma<R> {
    type Fragment = R;
    type Sum = R;
    const SHAPE: AtomShape = AtomShape { lanes: 32, coords: [4, 8], rows: 1, k: 1, k_per_lane: 1 };
    const ARCHS: &'static [Arch] = Arch::ALL;
    const MATH: Math = Math::Fma;

    #[inline]
    fn operand_coord(lane: u32, ab: usize) -> [u32; 2] {
        [Self::acc_coords(lane, 0)[ab], 0]
    }

    /// Shared memory serves a 16-byte read in half the time if each four lanes form a 2x2 block.
    #[inline]
    fn acc_coords(lane: u32, _: usize) -> [u32; 2] {
        [lane / 16 * 2 + lane % 2, lane / 2 % 8]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, a: &[R], b: R, acc: &mut [R]) {
        acc[0] = acc[0].plus_product(gpu, a[0], b);
    }
}
