//! The driver's functions, found at run time.
//!
//! HIP's module API mirrors CUDA's, so one table serves both: a vendor is some library names and a
//! column of symbols. Their flags and the error codes that are named here agree too.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::sync::LazyLock;

use libloading::Library;
use tilekit_kernels::arch::{TensorMap, Vendor};
use tilekit_kernels::layout::KTile;

use super::library;
use crate::base::{Error, Result};
use crate::runtime::backend::Handle;

/// The error for a vendor that has no GPU to give.
pub fn absent(vendor: Vendor, reason: impl Into<String>) -> Error {
    Error::NoDevice { driver: of(vendor, ["CUDA", "HIP"]), reason: reason.into() }
}

/// NVIDIA's or AMD's.
fn of<T>(vendor: Vendor, [nvidia, amd]: [T; 2]) -> T {
    if vendor == Vendor::Nvidia { nvidia } else { amd }
}

pub const OUT_OF_MEMORY: i32 = 2;
const STUB_LIBRARY: i32 = 34;
const NO_DEVICE: i32 = 100;
pub const NOT_READY: i32 = 600;

/// `CU_STREAM_CAPTURE_MODE_RELAXED`, which forbids no call while a graph is captured.
pub const CAPTURE_RELAXED: c_int = 2;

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
pub const DEPENDENT_LAUNCH: LaunchAttribute = LaunchAttribute([6, 1, 0, 0, 0, 0, 0, 0, 0]);

/// `hipDeviceProp_tR0600`, whose layout is fixed. Only it gives a card's architecture.
#[repr(C, align(8))]
pub struct HipProperties {
    before: [u8; 1160],
    /// `gcnArchName`.
    pub target: [u8; 256],
    after: [u8; 56],
}

impl HipProperties {
    pub const ZERO: Self = Self { before: [0; _], target: [0; _], after: [0; _] };
}

macro_rules! table {
    ($($name:ident = [$cuda:literal, $hip:literal] ($($argument:ident: $type:ty),*);)*) => {
        /// A function that is missing fails only when it is called: some serve only Hopper, whose
        /// drivers all have them.
        pub struct Table {
            pub vendor: Vendor,
            $($name: Result<unsafe extern "C" fn($($type),*) -> c_int>,)*
            error_string: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int,
            take_error: Option<unsafe extern "C" fn() -> c_int>,
            /// It is never unloaded: a driver's threads and exit handlers outlive a failed start.
            _library: ManuallyDrop<Library>,
        }

        impl Table {
            fn resolve(vendor: Vendor, library: Library) -> Result<Self> {
                // SAFETY: each field has the signature that the driver's header gives its symbol.
                unsafe {
                    Ok(Self {
                        vendor,
                        $($name: symbol(&library, vendor, [$cuda, $hip]),)*
                        error_string: symbol(
                            &library, vendor, ["cuGetErrorString", "hipDrvGetErrorString"],
                        )?,
                        take_error: symbol(&library, vendor, ["", "hipGetLastError"]).ok(),
                        _library: ManuallyDrop::new(library),
                    })
                }
            }

            /// The functions that the vendor has and this library lacks.
            #[cfg(test)]
            pub fn missing(&self) -> Vec<&'static str> {
                let all = [$((of(self.vendor, [$cuda, $hip]), self.$name.is_ok())),*];
                let lacked = all.iter().filter(|(name, is_there)| !name.is_empty() && !is_there);
                lacked.map(|function| function.0).collect()
            }

            $(
                #[allow(clippy::too_many_arguments, dead_code)]
                pub unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                    let function = self.$name.as_ref().map_err(Error::clone)?;
                    // SAFETY: the caller keeps the driver's rules for this function.
                    self.check([$cuda, $hip], unsafe { function($($argument),*) })
                }
            )*
        }
    };
}

// A vendor that lacks a function has no name for it.
table! {
    init = ["cuInit", "hipInit"](flags: c_uint);
    version = ["cuDriverGetVersion", "hipRuntimeGetVersion"](version: *mut c_int);
    device_count = ["cuDeviceGetCount", "hipGetDeviceCount"](count: *mut c_int);
    device = ["cuDeviceGet", "hipDeviceGet"](device: *mut c_int, number: c_int);
    device_name = ["cuDeviceGetName", "hipDeviceGetName"](
        name: *mut c_char, length: c_int, device: c_int
    );
    device_attribute = ["cuDeviceGetAttribute", "hipDeviceGetAttribute"](
        value: *mut c_int, attribute: c_int, device: c_int
    );
    device_memory = ["cuDeviceTotalMem_v2", "hipDeviceTotalMem"](bytes: *mut usize, device: c_int);
    properties = ["", "hipGetDevicePropertiesR0600"](properties: *mut HipProperties, device: c_int);
    set_device = ["", "hipSetDevice"](device: c_int);

    retain_context = ["cuDevicePrimaryCtxRetain", ""](context: *mut Handle, device: c_int);
    release_context = ["cuDevicePrimaryCtxRelease_v2", ""](device: c_int);
    primary_state = ["cuDevicePrimaryCtxGetState", ""](
        device: c_int,
        flags: *mut c_uint,
        is_active: *mut c_int
    );
    current_context = ["cuCtxGetCurrent", ""](context: *mut Handle);
    push_context = ["cuCtxPushCurrent_v2", ""](context: Handle);
    pop_context = ["cuCtxPopCurrent_v2", ""](context: *mut Handle);
    current_device = ["cuCtxGetDevice", "hipGetDevice"](device: *mut c_int);
    context_id = ["cuCtxGetId", ""](context: Handle, id: *mut u64);

    create_stream = ["cuStreamCreate", "hipStreamCreateWithFlags"](
        stream: *mut Handle, flags: c_uint
    );
    destroy_stream = ["cuStreamDestroy_v2", "hipStreamDestroy"](stream: Handle);
    synchronize_stream = ["cuStreamSynchronize", "hipStreamSynchronize"](stream: Handle);
    stream_context = ["cuStreamGetCtx", ""](stream: Handle, context: *mut Handle);
    wait_event = ["cuStreamWaitEvent", "hipStreamWaitEvent"](
        stream: Handle, event: Handle, flags: c_uint
    );

    create_event = ["cuEventCreate", "hipEventCreateWithFlags"](event: *mut Handle, flags: c_uint);
    destroy_event = ["cuEventDestroy_v2", "hipEventDestroy"](event: Handle);
    record_event = ["cuEventRecord", "hipEventRecord"](event: Handle, stream: Handle);
    synchronize_event = ["cuEventSynchronize", "hipEventSynchronize"](event: Handle);
    query_event = ["cuEventQuery", "hipEventQuery"](event: Handle);
    elapsed = ["cuEventElapsedTime", "hipEventElapsedTime"](
        milliseconds: *mut f32, start: Handle, end: Handle
    );

    allocate = ["cuMemAlloc_v2", "hipMalloc"](address: *mut u64, bytes: usize);
    free = ["cuMemFree_v2", "hipFree"](address: u64);
    allocate_from_pool = ["cuMemAllocAsync", ""](address: *mut u64, bytes: usize, stream: Handle);
    free_to_pool = ["cuMemFreeAsync", ""](address: u64, stream: Handle);
    allocate_pinned = ["cuMemHostAlloc", "hipHostMalloc"](
        start: *mut *mut u8, bytes: usize, flags: c_uint
    );
    free_pinned = ["cuMemFreeHost", "hipHostFree"](start: *mut u8);
    memory_info = ["cuMemGetInfo_v2", "hipMemGetInfo"](free: *mut usize, total: *mut usize);
    fill = ["cuMemsetD8Async", "hipMemsetD8Async"](
        address: u64, byte: u8, count: usize, stream: Handle
    );
    write = ["cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"](
        to: u64, from: *const u8, bytes: usize, stream: Handle
    );
    read = ["cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"](
        to: *mut u8, from: u64, bytes: usize, stream: Handle
    );
    copy_between_contexts = ["cuMemcpyPeerAsync", ""](
        to: u64, to_context: Handle, from: u64, from_context: Handle, bytes: usize, stream: Handle
    );
    copy_between_devices = ["", "hipMemcpyPeerAsync"](
        to: u64, to_device: c_int, from: u64, from_device: c_int, bytes: usize, stream: Handle
    );

    load_module = ["cuModuleLoadData", "hipModuleLoadData"](module: *mut Handle, image: *const u8);
    unload_module = ["cuModuleUnload", "hipModuleUnload"](module: Handle);
    function = ["cuModuleGetFunction", "hipModuleGetFunction"](
        function: *mut Handle, module: Handle, name: *const c_char
    );
    set_attribute = ["cuFuncSetAttribute", ""](function: Handle, attribute: c_int, value: c_int);
    launch = ["cuLaunchKernel", "hipModuleLaunchKernel"](
        function: Handle,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint,
        stream: Handle,
        arguments: *const *const u8,
        extra: *const c_void
    );
    launch_with = ["cuLaunchKernelEx", ""](
        config: *const LaunchConfig,
        function: Handle,
        arguments: *const *const u8,
        extra: *const c_void
    );
    encode_tiled = ["cuTensorMapEncodeTiled", ""](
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
    encode_im2col = ["cuTensorMapEncodeIm2col", ""](
        map: *mut TensorMap,
        dtype: c_int,
        rank: c_uint,
        address: u64,
        lengths: *const u64,
        strides: *const u64,
        lower: *const c_int,
        upper: *const c_int,
        channels: u32,
        pixels: u32,
        steps: *const u32,
        interleave: c_int, swizzle: c_int, promotion: c_int, fill: c_int
    );

    begin_capture = ["cuStreamBeginCapture_v2", "hipStreamBeginCapture"](
        stream: Handle, mode: c_int
    );
    capture_info = ["cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2"](
        stream: Handle, status: *mut c_int, id: *mut u64, graph: *mut Handle,
        dependencies: *mut *const Handle, dependency_count: *mut usize
    );
    exchange_capture_mode = [
        "cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode"
    ](mode: *mut c_int);
    create_user_object = ["cuUserObjectCreate", "hipUserObjectCreate"](
        object: *mut Handle, data: *mut c_void, destroy: unsafe extern "C" fn(*mut c_void),
        references: c_uint, flags: c_uint
    );
    retain_user_object = ["cuGraphRetainUserObject", "hipGraphRetainUserObject"](
        graph: Handle, object: Handle, references: c_uint, flags: c_uint
    );
    end_capture = ["cuStreamEndCapture", "hipStreamEndCapture"](stream: Handle, graph: *mut Handle);
    instantiate = ["cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"](
        ready: *mut Handle, graph: Handle, flags: u64
    );
    destroy_graph = ["cuGraphDestroy", "hipGraphDestroy"](graph: Handle);
    launch_ready = ["cuGraphLaunch", "hipGraphLaunch"](ready: Handle, stream: Handle);
    destroy_ready = ["cuGraphExecDestroy", "hipGraphExecDestroy"](ready: Handle);
}

/// # Safety
/// `F` is the type of the vendor's function among `names`.
unsafe fn symbol<F: Copy>(
    library: &Library,
    vendor: Vendor,
    names: [&'static str; 2],
) -> Result<F> {
    let call = of(vendor, names);
    // SAFETY: by the caller. The table keeps the library loaded.
    let found = unsafe { library.get::<F>(call) };
    let needed = of(vendor, ["CUDA 11.7", "ROCm 6.4"]);
    let message = format!("the driver is too old to have it; {needed} or later is needed");
    found.map(|f| *f).map_err(|_| Error::Driver { call, code: -1, message })
}

impl Table {
    /// The initialised driver.
    pub fn get(vendor: Vendor) -> Result<&'static Self> {
        static CUDA: LazyLock<Result<Table>> =
            LazyLock::new(|| Table::load(Vendor::Nvidia)?.start());
        static HIP: LazyLock<Result<Table>> = LazyLock::new(|| Table::load(Vendor::Amd)?.start());
        of(vendor, [&CUDA, &HIP]).as_ref().map_err(Error::clone)
    }

    fn load(vendor: Vendor) -> Result<Self> {
        Self::resolve(vendor, library::open(vendor).map_err(|reason| absent(vendor, reason))?)
    }

    fn start(self) -> Result<Self> {
        // SAFETY: it takes only flags.
        let reason = match unsafe { self.init(0) } {
            Err(Error::Driver { code: NO_DEVICE, .. }) => "the driver finds no GPU",
            Err(Error::Driver { code: STUB_LIBRARY, .. }) => "the driver is a stub",
            result => return result.map(|()| self),
        };
        Err(absent(self.vendor, reason))
    }

    /// Turns the fields of `map` into the driver's encoding of them.
    ///
    /// # Safety
    /// `map` is valid, and a context is current.
    pub unsafe fn encode(&self, map: *mut TensorMap) -> Result<()> {
        // The swizzle of 128 bytes, and fetches of 256 bytes into L2.
        const SWIZZLE: c_int = 3;
        const FETCH: c_int = 3;
        // SAFETY: by the caller.
        let plain = unsafe { *map };
        // The unsigned types of 2, 4 and 8 bytes are numbers 1, 2 and 4.
        let (dtype, columns) =
            (plain.element_bytes as c_int / 2, KTile::ROW_BYTES as u32 / plain.element_bytes);
        let TensorMap { address, mut lengths, mut strides, box_rows, lower, upper, .. } = plain;
        let (mut steps, axes) = ([1; 5], plain.spatial_axes as usize);
        if axes == 0 {
            let sides = [columns, box_rows, 1, 1, 1];
            let [sides, steps] = [&sides, &steps].map(|array| array.as_ptr());
            let (lengths, strides) = (lengths.as_ptr(), strides.as_ptr());
            // SAFETY: the arrays have the lengths that rank 5 needs.
            return unsafe {
                self.encode_tiled(
                    map, dtype, 5, address, lengths, strides, sides, steps, 0, SWIZZLE, FETCH, 0,
                )
            };
        }
        // The images follow the last spatial axis that counts.
        (lengths[1 + axes], strides[axes]) = (lengths[4], strides[3]);
        steps[1..=axes].copy_from_slice(&plain.steps[..axes]);
        let (rank, lengths, strides) = (2 + axes as u32, lengths.as_ptr(), strides.as_ptr());
        let (lower, upper, steps) = (lower.as_ptr(), upper.as_ptr(), steps.as_ptr());
        // SAFETY: as above.
        unsafe {
            self.encode_im2col(
                map, dtype, rank, address, lengths, strides, lower, upper, columns, box_rows,
                steps, 0, SWIZZLE, FETCH, 0,
            )
        }
    }

    fn check(&self, names: [&'static str; 2], code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let (call, mut text) = (of(self.vendor, names), std::ptr::null());
        // SAFETY: the driver points `text` at a static string, or leaves it null.
        let text = unsafe {
            (self.error_string)(code, &raw mut text);
            // HIP also keeps the error for the thread, where the caller would take it for its own.
            self.take_error.map(|take| take());
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        Err(Error::Driver { call, code, message: text.to_string_lossy().into_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "it needs ROCm's library on the loader's path"]
    fn every_symbol_is_in_the_real_hip_library() {
        let table = Table::load(Vendor::Amd).unwrap();
        assert_eq!((table.missing(), table.take_error.is_some()), (vec![], true));
    }
}
