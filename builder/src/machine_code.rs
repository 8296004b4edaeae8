//! Cubins, which spare NVIDIA's driver from compiling the PTX.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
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

/// One for each of the targets, from PTX that has been inspected. None spills, unless it `may_spill`.
pub fn cubins(tools: &Tools, arch: Arch, ptx: &Path, may_spill: bool) -> Result<Vec<Vec<u8>>> {
    let file = ptx.with_extension("cubin");
    let spills = |target: &str, level: &str| -> Result<bool> {
        let mut ptxas = tools.command("ptxas")?;
        ptxas.args([level, "--warn-on-spills", "--gpu-name", target]).arg(ptx);
        Ok(run(ptxas.arg("-o").arg(&file))?.contains("spill"))
    };
    let cubin = |&target: &&str| {
        // The first is the architecture's own, which the inspection has left there. For Blackwell,
        // the default level may schedule a kernel until it spills, and the next one does not.
        let is_spilled = target != arch.name() && spills(target, "-O3")? && spills(target, "-O2")?;
        ensure!(may_spill || !is_spilled, "{} spills registers for {target}", ptx.display());
        Ok(fs::read(&file)?)
    };
    targets(arch).iter().map(cubin).collect()
}
