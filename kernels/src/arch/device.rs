//! What the two vendors' back ends share.

use super::{Access, Space, Update, Words};

/// The [`Gpu`](super::Gpu) of the architecture being compiled for.
#[derive(Clone, Copy)]
pub struct Device(pub(super) ());

impl Device {
    /// # Safety
    /// It gives access to any address, so only an entry point calls this, for its own kernel.
    pub unsafe fn new() -> Self {
        Self(())
    }
}

// The builder's IR prelude defines these, because Rust cannot name an address space.
unsafe extern "C" {
    safe fn tilekit_shared(offset: u32) -> *mut u8;
    safe fn tilekit_global(address: u64) -> *mut u8;
    /// Defined nowhere, so a panic that survives optimisation fails the build.
    safe fn tilekit_panicked() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    tilekit_panicked()
}

/// An aligned array would be moved by a memcpy through the stack.
#[derive(Clone, Copy)]
#[repr(simd)]
struct Simd<const N: usize>([u32; N]);

pub(super) fn pointer(access: Access) -> *mut u8 {
    match access.space {
        Space::Shared => tilekit_shared(access.address as u32),
        Space::Input | Space::Output => tilekit_global(access.address),
    }
}

/// [`Gpu::load`](super::Gpu::load) through a pointer, under the same contract.
pub(super) unsafe fn load(access: Access) -> Words {
    if !access.wanted {
        return [0; 4];
    }
    let at = pointer(access);
    // SAFETY: the caller vouches for the address, and `Simd<N>` is laid out as `[u32; N]`.
    unsafe {
        match access.bytes {
            1 => [at.read().into(), 0, 0, 0],
            2 => [at.cast::<u16>().read().into(), 0, 0, 0],
            4 => [at.cast::<u32>().read(), 0, 0, 0],
            8 => {
                let [a, b] = core::mem::transmute::<Simd<2>, [u32; 2]>(*at.cast());
                [a, b, 0, 0]
            }
            _ => core::mem::transmute::<Simd<4>, Words>(*at.cast()),
        }
    }
}

/// [`Gpu::store`](super::Gpu::store) through a pointer, under the same contract.
pub(super) unsafe fn store(access: Access, words: Words) {
    if !access.wanted {
        return;
    }
    let at = pointer(access);
    // SAFETY: the caller vouches for the address.
    unsafe {
        match access.bytes {
            1 => *at = words[0] as u8,
            2 => *at.cast() = words[0] as u16,
            4 => *at.cast() = words[0],
            8 => *at.cast() = Simd([words[0], words[1]]),
            _ => *at.cast() = Simd(words),
        }
    }
}

/// [`Gpu::atomic_update`](super::Gpu::atomic_update), under the same contract.
pub(super) unsafe fn atomic_update(access: Access, update: Update<u64>, is_signed: bool) -> u64 {
    if !access.wanted {
        return 0;
    }
    // SAFETY: the caller vouches for the address.
    unsafe { update.apply(pointer(access), access.bytes, is_signed) }
}
