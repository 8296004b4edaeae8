//! Runs the real kernel source on the CPU, with the real grid, and checks every access.

mod cluster;
mod cores;
mod engines;
mod gates;
mod matrix;
mod memory;
mod races;
mod schedule;
#[cfg(test)]
mod tests;
mod thread;
mod trace;
#[cfg(feature = "cli")]
pub mod traffic;

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::time::Duration;

#[cfg(feature = "cli")]
pub use cores::flushes;
pub use thread::{Body, body};

use tilekit_kernels::arch::Vendor;

use self::schedule::Job;
use crate::backend::{
    Allocation, Backend, Binding, Capture, Handle, Launch, Loaded, Machine, Operand,
};
use crate::{Arch, Error, Instance, MemoryInfo, Result};

/// The alignment that a GPU's allocator gives.
const ALIGNMENT: usize = 256;

/// Work runs at once, on the calling thread, so its streams have nothing to do.
pub struct Emulator;

/// A large alignment would make the allocator touch every page to zero it, so this asks for a
/// little more with a small one, and keeps the real start in the word before the aligned address.
fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(ALIGNMENT)?, align_of::<usize>()).ok()
}

fn no_room(bytes: usize) -> Error {
    Error::OutOfMemory { device: "the emulator".into(), bytes }
}

fn job<'a>(launch: &Launch, arch: Arch, args: *const u8, operands: &'a [Operand]) -> Job<'a> {
    let instance = launch.instance;
    Job {
        name: instance.name(),
        body: instance.body,
        args,
        grid: launch.grid,
        cluster: instance.cluster,
        threads: instance.threads,
        arch,
        shared_bytes: instance.shared_bytes,
        element_bytes: instance.smallest_bytes().unwrap_or(1).min(size_of::<u32>()),
        operands,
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
    fn machine(&self, arch: Arch) -> Machine {
        let (multiprocessors, has_fast_f64) = match arch {
            Arch::Sm80 => (108, true),    // A100
            Arch::Sm90a => (132, true),   // H100
            Arch::Gfx90a => (110, true),  // Half an MI250X
            Arch::Gfx942 => (304, true),  // MI300X
            Arch::Gfx1100 => (48, false), // RX 7900 XTX, whose compute units HIP counts in pairs
            Arch::Gfx1201 => (32, false), // RX 9070 XT, likewise
            _ => (40, false),             // T4
        };
        Machine { most_blocks: 6, ..Machine::new(arch, multiprocessors, has_fast_f64) }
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
        let start = start.ok_or_else(|| no_room(bytes))?;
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

    fn launch(&self, _: Handle, loaded: &Loaded, binding: &Binding) -> Result<()> {
        (loaded.launch.arguments)(binding, &mut |args| {
            let job = job(&loaded.launch, loaded.arch, args, &binding.operands);
            // SAFETY: the arguments are the instance's, and the operands' buffers are locked.
            unsafe { job.run() }
        })
    }

    fn create_graph(&self, _: &dyn Fn(Handle) -> Result<()>) -> Result<Option<Handle>> {
        Ok(None)
    }

    fn destroy_graph(&self, _: Handle) {}

    fn launch_graph(&self, _: Handle, _: Handle) -> Result<()> {
        unreachable!("the emulator makes no graphs")
    }
}
