//! The matrix cores of AMD's CDNA, as an [`Atom`].

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Atom, AtomShape, Formatted};
use crate::arch::{Arch, Gpu};
use crate::element::{Element, Float};
use crate::instance::Math;

/// The 16x16 product of MFMA. Each 16 lanes hold a quarter of K.
pub struct Mfma<T>(PhantomData<T>);

impl<T: Float + Formatted> Atom for Mfma<T> {
    type Fragment = [u32; 2];
    type Sum = T::Sum;
    const SHAPE: AtomShape = {
        let k_per_lane = if size_of::<T>() == 2 { 4 } else { 1 };
        AtomShape { lanes: 64, coords: [16, 16], rows: 1, k: 4 * k_per_lane, k_per_lane }
    };
    const ARCHS: &'static [Arch] = &[Arch::Gfx90a, Arch::Gfx942];
    const MATH: Math = Math::Mfma;

    #[inline]
    fn operand_coord(lane: u32, _: usize) -> [u32; 2] {
        [lane % 16, lane / 16]
    }

    /// A lane has four neighbouring rows, but in f64 every fourth.
    #[inline]
    fn acc_coords(lane: u32, nth: usize) -> [u32; 2] {
        let (quarter, nth) = (lane / 16, nth as u32);
        [if size_of::<T>() == 8 { 4 * nth + quarter } else { 4 * quarter + nth }, lane % 16]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, a: &[[u32; 2]], b: [u32; 2], acc: &mut [T::Sum]) {
        let bits = gpu.mfma(T::FORMAT, a[0], b, from_fn(|i| acc[i].to_bits()));
        for i in 0..bits.len() {
            acc[i] = Element::from_bits(bits[i]);
        }
    }
}
