//! The matrix cores of AMD's CDNA, as a [`Unit`].

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Formatted, Shape, Unit};
use crate::arch::{Arch, Gpu};
use crate::element::{Element, Float};

/// The 16x16 product of MFMA. Each 16 lanes hold a quarter of the depth.
pub struct Mfma<T>(PhantomData<T>);

impl<T: Float + Formatted> Unit for Mfma<T> {
    type Operand = [u32; 2];
    type Sum = T::Sum;
    const SHAPE: Shape = {
        let held = if size_of::<T>() == 2 { 4 } else { 1 };
        Shape { lanes: 64, seats: [16, 16], rows: 1, depth: 4 * held, held }
    };
    const ARCHS: &'static [Arch] = &[Arch::Gfx90a, Arch::Gfx942];

    #[inline]
    fn factor_seat(lane: u32, _: usize) -> [u32; 2] {
        [lane % 16, lane / 16]
    }

    /// A lane has four neighbouring rows, but in f64 every fourth.
    #[inline]
    fn sum_seats(lane: u32, nth: usize) -> [u32; 2] {
        let (quarter, nth) = (lane / 16, nth as u32);
        [if size_of::<T>() == 8 { 4 * nth + quarter } else { 4 * quarter + nth }, lane % 16]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, left: &[[u32; 2]], right: [u32; 2], sums: &mut [T::Sum]) {
        let bits = gpu.mfma(T::FORMAT, left[0], right, from_fn(|i| sums[i].to_bits()));
        for i in 0..bits.len() {
            sums[i] = Element::from_bits(bits[i]);
        }
    }
}
