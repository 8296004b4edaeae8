//! Refuses an image that would be wrong or slow.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tilekit_kernels::arch::{Arch, Vendor};

use crate::tools::{Tools, run};
use crate::{Entry, code_object};

/// What a vendor's tools say about an image.
#[derive(Debug, PartialEq)]
struct Report {
    registers: usize,
    stack_bytes: usize,
    spills: usize,
    args_bytes: usize,
}

/// Checks the image in `file`, and returns the registers that a thread uses.
pub fn inspect(tools: &Tools, arch: Arch, file: &Path, entry: &Entry) -> Result<usize> {
    check_shared_bytes(arch, entry.shared_bytes)?;
    let report = match arch.vendor() {
        Vendor::Nvidia => {
            let mut ptxas = tools.command("ptxas")?;
            ptxas.args(["--verbose", "--warning-as-error", "--gpu-name", arch.name()]).arg(file);
            let log = run(ptxas.arg("-o").arg(file.with_extension("cubin")))?;
            // It says so when it serialises `wgmma`s, but not as a warning.
            ensure!(!log.contains("Performance Loss"), "{log}");
            let ptx = fs::read_to_string(file)?;
            ensure!(
                !(ptx.contains("griddepcontrol.wait") && ptx.contains("ld.global.nc")),
                "it uses programmatic dependent launch, so its inputs must be `Awaited`"
            );
            Report::of_ptx(&log, &ptx)
        }
        Vendor::Amd => Report::of_notes(&code_object::check(tools, arch, file, entry)?),
    };
    report.context("the tools' report cannot be read")?.accept(entry.args_bytes)
}

/// A launch gives a block its shared memory, so no compiler sees how much that is.
fn check_shared_bytes(arch: Arch, bytes: usize) -> Result<()> {
    let most = arch.max_shared_bytes();
    ensure!(
        bytes <= most,
        "it needs {bytes} bytes of shared memory, and a block can have {most}; use smaller tiles"
    );
    Ok(())
}

/// Checks an instance's optimised IR.
pub fn no_calls(ir: &str) -> Result<()> {
    let is_function = |line: &&str| line.starts_with("declare ") || line.starts_with("define ");
    let is_allowed = |line: &&str| line.contains("@llvm.") || line.contains("_kernel void @");
    match ir.lines().filter(is_function).find(|line| !is_allowed(line)) {
        Some(line) => {
            bail!("a call is left, to a function that is recursive or has no Rust source: {line}")
        }
        None => Ok(()),
    }
}

impl Report {
    fn of_ptx(log: &str, ptx: &str) -> Option<Self> {
        let before =
            |label| log.split_once(label)?.0.split_whitespace().last()?.parse::<usize>().ok();
        Some(Self {
            registers: before(" registers")?,
            stack_bytes: before(" bytes stack frame")?,
            spills: before(" bytes spill stores")?,
            args_bytes: number_after(ptx, "_param_0[")?,
        })
    }

    fn of_notes(notes: &str) -> Option<Self> {
        let after = |label| number_after(notes, label);
        Some(Self {
            registers: after(".vgpr_count:")?,
            stack_bytes: after(".private_segment_fixed_size:")?,
            // Scalar registers that do not fit go to lanes of a vector register, not to memory.
            spills: after(".vgpr_spill_count:")?,
            args_bytes: after(".kernarg_segment_size:")?,
        })
    }

    fn accept(&self, args_bytes: usize) -> Result<usize> {
        ensure!(self.spills == 0, "it spills registers; use smaller tiles or more threads");
        ensure!(
            self.stack_bytes == 0,
            "it has a stack frame of {} bytes; index arrays only by constants, or by the counters of loops of constant length",
            self.stack_bytes
        );
        ensure!(
            self.args_bytes == args_bytes,
            "its argument block is {} bytes, but the host passes {args_bytes}",
            self.args_bytes
        );
        Ok(self.registers)
    }
}

pub fn number_after(text: &str, label: &str) -> Option<usize> {
    let rest = text.split_once(label)?.1.trim_start();
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(stack: usize, spills: usize, args: usize) -> Result<usize> {
        let log = format!(
            "    {stack} bytes stack frame, {spills} bytes spill stores, 0 bytes spill loads\n\
             ptxas info    : Used 24 registers, used 0 barriers"
        );
        let ptx = format!(".param .align 8 .b8 k_param_0[{args}]");
        let notes = format!(
            ".kernarg_segment_size: {args}\n.private_segment_fixed_size: {stack}\n\
             .vgpr_count:     24\n.vgpr_spill_count: {spills}"
        );
        let report = Report::of_ptx(&log, &ptx).unwrap();
        assert_eq!(Report::of_notes(&notes).as_ref(), Some(&report));
        report.accept(64)
    }

    #[test]
    fn stacks_spills_and_wrong_arguments_are_refused() {
        let refusal = |stack, spills, args| verdict(stack, spills, args).unwrap_err().to_string();
        assert_eq!(verdict(0, 0, 64).unwrap(), 24);
        assert!(refusal(512, 0, 64).contains("stack frame of 512 bytes"));
        assert!(refusal(8, 8, 64).contains("spills"));
        assert!(refusal(0, 0, 8).contains("is 8 bytes, but the host passes 64"));
    }

    #[test]
    fn more_shared_memory_than_the_architecture_has_is_refused() {
        for (bytes, fitting) in [
            (65_536, Arch::ALL),
            (65_540, &[Arch::Sm80, Arch::Sm90a]),
            (200_000, &[Arch::Sm90a]),
            (233_472, &[]),
        ] {
            for arch in Arch::ALL {
                assert_eq!(check_shared_bytes(*arch, bytes).is_ok(), fitting.contains(arch));
            }
        }
    }

    #[test]
    fn a_leftover_call_is_refused() {
        let clean =
            "define ptx_kernel void @k(ptr %a) {\n}\ndeclare i32 @llvm.umin.i32(i32, i32)\n";
        assert!(no_calls(clean).is_ok());
        assert!(no_calls(&format!("{clean}declare void @tilekit_panicked()")).is_err());
    }
}
