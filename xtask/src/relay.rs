//! Runs a chore for another crate. A catalog is Rust, so that takes a program linked with it.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};

pub fn run(root: &Path, package: &Path) -> Result<ExitCode> {
    let package = std::path::absolute(package)?;
    let file = package.join("Cargo.toml");
    let read = || anyhow::Ok(fs::read_to_string(&file)?.parse::<toml::Table>()?);
    let manifest = read().with_context(|| file.display().to_string())?;
    let name = manifest.get("package").and_then(|package| package.get("name"));
    let name = name.with_context(|| format!("{} has no package", file.display()))?;

    let (folder, images) = (root.join("target/relay"), package.join("compiled"));
    let [builder, layers, task] =
        ["builder", "kernels", "xtask/src/task.rs"].map(|to| root.join(to));
    let manifest = format!(
        r#"[package]
name = "relay"
edition = "2024"

[workspace]

[dependencies]
anyhow = "1"
clap = {{ version = "4", features = ["derive"] }}
kernels = {{ package = {name}, path = {package:?} }}
tilekit-build = {{ path = {builder:?} }}

[patch.crates-io]
tilekit-kernels = {{ path = {layers:?} }}
"#
    );
    let source = format!(
        "#[path = {task:?}]
mod task;

fn main() -> std::process::ExitCode {{
    let builder = tilekit_build::Builder::new::<kernels::Catalog>({images:?});
    task::main(|task| task.run(builder, {root:?}.as_ref()))
}}
"
    );
    fs::create_dir_all(folder.join("src"))?;
    fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("src/main.rs"), source)?;

    let mut cargo = Command::new("cargo");
    cargo.args(["run", "--quiet", "--manifest-path"]).arg(folder.join("Cargo.toml")).arg("--");
    let status = cargo.args(std::env::args_os().skip(1)).status().context("cannot run cargo")?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
