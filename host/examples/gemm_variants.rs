//! Times the schedules of the TMA kernels, for `bench/fit.py`.
//!
//! Each line of the standard input is a case from `bench/products.py`, and the argument is the
//! seconds to spend on each. Each line of the output is a JSON object for one schedule.

use std::collections::HashMap;
use std::error::Error;
use std::time::{Duration, Instant};

use tilekit::ndarray::Array1;
use tilekit::{DType, Device, Epilogue, Graph, Stream, Tensor, TensorDesc, Variant, bench};

/// The elements that the operands of a case are cut from, and the prime after which they repeat.
const POOL: usize = 3 << 30;
const PERIOD: usize = 1_000_003;
const REPLAYS: u32 = 4;

fn main() -> Result<(), Box<dyn Error>> {
    let seconds = std::env::args().nth(1).ok_or("give the seconds for each case")?.parse()?;
    let stream = Device::auto()?.stream()?;
    let device = stream.device();
    bench::operand_sets(device, 1).ok_or("there is no GPU to time")?;
    let (inputs, outputs) = (numbers(&stream)?, stream.zeros_of(DType::Bf16, [POOL])?);
    let mut workspace = stream.zeros::<u8>([Stream::WORKSPACE_BYTES])?;
    for case in std::io::stdin().lines() {
        let (case, start) = (case?, Instant::now());
        let [a, b, c] = operands(&case).ok_or("a line is not a case of bench/products.py")??;
        let count = bench::operand_sets(device, a.bytes() + b.bytes() + c.bytes()).unwrap_or(1);
        let mut end = 0;
        let mut cut = |pool: &Tensor, desc: &TensorDesc| {
            let start = end;
            end += desc.len().next_multiple_of(128);
            pool.strided(desc.shape(), desc.strides(), start)
        };
        let sets =
            (0..count).map(|_| Ok([cut(&inputs, &a)?, cut(&inputs, &b)?, cut(&outputs, &c)?]));
        let mut sets = sets.collect::<tilekit::Result<Vec<_>>>()?;

        let variants = promising_first(Variant::all(device, [&a, &b, &c])?);
        let launches =
            bench::launches(count, variants.first().is_some_and(|it| it.estimate > 100.0));
        for variant in variants.iter().take_while(|_| start.elapsed().as_secs_f64() < seconds) {
            let plan = variant.gemm.plan(device, &a, &b, &c)?;
            let graph = Graph::record(device, |stream| {
                (0..launches as usize).try_for_each(|nth| {
                    let [a, b, c] = &mut sets[nth % count];
                    plan.run(stream, a, b, c, &Epilogue::new(), Some(&mut workspace))
                })
            })?;
            let mut time = Duration::MAX;
            for _ in 0..REPLAYS {
                time = time.min(graph.time(&stream)?.expect("a GPU has a clock"));
            }
            // Without a rest, the card reaches its power limit and slows down.
            std::thread::sleep(2 * REPLAYS * time);
            let (Variant { name, terms, .. }, us) =
                (variant, time.as_secs_f64() * 1e6 / f64::from(launches));
            println!(
                "{}",
                serde_json::json!({"case": case, "variant": name, "us": us, "terms": terms})
            );
        }
    }
    Ok(())
}

/// By their estimates, though each of an instance's schedules counts 2% more than its last.
fn promising_first(mut variants: Vec<Variant>) -> Vec<Variant> {
    let mut counts = HashMap::new();
    for variant in &mut variants {
        let count = counts.entry(variant.name.split(' ').next().map(str::to_owned)).or_insert(0);
        variant.estimate *= 1.02f64.powi(*count);
        *count += 1;
    }
    variants.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));
    variants
}

/// A, B and C in bf16, which is as fast as f16.
fn operands(line: &str) -> Option<tilekit::Result<[TensorDesc; 3]>> {
    let value = |flag: &str| line.split(' ').skip_while(|word| *word != flag).nth(1);
    let sizes: Vec<usize> =
        value("--size")?.split('x').map(str::parse).collect::<Result<_, _>>().ok()?;
    let ([m, n, k], batch) =
        (sizes.try_into().ok()?, value("--batch").unwrap_or("1").parse().ok()?);
    let matrix = |rows, columns, flag: &str| match line.contains(flag) {
        true => TensorDesc::new(DType::Bf16, [batch, columns, rows])?.permuted(&[0, 2, 1]),
        false => TensorDesc::new(DType::Bf16, [batch, rows, columns]),
    };
    let all = || {
        Ok([
            matrix(m, k, "--transpose-a")?,
            matrix(k, n, "--transpose-b")?,
            matrix(m, n, "--transpose-c")?,
        ])
    };
    Some(all())
}

/// Scattered values from -1 to 1. Plainer ones would draw less power, and run faster.
fn numbers(stream: &Stream) -> tilekit::Result<Tensor> {
    let value = |i: usize| (i * i % PERIOD * 7919 % 2001) as f32 / 1e3 - 1.0;
    let mut block = stream.empty_of(DType::Bf16, [PERIOD])?;
    stream.copy(&stream.upload(&Array1::from_shape_fn(PERIOD, value))?, &mut block)?;
    let pool = stream.empty_of(DType::Bf16, [POOL])?;
    bench::fill(stream, &block, &pool).map(|()| pool)
}
