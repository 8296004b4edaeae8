//! Matrix cores.

use super::Words;

/// What a matrix instruction multiplies. Its accumulator is f64 for f64, i32 for i8, and otherwise f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// f64.
    F64,
    /// f32.
    F32,
    /// f32, of which it uses 11 significant bits.
    Tf32,
    /// f16.
    F16,
    /// bf16.
    Bf16,
    /// fp8 E4M3FN, whose sums keep 14 significant bits.
    E4M3,
    /// i8.
    I8,
}

/// The threads that issue a `wgmma` together.
pub const WARPGROUP: usize = 128;

/// The part of [`Gpu`](super::Gpu) that multiplies matrices. Fragments are in the vendor's layouts,
/// and every lane of a wave makes each call. A kernel may use only what its architectures have.
#[allow(unused_variables)]
pub trait MatrixCores: Copy {
    /// NVIDIA's `mma.sync`: adds a 16x8 product to `acc`, which holds bits. Its K is 16 for the
    /// 16-bit formats, and otherwise 4.
    #[track_caller]
    fn mma(self, format: Format, a: Words, b: Words, acc: [u64; 4]) -> [u64; 4] {
        absent()
    }

    /// [`mma`](Self::mma) in tf32 with a K of 8, which is two with a K of 4 but faster.
    #[track_caller]
    fn mma_k8(self, a: Words, b: [u32; 2], acc: [u64; 4]) -> [u64; 4] {
        let acc = self.mma(Format::Tf32, [a[0], a[1], 0, 0], [b[0], 0, 0, 0], acc);
        self.mma(Format::Tf32, [a[2], a[3], 0, 0], [b[1], 0, 0, 0], acc)
    }

    /// NVIDIA's `ldmatrix`: reads four 8x8 matrices of 16-bit elements from shared memory. Each
    /// lane gives the address of one row.
    ///
    /// # Safety
    /// As [`Gpu::load`](super::Gpu::load), for 16 bytes.
    #[track_caller]
    unsafe fn ldmatrix(self, address: u32, transposes: bool) -> Words {
        absent()
    }

    /// Hopper's `stmatrix`, the inverse of a transposing [`ldmatrix`](Self::ldmatrix).
    ///
    /// # Safety
    /// As [`Gpu::store`](super::Gpu::store), for 16 bytes.
    #[track_caller]
    unsafe fn stmatrix_transposed(self, address: u32, words: Words) {
        absent()
    }

    /// AMD's MFMA: adds a 16x16 product to `acc`, which holds bits. Its K is 16 for the 16-bit
    /// formats, and otherwise 4.
    #[track_caller]
    fn mfma(self, format: Format, a: [u32; 2], b: [u32; 2], acc: [u64; 4]) -> [u64; 4] {
        absent()
    }

    /// Ends a run of 16-bit MFMAs with the wait states that gfx950 needs. LLVM leaves one fewer.
    fn end_mfmas(self) {}

    /// On AMD, keeps LLVM from moving any instruction across it.
    fn scheduling_barrier(self) {}

    /// AMD's WMMA: adds a 16x16x16 product to `acc`. A fragment is 8 words on RDNA3, and 4 on
    /// RDNA4.
    #[track_caller]
    fn wmma(self, format: Format, a: &[u32], b: &[u32], acc: [f32; 8]) -> [f32; 8] {
        absent()
    }

    /// A matrix descriptor whose address counts from the start of shared memory, as `wgmma` takes it.
    fn place_descriptor(self, descriptor: u64) -> u64 {
        descriptor
    }

    /// `wgmma.fence`: orders this thread's accesses to the accumulator before the `wgmma` that
    /// follows.
    #[track_caller]
    fn wgmma_fence(self) {
        absent()
    }

    /// Hopper's `wgmma`: starts a product of 64 rows, `N` columns and 32 bytes of K,
    /// which replaces `acc` unless it `accumulates`. `N` is twice its length: a multiple of 16, up to 256. The
    /// `descriptors` have been [placed](Self::place_descriptor).
    ///
    /// # Safety
    /// The operands are in bounds. Nothing writes them, or touches `acc`, until it is awaited.
    #[track_caller]
    unsafe fn wgmma<const N: usize, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        self,
        format: Format,
        descriptors: [u64; 2],
        acc: &mut [f32],
        accumulates: bool,
    ) {
        absent()
    }

    /// [`wgmma`](Self::wgmma) in 16 bits with A in registers, as [`mma`](Self::mma) takes it. It accumulates.
    ///
    /// # Safety
    /// As `wgmma`.
    #[track_caller]
    unsafe fn wgmma_from_registers<const N: usize, const B_K_MAJOR: bool>(
        self,
        format: Format,
        (a, b_descriptor): (Words, u64),
        acc: &mut [f32],
    ) {
        absent()
    }

    /// [`wgmma`](Self::wgmma) of K-major 8-bit operands. For i8, `acc` holds the bits of i32s.
    ///
    /// # Safety
    /// As `wgmma`.
    #[track_caller]
    unsafe fn wgmma_of_bytes<const N: usize>(
        self,
        format: Format,
        descriptors: [u64; 2],
        acc: &mut [f32],
        accumulates: bool,
    ) {
        absent()
    }

    /// NVIDIA's `prmt`: each of the low four nibbles of `selector`, from 0 to 7, picks a byte of the two words.
    #[inline]
    fn permute_bytes(self, [low, high]: [u32; 2], selector: u32) -> u32 {
        let both = u64::from(high) << 32 | u64::from(low);
        u32::from_le_bytes(core::array::from_fn(|i| {
            (both >> (8 * (selector >> (4 * i) & 7))) as u8
        }))
    }

    /// Each half of a `pair`, twice over. [`fma_pairs`](Self::fma_pairs) takes such an operand for free.
    #[inline]
    fn splat_halves(self, pair: u32) -> [u32; 2] {
        [pair & 0xffff, pair >> 16].map(|half| half * 0x1_0001)
    }

    /// NVIDIA's `a * b + c` on pairs of f16, or from Ampere on of bf16, rounded once.
    #[track_caller]
    fn fma_pairs(self, format: Format, a: u32, b: u32, c: u32) -> u32 {
        absent()
    }

    /// Has the compiler compute `values` before this, and use them only after it.
    fn pin(self, values: &mut [f32]) {}

    /// Makes a group of the `wgmma`s started since the last call.
    fn wgmma_commit(self) {
        absent()
    }

    /// Waits until at most `pending` groups, 0 or 1, are running. `acc` is the accumulator of those that
    /// have then ended, and may be read again.
    #[track_caller]
    fn wgmma_wait(self, pending: usize, acc: &mut [f32]) {
        absent()
    }
}

pub(super) fn absent() -> ! {
    panic!("this architecture does not have that instruction")
}
