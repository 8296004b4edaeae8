//! tilekit's chores, run as `cargo xtask`.

mod kernels;

use std::path::Path;

use anyhow::{Context, Result};
use clap::Parser;
use tilekit_kernels::arch::Arch;

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "tilekit's chores")]
enum Task {
    /// Builds the images that are out of date, into host/compiled
    BuildKernels {
        /// Only this architecture; may be repeated
        #[arg(long, value_parser = arch)]
        arch: Vec<Arch>,
        /// Only instances whose name contains this
        #[arg(long, value_name = "PATTERN", default_value = "")]
        only: String,
        /// Change nothing: check the hashes, rebuild sm_80 and gfx942, and check the barriers
        #[arg(long)]
        check: bool,
        /// With --check, rebuild every architecture
        #[arg(long, requires = "check", conflicts_with = "arch")]
        all: bool,
    },
    /// Runs clippy on the kernel crate for both device targets
    ClippyKernels,
}

fn arch(name: &str) -> Result<Arch> {
    let names: Vec<_> = Arch::ALL.iter().map(|arch| arch.name()).collect();
    Arch::named(name).with_context(|| format!("the architectures are {}", names.join(", ")))
}

fn main() -> std::process::ExitCode {
    match run(Task::parse()) {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            std::process::ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?;
    let builder = kernels::Builder::new(root)?;
    match task {
        Task::BuildKernels { arch, only, check, all } => {
            let archs = match arch.as_slice() {
                [] if check && !all => &[Arch::Sm80, Arch::Gfx942],
                [] => Arch::ALL,
                chosen => chosen,
            };
            if check { builder.check(archs, &only) } else { builder.build(archs, &only) }
        }
        Task::ClippyKernels => builder.clippy(),
    }
}
