//! The matrix instructions.

use core::arch::asm;

use super::{ARCH, shared};
use crate::arch::device::Device;
use crate::arch::matrix::absent;
use crate::arch::{Arch, Format, MatrixCores, Words};

/// A 16x8 product of those fragments, into an f32 accumulator.
macro_rules! mma {
    ($shape_and_types:literal, $operands:literal, $acc:ident, $($word:expr),*) => {
        asm!(
            concat!("mma.sync.aligned.", $shape_and_types, ".f32 {{{0}, {1}, {2}, {3}}}, ",
                $operands, ", {{{0}, {1}, {2}, {3}}};"),
            inout(reg32) $acc[0], inout(reg32) $acc[1],
            inout(reg32) $acc[2], inout(reg32) $acc[3],
            $(in(reg32) $word,)*
            options(nomem)
        )
    };
}

/// One `wgmma`. The list has the first index of each 8 registers of the accumulator.
macro_rules! wgmma {
    ($arguments:tt, $n:literal, [$($at:literal),*]) => {
        wgmma!(@ $arguments, $n, [$($at, $at + 1, $at + 2, $at + 3, $at + 4, $at + 5, $at + 6, $at + 7),*])
    };
    (@ ($format:ident, $($rest:tt)*), $n:literal, $indices:tt) => {
        match $format {
            Format::F16 => wgmma!(@ $n, "k16.f32.f16.f16", ", {l}, {r};", $indices, $($rest)*),
            Format::Bf16 => wgmma!(@ $n, "k16.f32.bf16.bf16", ", {l}, {r};", $indices, $($rest)*),
            // This format has no transposed form.
            _ => wgmma!(@ $n, "k8.f32.tf32.tf32", "; /* {l} {r} */", $indices, $($rest)*),
        }
    };
    (@ $n:literal, $types:literal, $end:literal, [$first:expr $(, $index:expr)*],
        $acc:ident, $descriptors:ident, $accumulates:ident) => {
        asm!(
            concat!("{{ .reg .pred p; setp.ne.u32 p, {accumulates}, 0; ",
                "wgmma.mma_async.sync.aligned.m64n", $n, $types, " {{{}", $(wgmma!(@next $index),)*
                "}}, {a}, {b}, p, 1, 1", $end, " }}"),
            inout(reg32) $acc[$first], $(inout(reg32) $acc[$index],)*
            a = in(reg64) $descriptors[0],
            b = in(reg64) $descriptors[1],
            accumulates = in(reg32) u32::from($accumulates),
            l = const !A_K_MAJOR as u8,
            r = const !B_K_MAJOR as u8,
        )
    };
    (@next $index:expr) => {
        ", {}"
    };
}

impl MatrixCores for Device {
    fn mma(self, format: Format, a: Words, b: Words, acc: [u64; 4]) -> [u64; 4] {
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let mut narrow = acc.map(|bits| f32::from_bits(bits as u32));
        // SAFETY: these touch registers only.
        unsafe {
            match format {
                Format::F64 => {
                    return mma_f64([join(a[0], a[1]), join(a[2], a[3])], join(b[0], b[1]), acc);
                }
                Format::F32 => absent(),
                Format::Tf32 => mma!(
                    "m16n8k4.row.col.f32.tf32.tf32",
                    "{{{4}, {5}}}, {{{6}}}",
                    narrow,
                    a[0],
                    a[1],
                    b[0]
                ),
                // Turing has only the instruction of half the K.
                Format::F16 if ARCH == Arch::Sm75 => {
                    for half in 0..2 {
                        mma!(
                            "m16n8k8.row.col.f32.f16.f16",
                            "{{{4}, {5}}}, {{{6}}}",
                            narrow,
                            a[2 * half],
                            a[2 * half + 1],
                            b[half]
                        );
                    }
                }
                Format::F16 => mma!(
                    "m16n8k16.row.col.f32.f16.f16",
                    "{{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}",
                    narrow,
                    a[0],
                    a[1],
                    a[2],
                    a[3],
                    b[0],
                    b[1]
                ),
                Format::Bf16 => mma!(
                    "m16n8k16.row.col.f32.bf16.bf16",
                    "{{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}",
                    narrow,
                    a[0],
                    a[1],
                    a[2],
                    a[3],
                    b[0],
                    b[1]
                ),
            }
        }
        narrow.map(|sum| sum.to_bits().into())
    }

    fn mma_k8(self, [a0, a1, a2, a3]: Words, [b0, b1]: [u32; 2], acc: [u64; 4]) -> [u64; 4] {
        let mut acc = acc.map(|bits| f32::from_bits(bits as u32));
        // SAFETY: it touches registers only.
        unsafe {
            mma!(
                "m16n8k8.row.col.f32.tf32.tf32",
                "{{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}",
                acc,
                a0,
                a1,
                a2,
                a3,
                b0,
                b1
            );
        }
        acc.map(|sum| sum.to_bits().into())
    }

    unsafe fn ldmatrix(self, address: u32, transposes: bool) -> Words {
        let mut words = [0; 4];
        macro_rules! load {
            ($how:literal) => {
                asm!(
                    concat!("ldmatrix.sync.aligned.m8n8.x4", $how,
                        ".shared.b16 {{{}, {}, {}, {}}}, [{}];"),
                    out(reg32) words[0], out(reg32) words[1], out(reg32) words[2],
                    out(reg32) words[3], in(reg32) shared(address)
                )
            };
        }
        // SAFETY: the caller vouches for the rows.
        unsafe { if transposes { load!(".trans") } else { load!("") } }
        words
    }

    unsafe fn stmatrix_transposed(self, address: u32, words: Words) {
        // SAFETY: the caller vouches for the rows.
        unsafe {
            asm!(
                "stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [{}], {{{}, {}, {}, {}}};",
                in(reg32) shared(address), in(reg32) words[0], in(reg32) words[1],
                in(reg32) words[2], in(reg32) words[3]
            );
        }
    }

    fn wgmma_fence(self) {
        // SAFETY: it has no operands.
        unsafe { asm!("wgmma.fence.sync.aligned;") }
    }

    unsafe fn wgmma<const N: usize, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        self,
        format: Format,
        descriptors: [u64; 2],
        acc: &mut [f32],
        accumulates: bool,
    ) {
        // In a cluster, the high bits of a shared address number the block.
        let start = shared(0) % (1 << 18) / 16;
        let at = descriptors.map(|low| low >> 32 << 32 | u64::from(low as u32 + start));
        // Each width has one more group of 8 registers than the last.
        macro_rules! widths {
            ([$($first:literal)*]) => {};
            ([$($first:literal)*] $n:literal: $next:literal $($rest:tt)*) => {
                if const { N == $n } {
                    wgmma!((format, acc, at, accumulates), $n, [$($first,)* $next]);
                }
                widths!([$($first)* $next] $($rest)*);
            };
        }
        // SAFETY: the caller vouches for the operands and the accumulator.
        unsafe {
            widths!([] 16: 0 32: 8 48: 16 64: 24 80: 32 96: 40 112: 48 128: 56 144: 64 160: 72 176: 80
                192: 88 208: 96 224: 104 240: 112 256: 120);
        }
    }

    fn wgmma_commit(self) {
        // SAFETY: it has no operands.
        unsafe { asm!("wgmma.commit_group.sync.aligned;") }
    }

    fn wgmma_wait(self, pending: usize, acc: &mut [f32]) {
        // SAFETY: these only wait. The empty statements keep each use of the accumulator after the
        // wait.
        unsafe {
            if pending == 0 {
                asm!("wgmma.wait_group.sync.aligned 0;");
                for i in 0..acc.len() {
                    asm!("/* {} */", inout(reg32) acc[i]);
                }
            } else {
                asm!("wgmma.wait_group.sync.aligned 1;");
            }
        }
    }
}

fn mma_f64(a: [u64; 2], b: u64, mut acc: [u64; 4]) -> [u64; 4] {
    // SAFETY: these touch registers only.
    unsafe {
        if ARCH == Arch::Sm90a {
            asm!(
                "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 \
                 {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
                inout(reg64) acc[0], inout(reg64) acc[1],
                inout(reg64) acc[2], inout(reg64) acc[3],
                in(reg64) a[0], in(reg64) a[1], in(reg64) b,
                options(nomem)
            );
        } else {
            // Ampere has only the instruction of half the height.
            for half in 0..2 {
                asm!(
                    "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 \
                     {{{0}, {1}}}, {{{2}}}, {{{3}}}, {{{0}, {1}}};",
                    inout(reg64) acc[2 * half], inout(reg64) acc[2 * half + 1],
                    in(reg64) a[half], in(reg64) b,
                    options(nomem)
                );
            }
        }
    }
    acc
}
