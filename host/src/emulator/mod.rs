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
use std::time::Duration;

#[cfg(feature = "cli")]
pub use cores::flushes;
pub use thread::{Body, body};

use self::schedule::Job;
use crate::backend::{Backend, Binding, Handle, Launch, Loaded, Machine, Operand};
use crate::{Arch, DType, Error, Instance, Result};

/// The alignment that a GPU's allocator gives.
const ALIGNMENT: usize = 256;

/// Work runs at once, on the calling thread, so its streams have nothing to do.
pub struct Emulator {
    archs: Vec<Arch>,
}

impl Emulator {
    pub fn new() -> Self {
        let mut archs = Arch::ALL.to_vec();
        archs.sort_by_key(|&arch| arch != Arch::Sm80);
        Self { archs }
    }
}

/// A large alignment would make the allocator touch every page to zero it, so this asks for a
/// little more with a small one, and keeps the real start in the word before the aligned address.
fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(ALIGNMENT)?, align_of::<usize>()).ok()
}

/// The size of an instance's smallest type, up to that of a word.
fn smallest_access(instance: &Instance) -> usize {
    let bytes = |name: &&str| {
        DType::ALL
            .iter()
            .find(|dtype| dtype.name() == *name || format!("b{}", 8 * dtype.bytes()) == *name)
            .map(|dtype| dtype.bytes())
    };
    instance.types().iter().filter_map(bytes).min().unwrap_or(1).min(4)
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
        element_bytes: smallest_access(instance),
        operands,
    }
}

impl Backend for Emulator {
    fn name(&self) -> &str {
        "emulator"
    }

    fn archs(&self) -> &[Arch] {
        &self.archs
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

    fn is_capturing(&self, _: Handle) -> Result<bool> {
        Ok(false)
    }

    fn order(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    fn allocate(&self, _: Handle, bytes: usize) -> Result<u64> {
        // SAFETY: the size is not zero.
        let start = layout(bytes).map(|layout| unsafe { alloc::alloc_zeroed(layout) });
        let Some(start) = start.filter(|start| !start.is_null()) else {
            return Err(Error::OutOfMemory { device: "the emulator".into(), bytes });
        };
        // SAFETY: the aligned address is between one word and `ALIGNMENT` bytes past the start.
        unsafe {
            let aligned = start.add(ALIGNMENT - start.addr() % ALIGNMENT);
            aligned.cast::<*mut u8>().sub(1).write(start);
            Ok(aligned.expose_provenance() as u64)
        }
    }

    fn free(&self, _: Handle, address: u64, bytes: usize) {
        let layout = layout(bytes).expect("it was allocated");
        // SAFETY: `allocate` left the start there.
        unsafe { alloc::dealloc((address as *const *mut u8).sub(1).read(), layout) }
    }

    fn write(&self, _: Handle, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the range is in a live buffer that nothing else is using.
        unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn read(&self, _: Handle, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as in `write`.
        unsafe { (address as *const u8).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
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

    fn time(&self, _: Handle, enqueue: &dyn Fn() -> Result<()>) -> Result<Option<Duration>> {
        enqueue().map(|()| None)
    }
}
