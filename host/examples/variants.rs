//! Times the schedules of the TMA kernels, for `bench/fit.py`.
//!
//! Each line of the standard input is a case from `bench/products.py` or `bench/layers.py`, and the
//! argument is the seconds to spend on each. Each line of the output is a JSON object for one schedule.

use std::collections::HashMap;
use std::error::Error;
use std::time::{Duration, Instant};

use tilekit::ndarray::Array1;
use tilekit::plan::{Operation, Plan};
use tilekit::{
    Conv, ConvPass, DType, Device, Epilogue, Gemm, Graph, Precision, Stream, Tensor, TensorDesc,
    Variant, Window, bench,
};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// The bytes that the operands of a case are cut from, and the prime after which elements repeat.
const POOL: usize = 6 << 30;
const PERIOD: usize = 1_000_003;
const REPLAYS: u32 = 4;

fn main() -> Outcome<()> {
    let seconds = std::env::args().nth(1).ok_or("give the seconds for each case")?.parse()?;
    let stream = Device::auto()?.stream()?;
    bench::operand_sets(stream.device(), 1).ok_or("there is no GPU to time")?;
    // bf16 is as fast as f16.
    let [half, single] = [DType::Bf16, DType::F32].map(|dtype| Bench::new(&stream, dtype, seconds));
    let (half, single) = (half?, single?);
    for line in std::io::stdin().lines() {
        let case = Case(line?);
        let bench = if case.has("tf32") { &single } else { &half };
        let (device, dtype) = (stream.device(), bench.inputs.dtype());
        if case.has("gemm") {
            let descs = case.product(dtype)?;
            let gemm = Gemm::new().workspace(Stream::WORKSPACE_BYTES);
            bench.time(&case, &descs, gemm.variants(device, descs.each_ref())?)?;
        } else if case.has("conv") {
            let (conv, descs) = case.layer(dtype)?;
            bench.time(&case, &descs, conv.variants(device, descs.each_ref())?)?;
        }
    }
    Ok(())
}

struct Case(String);

impl Case {
    fn has(&self, word: &str) -> bool {
        self.0.split(' ').any(|own| own == word)
    }

    /// The value of a flag, which is 1 if it is left out.
    fn list(&self, flag: &str) -> Outcome<Vec<usize>> {
        let value = self.0.split(' ').skip_while(|word| *word != flag).nth(1).unwrap_or("1");
        Ok(value.split('x').map(str::parse).collect::<Result<_, _>>()?)
    }

    /// A, B and C.
    fn product(&self, dtype: DType) -> Outcome<[TensorDesc; 3]> {
        let [m, n, k] = self.list("--size")?.try_into().map_err(|_| "a size is MxNxK")?;
        let batch = self.list("--batch")?[0];
        let matrix = |rows, columns, flag| match self.has(flag) {
            true => TensorDesc::new(dtype, [batch, columns, rows])?.permuted(&[0, 2, 1]),
            false => TensorDesc::new(dtype, [batch, rows, columns]),
        };
        Ok([
            matrix(m, k, "--transpose-a")?,
            matrix(k, n, "--transpose-b")?,
            matrix(m, n, "--transpose-c")?,
        ])
    }

    /// The pass, with its inputs channels-last wherever a plan would have copied them so.
    fn layer(&self, dtype: DType) -> Outcome<(Conv, [TensorDesc; 3])> {
        let image = self.list("--image")?;
        let each =
            |flag| Outcome::Ok(self.list(flag)?.repeat(image.len())[2..image.len()].to_vec());
        let window = Window::new(each("--filter")?).stride(each("--stride")?);
        let conv = Conv::new(window.pad(each("--pad")?).dilation(each("--dilation")?));
        let channels = self.list("--out-channels")?[0];
        let (weights, output) =
            (conv.weights_shape(&image, channels)?, conv.output_shape(&image, channels)?);
        let (pass, [first, second, result]) = match (self.has("data"), self.has("weights")) {
            (true, _) => (ConvPass::Data, [output, weights, image]),
            (_, true) => (ConvPass::Weights, [image, output, weights]),
            _ => (ConvPass::Forward, [image, weights, output]),
        };
        let desc = |mut shape: Vec<usize>, is_last: bool| {
            let mut order: Vec<_> = (0..shape.len()).collect();
            shape[1..].rotate_left(is_last.into());
            order[1..].rotate_right(is_last.into());
            TensorDesc::new(dtype, shape)?.permuted(&order)
        };
        let are_last = self.has("nhwc") || self.list("--filter")? != [1] || dtype == DType::F32;
        let is_last = self.has("nhwc") || (are_last && pass == ConvPass::Weights);
        let conv = conv.pass(pass).precision(Precision::Tf32).workspace(Stream::WORKSPACE_BYTES);
        Ok((conv, [desc(first, are_last)?, desc(second, are_last)?, desc(result, is_last)?]))
    }
}

struct Bench<'a> {
    stream: &'a Stream,
    inputs: Tensor,
    outputs: Tensor,
    seconds: f64,
}

impl<'a> Bench<'a> {
    /// Its inputs are scattered from -1 to 1. Plainer ones would draw less power, and run faster.
    fn new(stream: &'a Stream, dtype: DType, seconds: f64) -> Outcome<Self> {
        let value = |i: usize| (i * i % PERIOD * 7919 % 2001) as f32 / 1e3 - 1.0;
        let mut block = stream.empty_of(dtype, [PERIOD])?;
        stream.copy(&stream.upload(&Array1::from_shape_fn(PERIOD, value))?, &mut block)?;
        let pool = || stream.empty_of(dtype, [POOL / dtype.bytes()]);
        let (inputs, outputs) = (pool()?, pool()?);
        bench::fill(stream, &block, &inputs)?;
        Ok(Self { stream, inputs, outputs, seconds })
    }

    fn time<O: Operation<Scalars = tilekit::EpilogueScalars>>(
        &self,
        Case(case): &Case,
        descs: &[TensorDesc; 3],
        variants: Vec<Variant<O>>,
    ) -> Outcome<()> {
        let (device, start, mut end) = (self.stream.device(), Instant::now(), 0);
        let workspace = self.stream.empty_of(DType::U8, [Stream::WORKSPACE_BYTES])?;
        let count = bench::operand_sets(device, descs.iter().map(TensorDesc::bytes).sum());
        let mut cut = |pool: &Tensor, desc: &TensorDesc| {
            let start = end;
            end += desc.len().next_multiple_of(128);
            pool.strided(desc.shape(), desc.strides(), start)
        };
        let [a, b, c] = descs;
        let set = |_| Ok([cut(&self.inputs, a)?, cut(&self.inputs, b)?, cut(&self.outputs, c)?]);
        let sets = (0..count.unwrap_or(1)).map(set).collect::<Outcome<Vec<_>>>()?;

        let variants = promising_first(variants);
        let is_slow = variants.first().is_some_and(|it| it.estimate > 100.0);
        let launches = bench::launches(sets.len(), is_slow);
        for variant in variants.iter().take_while(|_| start.elapsed().as_secs_f64() < self.seconds)
        {
            let plan = Plan::new(device, &variant.options, descs.each_ref())?;
            let graph = Graph::record(device, |stream| {
                (sets.iter().cycle().take(launches as usize)).try_for_each(|set| {
                    plan.run(stream, set.each_ref(), Epilogue::new().scalars(), Some(&workspace))
                })
            })?;
            let mut time = Duration::MAX;
            for _ in 0..REPLAYS {
                time = time.min(graph.time(self.stream)?.expect("a GPU has a clock"));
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
        Ok(())
    }
}

/// By their estimates, though each of an instance's schedules counts 4% more than its last.
fn promising_first<O>(mut variants: Vec<Variant<O>>) -> Vec<Variant<O>> {
    let mut counts = HashMap::new();
    variants.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));
    for variant in &mut variants {
        let count = counts.entry(variant.name.split(' ').next().map(str::to_owned)).or_insert(0);
        variant.estimate *= 1.04f64.powi(*count);
        *count += 1;
    }
    variants.sort_by(|a, b| a.estimate.total_cmp(&b.estimate));
    variants
}
