//! The back end of the emulator, whose memory is the host's.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::time::Duration;

use tilekit_emulator::{Job, Stop};
use tilekit_kernels::arch::Vendor;

use super::backend::{Allocation, Backend, Capture, Card, Dispatch, Handle, Loaded, Region};
use crate::base::{Arch, Error, Result};
use crate::runtime::{Instance, MemoryInfo};

/// The alignment that a GPU's allocator gives.
const ALIGNMENT: usize = 256;

/// Work runs at once, on the calling thread, so its streams have nothing to do.
pub struct Emulator;

/// A large alignment would make the allocator touch every page to zero it, so this asks for a
/// little more with a small one, and keeps the real start in the word before the aligned address.
fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(ALIGNMENT)?, align_of::<usize>()).ok()
}

fn out_of_memory(bytes: usize) -> Error {
    Error::OutOfMemory { device: "the emulator".into(), bytes }
}

/// A launch that may touch no global memory, until it is given its regions.
pub fn job(
    Dispatch { instance, grid, is_narrow, .. }: &Dispatch,
    arch: Arch,
    args: *const u8,
) -> Job<'static> {
    Job {
        body: instance.body,
        args,
        grid: *grid,
        cluster: instance.cluster,
        threads: instance.threads,
        arch,
        shared_bytes: instance.shared_bytes,
        element_bytes: instance
            .smallest_bytes()
            .filter(|_| !is_narrow)
            .unwrap_or(1)
            .min(size_of::<u32>()),
        regions: &[],
    }
}

pub fn stopped(instance: &Instance, stop: Stop) -> Error {
    match stop {
        Stop::OutOfMemory(bytes) => out_of_memory(bytes),
        Stop::Fault { block, thread, fault } => {
            Error::Fault { kernel: instance.name().into(), block, thread, fault }
        }
    }
}

impl Backend for Emulator {
    fn name(&self) -> &str {
        "emulator"
    }

    fn arch(&self) -> Arch {
        Arch::Sm80
    }

    fn check_arch(&self, _: Arch) -> Result<()> {
        Ok(())
    }

    /// A typical card, so that plans choose what it would get. Persistent kernels have few blocks,
    /// so that each takes several tiles of a small problem.
    fn card(&self, arch: Arch) -> Card {
        let (multiprocessors, has_fast_f64) = match arch {
            Arch::Sm80 => (108, true),    // A100
            Arch::Sm90a => (132, true),   // H100
            Arch::Gfx90a => (110, true),  // Half an MI250X
            Arch::Gfx942 => (304, true),  // MI300X
            Arch::Gfx1100 => (48, false), // RX 7900 XTX, whose compute units HIP counts in pairs
            Arch::Gfx1201 => (32, false), // RX 9070 XT, likewise
            _ => (40, false),             // T4
        };
        Card { most_blocks: 6, ..Card::new(arch, multiprocessors, has_fast_f64) }
    }

    fn cache_bytes(&self) -> Option<usize> {
        None
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(Handle::default())
    }

    fn destroy_stream(&self, _: Handle) {}

    fn synchronize(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn capture(&self, _: Handle) -> Result<Option<Capture>> {
        Ok(None)
    }

    fn keep_with(&self, _: Capture, _: Box<dyn Send>) -> Result<()> {
        unreachable!("nothing is captured from the emulator")
    }

    fn create_event(&self, _: bool) -> Result<Handle> {
        Ok(Handle::default())
    }

    fn destroy_event(&self, _: Handle) {}

    fn record_event(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    fn wait_event(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    fn synchronize_event(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn is_complete(&self, _: Handle) -> Result<bool> {
        Ok(true)
    }

    fn elapsed(&self, _: Handle, _: Handle) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// Memory that is not zeroed holds NaN in every float type, so that reading it shows.
    fn allocate(&self, stream: Handle, bytes: usize, is_zeroed: bool) -> Result<Allocation> {
        let start = self.allocate_pinned(bytes)?;
        if !is_zeroed {
            // SAFETY: it has that many bytes.
            unsafe { start.write_bytes(0xff, bytes) };
        }
        Ok(Allocation { address: start.as_ptr().expose_provenance() as u64, bytes, stream })
    }

    fn free(&self, _: Handle, Allocation { address, bytes, .. }: Allocation) {
        self.free_pinned(NonNull::new(address as *mut u8).expect("it was allocated"), bytes);
    }

    fn allocate_from_pool(&self, _: Handle, _: usize) -> Result<Option<u64>> {
        Ok(None)
    }

    fn free_to_pool(&self, _: Handle, _: u64) {
        unreachable!("the emulator has no pool")
    }

    fn memory_info(&self) -> Result<Option<MemoryInfo>> {
        Ok(None)
    }

    fn empty_cache(&self) -> Result<()> {
        Ok(())
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        // SAFETY: the size is not zero.
        let start =
            layout(bytes).and_then(|layout| NonNull::new(unsafe { alloc::alloc_zeroed(layout) }));
        let start = start.ok_or_else(|| out_of_memory(bytes))?;
        // SAFETY: the aligned address is between one word and `ALIGNMENT` bytes past the start.
        unsafe {
            let aligned = start.add(ALIGNMENT - start.addr().get() % ALIGNMENT);
            aligned.cast::<*mut u8>().sub(1).write(start.as_ptr());
            Ok(aligned)
        }
    }

    fn free_pinned(&self, aligned: NonNull<u8>, bytes: usize) {
        let layout = layout(bytes).expect("it was allocated");
        // SAFETY: `allocate_pinned` left the start there.
        unsafe { alloc::dealloc(aligned.cast::<*mut u8>().sub(1).read(), layout) }
    }

    unsafe fn write(&self, _: Handle, address: u64, bytes: *const [u8]) -> Result<()> {
        // SAFETY: the range is in a live buffer that nothing else is using.
        unsafe { (address as *mut u8).copy_from(bytes.cast(), bytes.len()) };
        Ok(())
    }

    unsafe fn read(&self, _: Handle, address: u64, bytes: *mut [u8]) -> Result<()> {
        // SAFETY: as in `write`.
        unsafe { (address as *const u8).copy_to(bytes.cast(), bytes.len()) };
        Ok(())
    }

    fn peer(&self) -> Option<(Vendor, Handle)> {
        None
    }

    fn copy_peer(&self, _: Handle, _: u64, _: (Handle, u64), _: usize) -> Result<()> {
        unreachable!("the emulator has no peers")
    }

    fn load(&self, _: &'static Instance, _: Arch) -> Result<Handle> {
        Ok(Handle::default())
    }

    unsafe fn launch(
        &self,
        _: Handle,
        (dispatch, loaded): (&Dispatch, Loaded),
        args: *mut u8,
        regions: &[Region],
    ) -> Result<()> {
        let region = |Region { span, writable }| tilekit_emulator::Region { span, writable };
        let regions: Vec<_> = regions.iter().cloned().map(region).collect();
        let job = Job { regions: &regions, ..job(dispatch, loaded.arch, args) };
        // SAFETY: the arguments are the instance's, and the regions' buffers are locked.
        unsafe { job.run() }.map_err(|stop| stopped(dispatch.instance, stop))
    }

    fn create_graph(&self, _: &dyn Fn(Handle) -> Result<()>) -> Result<Option<Handle>> {
        Ok(None)
    }

    fn destroy_graph(&self, _: Handle) {}

    fn launch_graph(&self, _: Handle, _: Handle) -> Result<()> {
        unreachable!("the emulator makes no graphs")
    }
}
