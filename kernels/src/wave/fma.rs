//! The plain arithmetic units, as a [`Unit`].

use core::marker::PhantomData;

use super::{Shape, Unit};
use crate::arch::{Arch, Gpu};
use crate::element::Real;

/// One fused multiply-add in each lane. The lanes stand in a 4x8 grid, so that they share most of
/// what they read. They exchange nothing, so the size of a wave does not matter.
pub struct Fma<R>(PhantomData<R>);

impl<R: Real> Unit for Fma<R> {
    type Operand = R;
    type Sum = R;
    const SHAPE: Shape = Shape { lanes: 32, seats: [4, 8], rows: 1, depth: 1, held: 1 };
    const ARCHS: &'static [Arch] = Arch::ALL;

    #[inline]
    fn factor_seat(lane: u32, side: usize) -> [u32; 2] {
        [Self::sum_seats(lane, 0)[side], 0]
    }

    /// Shared memory serves a 16-byte read in half the time if each four lanes form a square.
    #[inline]
    fn sum_seats(lane: u32, _: usize) -> [u32; 2] {
        [lane / 16 * 2 + lane % 2, lane / 2 % 8]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, left: &[R], right: R, sums: &mut [R]) {
        sums[0] = sums[0].plus_product(gpu, left[0], right);
    }
}
