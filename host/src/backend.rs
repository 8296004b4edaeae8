//! What a device does, whether a driver or the emulator is behind it.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use tilekit_kernels::arch::Vendor;
use tilekit_kernels::grid::Grid;
use tilekit_kernels::thread::Scaling;

use crate::fields::Fields;
use crate::{Arch, Instance, MemoryInfo, Result};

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

/// One tensor of a launch. The default stands for one that is left out.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "emulator"), expect(dead_code, reason = "only the emulator checks"))]
pub struct Operand {
    /// The address of its first element.
    pub address: u64,
    /// From its lowest byte to past its highest.
    pub span: Range<u64>,
    pub writable: bool,
}

/// The most tensors of one launch.
pub const MOST_OPERANDS: usize = 6;

/// What may differ from one run of a plan to the next.
#[derive(Clone)]
pub struct Binding {
    pub operands: ArrayVec<Operand, MOST_OPERANDS>,
    pub scaling: Scaling,
}

/// What the choice of instance depends on, besides the architecture.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub multiprocessors: usize,
    /// Whether f64 runs at a quarter of the rate of f32 or better.
    pub has_fast_f64: bool,
    /// The shared memory of a multiprocessor, where that holds fewer blocks than tilings count on.
    pub shared_bytes: Option<usize>,
    /// The most blocks that a persistent kernel is given, whatever there is room for.
    pub most_blocks: usize,
}

impl Machine {
    pub fn new(arch: Arch, multiprocessors: usize, has_fast_f64: bool) -> Self {
        let shared_bytes = matches!(arch, Arch::Gfx90a | Arch::Gfx942).then_some(64 << 10);
        Self { multiprocessors, has_fast_f64, shared_bytes, most_blocks: usize::MAX }
    }
}

/// Calls its second argument with a kernel's argument block, once that is bound.
type Arguments =
    dyn Fn(&Binding, &mut dyn FnMut(*mut u8) -> Result<()>) -> Result<()> + Send + Sync;

/// A launch that lacks only its [`Binding`].
#[derive(Clone)]
pub struct Launch {
    pub instance: &'static Instance,
    pub grid: Grid,
    pub arguments: Arc<Arguments>,
    /// Lists the bytes of the argument block that are not padding.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `explain` shows them"))]
    pub fields: fn(usize, &mut Vec<Range<usize>>),
    pub workspace_bytes: usize,
    /// The offsets of the tensor maps in its arguments.
    pub maps: Vec<usize>,
}

impl Launch {
    /// `args` has the layout of the instance's arguments, and `bind` gives its views their tensors.
    pub fn new<A: Fields>(
        instance: &'static Instance,
        grid: Grid,
        args: A,
        bind: impl Fn(&mut A, &Binding) + Send + Sync + 'static,
    ) -> Self {
        assert_eq!(size_of::<A>(), instance.args_bytes, "the arguments of {instance}");
        let arguments: Arc<Arguments> = Arc::new(move |binding, launch| {
            let mut args = args;
            bind(&mut args, binding);
            launch((&raw mut args).cast())
        });
        Self { instance, grid, arguments, fields: A::list, workspace_bytes: 0, maps: Vec::new() }
    }

    /// A launch from one tensor to another, with those at these places of a larger binding.
    pub fn between(self, places: [usize; 2]) -> Self {
        let inner = self.arguments;
        let arguments: Arc<Arguments> = Arc::new(move |binding, launch| {
            let operands = places.iter().map(|&place| binding.operands[place].clone()).collect();
            inner(&Binding { operands, scaling: Scaling::NONE }, launch)
        });
        Self { arguments, ..self }
    }
}

/// What all of `launches` can share.
pub fn workspace_bytes<'a>(launches: impl IntoIterator<Item = &'a Launch>) -> usize {
    launches.into_iter().map(|launch| launch.workspace_bytes).max().unwrap_or(0)
}

/// A launch with its function loaded.
#[derive(Clone)]
pub struct Loaded {
    pub launch: Launch,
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
    fn machine(&self, arch: Arch) -> Machine;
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
    fn launch(&self, stream: Handle, loaded: &Loaded, binding: &Binding) -> Result<()>;

    /// A graph of what `enqueue` launches on the stream that it is given, if graphs exist here.
    fn create_graph(&self, enqueue: &dyn Fn(Handle) -> Result<()>) -> Result<Option<Handle>>;
    fn destroy_graph(&self, graph: Handle);
    fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<()>;
}
