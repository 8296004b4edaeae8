//! What a kernel needs from the machine under it.

#[cfg(target_arch = "amdgpu")]
mod amdgpu;
mod async_copy;
mod atomic;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod device;
pub(crate) mod float;
mod matrix;
#[cfg(target_arch = "nvptx64")]
mod nvptx;
mod target;

#[doc(hidden)]
pub use async_copy::{AsyncCopy, TensorMap};
pub use atomic::Update;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#[doc(hidden)]
pub use device::Device;
#[doc(hidden)]
pub use matrix::{Format, MatrixCores, WARPGROUP};
pub use target::Arch;
#[doc(hidden)]
pub use target::Vendor;

/// The data of one access, up to 16 bytes, in little-endian order.
#[doc(hidden)]
pub type Words = [u32; 4];

/// The widest access that one instruction makes.
pub const WIDEST_ACCESS: usize = size_of::<Words>();

/// The unit that caches keep. Writing part of one costs far more than writing all of it.
pub const SECTOR_BYTES: usize = 32;

/// Where an address points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Space {
    /// Global memory that nothing writes during the launch.
    Input,
    /// Global memory that may be written during the launch.
    Output,
    /// The block's shared memory. Addresses count from its start.
    Shared,
}

/// One thread's access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Access {
    /// The memory that `address` belongs to.
    pub space: Space,
    /// The first byte, a multiple of `bytes`.
    pub address: u64,
    /// 1, 2, 4, 8 or 16.
    pub bytes: usize,
    /// When false, memory is not touched and a load gives zeros. A predicate rather than a branch
    /// lets a batch of loads go out back to back.
    pub wanted: bool,
}

/// A narrow float format and rounding that some hardware converts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Packing {
    /// f16, to nearest even.
    F16,
    /// f16, toward zero.
    F16TowardZero,
    /// bf16, to nearest even.
    Bf16,
    /// bf16, toward zero.
    Bf16TowardZero,
    /// fp8 E4M3FN, to nearest even, saturating.
    E4M3,
    /// fp8 E5M2, to nearest even, saturating.
    E5M2,
}

/// The part of [`Gpu`] that converts in hardware, where there is an instruction for it.
#[doc(hidden)]
pub trait Converter: Copy {
    /// Rounds two values.
    fn narrow(self, _to: Packing, _values: [f32; 2]) -> Option<[u16; 2]> {
        None
    }

    /// Widens one value.
    fn widen(self, _from: Packing, _bits: u16) -> Option<f32> {
        None
    }
}

/// The [`Converter`] of whatever this is compiled for, for code that has no [`Gpu`].
#[inline]
pub(crate) fn converter() -> impl Converter {
    #[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
    return Device(());
    #[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
    {
        #[derive(Clone, Copy)]
        struct Software;
        impl Converter for Software {}
        Software
    }
}

/// One thread's handle on the machine. Memory is reached through [views](crate::view).
///
/// Only tilekit implements it.
pub trait Gpu: MatrixCores + AsyncCopy + Converter {
    /// The architecture. On a GPU it is a constant, so a branch on it costs nothing.
    fn arch(self) -> Arch;

    /// This thread's number in its block.
    fn thread(self) -> u32;

    /// This block's column and row in the launch grid.
    fn block(self) -> [u32; 2];

    /// Threads in a warp or wave: 32 or 64.
    fn lanes(self) -> u32;

    /// Waits for every thread of the block, and orders their accesses.
    #[track_caller]
    fn barrier(self);

    /// A named barrier: waits until that many `threads`, in whole warps, have reached barrier `id`,
    /// and orders their accesses. `id` is from 1 to 15. Only NVIDIA has them.
    #[track_caller]
    fn named_barrier(self, _id: u32, _threads: u32) {
        matrix::absent()
    }

    /// A bit for each lane of this wave that passed `true`. Every lane must call it.
    #[track_caller]
    fn ballot(self, vote: bool) -> u64;

    /// The `value` that `lane` of this wave passed. Every lane must call it.
    #[track_caller]
    fn shuffle(self, value: u32, lane: u32) -> u32;

    /// [`shuffle`](Self::shuffle) from the lane whose number differs in the bits of `mask`. On NVIDIA, that number takes
    /// no register.
    #[doc(hidden)]
    #[inline]
    #[track_caller]
    fn shuffle_xor(self, value: u32, mask: u32) -> u32 {
        self.shuffle(value, (self.thread() & (self.lanes() - 1)) ^ mask)
    }

    /// `griddepcontrol.wait`: waits until the launches before this one have ended. A kernel that
    /// uses [programmatic dependent launch](crate::instance::Kernel::STARTS_EARLY) calls it before
    /// it touches global memory.
    fn await_earlier_launches(self) {}

    /// `griddepcontrol.launch_dependents`: lets the next launch, if it is a programmatic dependent
    /// one, set up its blocks while this one ends.
    fn admit_next_launch(self) {}

    /// Reads memory.
    ///
    /// # Safety
    /// A wanted access is in bounds and aligned, and races with no write.
    #[doc(hidden)]
    #[track_caller]
    unsafe fn load(self, access: Access) -> Words;

    /// As [`load`](Self::load), but an access that is not wanted gives `fill`.
    ///
    /// # Safety
    /// The same.
    #[doc(hidden)]
    #[inline]
    #[track_caller]
    unsafe fn load_or(self, access: Access, fill: Words) -> Words {
        // SAFETY: by the caller.
        let words = unsafe { self.load(access) };
        or_fill(access, words, fill)
    }

    /// `address + count * bytes`, worked out where it is written. LLVM would otherwise keep each of a
    /// tile's products in two registers for the whole kernel.
    #[doc(hidden)]
    #[inline]
    fn advance(self, address: u64, count: i32, bytes: i32) -> u64 {
        address.wrapping_add_signed(i64::from(count) * i64::from(bytes))
    }

    /// Starts bringing the line of a wanted access to global memory into the cache. It is a hint.
    #[doc(hidden)]
    fn prefetch_l2(self, _access: Access) {}

    /// The same for all the bytes of an access, which are whole, aligned vectors. Only Hopper does it.
    #[doc(hidden)]
    fn prefetch_l2_bulk(self, _access: Access) {}

    /// Writes memory.
    ///
    /// # Safety
    /// A wanted access is in bounds, aligned and writable, and races with no other access.
    #[doc(hidden)]
    #[track_caller]
    unsafe fn store(self, access: Access, words: Words);

    /// Atomically adds an f32 or an f64, by the size of the access, to global memory.
    ///
    /// # Safety
    /// As [`store`](Self::store), but other atomic adds may race with it.
    #[doc(hidden)]
    #[track_caller]
    unsafe fn atomic_add(self, access: Access, words: Words);

    /// Updates an integer of 4 or 8 bytes atomically, and gives the bits that it had. It orders no
    /// other access.
    ///
    /// # Safety
    /// As [`atomic_add`](Self::atomic_add).
    #[doc(hidden)]
    #[track_caller]
    unsafe fn atomic_update(self, access: Access, update: Update<u64>, is_signed: bool) -> u64;

    /// `a * b + c`, rounded once.
    #[inline]
    fn fma_f32(self, a: f32, b: f32, c: f32) -> f32 {
        float::f32::mul_add(a, b, c)
    }

    /// `a * b + c`, rounded once.
    #[inline]
    fn fma_f64(self, a: f64, b: f64, c: f64) -> f64 {
        float::f64::mul_add(a, b, c)
    }
}

/// A choice between whole arrays would be one between their addresses, which takes a stack.
#[inline]
fn or_fill(access: Access, words: Words, fill: Words) -> Words {
    core::array::from_fn(|i| core::hint::select_unpredictable(access.wanted, words[i], fill[i]))
}
