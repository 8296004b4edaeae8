//! The matrix cores of AMD's RDNA, as [`Atom`]s.

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Atom, AtomShape, Formatted};
use crate::arch::{Arch, Gpu};
use crate::instance::Math;

/// The 16x16x16 product of WMMA, whose fragments are that many words.
pub struct Wmma<T, const WORDS: usize>(PhantomData<T>);

/// Both halves of the wave hold all of K, and their rows of the accumulator alternate.
pub type Rdna3<T> = Wmma<T, 8>;
/// Each half of the wave holds half K, and eight neighbouring rows of the accumulator.
pub type Rdna4<T> = Wmma<T, 4>;

impl<T: Formatted, const WORDS: usize> Atom for Wmma<T, WORDS> {
    type Fragment = [u32; WORDS];
    type Sum = f32;
    const SHAPE: AtomShape = {
        assert!(size_of::<T>() == 2, "WMMA multiplies only f16 and bf16");
        AtomShape { lanes: 32, coords: [16, 16], rows: 1, k: 16, k_per_lane: 2 * WORDS }
    };
    const ARCHS: &'static [Arch] = if WORDS == 8 { &[Arch::Gfx1100] } else { &[Arch::Gfx1201] };
    const MATH: Math = Math::Wmma;

    #[inline]
    fn operand_coord(lane: u32, _: usize) -> [u32; 2] {
        [lane % 16, if WORDS == 8 { 0 } else { lane / 16 }]
    }

    #[inline]
    fn acc_coords(lane: u32, nth: usize) -> [u32; 2] {
        let (half, nth) = (lane / 16, nth as u32);
        [if WORDS == 8 { 2 * nth + half } else { 8 * half + nth }, lane % 16]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, a: &[[u32; WORDS]], b: [u32; WORDS], acc: &mut [f32]) {
        let new = gpu.wmma(T::FORMAT, &a[0], &b, from_fn(|i| acc[i]));
        (0..new.len()).for_each(|i| acc[i] = new[i]);
    }
}
