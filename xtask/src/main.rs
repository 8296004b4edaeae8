//! tilekit's chores, run as `cargo xtask`.

mod relay;
mod task;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use tilekit_build::Builder;
use tilekit_kernels::catalog::Catalog;

fn main() -> ExitCode {
    task::main(|task| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?;
        match &task.package {
            Some(package) => relay::run(root, package),
            None => task.run(Builder::new::<Catalog>(root.join("images")).data_crates(), root),
        }
    })
}
