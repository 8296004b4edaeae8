//! Planning, running and dropping leave nothing behind. This counts every allocation of the
//! process, so it is a program of its own, whose ignored tests need `--test-threads 1`. The emulator's
//! device memory is counted with them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[path = "suite/support/calls.rs"]
mod calls;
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

/// The plan cache starts afresh when it is full, so the test compares peaks.
#[test]
#[ignore = "it needs a GPU, and Linux"]
fn two_hundred_thousand_new_shapes_leave_memory_flat() {
    const CALLS: usize = 40_000;
    let device = devices::device();
    let stream = device.stream().unwrap();
    let resident = || {
        let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
        pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
    };
    let peaks = |first: usize| {
        let mut heap = 0;
        for nth in first..first + CALLS {
            // The two lengths have coprime periods, so no operation meets a shape twice.
            let turn = nth / calls::OPERATIONS;
            let mut call = calls::call(&stream, nth, [1 + turn % 199, 1 + turn * 37 % 1009]);
            call.as_mut().unwrap()(&stream).unwrap();
            heap = heap.max(LIVE_BYTES.load(Relaxed));
        }
        stream.synchronize().unwrap();
        let memory = device.memory_info().unwrap().unwrap();
        [heap, resident(), memory.total - memory.free]
    };
    // The first two spans load the modules and fill the caches.
    let all = Vec::from_iter((0..7).map(|span| peaks(span * CALLS)));
    println!("bytes of the heap, the process and the device: {all:?}");
    for (nth, slack) in [1 << 20, 16 << 20, 32 << 20].into_iter().enumerate() {
        assert!(all[6][nth] < all[1][nth] + slack, "{all:?}");
    }
}

#[test]
#[ignore = "it needs a GPU to itself"]
fn every_operation_survives_a_full_device() {
    calls::survive_a_full_device(&devices::device()).unwrap();
}
