//! Checking and timing every instance that applies to a problem.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use ndarray::Array1;

use super::bench;
use crate::base::{DType, Error, Result, TensorDesc};
use crate::ops::reference;
use crate::plan::choice::Choice;
use crate::plan::{Launches, Tolerance};
use crate::runtime::{Device, Graph, Instance, Stream, Tensor};

/// Operands repeat after this many elements, a prime.
const PERIOD: usize = 65_521;
/// The elements that are compared at each end of a large result, and between the ends.
const SAMPLE: usize = 1 << 17;
/// A launch of this length is timed well enough without repeating it.
const LONG: Duration = Duration::from_micros(500);

/// One instance's part in a [`Contest`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What ran.
    pub instance: &'static Instance,
    /// What one run takes. The emulator has no clock. An instance that takes over twice as long as
    /// another is timed only roughly.
    pub time: Option<Duration>,
}

impl Trial {
    pub(crate) fn microseconds(&self) -> Option<f64> {
        self.time.map(|time| time.as_nanos() as f64 / 1e3)
    }
}

/// The instances that apply to one problem, each checked and timed.
///
/// They run on small whole numbers, and must agree within the operation's [`Tolerance`]. Two that do
/// not are an [`Error::Disagreement`].
#[derive(Clone, Debug)]
pub struct Contest {
    problem: String,
    trials: Vec<Trial>,
}

impl Contest {
    /// The problem, as a tuning file names it.
    pub fn problem(&self) -> &str {
        &self.problem
    }

    /// Every trial, in the order that a plan with no tuning prefers them.
    pub fn trials(&self) -> &[Trial] {
        &self.trials
    }

    /// The first of them.
    pub fn untuned(&self) -> &Trial {
        &self.trials[0]
    }

    /// The fastest. On the emulator it is the first.
    pub fn winner(&self) -> &Trial {
        self.trials.iter().min_by_key(|trial| trial.time).expect("an instance applies")
    }

    pub(super) fn hold(device: &Device, choice: &Choice) -> Result<Self> {
        let (stream, candidates) = (device.stream()?, choice.ranking.interchangeable());
        let all = || candidates.iter().map(|one| &one.candidate.launches);
        let launches = all().map(|launches| Launches::load(device, launches.clone()));
        let launches: Vec<_> = launches.collect::<Result<_>>()?;
        let most = all().flatten().map(|launch| launch.workspace_bytes).max();
        let workspace = stream.zeros::<u8>([most.unwrap_or(0)])?;
        let bytes = choice.tensors().map(|(.., desc)| desc.bytes()).sum();
        let sets = (0..bench::operand_sets(device, bytes).unwrap_or(1))
            .map(|_| Operands::new(&stream, choice))
            .collect::<Result<Vec<_>>>()?;
        let graph = |nth: usize, count: u32| {
            let mut cycle = sets.iter().cycle().take(count as usize);
            Graph::record(device, |stream| {
                cycle.try_for_each(|set| set.run(stream, &launches[nth], &workspace))
            })
        };

        let (mut trials, mut expected) = (Vec::<Trial>::new(), None);
        for (nth, instance) in candidates.iter().map(|one| one.instance).enumerate() {
            let once = graph(nth, 1)?;
            sets[0].reset_outputs(&stream)?;
            let mut time = once.time(&stream)?;
            let found = sets[0].sample_outputs(&stream)?;
            let tolerance = choice.tolerances[0].max(choice.tolerances[nth]);
            let first = expected.get_or_insert_with(|| found.clone());
            if !first.iter().zip(&found).all(|(a, b)| a.agrees(b, tolerance)) {
                let [instance, other] =
                    [instance, candidates[0].instance].map(|it| it.name().into());
                return Err(Error::Disagreement { instance, other, problem: choice.key.clone() });
            }
            // A first run also brings the code to the card.
            if time.is_some_and(|time| time < 20 * LONG) {
                time = once.time(&stream)?;
            }
            trials.push(Trial { instance, time });
        }

        if let Some(best) = trials.iter().filter_map(|trial| trial.time).min() {
            let is_close = |&nth: &usize| nth == 0 || trials[nth].time <= Some(2 * best);
            let finalists: Vec<_> = (0..trials.len()).filter(is_close).collect();
            let count = bench::launches(sets.len(), best >= LONG);
            let graphs: Vec<_> =
                finalists.iter().map(|&nth| graph(nth, count)).collect::<Result<_>>()?;
            for (nth, time) in finalists.into_iter().zip(bench::medians(&stream, &graphs)?) {
                trials[nth].time = time.map(|time| time / count);
            }
        }
        Ok(Self { problem: choice.key.clone(), trials })
    }
}

/// One set of a problem's tensors.
struct Operands {
    /// Each with whether it is written.
    views: Vec<Option<(Tensor, bool)>>,
    /// The whole buffer of each output, and what that is filled with.
    outputs: Vec<(Tensor, Tensor)>,
}

impl Operands {
    fn new(stream: &Stream, choice: &Choice) -> Result<Self> {
        let (mut views, mut outputs) = (vec![None; choice.operands.len()], Vec::new());
        for (nth, operand, desc) in choice.tensors() {
            let offset = desc.bytes_into_sector() / desc.dtype().bytes();
            let (whole, view) = bench::allocate(stream, desc, offset)?;
            let block = small_numbers(stream, whole.desc(), nth)?;
            bench::fill(stream, &block, &whole)?;
            if let (true, Some((.., first))) = (operand.divides_rows, choice.tensors().next()) {
                let (rows, groups) = (first.shape()[0], desc.len());
                let sizes = Array1::from_shape_fn(groups, |nth| ((rows + nth) / groups) as i64);
                stream.copy(&stream.upload(&sizes)?, &mut view.clone())?;
            }
            views[nth] = Some((view, operand.is_output));
            outputs.extend(operand.is_output.then_some((whole, block)));
        }
        Ok(Self { views, outputs })
    }

    fn run(&self, stream: &Stream, launches: &Launches<()>, workspace: &Tensor) -> Result<()> {
        let views =
            self.views.iter().map(|one| one.as_ref().map(|(view, written)| (view, *written)));
        // SAFETY: the views are as planned, and the workspace is the largest of any candidate.
        unsafe { launches.enqueue(stream, &Vec::from_iter(views), Some(workspace), ()) }
    }

    fn reset_outputs(&self, stream: &Stream) -> Result<()> {
        self.outputs.iter().try_for_each(|(whole, block)| bench::fill(stream, block, whole))
    }

    fn sample_outputs(&self, stream: &Stream) -> Result<Vec<Sample>> {
        self.outputs.iter().map(|(whole, _)| Sample::of(stream, whole)).collect()
    }
}

/// An output with the gaps in it, or part of a large one.
#[derive(Clone)]
struct Sample(DType, Vec<u8>);

impl Sample {
    fn of(stream: &Stream, whole: &Tensor) -> Result<Self> {
        let length = whole.desc().len();
        if length <= 3 * SAMPLE {
            return Ok(Self(whole.dtype(), stream.download_bytes(whole)?));
        }
        let step = (length / SAMPLE - 1) | 1;
        let parts = [(1, 0), (step, 0), (1, length - SAMPLE)].map(|(step, start)| {
            stream.download_bytes(&whole.strided([SAMPLE], [step as isize], start)?)
        });
        Ok(Self(whole.dtype(), parts.into_iter().collect::<Result<Vec<_>>>()?.concat()))
    }

    fn bits(&self) -> impl Iterator<Item = u64> {
        let join = |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        self.1.chunks_exact(self.0.bytes()).map(join)
    }

    fn agrees(&self, other: &Self, tolerance: Tolerance) -> bool {
        if self.1 == other.1 || tolerance == Tolerance::EXACT {
            return self.1 == other.1;
        }
        let value = |bits| reference::value(self.0, bits);
        let magnitudes = self.bits().map(|bits| value(bits).abs()).filter(|size| size.is_finite());
        let slack = tolerance.relative * magnitudes.fold(0.0, f64::max);
        self.bits().zip(other.bits()).all(|(a, b)| {
            let is_next = self.0.is_float() && a.abs_diff(b) <= 1;
            let (a, b) = (value(a), value(b));
            is_next || (a - b).abs() <= slack || (a.is_nan() && b.is_nan())
        })
    }
}

/// One period of numbers from -2 to 2, for the buffer of the operand of that number.
fn small_numbers(stream: &Stream, buffer: &TensorDesc, operand: usize) -> Result<Tensor> {
    let length = buffer.len().min(PERIOD);
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let number = |nth: usize| ((hasher.hash_one((operand, nth)) % 5) as u8).wrapping_sub(2);
    let bytes: Vec<_> = (0..length).map(number).collect();
    let mut block = stream.empty_of(buffer.dtype(), [length])?;
    stream.copy(&stream.upload_bytes(DType::I8, [length], &bytes)?, &mut block).map(|()| block)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_agree_within_the_tolerance_and_one_unit_in_the_last_place() {
        let sample = |last: f32| Sample(DType::F32, bytemuck::cast_slice(&[100.0, last]).into());
        let agree = |a, b, tolerance| sample(a).agrees(&sample(b), tolerance);
        let (next, tiny) = (1f32.next_up(), Tolerance::relative(1e-20));
        assert!(!agree(1.0, next, Tolerance::EXACT) && agree(1.0, next, tiny));
        assert!(
            !agree(1.0, next.next_up(), tiny) && !agree(1.0, f32::NAN, Tolerance::relative(1.0))
        );
        assert!(
            agree(1.0, 1.09, Tolerance::relative(1e-3))
                && !agree(1.0, 1.11, Tolerance::relative(1e-3))
        );
    }
}
