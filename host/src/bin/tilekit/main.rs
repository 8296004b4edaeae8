//! The `tilekit` command. Each operation's part of it is the `command.rs` in its own folder, and
//! [`registry`] gathers those.

mod args;
#[path = "../../base/atomic_write.rs"]
mod atomic_write;
pub(crate) mod case;
pub(crate) mod case_file;
mod data;
mod draw;
mod explain;
mod failure;
mod files;
mod fusion;
mod guarded;
mod help;
mod in_order;
mod list;
mod measure;
mod options;
mod overview;
pub(crate) mod registry;
mod report;
mod rng;
mod rows;
mod session;
mod soak;
mod sum;
mod task;
mod values;
mod verify;
mod window;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use args::{Cli, Command};
use failure::{Outcome, Warnings};
use report::Reporter;
use session::{Mode, Session};

use tilekit::Tuning;

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
    ExitCode::from(run().unwrap_or_else(|failure| failure.report()))
}

fn run() -> Outcome<u8> {
    let Some(Cli { mut options, command }) = Cli::from_process()? else { return Ok(0) };
    let words = std::env::args_os().skip(1).map(|word| word.display().to_string());
    let (text, mut session) = (words.collect::<Vec<_>>().join(" "), Session::new(Mode::Time));
    let mut reporter = Reporter::new(
        options.json,
        matches!(command, Some(Command::Run { .. } | Command::Case(_))),
    );
    let (lines, threads) = match command.unwrap_or(Command::Check) {
        Command::Devices => return list::devices(options.json).map(|()| 0),
        Command::Tilings { operation } => {
            return list::tilings(operation, &options).map(|()| 0);
        }
        Command::Explain { case, svg } => {
            let title = text.strip_prefix("explain ").unwrap_or(&text);
            return explain::show(&session.device(&options)?, (&case, title), &options, svg)
                .map(|()| 0);
        }
        Command::Soak(soak) => return soak.run(&options),
        Command::Case(case) => {
            if options.output.is_some() {
                reporter.outlast_reader();
            }
            session.run(&case, &options, |result| reporter.add(&text, result))?;
            return reporter.finish();
        }
        Command::Run { files, threads: 1 } if files == ["-"] => {
            for line in case_file::from_stdin() {
                session.run_all(&[line?], &options, 1, &mut reporter)?;
            }
            return reporter.finish();
        }
        Command::Check => {
            if io::stdout().is_terminal() && !options.json {
                reporter = Reporter::by_operation();
            }
            (registry::checks()?, 1)
        }
        Command::Run { files, threads } => (case_file::read_all(&files)?, threads),
        Command::Tune { files } => {
            let lines = case_file::read_all(&files)?;
            let path = options.tuning.take().unwrap_or("tuning.json".into());
            // A file that cannot take the winners is found before any work.
            Tuning::new().save(&path)?;
            session = Session::new(Mode::Tune(path));
            (lines, 1)
        }
    };
    reporter.expect(&lines);
    session.run_all(&lines, &options, threads.into(), &mut reporter)?;
    reporter.finish()
}
