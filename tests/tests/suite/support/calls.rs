//! A call of every operation, for the tests of memory.

use tilekit::DType::{Bf16, F8E4M3, F32, I64, U8, U32};
use tilekit::*;

/// The one-call form of an operation, with its operands.
pub type Call = Box<dyn FnMut(&Stream) -> Result<()>>;

/// How many [`call`] makes.
pub const OPERATIONS: usize = 22;

/// The `nth` operation on new tensors of zeros, whose lengths grow with `m` and `n`.
pub fn call(stream: &Stream, nth: usize, [m, n]: [usize; 2]) -> Result<Call> {
    macro_rules! call {
        ($($name:ident: $dtype:ident $shape:expr),*; |$on:ident| $run:expr) => {{
            $(#[allow(unused_mut)] let mut $name = stream.zeros_of($dtype, $shape)?;)*
            Box::new(move |$on: &Stream| $run)
        }};
    }
    let (window, plain) = (Window::new([3]).pad([1]), Epilogue::new());
    let (image, columns, heads) = ([1, m, n], [1, 3 * m, n], [1, 2, n, 64]);
    Ok(match nth % OPERATIONS {
        0 => call!(x: F32 [m, n], y: Bf16 [n, m]; |on| on.copy(&x.permute([1, 0])?, &mut y)),
        1 => call!(x: F32 image, y: F32 columns; |on| on.im2col(&x, &mut y, &window)),
        2 => call!(x: F32 columns, y: F32 image; |on| on.col2im(&x, &mut y, &window)),
        3 => call!(a: Bf16 [m, n], b: Bf16 [n, m], c: Bf16 [m, m]; |on| {
            on.gemm(&a, &b, &mut c, &plain)
        }),
        4 => call!(x: Bf16 image, w: Bf16 [m, m, 3], y: Bf16 image; |on| {
            on.conv(&x, &w, &mut y, &window, &plain)
        }),
        5 => call!(x: F32 [m, n], y: F32 [m, n]; |on| on.softmax(&x, &mut y, -1)),
        6 => call!(x: F32 [m, n], y: F32 [m, n]; |on| {
            Norm::layer(-1).run(on, &x, &mut y, NormOperands::new())
        }),
        7 => call!(x: F32 [m, n], y: F32 [m]; |on| on.reduce(&x, &mut y, Reduction::Sum, [1])),
        8 => call!(x: F32 [m, n], y: F32 [m, n]; |on| on.map(Elementwise::Exp, &[&x], &mut y)),
        9 => call!(x: F32 [m, n], at: U32 [m], y: F32 [m, n]; |on| {
            Gather::new(0).run(on, &x, &at, &mut y)
        }),
        10 => call!(x: F32 [m, n], at: U32 [m], y: F32 [m, n]; |on| {
            Scatter::new(0).accumulate(true).run(on, &x, &at, &x, &mut y)
        }),
        11 => call!(x: F32 image, y: F32 image; |on| {
            Pool::max(window.clone()).run(on, &x, &mut y, None)
        }),
        12 => {
            call!(x: F32 image, y: F32 [1, m, 2 * n]; |on| Resize::bilinear().run(on, &x, &mut y))
        }
        13 => call!(x: F32 image, y: F32 [1, m, n + 2]; |on| {
            Pad::new(Padding::Replicate, [1]).run(on, &x, &mut y)
        }),
        14 => call!(x: F32 [m, 2 * n], angles: F32 [m, n], y: F32 [m, 2 * n]; |on| {
            Rope::new().run(on, &x, &angles, &angles, &mut y)
        }),
        15 => call!(x: F32 [m, n], y: F32 [m, n]; |on| Cumsum::new(-1).run(on, &x, &mut y)),
        16 => call!(x: F32 [m, n], y: I64 [m, n]; |on| Sort::new(-1).run(on, &x, &mut y, None)),
        17 => call!(y: F32 [m, n]; |on| Random::normal().run(on, &mut y, RandomScalars::new(1))),
        18 => call!(q: Bf16 [1, 2, m, 64], kv: Bf16 heads, y: Bf16 [1, 2, m, 64]; |on| {
            Attention::new().run(on, &q, &kv, &kv, &mut y, AttentionOperands::new())
        }),
        19 => call!(x: F32 [m, 256], w: U8 [n, 144], y: F32 [m, n]; |on| {
            let linear = Linear::new().blocks(BlockFormat::Q4K);
            linear.run(on, &x, &w, &mut y, LinearOperands::new(), &plain)
        }),
        20 => call!(x: F32 [m, n], y: F8E4M3 [m, n], scale: F32 [1, 1]; |on| {
            Quantise::new(Granularity::Tensor).run(on, &x, &mut y, &mut scale)
        }),
        _ => call!(w: U8 [m, 18 * n], y: F32 [m, 32 * n]; |on| {
            Dequantise::new(BlockFormat::Q4_0).run(on, &w, &mut y)
        }),
    })
}

/// Runs every operation with the device's memory full, and again once it is free.
pub fn survive_a_full_device(device: &Device) -> Result<()> {
    let stream = device.stream()?;
    let calls = (0..OPERATIONS).map(|nth| call(&stream, nth, [9, 70_001]));
    let mut calls = calls.collect::<Result<Vec<_>>>()?;
    let (kept, mut held) = (stream.upload(&[1, 2, 3])?, Vec::new());
    for bytes in (0..40).rev().map(|power| 1usize << power) {
        held.extend(std::iter::from_fn(|| stream.empty::<u8>([bytes]).ok()));
    }

    let errors = Vec::from_iter(calls.iter_mut().filter_map(|call| call(&stream).err()));
    assert!(errors.len() >= 3, "sorting, scattering and quantising need workspace: {errors:?}");
    for error in errors {
        assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
    }
    stream.synchronize()?;
    drop(held);
    calls.iter_mut().try_for_each(|call| call(&stream))?;
    assert!(stream.download::<i32>(&kept)?.into_iter().eq([1, 2, 3]));
    Ok(())
}
