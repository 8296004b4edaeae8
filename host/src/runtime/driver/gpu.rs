//! The back end of a GPU.

use std::ffi::{CString, c_int, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use tilekit_kernels::arch::Vendor;
use tilekit_kernels::grid::Grid;

use super::allocator::Allocator;
use super::context::Context;
use super::functions::Functions;
use super::properties::Properties;
use super::table::{CAPTURE_RELAXED, DEPENDENT_LAUNCH, LaunchConfig, OUT_OF_MEMORY};
use super::{EVENT_UNTIMED, is_complete, out};
use crate::base::{Arch, Error, Result};
use crate::runtime::backend::{
    Allocation, Backend, Capture, Card, Dispatch, Handle, Loaded, Region,
};
use crate::runtime::{Instance, MemoryInfo};

const FUNCTION_SHARED_BYTES: c_int = 8;
const STREAM_NON_BLOCKING: u32 = 1;
const PINNED_IN_EVERY_CONTEXT: u32 = 1;
/// The one flag that a user object must have.
const DESTRUCTOR_IS_NOT_AWAITED: u32 = 1;
/// The graph takes over the caller's reference to a user object.
const MOVE_REFERENCE: u32 = 1;

pub struct Gpu {
    pub context: Arc<Context>,
    properties: Properties,
    allocator: Allocator,
    functions: Arc<Functions>,
}

impl Gpu {
    pub fn new(context: Context) -> Result<Self> {
        let (properties, context) =
            (Properties::query(context.table, context.device)?, Arc::new(context));
        let allocator = Allocator::new(context.clone(), &properties);
        Ok(Self { properties, allocator, functions: context.functions(), context })
    }

    /// Loads PTX, a cubin or a code object as a module, and gives the instance's function in it.
    fn load_image(&self, instance: &Instance, image: &[u8]) -> Result<Handle> {
        // PTX is a C string.
        let image = [image, &[0]].concat();
        let name = CString::new(instance.name()).expect("names are identifiers");
        let loaded = self.allocator.retrying(|| {
            driver!(self.context, |table| {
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
        });
        loaded.map_err(out_of_memory(self.name(), image.len()))
    }
}

/// Puts the size and the owner of the memory into a driver's refusal to allocate.
fn out_of_memory(device: &str, bytes: usize) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Driver { code: OUT_OF_MEMORY, .. } => {
            Error::OutOfMemory { device: device.into(), bytes }
        }
        other => other,
    }
}

/// The destructor of a user object. It may not call the driver, so another thread does the dropping.
///
/// # Safety
/// `data` is a leaked `Box<Box<dyn Send>>`.
unsafe extern "C" fn drop_kept(data: *mut c_void) {
    let address = data.expose_provenance();
    // SAFETY: by the caller. If there is no thread to be had, the box stays leaked.
    let work = move || drop(unsafe { Box::<Box<dyn Send>>::from_raw(address as *mut _) });
    _ = std::thread::Builder::new().spawn(work);
}

// Releasing a resource has nobody to report to. What makes it fail also fails the next call.
impl Backend for Gpu {
    fn name(&self) -> &str {
        &self.properties.name
    }

    fn arch(&self) -> Arch {
        self.properties.arch()
    }

    fn check_arch(&self, arch: Arch) -> Result<()> {
        self.properties.check_arch(arch)
    }

    fn card(&self, arch: Arch) -> Card {
        Card { arch, ..self.properties.card }
    }

    fn cache_bytes(&self) -> Option<usize> {
        Some(self.properties.cache_bytes)
    }

    fn create_stream(&self) -> Result<Handle> {
        driver!(
            self.context,
            |table| out(|stream| table.create_stream(stream, STREAM_NON_BLOCKING))
        )
    }

    fn destroy_stream(&self, stream: Handle) {
        self.allocator.forget(stream);
        _ = driver!(self.context, |table| table.destroy_stream(stream));
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        driver!(self.context, |table| table.synchronize_stream(stream))
    }

    fn capture(&self, stream: Handle) -> Result<Option<Capture>> {
        let (mut status, mut id, mut graph) = (0, 0, Handle::default());
        driver!(self.context, enter_to_enqueue, |table| {
            table.capture_info(
                stream,
                &mut status,
                &mut id,
                &mut graph,
                ptr::null_mut(),
                ptr::null_mut(),
            )
        })?;
        Ok((status != 0).then_some(Capture { id, graph }))
    }

    fn keep_with(&self, capture: Capture, kept: Box<dyn Send>) -> Result<()> {
        let data = Box::into_raw(Box::new(kept)).cast();
        driver!(self.context, |table| {
            let object = out(|object| {
                table.create_user_object(object, data, drop_kept, 1, DESTRUCTOR_IS_NOT_AWAITED)
            });
            let object = object.inspect_err(|_| drop_kept(data))?;
            table.retain_user_object(capture.graph, object, 1, MOVE_REFERENCE)
        })
    }

    fn create_event(&self, is_timed: bool) -> Result<Handle> {
        let flags = if is_timed { 0 } else { EVENT_UNTIMED };
        driver!(self.context, |table| out(|event| table.create_event(event, flags)))
    }

    fn destroy_event(&self, event: Handle) {
        _ = driver!(self.context, |table| table.destroy_event(event));
    }

    fn record_event(&self, event: Handle, stream: Handle) -> Result<()> {
        driver!(self.context, enter_to_enqueue, |table| table.record_event(event, stream))
    }

    fn wait_event(&self, stream: Handle, event: Handle) -> Result<()> {
        driver!(self.context, enter_to_enqueue, |table| table.wait_event(stream, event, 0))
    }

    fn synchronize_event(&self, event: Handle) -> Result<()> {
        driver!(self.context, |table| table.synchronize_event(event))
    }

    fn is_complete(&self, event: Handle) -> Result<bool> {
        is_complete(&self.context, event)
    }

    fn elapsed(&self, start: Handle, end: Handle) -> Result<Option<Duration>> {
        let milliseconds =
            driver!(self.context, |table| out(|time| table.elapsed(time, start, end)))?;
        Ok(Some(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3)))
    }

    fn allocate(&self, stream: Handle, bytes: usize, is_zeroed: bool) -> Result<Allocation> {
        // The pool would map all the card's memory before it refused.
        if bytes > self.properties.memory_bytes {
            return Err(Error::OutOfMemory { device: self.properties.name.clone(), bytes });
        }
        let allocation =
            self.allocator.allocate(stream, bytes).map_err(out_of_memory(self.name(), bytes))?;
        if is_zeroed {
            let address = allocation.address;
            driver!(self.context, enter_to_enqueue, |table| table.fill(address, 0, bytes, stream))
                .inspect_err(|_| self.free(stream, allocation))?;
        }
        Ok(allocation)
    }

    fn free(&self, stream: Handle, allocation: Allocation) {
        self.allocator.free(stream, allocation);
    }

    fn allocate_from_pool(&self, stream: Handle, bytes: usize) -> Result<Option<u64>> {
        let allocate =
            || driver!(self.context, |table| out(|at| table.allocate_from_pool(at, bytes, stream)));
        let address = self.properties.uses_pool.then(|| self.allocator.retrying(allocate));
        address.transpose().map_err(out_of_memory(self.name(), bytes))
    }

    fn free_to_pool(&self, stream: Handle, address: u64) {
        _ = driver!(self.context, |table| table.free_to_pool(address, stream));
    }

    fn memory_info(&self) -> Result<Option<MemoryInfo>> {
        let (mut free, mut total) = (0, 0);
        driver!(self.context, |table| table.memory_info(&mut free, &mut total))?;
        Ok(Some(MemoryInfo { free, cached: self.allocator.cached_bytes(), total }))
    }

    fn empty_cache(&self) -> Result<()> {
        self.allocator.empty()
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<NonNull<u8>> {
        let start = driver!(self.context, |table| {
            let start = out(|start| table.allocate_pinned(start, bytes, PINNED_IN_EVERY_CONTEXT))?;
            start.write_bytes(0, bytes);
            Ok(NonNull::new_unchecked(start))
        });
        start.map_err(out_of_memory("the host", bytes))
    }

    fn free_pinned(&self, start: NonNull<u8>, _: usize) {
        _ = driver!(self.context, |table| table.free_pinned(start.as_ptr()));
    }

    unsafe fn write(&self, stream: Handle, address: u64, bytes: *const [u8]) -> Result<()> {
        driver!(self.context, |table| table.write(address, bytes.cast(), bytes.len(), stream))
    }

    unsafe fn read(&self, stream: Handle, address: u64, bytes: *mut [u8]) -> Result<()> {
        driver!(self.context, |table| table.read(bytes.cast(), address, bytes.len(), stream))
    }

    fn peer(&self) -> Option<(Vendor, Handle)> {
        Some((self.context.table.vendor, self.context.handle))
    }

    fn copy_peer(
        &self,
        stream: Handle,
        to: u64,
        (peer, from): (Handle, u64),
        bytes: usize,
    ) -> Result<()> {
        let Context { handle, device, .. } = *self.context;
        driver!(self.context, |table| match table.vendor {
            Vendor::Nvidia => table.copy_between_contexts(to, handle, from, peer, bytes, stream),
            Vendor::Amd =>
                table.copy_between_devices(to, device, from, peer.0 as c_int, bytes, stream),
        })
    }

    fn load(&self, instance: &'static Instance, arch: Arch) -> Result<Handle> {
        self.functions.get(instance, arch, || {
            let cubin = self.properties.cubin_target(arch).and_then(|to| instance.cubin(arch, &to));
            // A driver refuses machine code from a later toolkit, but may still compile the PTX.
            let loaded = cubin.and_then(|cubin| self.load_image(instance, &cubin).ok());
            loaded.map_or_else(|| self.load_image(instance, &instance.image(arch)?), Ok)
        })
    }

    unsafe fn launch(
        &self,
        stream: Handle,
        (Dispatch { instance, grid, maps, .. }, Loaded { function, arch }): (&Dispatch, Loaded),
        args: *mut u8,
        _: &[Region],
    ) -> Result<()> {
        let Grid { width, height } = *grid;
        let (threads, shared) = (instance.threads as u32, instance.shared_bytes as u32);
        let is_dependent = self.properties.card.has_dependent_launch
            && instance.starts_early
            && arch == Arch::Sm90a;
        let (list, extra) = ((&raw const args).cast(), ptr::null());
        driver!(self.context, enter_to_enqueue, |table| {
            maps.iter().try_for_each(|&at| table.encode(args.add(at).cast()))?;
            if !is_dependent {
                return table.launch(
                    function, width, height, 1, threads, 1, 1, shared, stream, list, extra,
                );
            }
            let config = LaunchConfig {
                grid: [width, height, 1],
                block: [threads, 1, 1],
                shared_bytes: shared,
                stream,
                attributes: &[DEPENDENT_LAUNCH],
                attribute_count: 1,
            };
            table.launch_with(&config, function, list, extra)
        })
    }

    fn create_graph(&self, enqueue: &dyn Fn(Handle) -> Result<()>) -> Result<Option<Handle>> {
        let stream = self.create_stream()?;
        let ready = driver!(self.context, |table| {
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
        _ = driver!(self.context, |table| table.destroy_ready(graph));
    }

    fn launch_graph(&self, stream: Handle, graph: Handle) -> Result<()> {
        driver!(self.context, |table| table.launch_ready(graph, stream))
    }
}
