//! The matrix instructions of one warp.

use core::arch::asm;

use crate::arch::device::ARCH;
use crate::arch::{Arch, Mma, Words};

pub fn mma(instruction: Mma, a: Words, b: Words, sums: [u64; 4]) -> [u64; 4] {
    match instruction {
        Mma::F64 => {
            let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
            mma_f64([join(a[0], a[1]), join(a[2], a[3])], join(b[0], b[1]), sums)
        }
    }
}

fn mma_f64(a: [u64; 2], b: u64, mut sums: [u64; 4]) -> [u64; 4] {
    // SAFETY: these touch registers only.
    unsafe {
        if ARCH == Arch::Sm90a {
            asm!(
                "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 \
                 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
                inout(reg64) sums[0], inout(reg64) sums[1],
                inout(reg64) sums[2], inout(reg64) sums[3],
                in(reg64) a[0], in(reg64) a[1], in(reg64) b,
                options(nomem)
            );
        } else {
            // Ampere has only the instruction of half the height.
            for half in 0..2 {
                asm!(
                    "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 \
                     {{{0}, {1}}}, {{{2}}}, {{{3}}}, {{{0}, {1}}};",
                    inout(reg64) sums[2 * half], inout(reg64) sums[2 * half + 1],
                    in(reg64) a[half], in(reg64) b,
                    options(nomem)
                );
            }
        }
    }
    sums
}
