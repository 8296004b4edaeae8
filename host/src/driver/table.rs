//! The driver's functions, found at run time.
//!
//! HIP's module API mirrors CUDA's, so this one table is meant for both: a vendor is a library name
//! and a column of symbols.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use libloading::Library;
use tilekit_kernels::arch::TensorMap;
use tilekit_kernels::layout::Slab;

use crate::backend::Handle;
use crate::{Error, Result};

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

pub const OUT_OF_MEMORY: i32 = 2;
const STUB_LIBRARY: i32 = 34;
const NO_DEVICE: i32 = 100;

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: &'static [LaunchAttribute; 1],
    pub attribute_count: c_uint,
}

/// `CUlaunchAttribute`: its number, then its value.
#[repr(C)]
pub struct LaunchAttribute([u64; 9]);

/// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`, switched on.
pub const START_EARLY: LaunchAttribute = LaunchAttribute([6, 1, 0, 0, 0, 0, 0, 0, 0]);

macro_rules! table {
    ($($name:ident = $symbol:literal ($($argument:ident: $type:ty),*);)*) => {
        /// A function that is missing fails only when it is called: some serve only Hopper, whose
        /// drivers all have them.
        pub struct Table {
            $($name: Result<unsafe extern "C" fn($($type),*) -> c_int>,)*
            error_string: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int,
            _library: Library,
        }

        impl Table {
            fn resolve(library: Library) -> Result<Self> {
                // SAFETY: each field has the signature that the driver's header gives its symbol.
                unsafe {
                    Ok(Self {
                        $($name: symbol(&library, $symbol),)*
                        error_string: symbol(&library, "cuGetErrorString")?,
                        _library: library,
                    })
                }
            }

            $(
                #[allow(clippy::too_many_arguments, dead_code)]
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    let function = self.$name.as_ref().map_err(Error::clone)?;
                    // SAFETY: the caller keeps the driver's rules for this function.
                    self.check($symbol, unsafe { function($($argument),*) })
                }
            )*
        }
    };
}

table! {
    init = "cuInit"(flags: c_uint);
    version = "cuDriverGetVersion"(version: *mut c_int);
    device_count = "cuDeviceGetCount"(count: *mut c_int);
    device = "cuDeviceGet"(device: *mut c_int, number: c_int);
    device_name = "cuDeviceGetName"(name: *mut c_char, length: c_int, device: c_int);
    device_attribute = "cuDeviceGetAttribute"(value: *mut c_int, attribute: c_int, device: c_int);
    device_memory = "cuDeviceTotalMem_v2"(bytes: *mut usize, device: c_int);

    retain_context = "cuDevicePrimaryCtxRetain"(context: *mut Handle, device: c_int);
    release_context = "cuDevicePrimaryCtxRelease_v2"(device: c_int);
    primary_state = "cuDevicePrimaryCtxGetState"(
        device: c_int,
        flags: *mut c_uint,
        is_active: *mut c_int
    );
    current_context = "cuCtxGetCurrent"(context: *mut Handle);
    push_context = "cuCtxPushCurrent_v2"(context: Handle);
    pop_context = "cuCtxPopCurrent_v2"(context: *mut Handle);
    current_device = "cuCtxGetDevice"(device: *mut c_int);
    context_id = "cuCtxGetId"(context: Handle, id: *mut u64);

    create_stream = "cuStreamCreate"(stream: *mut Handle, flags: c_uint);
    destroy_stream = "cuStreamDestroy_v2"(stream: Handle);
    synchronize_stream = "cuStreamSynchronize"(stream: Handle);
    stream_context = "cuStreamGetCtx"(stream: Handle, context: *mut Handle);
    wait_event = "cuStreamWaitEvent"(stream: Handle, event: Handle, flags: c_uint);

    create_event = "cuEventCreate"(event: *mut Handle, flags: c_uint);
    destroy_event = "cuEventDestroy_v2"(event: Handle);
    record_event = "cuEventRecord"(event: Handle, stream: Handle);
    synchronize_event = "cuEventSynchronize"(event: Handle);
    elapsed = "cuEventElapsedTime"(milliseconds: *mut f32, start: Handle, end: Handle);

    allocate = "cuMemAllocAsync"(address: *mut u64, bytes: usize, stream: Handle);
    free = "cuMemFreeAsync"(address: u64, stream: Handle);
    fill = "cuMemsetD8Async"(address: u64, byte: u8, count: usize, stream: Handle);
    write = "cuMemcpyHtoDAsync_v2"(to: u64, from: *const u8, bytes: usize, stream: Handle);
    read = "cuMemcpyDtoHAsync_v2"(to: *mut u8, from: u64, bytes: usize, stream: Handle);

    load_module = "cuModuleLoadData"(module: *mut Handle, image: *const u8);
    unload_module = "cuModuleUnload"(module: Handle);
    function = "cuModuleGetFunction"(function: *mut Handle, module: Handle, name: *const c_char);
    set_attribute = "cuFuncSetAttribute"(function: Handle, attribute: c_int, value: c_int);
    launch = "cuLaunchKernel"(
        function: Handle,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint,
        stream: Handle,
        arguments: *const *const u8,
        extra: *const c_void
    );
    launch_with = "cuLaunchKernelEx"(
        config: *const LaunchConfig,
        function: Handle,
        arguments: *const *const u8,
        extra: *const c_void
    );
    encode_tiled = "cuTensorMapEncodeTiled"(
        map: *mut TensorMap,
        dtype: c_int,
        rank: c_uint,
        address: u64,
        lengths: *const u64,
        strides: *const u64,
        box_lengths: *const u32,
        box_strides: *const u32,
        interleave: c_int, swizzle: c_int, promotion: c_int, fill: c_int
    );

    begin_capture = "cuStreamBeginCapture_v2"(stream: Handle, mode: c_int);
    capture_status = "cuStreamIsCapturing"(stream: Handle, status: *mut c_int);
    end_capture = "cuStreamEndCapture"(stream: Handle, graph: *mut Handle);
    instantiate = "cuGraphInstantiateWithFlags"(ready: *mut Handle, graph: Handle, flags: u64);
    destroy_graph = "cuGraphDestroy"(graph: Handle);
    launch_ready = "cuGraphLaunch"(ready: Handle, stream: Handle);
    destroy_ready = "cuGraphExecDestroy"(ready: Handle);
}

/// # Safety
/// `F` is the type of the function called `name`.
unsafe fn symbol<F: Copy>(library: &Library, name: &'static str) -> Result<F> {
    // SAFETY: by the caller. The table keeps the library loaded.
    let found = unsafe { library.get::<F>(name) };
    let message = "the driver is too old to have it; CUDA 11.7 or later is needed";
    found.map(|f| *f).map_err(|_| Error::Driver { call: name, code: -1, message: message.into() })
}

impl Table {
    /// The initialised driver.
    pub fn get() -> Result<&'static Self> {
        static TABLE: LazyLock<Result<Table>> = LazyLock::new(Table::load);
        TABLE.as_ref().map_err(Error::clone)
    }

    fn load() -> Result<Self> {
        let absent = |reason| Error::NoDevice { driver: "CUDA", reason };
        // SAFETY: the driver's initialisers are sound to run.
        let library = unsafe { Library::new(LIBRARY) }.map_err(|error| {
            absent(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
        })?;
        let table = Self::resolve(library)?;
        // SAFETY: it takes only flags.
        match unsafe { table.init(0) } {
            Err(Error::Driver { code: NO_DEVICE, .. }) => {
                Err(absent("the driver finds no GPU".into()))
            }
            Err(Error::Driver { code: STUB_LIBRARY, .. }) => {
                Err(absent(format!("{LIBRARY} is a stub")))
            }
            result => result.map(|()| table),
        }
    }

    /// Turns the fields of `map` into the driver's encoding of them.
    ///
    /// # Safety
    /// `map` is valid, and a context is current.
    pub unsafe fn encode(&self, map: *mut TensorMap) -> Result<()> {
        const SWIZZLE_OF_128_BYTES: c_int = 3;
        const FETCH_256_BYTES: c_int = 3;
        // SAFETY: by the caller.
        let TensorMap { address, lengths, strides, lines, element_bytes } = unsafe { *map };
        // The unsigned types of 2 and 4 bytes are numbers 1 and 2.
        let dtype = element_bytes as c_int / 2;
        let sides = [Slab::LINE_BYTES as u32 / element_bytes, lines, 1, 1, 1];
        let steps = [1; 5];
        let (lengths, strides, sides, steps) =
            (lengths.as_ptr(), strides.as_ptr(), sides.as_ptr(), steps.as_ptr());
        let (swizzle, fetch) = (SWIZZLE_OF_128_BYTES, FETCH_256_BYTES);
        // SAFETY: the arrays have the lengths that rank 5 needs.
        unsafe {
            self.encode_tiled(
                map, dtype, 5, address, lengths, strides, sides, steps, 0, swizzle, fetch, 0,
            )
        }
    }

    fn check(&self, call: &'static str, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut text = std::ptr::null();
        // SAFETY: the driver points `text` at a static string, or leaves it null.
        let text = unsafe {
            (self.error_string)(code, &raw mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        Err(Error::Driver { call, code, message: text.to_string_lossy().into_owned() })
    }
}
