//! Matrix units.

use super::Words;

/// What a matrix instruction multiplies. Its sums are f64 for f64, and otherwise f32.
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
}

/// The threads that start a product together on Hopper.
pub const WARPGROUP: usize = 128;

/// The part of [`Gpu`](super::Gpu) that multiplies matrices. Operands lie in the vendor's layouts,
/// and every lane of a wave makes each call. Only kernels that are built for a unit may use it.
#[allow(unused_variables)]
pub trait MatrixUnits: Copy {
    /// NVIDIA's `mma.sync`: adds a 16x8 product to `sums`, each the bits of one sum. Its depth is
    /// 16 for the 16-bit formats, and otherwise 4.
    #[track_caller]
    fn mma(self, format: Format, a: Words, b: Words, sums: [u64; 4]) -> [u64; 4] {
        absent()
    }

    /// NVIDIA's `ldmatrix`: reads four 8x8 matrices of 16-bit elements from shared memory. Each
    /// lane gives the address of one row.
    ///
    /// # Safety
    /// As [`Gpu::load`](super::Gpu::load), for 16 bytes.
    #[track_caller]
    unsafe fn load_matrices(self, address: u32, transposes: bool) -> Words {
        absent()
    }

    /// AMD's MFMA: adds a 16x16 product to `sums`, each the bits of one sum. Its depth is 16 for
    /// the 16-bit formats, and otherwise 4.
    #[track_caller]
    fn mfma(self, format: Format, a: [u32; 2], b: [u32; 2], sums: [u64; 4]) -> [u64; 4] {
        absent()
    }

    /// AMD's WMMA: adds a 16x16 product of depth 16 to `sums`. An operand is 8 words on RDNA3, and
    /// 4 on RDNA4.
    #[track_caller]
    fn wmma(self, format: Format, a: &[u32], b: &[u32], sums: [f32; 8]) -> [f32; 8] {
        absent()
    }

    /// Hands this thread's sums to the products that follow.
    #[track_caller]
    fn begin_products(self) {
        absent()
    }

    /// Hopper's `wgmma`: starts a product of 64 rows, `2 * sums.len()` columns and 32 bytes of
    /// depth, which replaces `sums` unless it `accumulates`. `LEFT` and `RIGHT` say whether each
    /// factor lies along the depth. The addresses in `descriptors` count from the start of shared
    /// memory.
    ///
    /// # Safety
    /// The factors are in bounds. Nothing writes them, or touches `sums`, until it is awaited.
    #[track_caller]
    unsafe fn start_product<const LEFT: bool, const RIGHT: bool>(
        self,
        format: Format,
        descriptors: [u64; 2],
        sums: &mut [f32],
        accumulates: bool,
    ) {
        absent()
    }

    /// Makes a batch of the products started since the last call.
    fn commit_products(self) {
        absent()
    }

    /// Waits until at most `pending` batches, 0 or 1, are running. With 0, `sums` may be read
    /// again.
    #[track_caller]
    fn await_products(self, pending: usize, sums: &mut [f32]) {
        absent()
    }
}

pub(super) fn absent() -> ! {
    panic!("this machine does not have that unit")
}
