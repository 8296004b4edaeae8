//! `tilekit soak`: every instance in turn, on seeded random problems.

use clap::Args;
use rayon::prelude::*;

use super::case::Job;
use super::case_file::{self, Line};
use super::draw::Draw;
use super::failure::{Failure, Outcome};
use super::options::Options;
use super::registry::OPERATIONS;
use super::report::{Reporter, print};
use super::rng::Rng;
use super::session::{Mode, Session};
use super::values::threads;
use tilekit::{Device, Instance, Selector, instances};

/// The cases that are drawn before any of them runs.
const BATCH: usize = 2048;
/// The problems that are drawn for one case before giving up.
const TRIES: usize = 20_000;
/// A case with more products than this is checked on a sample.
const FULL_UP_TO: u128 = 1 << 24;

#[derive(Args)]
pub struct SoakArgs {
    /// How many to run [default: one for each instance]
    #[arg(long, value_name = "N")]
    cases: Option<u32>,
    /// Cases that run at once, sharing their device
    #[arg(long, value_name = "N", default_value = "8", value_parser = threads())]
    threads: u16,
    /// Print the cases as a case file, and run none
    #[arg(long)]
    list: bool,
}

impl SoakArgs {
    pub fn run(&self, options: &Options) -> Outcome<u8> {
        let session = Session::new(Mode::Nothing);
        let (device, tiling) = (session.device(options)?, options.tiling());
        let built: Vec<_> =
            instances().iter().filter(|one| one.is_built_for(device.arch())).collect();
        let chosen = tiling.select(&built)?;
        // Planning on the emulator loads nothing.
        let planner = Device::open(Selector::Emulator)?.with_arch(device.arch())?;
        let count = self.cases.map_or(chosen.len(), |count| count as usize);
        let mut reporter = Reporter::quiet(options.json, count as u64);
        for first in (0..count).step_by(BATCH) {
            let case = |number: usize| {
                let mut rng = Rng::new(options.seed.unwrap_or(0), number as u64);
                let largest = match device.selector() {
                    Selector::Emulator => 13,
                    _ if rng.one_in(32) => 23,
                    _ => 17,
                };
                draw(&planner, chosen[number % chosen.len()], largest, rng)
            };
            let numbers = (first..count.min(first + BATCH)).into_par_iter();
            let lines: Vec<_> = numbers.map(case).collect::<Outcome<_>>()?;
            if self.list {
                lines.iter().try_for_each(|line| print(&line.text))?;
            } else {
                // Only the device is shared, so that a line repeats its case by itself.
                session.run_all(
                    &lines,
                    &options.device_only(),
                    self.threads.into(),
                    &mut reporter,
                )?;
            }
        }
        if !self.list && !options.json {
            reporter.print(format!("{} instances on {device}", chosen.len().min(count)))?;
        }
        reporter.finish()
    }
}

/// A case that `instance` applies to, whose tensors have about 2 to the `largest` elements at most.
fn draw(device: &Device, instance: &Instance, largest: u32, mut rng: Rng) -> Outcome<Line> {
    let parse = |text: &str| {
        let line = case_file::parse_line("soak", 1, text)?.expect("it is not blank");
        Outcome::Ok(Line { place: line.text.clone(), ..line })
    };
    let operation = OPERATIONS.iter().find(|entry| entry.owns(instance));
    let operation =
        operation.ok_or_else(|| Failure::input(format!("{instance} has no operation")))?;
    for _ in 0..TRIES {
        let problem = Draw::new(&mut rng, instance, largest).line(operation.draw);
        let line = parse(&format!("{problem} --arch {} --tiling {instance}", device.arch()))?;
        let Ok(job) = Job::new(&line.case, &line.options) else { continue };
        let mut tensors = job.inputs.iter().chain([&job.output]);
        let is_small = tensors.all(|one| one.desc.span().count() <= 4 << largest);
        // Any instance applies to an empty problem, so few of those are kept.
        if is_small
            && job.task.terms() <= 128 << largest
            && (!job.output.desc.is_empty() || rng.one_in(64))
            && job.plan(device, line.options.tiling()).is_ok()
        {
            let is_long = job.task.terms() > FULL_UP_TO || job.output.desc.len() > 1 << 20;
            return if is_long { parse(&(line.text + " --check sample")) } else { Ok(line) };
        }
    }
    Err(Failure::input(format!("{instance} applies to none of {TRIES} random problems")))
}
