//! Sine and cosine.

use core::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::coefficients::{COS, SIN};
use super::floating::{by_width, nearest, terms};
use super::{Floating, abs, fma};

/// The sine of `x` radians. In f64 it is NaN from 2^40 on.
#[inline]
pub fn sin<F: Floating>(x: F) -> F {
    let (quarters, rest) = reduced(abs(x));
    let is_negative = x.to_bits() != abs(x).to_bits();
    sine(quarters.wrapping_add(2 * i32::from(is_negative)), rest)
}

/// The cosine of `x` radians. In f64 it is NaN from 2^40 on.
#[inline]
pub fn cos<F: Floating>(x: F) -> F {
    let (quarters, rest) = reduced(abs(x));
    sine(quarters.wrapping_add(1), rest)
}

/// The sine of that many quarter turns and `rest` radians.
#[inline]
fn sine<F: Floating>(quarters: i32, rest: F) -> F {
    let square = rest * rest;
    let (sin, cos) =
        (fma(SIN.at(square) * square, rest, rest), fma(COS.at(square), square, F::of(1)));
    let size = if quarters & 1 == 0 { sin } else { cos };
    if quarters & 2 == 0 { size } else { -size }
}

/// The quarter turns nearest to a positive `x`, and the radians that are left.
#[inline]
fn reduced<F: Floating>(x: F) -> (i32, F) {
    if x < F::of(by_width::<F, u64>(1 << 15, 1 << 40) as f64) {
        // Cody and Waite's reduction.
        let (whole, quarters) = nearest(x * F::of(FRAC_2_PI));
        let [high, low, lowest] =
            terms::<F>([FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33]);
        (quarters, fma(-whole, lowest, fma(-whole, low, fma(-whole, high, x))))
    } else if (size_of::<F>() == 4) & (x < F::HIGHEST) {
        let (quarters, rest) = reduced_in_integers(x.to_bits() as u32);
        (quarters, F::of(rest))
    } else {
        (0, F::of(f32::NAN))
    }
}

/// Payne and Hanek's reduction of a large f32. Of the bits of 2/π, the earlier ones only add whole
/// turns, and the later ones are too small to matter.
#[inline]
fn reduced_in_integers(bits: u32) -> (i32, f64) {
    /// 128 bits of 2/π, from the place of 2^31 and from every 32nd after it.
    const WINDOWS: [u128; 5] = [
        0x0000_0000_a2f9_836e_4e44_1529_fc27_57d1,
        0xa2f9_836e_4e44_1529_fc27_57d1_f534_ddc0,
        0x4e44_1529_fc27_57d1_f534_ddc0_db62_9599,
        0xfc27_57d1_f534_ddc0_db62_9599_3c43_9041,
        0xf534_ddc0_db62_9599_3c43_9041_fe51_63ab,
    ];
    // The bits to skip, so that the product has two bits of quarter turns above its point.
    let (mantissa, skipped) = (bits & 0x7f_ffff | 0x80_0000, (bits >> 23).wrapping_sub(120));
    let mut window = 0;
    for nth in 0..WINDOWS.len() {
        window = if skipped as usize / 32 == nth { WINDOWS[nth] } else { window };
    }
    let product = ((window << (skipped % 32)).wrapping_mul(mantissa.into()) >> 64) as u64;
    let quarters = product.wrapping_add(1 << 61) >> 62;
    (quarters as i32, (product << 2) as i64 as f64 * (FRAC_PI_2 / (1u128 << 64) as f64))
}
