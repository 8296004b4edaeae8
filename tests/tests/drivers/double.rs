//! A stand-in for the libraries of CUDA and of HIP, which the tests compile. It runs no kernel.
//!
//! It logs each call, and aborts on a handle that is not live, on work while another device is
//! current, and on a call that would spoil a capture. Its settings are in the environment:
//!
//! | Variable | Holds |
//! |---|---|
//! | `CALLS` | the log's file |
//! | `CARDS` | each card's target, or for CUDA its compute capability |
//! | `NAME`, `VERSION` | the cards' name, and the driver's version |
//! | `FAIL` | a call, which of its uses fails, and with what code |
//! | `STATE` | any of `no-pool`; `busy`, so that no event is complete; and `capturing`, so that the per-thread stream is being captured in the global mode |
#![allow(non_snake_case)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::sync::Mutex;

const MEMORY_BYTES: usize = 2 << 30;
const PER_THREAD_STREAM: usize = 2;
/// The handle of the first card's context.
const CONTEXTS: usize = 0x100;

/// What each live handle is, whose it is and its bytes; and the uses of each call.
static LIVE: Mutex<BTreeMap<usize, (&str, i32, usize)>> = Mutex::new(BTreeMap::new());
static USES: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The current device is the last. HIP has only that one.
    static DEVICES: RefCell<Vec<i32>> = const { RefCell::new(Vec::new()) };
    static CAPTURE_MODE: Cell<i32> = const { Cell::new(0) };
}

fn current() -> i32 {
    DEVICES.with_borrow(|all| all.last().copied().unwrap_or(0))
}

fn setting(name: &str) -> Vec<String> {
    std::env::var(name).unwrap_or_default().split_whitespace().map(Into::into).collect()
}

fn is(state: &str) -> bool {
    setting("STATE").iter().any(|word| word == state)
}

/// Logs a call, and gives its error if it is to fail.
fn enter(call: &'static str, details: &str) -> Option<i32> {
    let nth = *USES.lock().unwrap().entry(call).and_modify(|uses| *uses += 1).or_insert(1);
    let code = match &setting("FAIL")[..] {
        [name, when, code] if name == call && *when == nth.to_string() => code.parse().ok(),
        _ => None,
    };
    let log = std::fs::File::options().create(true).append(true).open(&setting("CALLS")[0]);
    writeln!(log.unwrap(), "{call}{}{details}", if code.is_some() { "!" } else { "" }).unwrap();
    code
}

fn make(kind: &'static str, bytes: usize) -> usize {
    let memory = vec![0u8; bytes + 256].leak().as_mut_ptr();
    let handle = memory.expose_provenance().next_multiple_of(256);
    LIVE.lock().unwrap().insert(handle, (kind, current(), bytes));
    handle
}

fn owner(kind: &'static str, handle: usize) -> i32 {
    let found = LIVE.lock().unwrap().get(&handle).copied();
    found.filter(|found| found.0 == kind).unwrap_or_else(|| panic!("{found:?} is no {kind}")).1
}

fn has(kind: &'static str, handle: usize) {
    let is_default = kind == "stream" && handle <= PER_THREAD_STREAM;
    assert!(is_default || owner(kind, handle) == current(), "the {kind} is another device's");
}

fn end(kind: &'static str, handle: usize) {
    has(kind, handle);
    LIVE.lock().unwrap().remove(&handle).expect("a default stream is destroyed");
}

fn free_bytes() -> usize {
    let live = LIVE.lock().unwrap();
    let taken = live.values().filter(|one| one.0.ends_with("memory") && one.1 == current());
    MEMORY_BYTES - taken.map(|one| one.2).sum::<usize>()
}

/// For a call that the global mode of capture forbids on every thread that is not relaxed.
fn spares_captures() {
    assert!(!is("capturing") || CAPTURE_MODE.get() == 2, "the capture is spoilt");
}

/// One function for each name, which returns 0 unless its body returns.
macro_rules! calls {
    ($($($name:ident)|+ ($($arguments:tt)*) $([$($shown:tt)*])? $body:block)*) => {
        $(calls!(@ [$($name)+] ($($arguments)*) [$($($shown)*)?] $body);)*
    };
    (@ [$($name:ident)+] $arguments:tt $shown:tt $body:block) => {
        $(calls!(@ $name $arguments $shown $body);)+
    };
    (@ $name:ident ($($argument:ident: $type:ty),*) [$($shown:expr),*] $body:block) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        extern "C" fn $name($($argument: $type),*) -> i32 {
            let details = String::new() $(+ &format!(" {}", $shown))*;
            enter(stringify!($name), &details).unwrap_or_else(|| {
                // SAFETY: the caller keeps the driver's rules for the pointers.
                unsafe { $body };
                0
            })
        }
    };
}

calls! {
    cuInit | hipInit(flags: u32) [flags] {}
    cuDriverGetVersion | hipRuntimeGetVersion(version: *mut i32) {
        *version = setting("VERSION")[0].parse().unwrap();
    }
    cuDeviceGetCount | hipGetDeviceCount(count: *mut i32) { *count = setting("CARDS").len() as i32 }
    cuDeviceGet | hipDeviceGet(device: *mut i32, number: i32) [number] { *device = number }
    cuDeviceGetName | hipDeviceGetName(name: *mut u8, _length: i32, _device: i32) {
        let text = setting("NAME").join(" ") + "\0";
        name.copy_from(text.as_ptr(), text.len());
    }
    cuDeviceTotalMem_v2 | hipDeviceTotalMem(bytes: *mut usize, _device: i32) { *bytes = MEMORY_BYTES }
    cuDeviceGetAttribute(value: *mut i32, which: i32, device: i32) [which] {
        let card = setting("CARDS").remove(device as usize);
        *value = match which {
            75 | 76 => card.split('.').nth(which as usize - 75).unwrap().parse().unwrap(),
            // Shared memory: a consumer card's, unless the minor version is 0.
            81 => (if card == "9.0" { 228 } else if card.ends_with(".0") { 164 } else { 100 }) << 10,
            // f64 runs at half the rate of f32.
            87 => 2,
            115 => (!is("no-pool")).into(),
            _ => 104,
        };
    }
    hipDeviceGetAttribute(value: *mut i32, which: i32, _device: i32) [which] { *value = 104 }
    hipGetDevicePropertiesR0600(all: *mut u8, device: i32) {
        let target = setting("CARDS").remove(device as usize) + "\0";
        all.write_bytes(b'?', 1472);
        all.add(1160).copy_from(target.as_ptr(), target.len());
    }
    cuGetErrorString | hipDrvGetErrorString(_code: i32, text: *mut *const c_char) {
        *text = c"planted".as_ptr();
    }
    hipGetLastError() {}

    hipGetDevice(device: *mut i32) { *device = current() }
    hipSetDevice(device: i32) [device] { DEVICES.set(vec![device]) }
    cuDevicePrimaryCtxRetain(context: *mut usize, device: i32) { *context = CONTEXTS + device as usize }
    cuDevicePrimaryCtxRelease_v2(_device: i32) {}
    cuCtxGetCurrent(context: *mut usize) {
        *context = DEVICES.with_borrow(|all| all.last().map_or(0, |&last| CONTEXTS + last as usize));
    }
    cuCtxPushCurrent_v2(context: usize) { DEVICES.with_borrow_mut(|all| all.push((context - CONTEXTS) as i32)) }
    cuCtxPopCurrent_v2(_context: *mut usize) { DEVICES.with_borrow_mut(Vec::pop).unwrap() }

    cuStreamCreate | hipStreamCreateWithFlags(stream: *mut usize, flags: u32) [flags] {
        *stream = make("stream", 0);
    }
    cuStreamDestroy_v2 | hipStreamDestroy(stream: usize) { end("stream", stream) }
    cuStreamSynchronize | hipStreamSynchronize(stream: usize) {
        spares_captures();
        has("stream", stream);
    }
    cuStreamWaitEvent | hipStreamWaitEvent(stream: usize, event: usize, flags: u32) [stream.min(3), flags] {
        has("stream", stream);
        owner("event", event);
    }
    cuEventCreate | hipEventCreateWithFlags(event: *mut usize, flags: u32) [flags] {
        *event = make("event", 0);
    }
    cuEventDestroy_v2 | hipEventDestroy(event: usize) { end("event", event) }
    cuEventRecord | hipEventRecord(event: usize, stream: usize) [stream.min(3)] {
        has("event", event);
        has("stream", stream);
    }
    cuEventSynchronize | hipEventSynchronize(event: usize) {
        spares_captures();
        has("event", event);
    }
    cuEventQuery | hipEventQuery(event: usize) {
        spares_captures();
        has("event", event);
        if is("busy") { return 600 }
    }
    cuEventElapsedTime | hipEventElapsedTime(milliseconds: *mut f32, start: usize, stop: usize) {
        has("event", start);
        has("event", stop);
        *milliseconds = 0.25;
    }

    cuMemAlloc_v2 | hipMalloc(address: *mut usize, bytes: usize) [bytes] {
        spares_captures();
        if bytes > free_bytes() { return 2 }
        *address = make("memory", bytes);
    }
    cuMemFree_v2 | hipFree(address: usize) {
        spares_captures();
        end("memory", address);
    }
    cuMemAllocAsync(address: *mut usize, bytes: usize, stream: usize) [bytes] {
        has("stream", stream);
        if is("no-pool") { return 801 } else if bytes > free_bytes() { return 2 }
        *address = make("pool memory", bytes);
    }
    cuMemFreeAsync(address: usize, stream: usize) {
        spares_captures();
        has("stream", stream);
        end("pool memory", address);
    }
    cuMemHostAlloc | hipHostMalloc(start: *mut usize, bytes: usize, flags: u32) [flags] {
        spares_captures();
        *start = make("pinned", bytes);
    }
    cuMemFreeHost | hipHostFree(start: usize) {
        spares_captures();
        end("pinned", start);
    }
    cuMemGetInfo_v2 | hipMemGetInfo(free: *mut usize, total: *mut usize) {
        (*free, *total) = (free_bytes(), MEMORY_BYTES);
    }
    cuMemsetD8Async | hipMemsetD8Async(to: *mut u8, byte: u8, count: usize, stream: usize) {
        has("stream", stream);
        to.write_bytes(byte, count);
    }
    cuMemcpyHtoDAsync_v2 | cuMemcpyDtoHAsync_v2 | hipMemcpyHtoDAsync | hipMemcpyDtoHAsync(
        to: *mut u8, from: *const u8, bytes: usize, stream: usize
    ) {
        has("stream", stream);
        to.copy_from(from, bytes);
    }
    cuMemcpyPeerAsync(
        to: *mut u8, to_context: usize, from: *const u8, from_context: usize, bytes: usize, stream: usize
    ) [to_context - CONTEXTS, from_context - CONTEXTS] {
        has("stream", stream);
        to.copy_from(from, bytes);
    }
    hipMemcpyPeerAsync(
        to: *mut u8, to_device: i32, from: *const u8, from_device: i32, bytes: usize, stream: usize
    ) [to_device, from_device] {
        has("stream", stream);
        to.copy_from(from, bytes);
    }

    cuModuleLoadData(module: *mut usize, image: *const c_char) [target(image)] {
        *module = make("module", 0);
    }
    // The byte at 48 of an ELF header is the card that it is for.
    hipModuleLoadData(module: *mut usize, image: *const u8) [format!("{:#x}", at(image, 48))] {
        assert_eq!(*image.cast::<[u8; 4]>(), *b"\x7fELF");
        *module = make("module", 0);
    }
    cuModuleUnload | hipModuleUnload(module: usize) { end("module", module) }
    cuModuleGetFunction | hipModuleGetFunction(
        function: *mut usize, module: usize, name: *const c_char
    ) [text(name)] {
        has("module", module);
        *function = make("function", 0);
    }
    cuFuncSetAttribute(function: usize, _attribute: i32, _value: i32) { has("function", function) }
    cuLaunchKernel | hipModuleLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, threads: u32, rows: u32, layers: u32, shared: u32,
        stream: usize, parameters: *const *const u64, extra: usize
    ) [x, y, z, threads, rows, layers, shared, stream.min(3), extra] {
        has("function", function);
        has("stream", stream);
        // Where a kernel's arguments start with a view, this is its address.
        enter("its first word", &format!(" {}", **parameters));
    }

    cuStreamBeginCapture_v2 | hipStreamBeginCapture(stream: usize, mode: i32) [mode] {
        has("stream", stream);
    }
    cuStreamGetCaptureInfo_v2 | hipStreamGetCaptureInfo_v2(
        stream: usize, status: *mut i32, id: *mut u64, graph: *mut usize, _nodes: usize, _count: usize
    ) {
        has("stream", stream);
        (*status, *id, *graph) = ((is("capturing") && stream == PER_THREAD_STREAM).into(), 7, 77);
    }
    cuThreadExchangeStreamCaptureMode | hipThreadExchangeStreamCaptureMode(mode: *mut i32) {
        *mode = CAPTURE_MODE.replace(*mode);
    }
    cuUserObjectCreate | hipUserObjectCreate(
        object: *mut usize, _data: usize, _destructor: usize, references: u32, flags: u32
    ) [references, flags] {
        *object = make("user object", 0);
    }
    cuGraphRetainUserObject | hipGraphRetainUserObject(
        graph: usize, object: usize, references: u32, flags: u32
    ) [graph, references, flags] {
        has("user object", object);
    }
    cuStreamEndCapture | hipStreamEndCapture(stream: usize, graph: *mut usize) {
        has("stream", stream);
        *graph = make("graph", 0);
    }
    cuGraphInstantiateWithFlags | hipGraphInstantiateWithFlags(
        ready: *mut usize, graph: usize, flags: u64
    ) [flags] {
        has("graph", graph);
        *ready = make("ready graph", 0);
    }
    cuGraphDestroy | hipGraphDestroy(graph: usize) { end("graph", graph) }
    cuGraphLaunch | hipGraphLaunch(ready: usize, stream: usize) {
        has("ready graph", ready);
        has("stream", stream);
    }
    cuGraphExecDestroy | hipGraphExecDestroy(ready: usize) { end("ready graph", ready) }
}

fn at(image: *const u8, offset: usize) -> u8 {
    // SAFETY: an image is longer than its header.
    unsafe { *image.add(offset) }
}

fn text(name: *const c_char) -> String {
    // SAFETY: the driver's names end in 0, and so does PTX.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned()
}

/// That of PTX, or of a cubin, whose ELF flags have it in their second byte from ABI version 8 on.
fn target(image: *const c_char) -> String {
    let byte = |offset| at(image.cast(), offset);
    match text(image).lines().find_map(|line| line.strip_prefix(".target ")) {
        Some(target) => format!("PTX {target}"),
        None => format!("cubin {}", byte(if byte(8) < 8 { 48 } else { 49 })),
    }
}
