//! The matrix instructions.

use core::mem::{transmute, transmute_copy};

use crate::arch::device::Device;
use crate::arch::matrix::absent;
use crate::arch::{Format, MatrixCores};

#[repr(simd)]
struct Simd<const N: usize, T>([T; N]);

type Accumulator<const N: usize> = Simd<N, f32>;

// The three numbers after MFMA's operands would move data between lanes.
#[allow(improper_ctypes)]
unsafe extern "unadjusted" {
    #[link_name = "llvm.amdgcn.mfma.f64.16x16x4f64"]
    safe fn mfma_f64(a: f64, b: f64, c: Simd<4, f64>, _: u32, _: u32, _: u32) -> Simd<4, f64>;
    #[link_name = "llvm.amdgcn.mfma.f32.16x16x4f32"]
    safe fn mfma_f32(a: f32, b: f32, c: Accumulator<4>, _: u32, _: u32, _: u32) -> Accumulator<4>;
    #[link_name = "llvm.amdgcn.mfma.f32.16x16x16f16"]
    safe fn mfma_f16(
        a: Simd<4, f16>,
        b: Simd<4, f16>,
        c: Accumulator<4>,
        _: u32,
        _: u32,
        _: u32,
    ) -> Accumulator<4>;
    #[link_name = "llvm.amdgcn.mfma.f32.16x16x16bf16.1k"]
    safe fn mfma_bf16(
        a: Simd<4, u16>,
        b: Simd<4, u16>,
        c: Accumulator<4>,
        _: u32,
        _: u32,
        _: u32,
    ) -> Accumulator<4>;

    #[link_name = "llvm.amdgcn.sched.barrier"]
    safe fn sched_barrier(may_cross: u32);
    #[link_name = "llvm.amdgcn.s.nop"]
    safe fn s_nop(more_wait_states: u16);

    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16"]
    safe fn rdna3_f16(a: Simd<16, f16>, b: Simd<16, f16>, c: Accumulator<8>) -> Accumulator<8>;
    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16"]
    safe fn rdna3_bf16(a: Simd<16, u16>, b: Simd<16, u16>, c: Accumulator<8>) -> Accumulator<8>;
    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v8f16"]
    safe fn rdna4_f16(a: Simd<8, f16>, b: Simd<8, f16>, c: Accumulator<8>) -> Accumulator<8>;
    #[link_name = "llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v8i16"]
    safe fn rdna4_bf16(a: Simd<8, u16>, b: Simd<8, u16>, c: Accumulator<8>) -> Accumulator<8>;
}

/// The first of `words`, as a number or a vector of numbers.
fn read<T>(words: &[u32]) -> T {
    assert!(size_of::<T>() <= size_of_val(words));
    // SAFETY: there are enough bytes, and any are a valid number.
    unsafe { words.as_ptr().cast::<T>().read_unaligned() }
}

impl MatrixCores for Device {
    fn mfma(self, format: Format, a: [u32; 2], b: [u32; 2], acc: [u64; 4]) -> [u64; 4] {
        let narrow = read(&acc.map(|bits| bits as u32));
        let narrow = match format {
            Format::F64 => {
                // SAFETY: both are four numbers of 64 bits.
                return unsafe {
                    transmute_copy(&mfma_f64(read(&a), read(&b), transmute_copy(&acc), 0, 0, 0))
                };
            }
            Format::F32 => mfma_f32(read(&a), read(&b), narrow, 0, 0, 0),
            Format::F16 => mfma_f16(read(&a), read(&b), narrow, 0, 0, 0),
            Format::Bf16 => mfma_bf16(read(&a), read(&b), narrow, 0, 0, 0),
            Format::Tf32 | Format::E4M3 | Format::I8 => absent(),
        };
        // SAFETY: both are four numbers of 32 bits.
        unsafe { transmute::<Accumulator<4>, [u32; 4]>(narrow) }.map(u64::from)
    }

    fn end_mfmas(self) {
        sched_barrier(0);
        s_nop(7);
        sched_barrier(0);
    }

    fn scheduling_barrier(self) {
        sched_barrier(0);
    }

    fn wmma(self, format: Format, a: &[u32], b: &[u32], acc: [f32; 8]) -> [f32; 8] {
        let acc = read(&acc.map(f32::to_bits));
        let acc = match (format, a.len()) {
            (Format::F16, 8) => rdna3_f16(read(a), read(b), acc),
            (Format::Bf16, 8) => rdna3_bf16(read(a), read(b), acc),
            (Format::F16, 4) => rdna4_f16(read(a), read(b), acc),
            (Format::Bf16, 4) => rdna4_bf16(read(a), read(b), acc),
            _ => absent(),
        };
        // SAFETY: both are eight f32.
        unsafe { transmute::<Accumulator<8>, [f32; 8]>(acc) }
    }
}
