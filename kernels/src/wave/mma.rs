//! NVIDIA's matrix instructions, as [`Unit`]s.

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Formatted, Operand, Shape, Unit};
use crate::arch::{Arch, Format, Gpu, Words};
use crate::element::{Element, Real, bf16, f16, pack, tf32};

/// A type that NVIDIA's matrix units multiply.
pub trait Multiplicand: Formatted {
    /// What one lane holds of one row.
    type Operand: Operand;
    /// The depth of one product.
    const DEPTH: usize;
    /// The type of the sums.
    type Sum: Real;

    /// The registers of one or two rows.
    fn words(rows: &[Self::Operand]) -> Words;
}

macro_rules! multiplicands {
    ($($type:ty: $operand:ty, $depth:literal, $sum:ty, $words:expr;)*) => {$(
        impl Multiplicand for $type {
            type Operand = $operand;
            const DEPTH: usize = $depth;
            type Sum = $sum;

            #[inline]
            fn words(rows: &[$operand]) -> Words {
                $words(rows)
            }
        }
    )*};
}

multiplicands! {
    f64: f64, 4, f64, pack;
    tf32: f32, 4, f32, pack;
    f16: [u32; 2], 16, f32, interleave;
    bf16: [u32; 2], 16, f32, interleave;
}

#[inline]
fn interleave(rows: &[[u32; 2]]) -> Words {
    from_fn(|word| rows[word % rows.len()][word / rows.len() % 2])
}

/// The 16x8 product of `mma.sync`. In f64 each step is an IEEE fused multiply-add. The other
/// formats truncate as they add.
pub struct Mma<M>(PhantomData<M>);

impl<M: Multiplicand> Unit for Mma<M> {
    type Operand = M::Operand;
    type Sum = M::Sum;
    const SHAPE: Shape =
        Shape { lanes: 32, seats: [8, 8], rows: 2, depth: M::DEPTH, held: M::DEPTH / 4 };
    const ARCHS: &'static [Arch] = &[Arch::Sm80, Arch::Sm90a];
    const FORMAT: Option<Format> = Some(M::FORMAT);

    #[inline]
    fn factor_seat(lane: u32, _: usize) -> [u32; 2] {
        [lane / 4, lane % 4]
    }

    #[inline]
    fn sum_seats(lane: u32, nth: usize) -> [u32; 2] {
        [lane / 4, lane % 4 * 2 + nth as u32 % 2]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, left: &[M::Operand], right: M::Operand, sums: &mut [M::Sum]) {
        let (left, right) = (M::words(left), M::words(&[right]));
        let bits = gpu.mma(M::FORMAT, left, right, from_fn(|i| sums[i].to_bits()));
        for i in 0..bits.len() {
            sums[i] = Element::from_bits(bits[i]);
        }
    }
}
