//! The `tilekit` command. This is no part of the library's interface.

mod args;
mod case;
mod case_file;
mod conv;
mod data;
mod failure;
mod files;
mod fusion;
mod gemm;
mod guarded;
mod list;
mod measure;
mod report;
mod session;
mod verify;

use std::process::ExitCode;

use args::{Cli, Command};
use case_file::Line;
use failure::Outcome;
use report::Reporter;
use session::Session;

/// The cases of `tilekit check`.
const CHECKS: &str = include_str!("check.txt");

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|failure| failure.report()))
}

fn run() -> Outcome<u8> {
    let Some(Cli { options, command }) = Cli::from_process()? else { return Ok(0) };
    let command = command.unwrap_or(Command::Check);
    let session = Session::default();
    let mut reporter = Reporter::new(options.json, !matches!(command, Command::Check));
    let mut run_all = |lines: &[Line], threads: u16| {
        session.run_all(lines, &options, threads.into(), &mut reporter)
    };
    match command {
        Command::Devices => return list::devices(options.json).map(|()| 0),
        Command::Tilings { operation } => {
            return list::tilings(operation, options.json).map(|()| 0);
        }
        Command::Check => run_all(&case_file::parse("check", CHECKS)?, 1)?,
        Command::Run { files, threads: 1 } if files == ["-"] => {
            case_file::from_stdin().try_for_each(|line| run_all(&[line?], 1))?;
        }
        Command::Run { files, threads } if files == ["-"] => {
            run_all(&case_file::from_stdin().collect::<Outcome<Vec<_>>>()?, threads)?;
        }
        Command::Run { files, threads } => {
            let lines: Vec<_> =
                files.iter().map(|file| case_file::read(file)).collect::<Outcome<_>>()?;
            run_all(&lines.concat(), threads)?;
        }
        Command::Case(case) => {
            let words = std::env::args_os().skip(1).map(|word| word.display().to_string());
            let text = words.collect::<Vec<_>>().join(" ");
            session.run(&case, &options, |result| reporter.add(&text, result))?;
        }
    }
    reporter.finish()
}
