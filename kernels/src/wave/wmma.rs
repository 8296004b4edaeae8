//! The matrix cores of AMD's RDNA, as [`Unit`]s.

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Formatted, Shape, Unit};
use crate::arch::{Arch, Gpu};

/// The 16x16 product of WMMA, whose operands are that many words.
pub struct Wmma<T, const WORDS: usize>(PhantomData<T>);

/// Both halves of the wave hold the whole depth, and their rows of the sums alternate.
pub type Rdna3<T> = Wmma<T, 8>;
/// Each half of the wave holds half the depth, and eight neighbouring rows of the sums.
pub type Rdna4<T> = Wmma<T, 4>;

impl<T: Formatted, const WORDS: usize> Unit for Wmma<T, WORDS> {
    type Operand = [u32; WORDS];
    type Sum = f32;
    const SHAPE: Shape = {
        assert!(size_of::<T>() == 2, "WMMA multiplies only f16 and bf16");
        Shape { lanes: 32, seats: [16, 16], rows: 1, depth: 16, held: 2 * WORDS }
    };
    const ARCHS: &'static [Arch] = if WORDS == 8 { &[Arch::Gfx1100] } else { &[Arch::Gfx1201] };

    #[inline]
    fn factor_seat(lane: u32, _: usize) -> [u32; 2] {
        [lane % 16, if WORDS == 8 { 0 } else { lane / 16 }]
    }

    #[inline]
    fn sum_seats(lane: u32, nth: usize) -> [u32; 2] {
        let (half, nth) = (lane / 16, nth as u32);
        [if WORDS == 8 { 2 * nth + half } else { 8 * half + nth }, lane % 16]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, left: &[[u32; WORDS]], right: [u32; WORDS], sums: &mut [f32]) {
        let new = gpu.wmma(T::FORMAT, &left[0], &right, from_fn(|i| sums[i]));
        (0..new.len()).for_each(|i| sums[i] = new[i]);
    }
}
