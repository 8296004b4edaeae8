//! Cubins, which spare NVIDIA's driver from compiling the PTX.

use std::fs;
use std::path::Path;

use anyhow::Result;
use tilekit_kernels::arch::Arch;

use crate::tools::{Tools, run};

/// What the PTX of `arch` is compiled for. A cubin also runs on the later cards of its major version.
pub fn targets(arch: Arch) -> &'static [&'static str] {
    match arch {
        Arch::Sm80 => &["sm_80", "sm_100", "sm_120"],
        Arch::Sm90a => &["sm_90a"],
        _ => &[],
    }
}

/// One for each of the targets, from PTX that has been inspected.
pub fn cubins(tools: &Tools, arch: Arch, ptx: &Path) -> Result<Vec<Vec<u8>>> {
    let file = ptx.with_extension("cubin");
    let cubin = |&target: &&str| {
        // The first is the architecture's own, which the inspection has left there.
        if target != arch.name() {
            run(tools
                .command("ptxas")?
                .args(["--gpu-name", target])
                .arg(ptx)
                .arg("-o")
                .arg(&file))?;
        }
        Ok(fs::read(&file)?)
    };
    targets(arch).iter().map(cubin).collect()
}
