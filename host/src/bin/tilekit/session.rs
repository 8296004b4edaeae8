//! Runs cases, one at a time or on several threads, and reports them in order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::case::Job;
use super::case_file::Line;
use super::failure::{Failure, Outcome};
use super::measure::{self, Measurement};
use super::options::Options;
use super::registry::Case;
use super::report::Reporter;
use super::verify::Verdict;
use super::{atomic_write, files, in_order};
use tilekit::{Arch, Device, Selector, Tuning};

/// What is done with a case besides checking it.
pub enum Mode {
    Time,
    Nothing,
    /// Into that file.
    Tune(PathBuf),
}

/// A device, its architecture and its tuning file.
type Setup = (Selector, Option<Arch>, Option<PathBuf>);

pub struct Session {
    mode: Mode,
    /// Those that cases have used so far.
    devices: Mutex<HashMap<Setup, Device>>,
}

impl Session {
    pub fn new(mode: Mode) -> Self {
        Self { mode, devices: Mutex::default() }
    }

    /// Stops at the first case that cannot be run. One whose result differs does not stop it.
    pub fn run_all(
        &self,
        lines: &[Line],
        common: &Options,
        threads: usize,
        reporter: &mut Reporter,
    ) -> Outcome<()> {
        if !common.input.is_empty() || common.output.is_some() {
            return Err(Failure::input("--input and --output belong to one case, on its own line"));
        }
        if lines.iter().any(|line| line.options.output.is_some())
            || matches!(self.mode, Mode::Tune(_))
        {
            reporter.outlast_reader();
        }
        let options = |line: &Line| line.options.clone().or(common);
        let run = |line: &Line, report: &mut dyn FnMut(Measurement) -> Outcome<()>| {
            self.run(&line.case, &options(line), report).map_err(|failure| failure.at(&line.place))
        };
        if threads == 1 {
            return lines
                .iter()
                .try_for_each(|line| run(line, &mut |one| reporter.add(&line.text, one)));
        }

        let work = |number: usize| {
            let mut results = Vec::<Measurement>::new();
            let outcome = run(&lines[number], &mut |one| {
                // Under `--tiling all`, only the last result stays in the file.
                if one.output.is_some() {
                    results.iter_mut().for_each(|earlier| earlier.output = None);
                }
                results.push(one);
                Ok(())
            });
            (results, outcome)
        };
        let finish = |number: usize, (results, outcome): (Vec<Measurement>, Outcome<()>)| {
            let Line { text, place, .. } = &lines[number];
            let reported = results.into_iter().try_for_each(|one| reporter.add(text, one));
            reported.map_err(|failure| failure.at(place)).and(outcome)
        };
        in_order::run(&prerequisites(lines.iter().map(options), threads), threads, work, finish)
    }

    pub fn run(
        &self,
        case: &Case,
        options: &Options,
        mut report: impl FnMut(Measurement) -> Outcome<()>,
    ) -> Outcome<()> {
        let (job, device) = (Job::new(case, options)?, self.device(options)?);
        let Mode::Tune(path) = &self.mode else {
            return measure::run(&device, job, options, matches!(self.mode, Mode::Time), report);
        };
        // The instances are compared with each other on small integers. The winner is then checked
        // and timed as `run` would, and saved at once, so that an interruption loses no winner.
        let mut tuning = Tuning::new();
        let mut contests = tuning.tune(&device, |device| job.plan(device, options.tiling()))?;
        measure::run(&device.with_tuning(&tuning), job, options, true, |result| {
            if result.verdict.as_ref().is_none_or(Verdict::is_ok) {
                tuning.save(path)?;
            }
            report(Measurement { contest: contests.pop(), ..result })
        })
    }

    pub fn device(&self, options: &Options) -> Outcome<Device> {
        let mut devices = self.devices.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (options.selector()?, options.arch()?, options.tuning.clone());
        if let Some(device) = devices.get(&key) {
            return Ok(device.clone());
        }
        let device = Device::open(key.0)?;
        let mut device = device.with_arch(key.1.unwrap_or(device.arch()))?;
        if let Some(path) = &key.2 {
            device = device.with_tuning(&Tuning::open(path)?);
        }
        devices.insert(key, device.clone());
        Ok(device)
    }
}

/// For each line, how many must be finished before it starts, so that it reads what it would on one
/// thread. Files are written as lines finish, in order, so no write comes too early.
fn prerequisites(lines: impl Iterator<Item = Options>, threads: usize) -> Vec<usize> {
    // A file has many names, and on some systems any letter case.
    let identity = |path: &Path| {
        atomic_write::target(path).unwrap_or_else(|_| path.into()).as_os_str().to_ascii_lowercase()
    };
    let mut written = HashMap::new();
    let prerequisite = |(number, options): (usize, Options)| {
        let sources = options.sources().map(|name| identity(files::split(name).0));
        let after = sources.filter_map(|file| written.get(&file).copied()).max().unwrap_or(0);
        let Some(output) = &options.output else { return after };
        written.insert(identity(output), number + 1);
        // Results wait for their turn in memory, so few run ahead.
        after.max(number.saturating_sub(2 * threads))
    };
    lines.enumerate().map(prerequisite).collect()
}
