//! Planning, running and dropping leave nothing behind. This counts every allocation of the
//! process, so it is a program of its own. The emulator's device memory is counted with them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[path = "suite/support/devices.rs"]
#[expect(dead_code, reason = "the suite uses the rest")]
mod devices;
#[path = "suite/support/rounds.rs"]
mod rounds;

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it hands every call on to the system's.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: by the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: by the caller.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn ten_thousand_rounds_leak_nothing() {
    let device = devices::device();
    let live_after = |count| {
        (0..count).for_each(|nth| rounds::round(&device.stream().unwrap(), nth).unwrap());
        LIVE_BYTES.load(Relaxed)
    };
    // The first rounds load modules, which stay. The test harness may allocate a little meanwhile.
    let (before, after) = (live_after(rounds::KINDS), live_after(10_000));
    assert!(after < before + 1000, "{before} bytes became {after}");
}
