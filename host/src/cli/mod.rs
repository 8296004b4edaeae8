//! The `tilekit` command. This is no part of the library's interface.

mod args;
mod case;
mod case_file;
mod conv;
mod data;
mod explain;
mod failure;
mod files;
mod fusion;
pub mod fuzz;
mod gemm;
mod guarded;
mod help;
mod in_order;
mod list;
mod measure;
mod options;
mod overview;
mod ready;
mod report;
mod session;
mod soak;
mod sum;
mod values;
mod verify;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use args::{Cli, Command};
use explain::Explanation;
use failure::{Outcome, Warnings};
use report::Reporter;
use session::{Mode, Session};

use crate::Tuning;

/// The cases of `tilekit check`.
const CHECKS: &str = include_str!("check.txt");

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
            let explanation = Explanation::new(&session.device(&options)?, &case, &options)?;
            return explanation.show(&text, svg, options.json).map(|()| 0);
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
            (case_file::parse("check", CHECKS)?, 1)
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
