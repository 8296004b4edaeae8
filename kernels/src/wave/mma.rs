//! NVIDIA's matrix instructions, as [`Unit`]s.

use core::array::from_fn;

use super::{Shape, Unit};
use crate::arch::{Arch, Gpu, Mma};
use crate::element::pack;

/// The f64 matrix unit. Each step is an IEEE fused multiply-add.
pub struct MmaF64;

impl Unit for MmaF64 {
    type Sum = f64;
    const SHAPE: Shape = Shape { lanes: 32, seats: [8, 8], rows: 2, depth: 4 };
    const ARCHS: &'static [Arch] = &[Arch::Sm80, Arch::Sm90a];

    #[inline]
    fn factor_seat(lane: u32, _: usize) -> [u32; 2] {
        [lane / 4, lane % 4]
    }

    #[inline]
    fn sum_seats(lane: u32, nth: usize) -> [u32; 2] {
        [lane / 4, lane % 4 * 2 + nth as u32 % 2]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, left: &[f64], right: f64, sums: &mut [f64]) {
        let bits = gpu.mma(Mma::F64, pack(left), pack(&[right]), from_fn(|i| sums[i].to_bits()));
        for i in 0..bits.len() {
            sums[i] = f64::from_bits(bits[i]);
        }
    }
}
