//! What a device does, whether a driver or the emulator is behind it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrayvec::ArrayVec;
use tilekit_kernels::grid::Grid;
use tilekit_kernels::thread::Scaling;

use crate::{Arch, Instance, Result};

/// A back end's name for a stream, a function or a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub usize);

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
    pub workspace_bytes: usize,
    /// The offsets of the tensor maps in its arguments.
    pub maps: Vec<usize>,
}

impl Launch {
    /// `args` has the layout of the instance's arguments, and `bind` gives its views their tensors.
    pub fn new<A: Copy + Send + Sync + 'static>(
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
        Self { instance, grid, arguments, workspace_bytes: 0, maps: Vec::new() }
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
    /// The architectures whose images it runs, the best first. There is at least one.
    fn archs(&self) -> &[Arch];
    fn machine(&self, arch: Arch) -> Machine;
    /// The size of the last-level cache, if the device is real.
    fn cache_bytes(&self) -> Option<usize>;

    fn create_stream(&self) -> Result<Handle>;
    fn destroy_stream(&self, stream: Handle);
    fn synchronize(&self, stream: Handle) -> Result<()>;
    /// Whether the owner of `stream` is capturing a graph from it.
    fn is_capturing(&self, stream: Handle) -> Result<bool>;
    /// Makes later work on `stream` wait for what `earlier` has queued now.
    fn order(&self, earlier: Handle, stream: Handle) -> Result<()>;

    /// Zeroed memory of a positive size, aligned to 256 bytes.
    fn allocate(&self, stream: Handle, bytes: usize) -> Result<u64>;
    /// The same, holding anything.
    fn allocate_dirty(&self, stream: Handle, bytes: usize) -> Result<u64> {
        self.allocate(stream, bytes)
    }
    /// Frees it once `stream` gets this far.
    fn free(&self, stream: Handle, address: u64, bytes: usize);
    /// Returns once the bytes have been taken.
    fn write(&self, stream: Handle, address: u64, bytes: &[u8]) -> Result<()>;
    /// Returns once the bytes have arrived.
    fn read(&self, stream: Handle, address: u64, bytes: &mut [u8]) -> Result<()>;

    /// The instance's function, which lives as long as its context.
    fn load(&self, instance: &'static Instance, arch: Arch) -> Result<Handle>;
    fn launch(&self, stream: Handle, loaded: &Loaded, binding: &Binding) -> Result<()>;

    /// A graph of what `enqueue` launches on the stream that it is given, if graphs exist here.
    fn create_graph(&self, enqueue: &dyn Fn(Handle) -> Result<()>) -> Result<Option<Handle>>;
    fn destroy_graph(&self, graph: Handle);
    fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<()>;
    /// How long the device takes over what `enqueue` puts on `stream`, if it has a clock.
    fn time(&self, stream: Handle, enqueue: &dyn Fn() -> Result<()>) -> Result<Option<Duration>>;
}
