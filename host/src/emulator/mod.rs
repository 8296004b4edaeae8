//! Runs the real kernel source on the CPU, with the real grid, and checks every access.

mod cluster;
mod engines;
mod gates;
mod matrix;
mod memory;
mod races;
mod schedule;
#[cfg(test)]
mod tests;
mod thread;

use std::alloc::{self, Layout};
use std::time::Duration;

pub use thread::{Body, body};

use crate::backend::{Backend, Binding, Handle, Loaded, Machine};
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

impl Backend for Emulator {
    fn name(&self) -> &str {
        "emulator"
    }

    fn archs(&self) -> &[Arch] {
        &self.archs
    }

    /// A small card, so that small problems take the paths of large ones.
    fn machine(&self) -> Machine {
        Machine { multiprocessors: 6, has_fast_f64: true }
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

    /// The source is the same for every architecture, so a function is only its wave size.
    fn load(&self, _: &'static Instance, arch: Arch) -> Result<Handle> {
        Ok(Handle(arch.lanes() as usize))
    }

    fn launch(&self, _: Handle, loaded: &Loaded, binding: &Binding) -> Result<()> {
        let instance = loaded.launch.instance;
        (loaded.launch.arguments)(binding, &mut |args| {
            let job = schedule::Job {
                name: instance.name(),
                body: instance.body,
                args: args.cast_const(),
                grid: loaded.launch.grid,
                cluster: instance.cluster,
                threads: instance.threads,
                lanes: loaded.function.0,
                shared_bytes: instance.shared_bytes,
                element_bytes: smallest_access(instance),
                operands: &binding.operands,
            };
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
