//! What a device does, whether a driver or the emulator is behind it.

use std::ops::Range;
use std::ptr::NonNull;
use std::time::Duration;

use smallvec::SmallVec;
use tilekit_kernels::arch::Vendor;
use tilekit_kernels::grid::Grid;

use crate::base::{Arch, Result};
use crate::runtime::{Instance, MemoryInfo};

/// Something for each operand of a launch. Only an unusually long list goes to the heap.
pub type PerOperand<T> = SmallVec<[T; 8]>;

/// A back end's name for a stream, an event, a function or a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// Device memory from [`Backend::allocate`].
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub address: u64,
    /// At least as many as were asked for.
    pub bytes: usize,
    /// The stream that it was allocated on, which may be gone.
    pub stream: Handle,
}

/// A graph that a caller is capturing.
#[derive(Clone, Copy, Debug)]
pub struct Capture {
    /// No other capture of the process has it.
    pub id: u64,
    pub graph: Handle,
}

/// The memory of one tensor of a launch.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "emulator"), expect(dead_code, reason = "only the emulator checks"))]
pub struct Region {
    /// From its lowest byte to past its highest.
    pub span: Range<u64>,
    pub writable: bool,
}

/// What the choice of an instance may depend on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Card {
    /// The architecture whose images are used.
    pub arch: Arch,
    /// Its SMs or CUs.
    pub multiprocessors: usize,
    /// Whether f64 runs at a quarter of the rate of f32 or better.
    pub has_fast_f64: bool,
    /// The shared memory of each SM, or the LDS of what HIP counts as a CU.
    pub(crate) shared_bytes: usize,
    /// The most blocks that a persistent kernel is given, however many would fit.
    pub(crate) most_blocks: usize,
    /// Whether its driver can record a programmatic dependent launch.
    pub(crate) has_dependent_launch: bool,
}

impl Card {
    /// With the shared memory of the architecture's first cards.
    pub(crate) fn new(arch: Arch, multiprocessors: usize, has_fast_f64: bool) -> Self {
        let kilobytes = match arch {
            Arch::Sm80 => 164,
            Arch::Sm90a => 228,
            Arch::Gfx1100 | Arch::Gfx1201 => 128,
            _ => 64,
        };
        let (shared_bytes, most_blocks) = (kilobytes << 10, usize::MAX);
        Self {
            arch,
            multiprocessors,
            has_fast_f64,
            shared_bytes,
            most_blocks,
            has_dependent_launch: true,
        }
    }

    /// How many blocks with that much shared memory an SM holds, or 1 if that is none.
    pub(crate) fn blocks_that_fit(&self, shared_bytes: usize) -> usize {
        // From Ampere on, the driver keeps 1 KB for each block.
        let reserved = if matches!(self.arch, Arch::Sm80 | Arch::Sm90a) { 1 << 10 } else { 0 };
        self.shared_bytes.checked_div(shared_bytes + reserved).unwrap_or(usize::MAX).max(1)
    }
}

/// All of a launch but its arguments.
#[derive(Clone)]
pub struct Dispatch {
    pub instance: &'static Instance,
    pub grid: Grid,
    /// The offsets of the tensor maps in its arguments.
    pub maps: Vec<usize>,
    /// Whether it accesses elements that are smaller than those of its instance's types.
    pub is_narrow: bool,
}

/// An instance's function in a context.
#[derive(Clone, Copy)]
pub struct Loaded {
    pub function: Handle,
    pub arch: Arch,
}

/// Handles and addresses come from the same back end, and are not used once released. Only the
/// types that own them call it, which is what keeps that true.
pub trait Backend: Send + Sync {
    /// The card's name, or "emulator".
    fn name(&self) -> &str;
    /// The best architecture whose images it runs.
    fn arch(&self) -> Arch;
    /// Fails unless it runs the images of `arch`.
    fn check_arch(&self, arch: Arch) -> Result<()>;
    fn card(&self, arch: Arch) -> Card;
    /// The size of the last-level cache, if the device is real.
    fn cache_bytes(&self) -> Option<usize>;

    fn create_stream(&self) -> Result<Handle>;
    fn destroy_stream(&self, stream: Handle);
    fn synchronize(&self, stream: Handle) -> Result<()>;
    /// The graph that the owner of `stream` is capturing from it.
    fn capture(&self, stream: Handle) -> Result<Option<Capture>>;
    /// Drops `kept` once that graph and all that is instantiated from it are destroyed.
    fn keep_with(&self, capture: Capture, kept: Box<dyn Send>) -> Result<()>;

    fn create_event(&self, is_timed: bool) -> Result<Handle>;
    fn destroy_event(&self, event: Handle);
    fn record_event(&self, event: Handle, stream: Handle) -> Result<()>;
    /// Makes later work on `stream` wait for an event of any device of the same vendor.
    fn wait_event(&self, stream: Handle, event: Handle) -> Result<()>;
    fn synchronize_event(&self, event: Handle) -> Result<()>;
    fn is_complete(&self, event: Handle) -> Result<bool>;
    /// The time between two timed events that are complete, if the device has a clock.
    fn elapsed(&self, start: Handle, end: Handle) -> Result<Option<Duration>>;
    /// Makes later work on `stream` wait for what `earlier` has queued now.
    fn order(&self, earlier: Handle, stream: Handle) -> Result<()> {
        let event = self.create_event(false)?;
        let result =
            self.record_event(event, earlier).and_then(|()| self.wait_event(stream, event));
        self.destroy_event(event);
        result
    }

    /// Memory of a positive size, aligned to 256 bytes, for later work on a stream of our own.
    fn allocate(&self, stream: Handle, bytes: usize, is_zeroed: bool) -> Result<Allocation>;
    /// Frees it once `stream`, which is one of our own, gets this far.
    fn free(&self, stream: Handle, allocation: Allocation);
    /// Memory in the order of any stream, a capturing one too, if the driver's pool is in use.
    fn allocate_from_pool(&self, stream: Handle, bytes: usize) -> Result<Option<u64>>;
    fn free_to_pool(&self, stream: Handle, address: u64);
    fn memory_info(&self) -> Result<Option<MemoryInfo>>;
    /// Gives the driver back the memory that is kept for later allocations.
    fn empty_cache(&self) -> Result<()>;
    /// Zeroed, page-locked host memory of a positive size, aligned to 256 bytes.
    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>>;
    fn free_pinned(&self, start: NonNull<u8>, bytes: usize);

    /// Queues a copy to the device.
    ///
    /// # Safety
    /// `bytes` can be read, and do not change, until `stream` has made the copy.
    unsafe fn write(&self, stream: Handle, address: u64, bytes: *const [u8]) -> Result<()>;
    /// Queues a copy from the device.
    ///
    /// # Safety
    /// `bytes` can be written, and have no other use, until `stream` has made the copy.
    unsafe fn read(&self, stream: Handle, address: u64, bytes: *mut [u8]) -> Result<()>;
    /// A GPU's vendor and context, by which another of that vendor reaches it.
    fn peer(&self) -> Option<(Vendor, Handle)>;
    /// Queues a copy to `address` from an address in a peer's context.
    fn copy_peer(
        &self,
        stream: Handle,
        address: u64,
        from: (Handle, u64),
        bytes: usize,
    ) -> Result<()>;

    /// The instance's function, which lives as long as its context.
    fn load(&self, instance: &'static Instance, arch: Arch) -> Result<Handle>;
    /// # Safety
    /// `args` points to the instance's arguments, which keep its contract and reach only `regions`.
    /// The tensor maps in them may be overwritten.
    unsafe fn launch(
        &self,
        stream: Handle,
        launch: (&Dispatch, Loaded),
        args: *mut u8,
        regions: &[Region],
    ) -> Result<()>;

    /// A graph of what `enqueue` launches on the stream that it is given, if graphs exist here.
    fn create_graph(&self, enqueue: &dyn Fn(Handle) -> Result<()>) -> Result<Option<Handle>>;
    fn destroy_graph(&self, graph: Handle);
    fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<()>;
}
