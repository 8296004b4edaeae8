//! What allocating, loading and planning cost on the host. Run these alone, with `--test-threads 1`.

use std::time::{Duration, Instant};

use tilekit::{Conv, ConvPass, CopyOp, DType, Epilogue, Result, TensorDesc, Window, instances};

use crate::support::{device, stream};

/// The median time of `work`, which gets a new number each time.
fn median(mut work: impl FnMut(usize)) -> Duration {
    let time = |nth| {
        let start = Instant::now();
        work(nth);
        start.elapsed()
    };
    *(0..301).map(time).collect::<Vec<_>>().select_nth_unstable(150).1
}

/// Its name sorts first, so that nothing is loaded yet. Run it with `CUDA_CACHE_DISABLE=1`.
#[test]
#[ignore = "it needs a GPU and a release build"]
fn a_first_call_takes_under_100_ms() -> Result<()> {
    let (stream, window, plain) = (stream(), Window::new([3, 3]).pad([1]), Epilogue::new());
    let time = |name: &str, call: &mut dyn FnMut() -> Result<()>| {
        let start = Instant::now();
        call().and_then(|()| stream.synchronize()).unwrap();
        println!("first {name}: {:?}", start.elapsed());
        assert!(start.elapsed() < Duration::from_millis(100));
    };
    for dtype in [DType::F32, DType::Bf16] {
        let new = |shape: &[usize]| stream.zeros_of(dtype, shape);
        let (a, mut c) = (new(&[4096, 4096])?, new(&[4096, 4096])?);
        let (image, mut output) = (new(&[8, 64, 56, 56])?, new(&[8, 64, 56, 56])?);
        let (weights, mut columns) = (new(&[64, 64, 3, 3])?, new(&[8, 576, 3136])?);
        let (depthwise, one_each) = (Conv::new(window.clone()).groups(64), new(&[64, 1, 3, 3])?);
        stream.synchronize()?;
        time("copy", &mut || stream.copy(&a.permute([1, 0])?, &mut c));
        time("im2col", &mut || stream.im2col(&image, &mut columns, &window));
        time("col2im", &mut || stream.col2im(&columns, &mut output, &window));
        time("GEMM", &mut || stream.gemm(&a, &a, &mut c, &plain));
        time("convolution", &mut || stream.conv(&image, &weights, &mut output, &window, &plain));
        time("depthwise", &mut || depthwise.run(&stream, &image, &one_each, &mut output, &plain));
    }

    let device = stream.device();
    let own = instances().iter().filter(|instance| instance.is_built_for(device.arch()));
    let load = |instance| (Instant::now(), device.load(instance).unwrap()).0.elapsed();
    let (slowest, name) = own.map(|instance| (load(instance), instance.name())).max().unwrap();
    println!("first load of the slowest instance, {name}: {slowest:?}");
    assert!(slowest < Duration::from_millis(100));
    Ok(())
}

#[test]
#[ignore = "it needs a GPU and a release build"]
fn a_warm_allocation_takes_under_1500_ns_and_does_not_wait() {
    let stream = stream();
    let [from, mut to] = [(); 2].map(|()| stream.zeros::<u8>([1 << 30]).unwrap());
    for bytes in [4, 1 << 20, 1 << 28] {
        let round = || drop(stream.empty::<u8>([bytes]).unwrap());
        round();
        (0..200).for_each(|_| stream.copy(&from, &mut to).unwrap());
        let (busy, time) =
            (stream.record_event().unwrap(), median(|_| (0..10).for_each(|_| round())));
        println!("allocating and dropping {bytes} bytes: {:?}", time / 10);
        assert!(time / 10 < Duration::from_nanos(1500) && !busy.is_complete().unwrap());
    }
}

#[test]
#[ignore = "it needs a release build"]
fn a_new_copy_is_planned_in_10_us() {
    let device = device();
    for (dtype, is_append) in [(DType::F32, false), (DType::Bf16, false), (DType::Bf16, true)] {
        let time = median(|nth| {
            let source = TensorDesc::new(dtype, [2, 8, nth + 1, 128]).unwrap();
            let cache = source.clone().with_strides([8 * 4096 * 128, 4096 * 128, 128, 1]).unwrap();
            CopyOp::new().plan(&device, &source, if is_append { &cache } else { &source }).unwrap();
        });
        println!("planning a copy of {dtype}, into a KV cache: {is_append}: {time:?}");
        assert!(time < Duration::from_micros(10));
    }
}

#[test]
#[ignore = "it needs a release build"]
fn a_new_convolution_is_planned_in_100_us() {
    let (device, mut slowest) = (device(), Duration::ZERO);
    // The image's channels and side, the output's channels, the filter, the stride and the groups.
    let layers = [
        [3, 224, 64, 7, 2, 1],
        [64, 56, 64, 3, 1, 1],
        [128, 56, 128, 3, 2, 1],
        [1024, 14, 256, 1, 1, 1],
        [96, 56, 96, 7, 1, 96],
        [128, 28, 128, 3, 1, 32],
    ];
    for [channels, side, out_channels, filter, stride, groups] in layers {
        let window = Window::new([filter; 2]).stride([stride]).pad([filter / 2]);
        let conv = Conv::new(window).groups(groups).workspace(32 << 20);
        for (pass, order) in [
            (ConvPass::Forward, [0, 1, 2]),
            (ConvPass::Data, [2, 1, 0]),
            (ConvPass::Weights, [0, 2, 1]),
        ] {
            for (dtype, is_nhwc) in [(DType::F32, false), (DType::F16, false), (DType::Bf16, true)]
            {
                let desc = |shape: &Vec<usize>| {
                    let [c, h, w] = [1, 2, 3].map(|axis| shape[axis] as isize);
                    let strides =
                        if is_nhwc { [h * w * c, 1, w * c, c] } else { [c * h * w, h * w, w, 1] };
                    TensorDesc::new(dtype, shape).unwrap().with_strides(strides).unwrap()
                };
                let conv = conv.clone().pass(pass);
                slowest = slowest.max(median(|nth| {
                    let image = vec![1 + nth % 64, channels, side, side];
                    let weights = conv.weights_shape(&image, out_channels).unwrap();
                    let output = conv.output_shape(&image, out_channels).unwrap();
                    let [a, b, c] = order.map(|role| desc([&image, &weights, &output][role]));
                    conv.plan(&device, &a, &b, &c).unwrap();
                }));
            }
        }
    }
    println!("planning the slowest convolution: {slowest:?}");
    assert!(slowest < Duration::from_micros(100));
}
