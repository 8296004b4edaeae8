//! `cargo tilekit`.

mod copies;
mod manifest;
mod project;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use copies::Source;
use project::Project;

#[derive(Parser)]
#[command(bin_name = "cargo")]
enum Cargo {
    /// tilekit's commands for a cargo project
    #[command(subcommand, version)]
    Tilekit(Command),
}

#[derive(Subcommand)]
enum Command {
    /// Puts tilekit behind candle's Device::Cuda, in the project of the working directory
    PatchCandle(Options),
}

#[derive(Args)]
#[group(multiple = false)]
struct Options {
    /// Take tilekit from this checkout, and not from the registry
    #[arg(long, value_name = "CHECKOUT")]
    path: Option<PathBuf>,
    /// Take tilekit from this repository
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Go back to candle as it is published
    #[arg(long)]
    undo: bool,
}

fn run(Options { path, git, undo }: Options) -> anyhow::Result<String> {
    let source = match (path, git) {
        (Some(path), _) => Source::checkout(&path)?,
        (_, Some(url)) => Source::Git(url),
        _ => Source::Registry,
    };
    let project = Project::find()?;
    if undo { project.undo() } else { project.patch(&source) }
}

fn main() -> ExitCode {
    let Cargo::Tilekit(Command::PatchCandle(options)) = Cargo::parse();
    match run(options) {
        Ok(outcome) => {
            eprintln!("{outcome}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
