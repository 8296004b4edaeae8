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

/// The `wgmma` that is `N` wide. Its `$text` is what follows the width, and then what follows the accumulator.
macro_rules! wgmma {
    ($acc:ident, $($text:tt)*) => {
        wgmma!(@widths ($acc, $($text)*) [] 16: 0 32: 8 48: 16 64: 24 80: 32 96: 40 112: 48 128: 56 144: 64
            160: 72 176: 80 192: 88 208: 96 224: 104 240: 112 256: 120)
    };
    // Each width has one more group of 8 registers than the last. The list has the first index of each.
    (@widths $arguments:tt [$($at:literal)*]) => {{}};
    (@widths $arguments:tt [$($at:literal)*] $n:literal: $next:literal $($rest:tt)*) => {{
        if const { N == $n } {
            wgmma!(@groups $arguments $n [$($at)* $next]);
        }
        wgmma!(@widths $arguments [$($at)* $next] $($rest)*)
    }};
    (@groups $arguments:tt $n:literal [$($at:literal)*]) => {
        wgmma!(@one $arguments $n [$($at, $at + 1, $at + 2, $at + 3, $at + 4, $at + 5, $at + 6, $at + 7),*])
    };
    (@one ($acc:ident, $types:literal, $end:literal, $accumulates:expr, $($operands:tt)*) $n:literal
        [$first:expr $(, $index:expr)*]) => {
        asm!(
            concat!("{{ .reg .pred p; setp.ne.u32 p, {accumulates}, 0; ",
                "wgmma.mma_async.sync.aligned.m64n", $n, $types, " {{{}", $(wgmma!(@next $index),)*
                "}}, ", $end, " }}"),
            inout(reg32) $acc[$first], $(inout(reg32) $acc[$index],)*
            accumulates = in(reg32) u32::from($accumulates),
            $($operands)*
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
                Format::F32 | Format::E4M3 | Format::I8 => absent(),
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

    fn place_descriptor(self, descriptor: u64) -> u64 {
        // In a cluster, the high bits of a shared address number the block.
        let start = shared(0) % (1 << 18) / 16;
        descriptor >> 32 << 32 | u64::from(descriptor as u32 + start)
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
        let [a, b] = descriptors;
        macro_rules! of {
            ($types:literal, $end:literal) => {
                wgmma!(acc, $types, $end, accumulates, a = in(reg64) a, b = in(reg64) b,
                    l = const !A_K_MAJOR as u8, r = const !B_K_MAJOR as u8)
            };
        }
        // SAFETY: the caller vouches for the operands and the accumulator.
        unsafe {
            match format {
                Format::F16 => of!("k16.f32.f16.f16", "{a}, {b}, p, 1, 1, {l}, {r};"),
                Format::Bf16 => of!("k16.f32.bf16.bf16", "{a}, {b}, p, 1, 1, {l}, {r};"),
                // This format has no transposed form.
                _ => of!("k8.f32.tf32.tf32", "{a}, {b}, p, 1, 1; /* {l} {r} */"),
            }
        }
    }

    unsafe fn wgmma_from_registers<const N: usize, const B_K_MAJOR: bool>(
        self,
        format: Format,
        (a, b_descriptor): (Words, u64),
        acc: &mut [f32],
    ) {
        macro_rules! of {
            ($types:literal) => {
                wgmma!(acc, $types, "{{{a0}, {a1}, {a2}, {a3}}}, {b}, p, 1, 1, {r};", true,
                    a0 = in(reg32) a[0], a1 = in(reg32) a[1], a2 = in(reg32) a[2],
                    a3 = in(reg32) a[3], b = in(reg64) b_descriptor, r = const !B_K_MAJOR as u8)
            };
        }
        // SAFETY: the caller vouches for B and the accumulator.
        unsafe {
            match format {
                Format::F16 => of!("k16.f32.f16.f16"),
                _ => of!("k16.f32.bf16.bf16"),
            }
        }
    }

    unsafe fn wgmma_of_bytes<const N: usize>(
        self,
        format: Format,
        [a, b]: [u64; 2],
        acc: &mut [f32],
        accumulates: bool,
    ) {
        macro_rules! of {
            ($types:literal, $end:literal) => {
                wgmma!(acc, $types, $end, accumulates, a = in(reg64) a, b = in(reg64) b)
            };
        }
        // SAFETY: the caller vouches for the operands and the accumulator.
        unsafe {
            match format {
                Format::I8 => of!("k32.s32.s8.s8", "{a}, {b}, p;"),
                _ => of!("k32.f32.e4m3.e4m3", "{a}, {b}, p, 1, 1;"),
            }
        }
    }

    fn permute_bytes(self, [low, high]: [u32; 2], selector: u32) -> u32 {
        unsafe extern "C" {
            #[link_name = "llvm.nvvm.prmt"]
            safe fn permute(low: u32, high: u32, selector: u32) -> u32;
        }
        permute(low, high, selector)
    }

    fn splat_halves(self, pair: u32) -> [u32; 2] {
        let (low, high);
        // SAFETY: it touches registers only.
        unsafe {
            asm!(
                "{{ .reg .b16 l, h; mov.b32 {{l, h}}, {}; mov.b32 {}, {{l, l}}; mov.b32 {}, {{h, h}}; }}",
                in(reg32) pair, out(reg32) low, out(reg32) high,
                options(pure, nomem)
            );
        }
        [low, high]
    }

    fn fma_pairs(self, format: Format, a: u32, b: u32, c: u32) -> u32 {
        let result;
        macro_rules! of {
            ($type:literal) => {
                asm!(concat!("fma.rn.", $type, " {}, {}, {}, {};"), out(reg32) result,
                    in(reg32) a, in(reg32) b, in(reg32) c, options(pure, nomem))
            };
        }
        // SAFETY: it touches registers only.
        unsafe { if format == Format::F16 { of!("f16x2") } else { of!("bf16x2") } }
        result
    }

    fn pin(self, values: &mut [f32]) {
        for i in 0..values.len() {
            // SAFETY: it is a comment.
            unsafe { asm!("/* {} */", inout(reg32) values[i]) }
        }
    }

    fn wgmma_commit(self) {
        // SAFETY: it has no operands.
        unsafe { asm!("wgmma.commit_group.sync.aligned;") }
    }

    fn wgmma_wait(self, pending: usize, acc: &mut [f32]) {
        // SAFETY: these only wait.
        unsafe {
            match pending {
                0 => asm!("wgmma.wait_group.sync.aligned 0;"),
                _ => asm!("wgmma.wait_group.sync.aligned 1;"),
            }
        }
        self.pin(acc);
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
