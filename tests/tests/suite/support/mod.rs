//! What the tests share.

pub mod arrays;
pub mod blocks;
pub mod command;
mod devices;
pub mod kernels;
pub mod layers;
pub mod operations;
pub mod padded;
pub mod problems;
pub mod products;

pub use devices::{device, devices, on_gpu};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tilekit::ndarray::ArrayD;
use tilekit::{Arch, DType, Element, Rounding, Stream, Tensor, reference};

pub fn stream() -> Stream {
    device().stream().unwrap()
}

/// One for each of [`devices`].
pub fn streams_as(emulated: &[Arch]) -> Vec<Stream> {
    devices(emulated).iter().map(|device| device.stream().unwrap()).collect()
}

/// On the emulator, a stream for each wave size.
pub fn streams() -> Vec<Stream> {
    streams_as(&[Arch::Sm80, Arch::Gfx942])
}

/// [`streams`], and one for Hopper too, which has kernels of its own.
pub fn streams_with_hopper() -> Vec<Stream> {
    streams_as(&[Arch::Sm80, Arch::Gfx942, Arch::Sm90a])
}

/// Runs `test` on seeded cases, the same ones on every run, on each of [`streams`].
pub fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(&Stream, S::Value)) {
    for_all_on(streams(), cases, strategy, test);
}

pub fn for_all_on<S: Strategy>(
    streams: Vec<Stream>,
    cases: u32,
    strategy: S,
    test: impl Fn(&Stream, S::Value),
) {
    for (seed, stream) in (1..).zip(streams) {
        let config = Config {
            cases,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        };
        let outcome = TestRunner::new(config).run(&strategy, |case| {
            test(&stream, case);
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("on {}: {failure}", stream.device()));
    }
}

/// A well-mixed number for each position.
pub fn hash(position: usize) -> u64 {
    let x = (position as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (x ^ x >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(23)
}

pub fn encode(dtype: DType, value: f64) -> u64 {
    reference::convert(DType::F64, value.to_bits(), dtype, Rounding::Nearest, true)
}

/// Whether two encodings are the same, or are both NaN.
pub fn same(dtype: DType, a: u64, b: u64) -> bool {
    a == b || (reference::value(dtype, a).is_nan() && reference::value(dtype, b).is_nan())
}

pub fn upload_bits(stream: &Stream, dtype: DType, bits: &[u64]) -> Tensor {
    let bytes: Vec<_> =
        bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.bytes())).collect();
    stream.upload_bytes(dtype, [bits.len()], &bytes).unwrap()
}

pub fn download_bits(stream: &Stream, tensor: &Tensor) -> Vec<u64> {
    let bytes = stream.download_bytes(tensor).unwrap();
    let decode =
        |element: &[u8]| element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    bytes.chunks(tensor.dtype().bytes()).map(decode).collect()
}

pub fn upload<T: Element>(stream: &Stream, shape: &[usize], values: &[T]) -> Tensor {
    stream.upload(&ArrayD::from_shape_vec(shape, values.to_vec()).unwrap()).unwrap()
}

pub fn download<T: Element>(stream: &Stream, tensor: &Tensor) -> Vec<T> {
    stream.download(tensor).unwrap().into_iter().collect()
}

/// `1..=length`, as f32.
pub fn counting(stream: &Stream, length: usize) -> Tensor {
    upload(stream, &[length], &(1..=length).map(|i| i as f32).collect::<Vec<_>>())
}

/// Asserts that `result` is an error whose message has `text`.
#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: tilekit::Result<T>, text: &str) -> tilekit::Error {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(text), "`{error}` does not say `{text}`");
    error
}
