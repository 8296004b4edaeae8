//! Runs one case on a device: once for its result, then again for its time.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use super::case::{Job, Operand};
use super::data::Data;
use super::failure::Outcome;
use super::files::Output;
use super::guarded::Guarded;
use super::options::{Check, Options};
use super::rng::mix;
use super::task::{Inputs, Ready};
use super::values::Tilings;
use super::verify::{Checker, Verdict};
use tilekit::{
    Contest, DType, Device, ErrorKind, Graph, Instance, Result, Selector, Stream, Tensor, Tiling,
    bench,
};

/// From this many operations on, a launch is long enough to time without repeating it.
const LONG: u128 = 50_000_000_000;

/// Cases on several threads run together, but each is timed alone.
static DEVICES: RwLock<()> = RwLock::new(());

pub struct Measurement {
    pub device: Device,
    pub instance: &'static Instance,
    /// `None` if nothing was compared.
    pub verdict: Option<Verdict>,
    pub time: Option<Duration>,
    pub bytes: usize,
    pub flops: u128,
    pub workspace_bytes: usize,
    /// For a GEMM: its sizes, its flags and its type.
    pub product: Option<([usize; 3], [bool; 4], DType)>,
    /// If the case was tuned.
    pub contest: Option<Contest>,
    /// A right result and its file, which is written when the case's turn comes.
    pub output: Option<(Output, Data)>,
}

/// One set of a case's tensors.
struct Set {
    inputs: Vec<Guarded>,
    output: Guarded,
}

impl Set {
    fn new(stream: &Stream, job: &Job) -> Result<Self> {
        let inputs = job.inputs.iter().map(|input| Guarded::new(stream, input));
        Ok(Self {
            inputs: inputs.collect::<Result<_>>()?,
            output: Guarded::new(stream, &job.output)?,
        })
    }

    fn run(&self, stream: &Stream, plan: &Ready, workspace: &Tensor) -> Result<()> {
        let inputs: Vec<_> = self.inputs.iter().map(|input| &input.seen).collect();
        (plan.run)(stream, &inputs, &self.output.seen, workspace)
    }
}

pub fn run(
    device: &Device,
    mut job: Job,
    options: &Options,
    is_timed: bool,
    mut report: impl FnMut(Measurement) -> Outcome<()>,
) -> Outcome<()> {
    let share = || DEVICES.read().unwrap_or_else(PoisonError::into_inner);
    let mut shared = Some(share());
    let dtype = job.output.desc.dtype();
    let file = options.output.as_ref().map(|path| Output::new(path, dtype)).transpose()?;
    let checks = options.check != Some(Check::None);
    // A case that cannot be planned is refused before anything is allocated.
    job.plan(device, options.tiling())?;
    // The device is asked first, so that a case too large for it fails before any slow work.
    let stream = device.stream()?;
    let mut set = Set::new(&stream, &job)?;
    if device.selector() == Selector::Emulator {
        warn_if_slow(&job);
    }
    let is_seeded = job.inputs.iter().all(|input| input.file.is_none());
    let is_read = checks || file.is_some() || !is_seeded;
    let (sources, initial) = load(&stream, &mut job, &mut set, options.seed.unwrap_or(0), is_read)?;

    for plan in plans(device, &job, options)? {
        shared.get_or_insert_with(share);
        set.output.reset(&stream, initial.as_ref())?;
        let workspace = stream.empty::<u8>([plan.workspace_bytes])?;
        set.run(&stream, &plan, &workspace)?;
        stream.synchronize()?;
        let (mut verdict, mut output) = (None, None);
        if checks || file.is_some() {
            let bytes = stream.download_bytes(&set.output.view)?;
            let result = Data { dtype, shape: set.output.view.shape().into(), bytes };
            if checks {
                let inputs = Inputs { sources: &sources, initial: initial.as_ref() };
                let checker = Checker::new(&job, inputs, options, is_seeded);
                verdict =
                    Some(checker.check(&result, plan.tolerance, set.output.is_intact(&stream)?));
            }
            let is_right = verdict.as_ref().is_none_or(Verdict::is_ok);
            output = file.clone().filter(|_| is_right).zip(Some(result));
        }
        shared = None;
        report(Measurement {
            device: device.clone(),
            instance: plan.instance,
            verdict,
            time: if is_timed {
                time(&stream, &job, (&plan, &workspace), &set, options.repeat)?
            } else {
                None
            },
            contest: None,
            output,
            bytes: job.bytes(),
            flops: job.flops(),
            workspace_bytes: plan.workspace_bytes,
            product: job.task.summary(),
        })?;
    }
    Ok(())
}

/// Says so if the emulator will take minutes over `job`.
fn warn_if_slow(job: &Job) {
    // What it gets through in a minute on one core of an EPYC, within a factor of three.
    const PRODUCTS: f64 = 4e9;
    const ELEMENTS: f64 = 6e8;
    let elements: usize = job.inputs.iter().chain([&job.output]).map(|one| one.desc.len()).sum();
    let minutes = job.task.products() as f64 / PRODUCTS + elements as f64 / ELEMENTS;
    if minutes >= 0.5 {
        log::warn!(
            "this case is sized for a GPU: the emulator checks every access, and will take about \
             {} min",
            minutes.ceil()
        );
    }
}

/// Fills the inputs. If the result `is_read`, gives their data and what the output starts as.
fn load(
    stream: &Stream,
    job: &mut Job,
    set: &mut Set,
    seed: u64,
    is_read: bool,
) -> Outcome<(Vec<Data>, Option<Data>)> {
    let (is_wide, accumulates) = (job.task.is_widely_scaled(), job.task.accumulates());
    let data =
        |operand: &mut Operand, seed| match (operand.file.take(), operand.limit, operand.blocks) {
            (Some(file), ..) => Ok(file),
            (None, Some(limit), _) => Data::indices(&operand.desc, seed, limit),
            (None, _, Some(format)) => Data::blocks(&operand.desc, seed, format),
            (None, None, None) => Data::random(&operand.desc, seed, is_wide),
        };
    let (mut sources, mut own_seed) = (Vec::new(), seed);
    for (operand, tensor) in job.inputs.iter_mut().zip(&mut set.inputs) {
        if is_read || operand.limit.is_some() || operand.blocks.is_some() {
            sources.push(data(operand, own_seed)?);
            tensor.reset(stream, sources.last())?;
        } else {
            tensor.fill(stream, own_seed, is_wide)?;
        }
        own_seed = mix(own_seed);
    }
    Ok((sources, accumulates.then(|| data(&mut job.output, !seed)).transpose()?))
}

fn plans(device: &Device, job: &Job, options: &Options) -> Outcome<Vec<Ready>> {
    if !matches!(options.tiling, Some(Tilings::All)) {
        return Ok(vec![job.plan(device, options.tiling())?]);
    }
    let each = tilekit::instances().iter().map(|instance| job.plan(device, Tiling::of(instance)));
    let applies =
        |plan: &Result<Ready>| !plan.as_ref().is_err_and(|e| e.kind() == ErrorKind::Unsupported);
    Ok(each.filter(applies).collect::<Result<_>>()?)
}

/// The median time of one launch, in a graph that cycles through four times the cache's size.
fn time(
    stream: &Stream,
    job: &Job,
    (plan, workspace): (&Ready, &Tensor),
    first: &Set,
    repeat: Option<u32>,
) -> Result<Option<Duration>> {
    let Some(count) = bench::operand_sets(stream.device(), job.bytes()) else { return Ok(None) };
    let _alone = DEVICES.write().unwrap_or_else(PoisonError::into_inner);
    let count = count.min(repeat.unwrap_or(u32::MAX) as usize);
    let mut others: Vec<_> = (1..count).map(|_| Set::new(stream, job)).collect::<Result<_>>()?;
    for (to, from) in others.iter_mut().flat_map(|set| set.inputs.iter_mut().zip(&first.inputs)) {
        to.copy_from(stream, from)?;
    }
    let launches = repeat.unwrap_or(bench::launches(count, job.flops() >= LONG));
    let graph = Graph::record(stream.device(), |stream| {
        let cycle = [first].into_iter().chain(&others).cycle();
        cycle.take(launches as usize).try_for_each(|set| set.run(stream, plan, workspace))
    })?;
    Ok(bench::medians(stream, &[graph])?[0].map(|time| time / launches))
}
