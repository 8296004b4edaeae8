//! The command line. A crate with a catalog of its own gets a program made of this file alone.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tilekit_build::{Arch, Builder};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "tilekit's chores")]
pub struct Task {
    /// The crate at this path, which has a catalog of its own, in place of tilekit's kernels
    #[arg(long = "crate", value_name = "PATH", global = true)]
    pub package: Option<PathBuf>,
    #[command(subcommand)]
    chore: Chore,
}

#[derive(clap::Subcommand)]
enum Chore {
    /// Builds the images that are out of date, into `images` or the crate's `compiled`
    BuildKernels {
        /// Only this architecture; may be repeated
        #[arg(long, value_parser = arch)]
        arch: Vec<Arch>,
        /// Only instances whose name contains this
        #[arg(long, value_name = "PATTERN", default_value = "")]
        only: String,
        /// Change nothing: check the hashes and the barriers, inspect AMD's images, and rebuild
        /// sm_80, sm_90a and gfx942
        #[arg(long)]
        check: bool,
        /// With --check, rebuild every architecture
        #[arg(long, requires = "check", conflicts_with = "arch")]
        all: bool,
        /// With --check, rebuild only the images that differ from those in this earlier copy
        #[arg(long, value_name = "DIR", requires = "check")]
        baseline: Option<PathBuf>,
    },
    /// Writes one architecture's images as plain files, with a JSON manifest, for other loaders
    Export {
        /// The architecture
        #[arg(long, value_parser = arch)]
        arch: Arch,
        /// Only instances whose name contains this
        #[arg(long, value_name = "PATTERN", default_value = "")]
        only: String,
        /// Where they go
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Runs clippy on the kernel crate for both device targets
    ClippyKernels,
}

fn arch(name: &str) -> Result<Arch> {
    let names: Vec<_> = Arch::ALL.iter().map(|arch| arch.name()).collect();
    Arch::named(name).with_context(|| format!("the architectures are {}", names.join(", ")))
}

impl Task {
    /// `root` is tilekit's workspace.
    pub fn run(self, builder: Builder, root: &Path) -> Result<ExitCode> {
        let builder = builder.work(root.join("target/kernels"));
        match self.chore {
            Chore::BuildKernels { arch, only, check, all, baseline } => {
                let archs = match arch.as_slice() {
                    [] if check && !all => &[Arch::Sm80, Arch::Sm90a, Arch::Gfx942],
                    [] => Arch::ALL,
                    chosen => chosen,
                };
                let builder = builder.archs(archs).only(only).machine_code(true);
                let builder = baseline.into_iter().fold(builder, Builder::baseline);
                if check { builder.check() } else { builder.build() }?
            }
            Chore::Export { arch, only, folder } => builder.only(only).export(arch, folder)?,
            Chore::ClippyKernels => builder.clippy()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Parses the command line, and reports what `run` makes of it.
pub fn main(run: impl FnOnce(Task) -> Result<ExitCode>) -> ExitCode {
    run(Task::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
