//! Runs cases, one at a time or on several threads, and reports them in order.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use super::args::Case;
use super::case::Job;
use super::case_file::Line;
use super::failure::{Failure, Outcome};
use super::measure::{self, Measurement};
use super::options::Options;
use super::report::Reporter;
use super::verify::Verdict;
use crate::{Arch, Device, Selector, Tuning};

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
        let run = |line: &Line, report: &mut dyn FnMut(Measurement) -> Outcome<()>| {
            let options = line.options.clone().or(common);
            self.run(&line.case, &options, report).map_err(|failure| failure.at(&line.place))
        };
        if threads == 1 {
            return lines
                .iter()
                .try_for_each(|line| run(line, &mut |one| reporter.add(&line.text, one)));
        }

        let (next, (sender, receiver)) = (AtomicUsize::new(0), mpsc::channel());
        thread::scope(|scope| {
            for sender in vec![sender; threads.min(lines.len())] {
                let (next, run) = (&next, &run);
                // A worker ends when the lines do, or when nobody listens any more.
                let work = move || {
                    loop {
                        let (number, mut results) =
                            (next.fetch_add(1, Ordering::Relaxed), Vec::new());
                        let outcome = run(lines.get(number)?, &mut |one| {
                            results.push(one);
                            Ok(())
                        });
                        sender.send((number, outcome.map(|()| results))).ok()?;
                    }
                };
                thread::Builder::new().spawn_scoped::<_, Option<()>>(scope, work)?;
            }
            let (mut early, mut reported) = (BTreeMap::new(), 0);
            for (number, outcome) in receiver {
                early.insert(number, outcome);
                while let Some(outcome) = early.remove(&reported) {
                    outcome?
                        .into_iter()
                        .try_for_each(|one| reporter.add(&lines[reported].text, one))?;
                    reported += 1;
                }
            }
            Ok(())
        })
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
