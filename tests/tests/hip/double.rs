//! A stand-in for HIP's library, which the tests compile. It runs no kernel.
//!
//! It appends each call to the file `CALLS`, and aborts on a handle that is not live, or on work
//! while another device is current. `CARDS` lists its cards' targets, `ROCM` is its version, and
//! `FAIL` is a call, which of its uses fails, and with what code.
#![allow(non_snake_case)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// What each live handle is and whose, and the uses of each call.
static LIVE: Mutex<BTreeMap<usize, (&str, i32)>> = Mutex::new(BTreeMap::new());
static USES: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());
/// The tests use one thread at a time.
static CURRENT: AtomicI32 = AtomicI32::new(0);

fn setting(name: &str) -> Vec<String> {
    std::env::var(name).unwrap_or_default().split_whitespace().map(Into::into).collect()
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
    let memory = vec![0xa5u8; bytes + 256].leak().as_mut_ptr();
    let handle = memory.expose_provenance().next_multiple_of(256);
    LIVE.lock().unwrap().insert(handle, (kind, CURRENT.load(Relaxed)));
    handle
}

fn has(kind: &'static str, handle: usize) {
    let is_default = kind == "stream" && handle <= 2;
    let found = LIVE.lock().unwrap().get(&handle).copied();
    assert!(is_default || found == Some((kind, CURRENT.load(Relaxed))), "{found:?} is no {kind}");
}

fn end(kind: &'static str, handle: usize) {
    has(kind, handle);
    LIVE.lock().unwrap().remove(&handle).expect("a default stream is destroyed");
}

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*) $([$($shown:expr),*])? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        extern "C" fn $name($($argument: $type),*) -> i32 {
            let details = String::new() $($(+ &format!(" {}", $shown))*)?;
            enter(stringify!($name), &details).unwrap_or_else(|| {
                // SAFETY: the caller keeps HIP's rules for the pointers.
                unsafe { $body };
                0
            })
        }
    )*};
}

calls! {
    hipInit(flags: u32) [flags] {}
    hipRuntimeGetVersion(version: *mut i32) { *version = setting("ROCM")[0].parse().unwrap() }
    hipGetDeviceCount(count: *mut i32) { *count = setting("CARDS").len() as i32 }
    hipDeviceGet(device: *mut i32, number: i32) [number] { *device = number }
    hipDeviceGetName(name: *mut u8, _length: i32, _device: i32) {
        name.copy_from(c"Double".as_ptr().cast(), 7);
    }
    hipDeviceTotalMem(bytes: *mut usize, _device: i32) { *bytes = 1 << 30 }
    hipDeviceGetAttribute(value: *mut i32, which: i32, _device: i32) [which] { *value = 104 }
    hipGetDevicePropertiesR0600(all: *mut u8, device: i32) {
        let target = setting("CARDS").remove(device as usize) + "\0";
        all.write_bytes(b'?', 1472);
        all.add(1160).copy_from(target.as_ptr(), target.len());
    }
    hipGetDevice(device: *mut i32) { *device = CURRENT.load(Relaxed) }
    hipSetDevice(device: i32) [device] { CURRENT.store(device, Relaxed) }
    hipDrvGetErrorString(_code: i32, text: *mut *const c_char) { *text = c"planted".as_ptr() }
    hipGetLastError() {}

    hipStreamCreateWithFlags(stream: *mut usize, flags: u32) [flags] { *stream = make("stream", 0) }
    hipStreamDestroy(stream: usize) { end("stream", stream) }
    hipStreamSynchronize(stream: usize) { has("stream", stream) }
    hipStreamWaitEvent(stream: usize, event: usize, flags: u32) [stream.min(3), flags] {
        has("stream", stream);
        has("event", event);
    }
    hipEventCreateWithFlags(event: *mut usize, flags: u32) [flags] { *event = make("event", 0) }
    hipEventDestroy(event: usize) { end("event", event) }
    hipEventRecord(event: usize, stream: usize) [stream.min(3)] {
        has("event", event);
        has("stream", stream);
    }
    hipEventSynchronize(event: usize) { has("event", event) }
    hipEventElapsedTime(milliseconds: *mut f32, start: usize, stop: usize) {
        has("event", start);
        has("event", stop);
        *milliseconds = 0.25;
    }

    hipMallocAsync(address: *mut usize, bytes: usize, stream: usize) {
        has("stream", stream);
        *address = make("memory", bytes);
    }
    hipFreeAsync(address: usize, stream: usize) {
        has("stream", stream);
        end("memory", address);
    }
    hipMemsetD8Async(to: *mut u8, byte: u8, count: usize, stream: usize) {
        has("stream", stream);
        to.write_bytes(byte, count);
    }
    hipMemcpyHtoDAsync(to: *mut u8, from: *const u8, bytes: usize, stream: usize) {
        has("stream", stream);
        to.copy_from(from, bytes);
    }
    hipMemcpyDtoHAsync(to: *mut u8, from: *const u8, bytes: usize, stream: usize) {
        has("stream", stream);
        to.copy_from(from, bytes);
    }

    // The byte at 48 of an ELF header is the card that it is for.
    hipModuleLoadData(module: *mut usize, image: *const u8) [format!("{:#x}", at(image, 48))] {
        assert_eq!(*image.cast::<[u8; 4]>(), *b"\x7fELF");
        *module = make("module", 0);
    }
    hipModuleUnload(module: usize) { end("module", module) }
    hipModuleGetFunction(function: *mut usize, module: usize, name: *const c_char) [text(name)] {
        has("module", module);
        *function = make("function", 0);
    }
    hipModuleLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, threads: u32, rows: u32, layers: u32, shared: u32,
        stream: usize, parameters: *const *const u64, extra: usize
    ) [x, y, z, threads, rows, layers, shared, stream.min(3), extra] {
        has("function", function);
        has("stream", stream);
        // Where a kernel's arguments start with a view, this is its address.
        enter("its first word", &format!(" {}", **parameters));
    }

    hipStreamBeginCapture(stream: usize, mode: i32) [mode] { has("stream", stream) }
    hipStreamIsCapturing(stream: usize, status: *mut i32) {
        has("stream", stream);
        *status = 0;
    }
    hipStreamEndCapture(stream: usize, graph: *mut usize) {
        has("stream", stream);
        *graph = make("graph", 0);
    }
    hipGraphInstantiateWithFlags(ready: *mut usize, graph: usize, flags: u64) [flags] {
        has("graph", graph);
        *ready = make("ready graph", 0);
    }
    hipGraphDestroy(graph: usize) { end("graph", graph) }
    hipGraphLaunch(ready: usize, stream: usize) {
        has("ready graph", ready);
        has("stream", stream);
    }
    hipGraphExecDestroy(ready: usize) { end("ready graph", ready) }
}

fn at(image: *const u8, offset: usize) -> u8 {
    // SAFETY: an image is longer than its header.
    unsafe { *image.add(offset) }
}

fn text(name: *const c_char) -> String {
    // SAFETY: HIP's names end in 0.
    unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned()
}
