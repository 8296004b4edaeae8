//! Compiles source against the kernel crate.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

/// Builds `source`, and returns the compiler's complaints, if it fails.
pub fn complaints(name: &str, source: &str) -> Option<String> {
    /// A build of the kernel crate whose place is known.
    static LIBRARY: LazyLock<String> = LazyLock::new(|| {
        let target = concat!(env!("CARGO_TARGET_TMPDIR"), "/library");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "build",
            "--quiet",
            "--offline",
            "--package=tilekit-kernels",
            "--target-dir",
            target,
        ]);
        assert!(cargo.env("CARGO_PROFILE_DEV_OPT_LEVEL", "0").status().unwrap().success());
        format!("{target}/debug")
    });
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let file = folder.join(name).with_extension("rs");
    fs::write(&file, source).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=rlib", "--out-dir"]).arg(folder).arg(file);
    rustc.arg(format!("--extern=tilekit_kernels={}/libtilekit_kernels.rlib", *LIBRARY));
    let output = rustc.arg(format!("-Ldependency={}/deps", *LIBRARY)).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[track_caller]
pub fn fails(name: &str, source: &str, sentence: &str) {
    let complaints = complaints(name, source).unwrap_or_else(|| panic!("this compiled: {source}"));
    assert!(complaints.contains(sentence), "{complaints}");
}
