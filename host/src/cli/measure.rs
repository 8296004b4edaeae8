//! Runs one case on a device: once for its result, then again for its time.

use std::time::Duration;

use super::args::{Check, Options, Tilings};
use super::case::{Job, Operand, Operation};
use super::data::Data;
use super::failure::{Failure, Outcome};
use super::files::Output;
use super::verify::{Checker, Verdict};
use crate::{Device, ErrorKind, Graph, Instance, Plan, Result, Stream, Tensor, TensorDesc, Tiling};

/// Every byte of an output starts as this, and the bytes around it must stay so.
pub const POISON: u8 = 0xff;
const GUARD_BYTES: usize = 256;
/// Timed replays, after one to warm up.
const REPLAYS: usize = 7;

pub struct Measurement {
    pub instance: &'static Instance,
    /// `None` if nothing was compared.
    pub verdict: Option<Verdict>,
    pub time: Option<Duration>,
    pub bytes: usize,
}

pub fn run(
    device: &Device,
    mut job: Job,
    options: &Options,
    mut report: impl FnMut(Measurement) -> Outcome<()>,
) -> Outcome<()> {
    let file = options
        .output
        .as_ref()
        .map(|path| Output::new(path, job.output.desc.dtype()))
        .transpose()?;
    let plans = plans(device, &job, options)?;
    let stream = device.stream()?;
    // The device is asked first, so that a case too large for it fails before any slow work.
    let (mut input, mut output) =
        (Guarded::new(&stream, &job.input.desc)?, Guarded::new(&stream, &job.output.desc)?);

    let (seed, is_copy) =
        (options.seed.unwrap_or(0), matches!(job.operation, Operation::Copy { .. }));
    let data = |operand: &mut Operand, seed| {
        operand.file.take().map_or_else(|| Data::random(&operand.desc, seed, is_copy), Ok)
    };
    let source = data(&mut job.input, seed)?;
    let initial = job.accumulates().then(|| data(&mut job.output, !seed)).transpose()?;
    input.reset(&stream, Some(&source))?;
    let seen = input.seen_as(&job.seen_input()?)?;
    let checker = Checker::new(&job, &source, initial.as_ref(), options)?;

    for plan in plans {
        output.reset(&stream, initial.as_ref())?;
        plan.run(&stream, &seen, &mut output.view)?;
        stream.synchronize()?;
        let (checks, mut verdict) = (options.check != Some(Check::None), None);
        if checks || file.is_some() {
            let bytes = stream.download_bytes(&output.view)?;
            let result =
                Data { dtype: output.view.dtype(), shape: output.view.shape().into(), bytes };
            if checks {
                verdict = Some(checker.check(&result, plan.instance(), output.is_intact(&stream)?));
            }
            if let Some(file) =
                file.as_ref().filter(|_| verdict.as_ref().is_none_or(Verdict::is_ok))
            {
                file.write(&result)?;
            }
        }
        let time = time(&stream, &plan, (&seen, &output.view), job.bytes(), options.repeat)?;
        report(Measurement { instance: plan.instance(), verdict, time, bytes: job.bytes() })?;
    }
    Ok(())
}

fn plans(device: &Device, job: &Job, options: &Options) -> Outcome<Vec<Plan>> {
    let best = |tiling| job.plan(device, tiling).map_err(Failure::from);
    match options.tiling.clone() {
        None => Ok(vec![best(Tiling::new())?]),
        Some(Tilings::Best(tiling)) => Ok(vec![best(tiling)?]),
        Some(Tilings::All) => {
            best(Tiling::new())?;
            let each =
                crate::instances().iter().map(|instance| job.plan(device, Tiling::of(instance)));
            let applies = |plan: &Result<Plan>| {
                !plan.as_ref().is_err_and(|e| e.kind() == ErrorKind::Unsupported)
            };
            Ok(each.filter(applies).collect::<Result<_>>()?)
        }
    }
}

/// The median time of one launch, in a graph that cycles through four times the cache's size.
fn time(
    stream: &Stream,
    plan: &Plan,
    (input, output): (&Tensor, &Tensor),
    bytes: usize,
    repeat: Option<u32>,
) -> Result<Option<Duration>> {
    let Some(cache_bytes) = stream.device().backend.cache_bytes() else { return Ok(None) };
    let mut sets = vec![(input.clone(), output.clone())];
    while sets.len() < (4 * cache_bytes).div_ceil(bytes.max(1)).min(64) {
        let mut copy = Guarded::new(stream, input.desc())?.view;
        stream.copy(input, &mut copy)?;
        sets.push((copy, Guarded::new(stream, output.desc())?.view));
    }
    let launches = repeat.unwrap_or(8u32.next_multiple_of(sets.len() as u32));
    let graph = Graph::record(stream.device(), |stream| {
        let mut cycle = sets.iter().cycle().take(launches as usize);
        cycle.try_for_each(|(input, output)| plan.run(stream, input, &mut output.clone()))
    })?;
    let mut times: Vec<_> = (0..=REPLAYS).map(|_| graph.time(stream)).collect::<Result<_>>()?;
    times[1..].sort();
    Ok(times[1 + REPLAYS / 2].map(|time| time / launches))
}

/// A dense tensor in any axis order, with a guard before and after it.
struct Guarded {
    whole: Tensor,
    view: Tensor,
    guard: usize,
}

impl Guarded {
    fn new(stream: &Stream, desc: &TensorDesc) -> Result<Self> {
        let guard = GUARD_BYTES / desc.dtype().bytes();
        let whole = stream.zeros_of(desc.dtype(), [desc.len() + 2 * guard])?;
        Ok(Self { view: whole.strided(desc.shape(), desc.strides(), guard)?, whole, guard })
    }

    fn seen_as(&self, desc: &TensorDesc) -> Result<Tensor> {
        self.whole.strided(desc.shape(), desc.strides(), self.guard)
    }

    /// Poisons everything, and then puts in `data` if there is any.
    fn reset(&mut self, stream: &Stream, data: Option<&Data>) -> Result<()> {
        let dtype = self.whole.dtype();
        let poison = stream.upload_bytes(dtype, [1], &[POISON; 8][..dtype.bytes()])?;
        stream.copy(&poison.broadcast(self.whole.shape())?, &mut self.whole)?;
        let Some(data) = data else { return Ok(()) };
        stream.copy(&stream.upload_bytes(dtype, &data.shape, &data.bytes)?, &mut self.view)
    }

    fn is_intact(&self, stream: &Stream) -> Result<bool> {
        let read = |start| stream.download_bytes(&self.whole.slice(0, start..start + self.guard)?);
        let guards = [read(0)?, read(self.guard + self.view.desc().len())?].concat();
        Ok(guards.iter().all(|&byte| byte == POISON))
    }
}
