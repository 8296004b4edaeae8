//! From Rust to unoptimised LLVM IR.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tilekit_kernels::arch::{Arch, Vendor};

use crate::tools::run;
use crate::{Entry, Job, Package};

/// Both of these stop rustc from copying a barrier into the two arms of a branch. Nothing may be
/// optimised until every call has been marked convergent.
const UNOPTIMISED: &str = "-Cno-prepopulate-passes -Zmir-enable-passes=-JumpThreading";

/// The names of values grow with each level of inlining, and cost a tenth of the build.
const NAMELESS: &str = "-Zfewer-names=yes";

/// The architecture whose IR serves `arch`. That of one AMD architecture serves them all.
pub fn source_of(arch: Arch) -> Arch {
    match arch.vendor() {
        Vendor::Nvidia => arch,
        Vendor::Amd => Arch::Gfx90a,
    }
}

fn triple(arch: Arch) -> &'static str {
    match arch.vendor() {
        Vendor::Nvidia => "nvptx64-nvidia-cuda",
        Vendor::Amd => "amdgcn-amd-amdhsa",
    }
}

/// Returns IR that exports `NAME_body` for each entry.
pub fn compile(job: &Job, arch: Arch, entries: &[&Entry]) -> Result<String> {
    let output = job.work(arch).join("device.ll");
    let mut emit = std::ffi::OsString::from("--emit=llvm-ir=");
    emit.push(&output);
    write_crate(job, arch, entries)?;
    // Only the IR is wanted, so the linker does nothing and no machine code is made for it.
    let no_binary = ["-Clinker=true", "-Clinker-plugin-lto"];
    run(cargo(job, arch, "rustc").arg("--").arg(emit).args(no_binary))?;
    Ok(fs::read_to_string(output)?)
}

pub fn clippy(job: &Job, arch: Arch, package: Package) -> Result<()> {
    let mut command = cargo(job, arch, "clippy");
    run(command.current_dir(package.folder).args(["--lib", "--", "-Dwarnings"])).map(drop)
}

fn write_crate(job: &Job, arch: Arch, entries: &[&Entry]) -> Result<()> {
    let home = entries[0].home;
    let mut source = String::from("#![no_std]\n");
    let layers = match home == Package::LAYERS {
        true => "kernels as tilekit_kernels",
        false => "kernels::{*, __tilekit_kernels as tilekit_kernels}",
    };
    for Entry { name, definition, args_bytes, args_alignment, .. } in entries {
        writeln!(
            source,
            r#"mod {name} {{
    use {layers};
    use tilekit_kernels::{{arch::Device, instance::Kernel}};
    {definition}
    type Args = <This as Kernel>::Args;
    const _: () = assert!(
        size_of::<Args>() == {args_bytes} && align_of::<Args>() == {args_alignment},
        "the argument block has one size on the host and another on the device"
    );
    #[unsafe(no_mangle)]
    extern "C" fn {name}_body(args: &Args) {{
        This::run(unsafe {{ Device::new() }}, args);
    }}
}}"#
        )?;
    }
    let folder = job.work(arch);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), manifest(home))?;
    // The kernels get the versions of their dependencies that their own workspace has.
    let mut locks = Path::new(home.folder).ancestors().map(|folder| folder.join("Cargo.lock"));
    if let Some(lock) = locks.find(|lock| lock.is_file()) {
        fs::write(folder.join("Cargo.lock"), fs::read(lock)?)?;
    }
    Ok(fs::write(folder.join("lib.rs"), source)?)
}

fn manifest(Package { name, folder }: Package) -> String {
    let Package { name: layers, folder: layers_folder } = Package::LAYERS;
    // The shipped kernels use no `#[kernel]`, and so need not wait for its crate to build.
    let has_features = name != layers;
    format!(
        "{}
[dependencies]
kernels = {{ package = {name:?}, path = {folder:?}, default-features = {has_features} }}

[patch.crates-io]
{layers} = {{ path = {layers_folder:?} }}
",
        include_str!("device-crate.toml")
    )
}

fn cargo(job: &Job, arch: Arch, subcommand: &str) -> Command {
    let folder = job.work(arch);
    let mut command = Command::new("cargo");
    command
        .current_dir(&folder)
        .args([subcommand, "--quiet", "--release", "-Zbuild-std=core", "--target", triple(arch)])
        .env("CARGO_TARGET_DIR", folder.join("target"))
        .env("CARGO_BUILD_BUILD_DIR", folder.join("target"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &job.tools.library)
        .env("TILEKIT_ARCH", arch.name())
        .env("RUSTFLAGS", format!("-Ctarget-cpu={} {UNOPTIMISED} {NAMELESS}", arch.processor()))
        // A build script inherits these from the cargo or the clippy that runs it.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    command
}
