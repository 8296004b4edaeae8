//! Checking and timing every instance that applies to a problem.

use std::time::Duration;

use tilekit_kernels::thread::Scaling;

use super::Choice;
use crate::backend::{Loaded, workspace_bytes};
use crate::dice::Dice;
use crate::ops::{RESULT, WORKSPACE};
use crate::{DType, Device, Error, Graph, Instance, Result, Stream, Tensor, TensorDesc, timing};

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
        self.time.map(timing::microseconds)
    }
}

/// The instances that apply to one problem, each checked and timed.
///
/// They run on small whole numbers, for which every correct instance gives the same bits. Two that
/// differ are an [`Error::Disagreement`].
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
        let (stream, rivals) = (device.stream()?, choice.ranking.rivals());
        let launches = rivals.iter().map(|(_, offer)| device.load_all(&offer.launches));
        let launches: Vec<_> = launches.collect::<Result<_>>()?;
        let room = workspace_bytes(rivals.iter().flat_map(|(_, offer)| &offer.launches));
        let workspace = stream.zeros::<u8>([room])?;
        let bytes = choice.operands.iter().flatten().map(|(_, desc)| desc.bytes()).sum();
        let sets = (0..timing::operand_sets(device, bytes).unwrap_or(1))
            .map(|_| Operands::new(&stream, choice, &workspace))
            .collect::<Result<Vec<_>>>()?;
        let graph = |nth: usize, count: u32| {
            let mut cycle = sets.iter().cycle().take(count as usize);
            Graph::record(device, |stream| {
                cycle.try_for_each(|set| set.run(stream, &launches[nth]))
            })
        };

        let (mut trials, mut expected) = (Vec::<Trial>::new(), None);
        for (nth, &(instance, _)) in rivals.iter().enumerate() {
            let once = graph(nth, 1)?;
            sets[0].reset_result(&stream)?;
            let mut time = once.time(&stream)?;
            let found = sets[0].sample_result(&stream)?;
            if *expected.get_or_insert_with(|| found.clone()) != found {
                let [instance, other] = [instance, rivals[0].0].map(|one| one.name().into());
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
            let count = timing::launches(sets.len(), best >= LONG);
            let graphs: Vec<_> =
                finalists.iter().map(|&nth| graph(nth, count)).collect::<Result<_>>()?;
            for (nth, time) in finalists.into_iter().zip(timing::medians(&stream, &graphs)?) {
                trials[nth].time = time.map(|time| time / count);
            }
        }
        Ok(Self { problem: choice.key.clone(), trials })
    }
}

/// One set of a problem's tensors.
struct Operands {
    /// In the order of a binding.
    views: Vec<Option<Tensor>>,
    /// The result's place, its whole buffer, and what that is filled with.
    result: (usize, Tensor, Tensor),
}

impl Operands {
    fn new(stream: &Stream, choice: &Choice, workspace: &Tensor) -> Result<Self> {
        let (written, mut result) = (RESULT.min(choice.operands.len() - 1), None);
        let mut views = vec![None; WORKSPACE];
        for (place, operand) in choice.operands.iter().enumerate() {
            let Some((_, desc)) = operand else { continue };
            let (whole, view) =
                stream.zeros_at(desc, desc.bytes_into_sector() / desc.dtype().bytes())?;
            let block = small_numbers(stream, whole.desc(), place)?;
            timing::fill(stream, &block, &whole)?;
            views[place] = Some(view);
            if place == written {
                result = Some((place, whole, block));
            }
        }
        views.push(Some(workspace.clone()));
        Ok(Self { views, result: result.expect("every problem has one") })
    }

    fn run(&self, stream: &Stream, launches: &[Loaded]) -> Result<()> {
        let tensors: Vec<_> = self.views.iter().map(Option::as_ref).collect();
        let is_written = |place| place == self.result.0 || place == WORKSPACE;
        stream.enqueue(launches, &tensors, is_written, Scaling::NONE)
    }

    fn reset_result(&self, stream: &Stream) -> Result<()> {
        timing::fill(stream, &self.result.2, &self.result.1)
    }

    /// The result and the gaps in it, or a sample of a large one.
    fn sample_result(&self, stream: &Stream) -> Result<Vec<u8>> {
        let (whole, length) = (&self.result.1, self.result.1.desc().len());
        if length <= 3 * SAMPLE {
            return stream.download_bytes(whole);
        }
        let step = (length / SAMPLE - 1) | 1;
        let parts = [(1, 0), (step, 0), (1, length - SAMPLE)].map(|(step, start)| {
            stream.download_bytes(&whole.strided([SAMPLE], [step as isize], start)?)
        });
        Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

/// One period of numbers from -2 to 2, for a buffer.
fn small_numbers(stream: &Stream, buffer: &TensorDesc, seed: usize) -> Result<Tensor> {
    let (mut dice, length) = (Dice::new(0, seed as u64), buffer.len().min(PERIOD));
    let bytes: Vec<_> = (0..length).map(|_| (dice.below(5) as u8).wrapping_sub(2)).collect();
    let mut block = stream.zeros_of(buffer.dtype(), [length])?;
    stream.copy(&stream.upload_bytes(DType::I8, [length], &bytes)?, &mut block).map(|()| block)
}
