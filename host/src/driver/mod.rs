//! A GPU, through its vendor's driver.

mod card;
mod context;
mod functions;
#[cfg(test)]
mod overhead;
mod table;

use std::ffi::{CString, c_int};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use card::Card;
use context::Context;
use functions::Functions;
use table::{LaunchConfig, OUT_OF_MEMORY, START_EARLY, Table};
use tilekit_kernels::arch::Vendor;
use tilekit_kernels::grid::Grid;

use crate::backend::{Backend, Binding, Handle, Loaded, Machine};
use crate::{Arch, Error, Instance, Result};

const FUNCTION_SHARED_BYTES: c_int = 8;
const STREAM_NON_BLOCKING: u32 = 1;
const EVENT_UNTIMED: u32 = 2;
/// Lets other threads allocate and load while this one captures.
const CAPTURE_RELAXED: c_int = 2;

/// Opens a GPU through its primary context.
pub fn open(vendor: Vendor, number: usize) -> Result<Arc<dyn Backend>> {
    share(Context::primary(Table::get(vendor)?, number)?)
}

/// Opens the GPU of a caller's CUDA context, and gives its number too.
///
/// # Safety
/// That of [`Context::borrowed`].
pub unsafe fn borrow(
    context: Handle,
    keeper: Box<dyn Send + Sync>,
) -> Result<(Arc<dyn Backend>, usize)> {
    // SAFETY: by the caller.
    let context = unsafe { Context::borrowed(Table::get(Vendor::Nvidia)?, context, keeper) }?;
    let number = context.device as usize;
    Ok((share(context)?, number))
}

/// # Safety
/// `stream` is live.
#[cfg(feature = "cust")]
pub unsafe fn context_of(stream: Handle) -> Result<Handle> {
    // SAFETY: by the caller.
    out(|context| unsafe { Table::get(Vendor::Nvidia)?.stream_context(stream, context) })
}

/// While a context is open, opening it again gives the same back end, so tensors are shared.
fn share(context: Context) -> Result<Arc<dyn Backend>> {
    static OPEN: Mutex<Vec<(Vendor, Handle, Weak<Gpu>)>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|(.., gpu)| gpu.strong_count() > 0);
    let (vendor, handle) = (context.table.vendor, context.handle);
    let known = open.iter().find(|other| (other.0, other.1) == (vendor, handle));
    if let Some(gpu) = known.and_then(|(.., gpu)| gpu.upgrade()) {
        return Ok(gpu);
    }
    let gpu = Arc::new(Gpu::new(context)?);
    open.push((vendor, handle, Arc::downgrade(&gpu)));
    Ok(gpu)
}

struct Gpu {
    context: Context,
    card: Card,
    functions: Arc<Functions>,
}

/// Calls a function that returns its result through a pointer.
fn out<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// Runs driver calls with the GPU's context current.
macro_rules! driver {
    ($gpu:expr, |$table:ident| $calls:expr) => {
        // SAFETY: handles and addresses are live by the contract of `Backend`, and every pointer is
        // to a value that outlives the call.
        $gpu.context.enter(|$table| unsafe { $calls })
    };
}

impl Gpu {
    fn new(context: Context) -> Result<Self> {
        let card = Card::query(context.table, context.device)?;
        Ok(Self { card, functions: context.functions(), context })
    }

    fn with_event<T>(&self, flags: u32, work: impl FnOnce(Handle) -> Result<T>) -> Result<T> {
        driver!(self, |table| {
            let event = out(|event| table.create_event(event, flags))?;
            let result = work(event);
            let destroyed = table.destroy_event(event);
            result.and_then(|value| destroyed.map(|()| value))
        })
    }
}

// Releasing a resource has nobody to report to. What makes it fail also fails the next call.
impl Backend for Gpu {
    fn name(&self) -> &str {
        &self.card.name
    }

    fn archs(&self) -> &[Arch] {
        &self.card.archs
    }

    fn machine(&self, _: Arch) -> Machine {
        self.card.machine
    }

    fn cache_bytes(&self) -> Option<usize> {
        Some(self.card.cache_bytes)
    }

    fn create_stream(&self) -> Result<Handle> {
        driver!(self, |table| out(|stream| table.create_stream(stream, STREAM_NON_BLOCKING)))
    }

    fn destroy_stream(&self, stream: Handle) {
        _ = driver!(self, |table| table.destroy_stream(stream));
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        driver!(self, |table| table.synchronize_stream(stream))
    }

    fn is_capturing(&self, stream: Handle) -> Result<bool> {
        Ok(driver!(self, |table| out(|status| table.capture_status(stream, status)))? != 0)
    }

    fn order(&self, earlier: Handle, stream: Handle) -> Result<()> {
        self.with_event(EVENT_UNTIMED, |event| {
            driver!(self, |table| {
                table.record_event(event, earlier)?;
                table.wait_event(stream, event, 0)
            })
        })
    }

    fn allocate(&self, stream: Handle, bytes: usize) -> Result<u64> {
        let address = self.allocate_dirty(stream, bytes)?;
        let zeroed = driver!(self, |table| table.fill(address, 0, bytes, stream));
        zeroed.map(|()| address).inspect_err(|_| self.free(stream, address, bytes))
    }

    fn allocate_dirty(&self, stream: Handle, bytes: usize) -> Result<u64> {
        let no_room = || Error::OutOfMemory { device: self.card.name.clone(), bytes };
        // The pool would map all the card's memory before it refused.
        if bytes > self.card.memory_bytes {
            return Err(no_room());
        }
        match driver!(self, |table| out(|at| table.allocate(at, bytes, stream))) {
            Err(Error::Driver { code: OUT_OF_MEMORY, .. }) => Err(no_room()),
            result => result,
        }
    }

    fn free(&self, stream: Handle, address: u64, _: usize) {
        _ = driver!(self, |table| table.free(address, stream));
    }

    fn write(&self, stream: Handle, address: u64, bytes: &[u8]) -> Result<()> {
        driver!(self, |table| table.write(address, bytes.as_ptr(), bytes.len(), stream))?;
        self.synchronize(stream)
    }

    fn read(&self, stream: Handle, address: u64, bytes: &mut [u8]) -> Result<()> {
        driver!(self, |table| table.read(bytes.as_mut_ptr(), address, bytes.len(), stream))?;
        self.synchronize(stream)
    }

    fn load(&self, instance: &'static Instance, arch: Arch) -> Result<Handle> {
        self.functions.get(instance, arch, || {
            let mut image = instance.image(arch)?;
            image.push(0);
            let name = CString::new(instance.name()).expect("names are identifiers");
            driver!(self, |table| {
                let module = out(|module| table.load_module(module, image.as_ptr()))?;
                let function = out(|function| table.function(function, module, name.as_ptr()));
                // On NVIDIA, a block gets more than 48 KB only on request.
                let function = function.and_then(|function| {
                    if table.vendor == Vendor::Nvidia {
                        let bytes = instance.shared_bytes as c_int;
                        table.set_attribute(function, FUNCTION_SHARED_BYTES, bytes)?;
                    }
                    Ok(function)
                });
                function.inspect_err(|_| _ = table.unload_module(module))
            })
        })
    }

    fn launch(&self, stream: Handle, loaded: &Loaded, binding: &Binding) -> Result<()> {
        let Loaded { launch, function, arch } = loaded;
        let (Grid { width, height }, instance) = (launch.grid, launch.instance);
        let (threads, shared) = (instance.threads as u32, instance.shared_bytes as u32);
        let early = (self.card.starts_early && instance.starts_early && *arch == Arch::Sm90a)
            .then_some(LaunchConfig {
                grid: [width, height, 1],
                block: [threads, 1, 1],
                shared_bytes: shared,
                stream,
                attributes: &[START_EARLY],
                attribute_count: 1,
            });
        (launch.arguments)(binding, &mut |block| {
            let (list, extra, f) = ((&raw const block).cast(), std::ptr::null(), *function);
            driver!(self, |table| {
                launch.maps.iter().try_for_each(|&at| table.encode(block.add(at).cast()))?;
                match &early {
                    Some(config) => table.launch_with(config, f, list, extra),
                    None => table
                        .launch(f, width, height, 1, threads, 1, 1, shared, stream, list, extra),
                }
            })
        })
    }

    fn create_graph(&self, enqueue: &dyn Fn(Handle) -> Result<()>) -> Result<Option<Handle>> {
        let stream = self.create_stream()?;
        let ready = driver!(self, |table| {
            table.begin_capture(stream, CAPTURE_RELAXED)?;
            let (queued, graph) = (enqueue(stream), out(|graph| table.end_capture(stream, graph)));
            let ready =
                queued.and_then(|()| out(|ready| table.instantiate(ready, graph.clone()?, 0)));
            _ = graph.and_then(|graph| table.destroy_graph(graph));
            ready
        });
        self.destroy_stream(stream);
        ready.map(Some)
    }

    fn destroy_graph(&self, graph: Handle) {
        _ = driver!(self, |table| table.destroy_ready(graph));
    }

    fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<()> {
        driver!(self, |table| table.launch_ready(graph, stream))
    }

    fn time(&self, stream: Handle, enqueue: &dyn Fn() -> Result<()>) -> Result<Option<Duration>> {
        let between = |start, end| {
            driver!(self, |table| {
                table.record_event(start, stream)?;
                enqueue()?;
                table.record_event(end, stream)?;
                table.synchronize_event(end)?;
                out(|milliseconds| table.elapsed(milliseconds, start, end))
            })
        };
        let milliseconds =
            self.with_event(0, |start| self.with_event(0, |end| between(start, end)))?;
        Ok(Some(Duration::from_secs_f64(f64::from(milliseconds) / 1e3)))
    }
}
