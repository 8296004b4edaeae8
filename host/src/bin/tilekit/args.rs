//! The commands.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::failure::{Failure, Outcome};
use super::help;
use super::options::Options;
use super::registry::{Case, OPERATIONS};
use super::report::printed;
use super::soak::SoakArgs;
use super::values::threads;

fn operations() -> PossibleValuesParser {
    PossibleValuesParser::new(OPERATIONS.iter().map(|entry| entry.name))
}

/// GPU kernels written in Rust. With no command, it runs `check`.
#[derive(Parser)]
#[command(name = "tilekit", bin_name = "tilekit", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

impl Cli {
    /// `None` if it has printed the help or the version.
    pub fn from_process() -> Outcome<Option<Self>> {
        let matches = help::with_own_options(Self::command()).try_get_matches();
        match matches.and_then(|matches| Self::from_arg_matches(&matches)) {
            Ok(cli) => Ok(Some(cli)),
            Err(error) if error.kind() == ErrorKind::MissingSubcommand => Err(Failure::input(
                "explain needs a case, as in `tilekit explain gemm --size 4096 --dtype bf16`",
            )),
            Err(error) if error.use_stderr() => Err(error.into()),
            Err(help) => printed(help.print()).map(|()| None),
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Runs every operation on small and awkward cases, and compares with the host
    Check,
    /// Lists each device, and why a driver was not usable
    Devices,
    /// Lists the built instances with their parameters
    Tilings {
        #[arg(value_name = "OP", ignore_case = true, value_parser = operations())]
        operation: Option<String>,
    },
    /// Runs a case for each line of the files; `-` alone runs standard input as it arrives
    Run {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<String>,
        /// Cases that run at once, sharing their device. Each is timed alone
        #[arg(long, value_name = "N", default_value = "1", value_parser = threads())]
        threads: u16,
    },
    /// Checks and times every instance that applies to each case, and keeps the best in the
    /// --tuning file [default: tuning.json]
    Tune {
        #[arg(value_name = "FILE", required = true)]
        files: Vec<String>,
    },
    /// Says which instance a case gets and why, and how it touches memory. It needs no GPU
    #[command(subcommand_precedence_over_arg = true, subcommand_value_name = "CASE")]
    #[command(arg_required_else_help = false)]
    Explain {
        #[command(subcommand)]
        case: Box<Case>,
        /// Draw which thread touches which element [default: to standard output, with no report]
        #[arg(long, global = true, value_name = "FILE")]
        svg: Option<Option<PathBuf>>,
    },
    /// Runs every instance in turn on seeded random problems, and checks each result
    Soak(SoakArgs),
    #[command(flatten)]
    Case(Box<Case>),
}
