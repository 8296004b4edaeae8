//! From Rust to unoptimised LLVM IR.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tilekit_kernels::arch::{Arch, Vendor};

use super::tools::run;
use super::{Builder, Entry};

/// Both of these stop rustc from copying a barrier into the two arms of a branch. Nothing may be
/// optimised until every call has been marked convergent.
const UNOPTIMISED: &str = "-Cno-prepopulate-passes -Zmir-enable-passes=-JumpThreading";

pub fn triple(arch: Arch) -> &'static str {
    match arch.vendor() {
        Vendor::Nvidia => "nvptx64-nvidia-cuda",
        Vendor::Amd => "amdgcn-amd-amdhsa",
    }
}

/// Returns IR that exports `NAME_body` for each entry.
pub fn compile(builder: &Builder, arch: Arch, entries: &[&Entry]) -> Result<String> {
    let output = builder.work(arch).join("device.ll");
    let mut emit = std::ffi::OsString::from("--emit=llvm-ir=");
    emit.push(&output);
    write_crate(builder, arch, entries)?;
    // Only the IR is wanted, so the linker does nothing and no machine code is made for it.
    let no_binary = ["-Clinker=true", "-Clinker-plugin-lto"];
    run(cargo(builder, arch, "rustc").arg("--").arg(emit).args(no_binary))?;
    Ok(fs::read_to_string(output)?)
}

pub fn clippy(builder: &Builder, arch: Arch) -> Result<()> {
    fs::create_dir_all(builder.work(arch))?;
    let mut command = cargo(builder, arch, "clippy");
    command.current_dir(&builder.root).args(["--package", "tilekit-kernels", "--", "-Dwarnings"]);
    run(&mut command).map(drop)
}

fn write_crate(builder: &Builder, arch: Arch, entries: &[&Entry]) -> Result<()> {
    let mut source = String::from("#![no_std]\n");
    for Entry { name, definition, args_bytes, args_alignment, .. } in entries {
        writeln!(
            source,
            r#"mod {name} {{
    use tilekit_kernels::{{arch::Device, instance::Kernel}};
    {definition}
    type Args = <This as Kernel>::Args;
    const _: () = assert!(
        size_of::<Args>() == {args_bytes} && align_of::<Args>() == {args_alignment},
        "the argument block has one size on the host and another on the device"
    );
    #[unsafe(no_mangle)]
    extern "C" fn {name}_body(args: &Args) {{
        This::run(Device, args);
    }}
}}"#
        )?;
    }
    let folder = builder.work(arch);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), include_str!("device-crate.toml"))?;
    Ok(fs::write(folder.join("lib.rs"), source)?)
}

fn cargo(builder: &Builder, arch: Arch, subcommand: &str) -> Command {
    let folder: PathBuf = builder.work(arch);
    let mut command = Command::new("cargo");
    command
        .current_dir(&folder)
        .args([subcommand, "--quiet", "--release", "-Zbuild-std=core", "--target", triple(arch)])
        .env("CARGO_TARGET_DIR", folder.join("target"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &builder.tools.library)
        .env("TILEKIT_ARCH", arch.name())
        .env("RUSTFLAGS", format!("-Ctarget-cpu={arch} {UNOPTIMISED}"))
        .env_remove("CARGO_ENCODED_RUSTFLAGS");
    command
}
