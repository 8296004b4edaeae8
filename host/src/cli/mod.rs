//! The `tilekit` command. This is no part of the library's interface.

mod args;
mod case;
mod case_file;
mod data;
mod failure;
mod files;
mod list;
mod measure;
mod report;
mod verify;

use std::collections::HashMap;
use std::process::ExitCode;

use args::{Cli, Command, Options};
use case_file::Line;
use failure::{Failure, Outcome};
use report::Reporter;

use crate::{Arch, Device, Selector};

/// The cases of `tilekit check`.
const CHECKS: &str = include_str!("check.txt");

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|failure| failure.report()))
}

fn run() -> Outcome<u8> {
    let Some(Cli { options, command }) = Cli::from_process()? else { return Ok(0) };
    let mut session = Session { reporter: Reporter::new(options.json), ..Session::default() };
    match command.unwrap_or(Command::Check) {
        Command::Devices => return list::devices(options.json).map(|()| 0),
        Command::Tilings { operation } => {
            return list::tilings(operation, options.json).map(|()| 0);
        }
        Command::Check => session.run_all(&case_file::parse("check", CHECKS)?, &options)?,
        Command::Run { files } if files == ["-"] => {
            for line in case_file::from_stdin() {
                session.run_all(&[line?], &options)?;
            }
        }
        Command::Run { files } => {
            let lines: Vec<_> =
                files.iter().map(|file| case_file::read(file)).collect::<Outcome<_>>()?;
            session.run_all(&lines.concat(), &options)?;
        }
        Command::Case(case) => {
            let text = std::env::args_os().skip(1).map(|word| word.display().to_string());
            session.run(&text.collect::<Vec<_>>().join(" "), &case, &options)?;
        }
    }
    session.reporter.finish()
}

#[derive(Default)]
struct Session {
    devices: HashMap<(Selector, Option<Arch>), Device>,
    reporter: Reporter,
}

impl Session {
    /// Stops at the first case that cannot be run. One whose result differs does not stop it.
    fn run_all(&mut self, lines: &[Line], common: &Options) -> Outcome<()> {
        if !common.input.is_empty() || common.output.is_some() {
            return Err(Failure::input("--input and --output belong to one case, on its own line"));
        }
        self.reporter.expect(lines.iter().map(|line| line.text.as_str()));
        lines.iter().try_for_each(|line| {
            let options = line.options.clone().or(common);
            self.run(&line.text, &line.case, &options).map_err(|failure| failure.at(&line.place))
        })
    }

    fn run(&mut self, text: &str, case: &args::Case, options: &Options) -> Outcome<()> {
        let job = case::Job::new(case, options)?;
        let device = self.device(options)?;
        measure::run(&device, job, options, |result| self.reporter.add(text, &device, &result))
    }

    fn device(&mut self, options: &Options) -> Outcome<Device> {
        let key = (options.selector()?, options.arch);
        if let Some(device) = self.devices.get(&key) {
            return Ok(device.clone());
        }
        let device = Device::open(key.0)?;
        let device = device.with_arch(key.1.unwrap_or(device.arch()))?;
        self.devices.insert(key, device.clone());
        Ok(device)
    }
}
