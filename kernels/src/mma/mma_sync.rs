//! NVIDIA's matrix instructions, as [`Atom`]s.

use core::array::from_fn;
use core::marker::PhantomData;

use super::{Atom, AtomShape, Formatted, Fragment};
use crate::arch::{Arch, Gpu, Words};
use crate::element::{Element, Real, bf16, f16, pack, tf32};
use crate::instance::Math;

/// A type that NVIDIA's matrix cores multiply.
pub trait MmaInput: Formatted {
    /// What one lane holds of one row.
    type Fragment: Fragment;
    /// The K of one instruction.
    const K: usize;
    /// The type of the accumulator.
    type Sum: Real;

    /// The registers of one or two rows.
    fn words(rows: &[Self::Fragment]) -> Words;
}

macro_rules! multiplicands {
    ($($type:ty: $operand:ty, $k:literal, $sum:ty, $words:expr;)*) => {$(
        impl MmaInput for $type {
            type Fragment = $operand;
            const K: usize = $k;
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
pub struct MmaSync<M>(PhantomData<M>);

impl<M: MmaInput> Atom for MmaSync<M> {
    type Fragment = M::Fragment;
    type Sum = M::Sum;
    const SHAPE: AtomShape =
        AtomShape { lanes: 32, coords: [8, 8], rows: 2, k: M::K, k_per_lane: M::K / 4 };
    const ARCHS: &'static [Arch] = &[Arch::Sm80, Arch::Sm90a];
    const MATH: Math = Math::TensorCores(M::FORMAT);

    #[inline]
    fn operand_coord(lane: u32, _: usize) -> [u32; 2] {
        [lane / 4, lane % 4]
    }

    #[inline]
    fn acc_coords(lane: u32, nth: usize) -> [u32; 2] {
        [lane / 4, lane % 4 * 2 + nth as u32 % 2]
    }

    #[inline]
    fn multiply(gpu: impl Gpu, a: &[M::Fragment], b: M::Fragment, acc: &mut [M::Sum]) {
        let (a, b) = (M::words(a), M::words(&[b]));
        let bits = gpu.mma(M::FORMAT, a, b, from_fn(|i| acc[i].to_bits()));
        for i in 0..bits.len() {
            acc[i] = Element::from_bits(bits[i]);
        }
    }
}

/// That of tf32 with a K of 8, which is a third faster on Hopper, and needs twice the fragments.
pub struct MmaSyncK8;

impl Atom for MmaSyncK8 {
    type Fragment = [u32; 2];
    type Sum = f32;
    const SHAPE: AtomShape = AtomShape { k: 8, k_per_lane: 2, ..MmaSync::<tf32>::SHAPE };
    const ARCHS: &'static [Arch] = MmaSync::<tf32>::ARCHS;
    const MATH: Math = MmaSync::<tf32>::MATH;

    #[inline]
    fn operand_coord(lane: u32, ab: usize) -> [u32; 2] {
        MmaSync::<tf32>::operand_coord(lane, ab)
    }

    #[inline]
    fn acc_coords(lane: u32, nth: usize) -> [u32; 2] {
        MmaSync::<tf32>::acc_coords(lane, nth)
    }

    #[inline]
    fn multiply(gpu: impl Gpu, a: &[[u32; 2]], b: [u32; 2], acc: &mut [f32]) {
        let bits = gpu.mma_k8(interleave(a), b, from_fn(|i| Element::to_bits(acc[i])));
        for i in 0..bits.len() {
            acc[i] = Element::from_bits(bits[i]);
        }
    }
}
