//! Times the tutorial's softmax, matrix product and epilogue, beside a copy and tilekit's own GEMM.

#![forbid(unsafe_code)]

use tilekit::ndarray::Array2;
use tilekit::{DType, Device, Epilogue, Graph, Result, Selector, Stream, Tensor};
use tutorial::KERNELS;

const LAUNCHES: u32 = 8;

fn main() -> Result<()> {
    let device = Device::auto()?.with_kernels(&KERNELS);
    if device.selector() == Selector::Emulator {
        println!("There is no GPU to time. `cargo test` runs the kernels on the emulator.");
        return Ok(());
    }
    let stream = device.stream()?;
    let seconds = |work: &mut dyn FnMut(&Stream) -> Result<()>| -> Result<f64> {
        let graph = Graph::record(&device, |stream| (0..LAUNCHES).try_for_each(|_| work(stream)))?;
        let time = tilekit::bench::medians(&stream, &[graph])?[0].expect("a GPU has a clock");
        Ok((time / LAUNCHES).as_secs_f64())
    };

    let (x, mut y) = (numbers(&stream, [32768, 4096])?, numbers(&stream, [32768, 4096])?);
    let copy = seconds(&mut |stream| stream.copy(&x, &mut y))?;
    let softmax =
        seconds(&mut |stream| stream.launch(&KERNELS, tutorial_kernels::softmax(&x, &mut y)))?;
    let speed = |seconds: f64| 2e-9 * x.desc().bytes() as f64 / seconds;
    println!(
        "softmax of 32768x4096 on {device}: {:.0} GB/s; a copy: {:.0}",
        speed(softmax),
        speed(copy)
    );

    let (a, b, mut c) = (x.slice(0, 0..4096)?, x.slice(0, 4096..8192)?, y.slice(0, 0..4096)?);
    let own = seconds(&mut |stream| tutorial::matmul(stream, &a, &b, &mut c))?;
    let shipped = seconds(&mut |stream| stream.gemm(&a, &b, &mut c, &Epilogue::new()))?;
    let speed = |seconds: f64| 2e-12 * 4096f64.powi(3) / seconds;
    println!("product of 4096^3: {:.0} TFLOP/s; tilekit's GEMM: {:.0}", speed(own), speed(shipped));

    let (w, mut c) =
        (x.slice(0, 4096..18432)?.permute([1, 0])?, stream.empty_of(DType::Bf16, [4096, 14336])?);
    let mut record = |is_capped: bool| {
        Graph::record(&device, |stream| match is_capped {
            true => tutorial::capped_logits(stream, &a, &w, &mut c),
            false => stream.gemm(&a, &w, &mut c, &Epilogue::new()),
        })
    };
    let times = tilekit::bench::medians(&stream, &[record(true)?, record(false)?])?;
    let [own, shipped] = [0, 1].map(|nth| times[nth].expect("a GPU has a clock"));
    println!("product of 4096x14336x4096 with a soft cap: {own:?}; without: {shipped:?}");
    Ok(())
}

/// Scattered values from -1 to 1, in bf16.
fn numbers(stream: &Stream, shape: [usize; 2]) -> Result<Tensor> {
    let values =
        Array2::from_shape_fn(shape, |(i, j)| ((i * 7919 + j * j) % 2001) as f32 / 1e3 - 1.0);
    let mut narrow = stream.empty_of(DType::Bf16, shape)?;
    stream.copy(&stream.upload(&values)?, &mut narrow).map(|()| narrow)
}
