//! AMD. Rust has no inline assembly here, so what needs more than an intrinsic is in the builder's
//! IR prelude. Nothing here names an architecture, so rustc compiles it once for them all.

mod matrix;

use super::device::{self, Device};
use super::{Access, Arch, AsyncCopy, Converter, Gpu, Packing, Update, Words};

unsafe extern "C" {
    #[link_name = "llvm.amdgcn.workitem.id.x"]
    safe fn thread_x() -> u32;
    #[link_name = "llvm.amdgcn.workgroup.id.x"]
    safe fn block_x() -> u32;
    #[link_name = "llvm.amdgcn.workgroup.id.y"]
    safe fn block_y() -> u32;
    #[link_name = "llvm.amdgcn.wavefrontsize"]
    safe fn wave_size() -> u32;
    #[link_name = "llvm.amdgcn.ds.bpermute"]
    safe fn permute(lane_byte: u32, value: u32) -> u32;
    #[link_name = "llvm.amdgcn.ballot.i64"]
    safe fn ballot(vote: bool) -> u64;

    /// The builder defines it for each architecture, as the discriminant of its `Arch`.
    safe fn tilekit_arch() -> Arch;
    safe fn tilekit_barrier();
    safe fn tilekit_narrow_f16(value: f32) -> u32;
    safe fn tilekit_widen_f16(bits: u32) -> f32;
    fn tilekit_atomic_add_f32(at: *mut u8, bits: u32);
    fn tilekit_atomic_add_f64(at: *mut u8, bits: u64);
}

impl AsyncCopy for Device {}

impl Gpu for Device {
    fn arch(self) -> Arch {
        tilekit_arch()
    }

    fn thread(self) -> u32 {
        thread_x()
    }

    fn block(self) -> [u32; 2] {
        [block_x(), block_y()]
    }

    fn lanes(self) -> u32 {
        wave_size()
    }

    fn barrier(self) {
        tilekit_barrier();
    }

    fn ballot(self, vote: bool) -> u64 {
        ballot(vote)
    }

    fn shuffle(self, value: u32, lane: u32) -> u32 {
        permute(lane * 4, value)
    }

    unsafe fn load(self, access: Access) -> Words {
        // SAFETY: the same contract.
        unsafe { device::load(access) }
    }

    unsafe fn store(self, access: Access, words: Words) {
        // SAFETY: the same contract.
        unsafe { device::store(access, words) }
    }

    unsafe fn atomic_add(self, access: Access, [low, high, ..]: Words) {
        if !access.wanted {
            return;
        }
        let at = device::pointer(access);
        // SAFETY: the caller vouches for the access.
        unsafe {
            match access.bytes {
                4 => tilekit_atomic_add_f32(at, low),
                _ => tilekit_atomic_add_f64(at, u64::from(high) << 32 | u64::from(low)),
            }
        }
    }

    unsafe fn atomic_update(self, access: Access, update: Update<u64>, is_signed: bool) -> u64 {
        // SAFETY: the same contract.
        unsafe { device::atomic_update(access, update, is_signed) }
    }
}

impl Converter for Device {
    fn narrow(self, to: Packing, values: [f32; 2]) -> Option<[u16; 2]> {
        (to == Packing::F16).then(|| values.map(|x| tilekit_narrow_f16(x) as u16))
    }

    fn widen(self, from: Packing, bits: u16) -> Option<f32> {
        match from {
            Packing::F16 => Some(tilekit_widen_f16(bits.into())),
            Packing::E5M2 => Some(tilekit_widen_f16(u32::from(bits) << 8)),
            _ => None,
        }
    }
}
