//! What must hold for an AMD image. No test runs one, so its metadata and its code are read.

use std::path::Path;

use anyhow::{Result, ensure};
use tilekit_kernels::arch::{Arch, WIDEST_ACCESS};

use crate::inspect::number_after;
use crate::tools::{Tools, run};
use crate::{Entry, Package};

/// What a block may have on every AMD card that there are images for.
const SHARED_BYTES: usize = 64 << 10;

/// Checks the image in `file`, and returns its metadata.
pub fn check(tools: &Tools, arch: Arch, file: &Path, entry: &Entry) -> Result<String> {
    let notes = run(tools.command("llvm-readobj")?.arg("--notes").arg(file))?;
    check_metadata(&notes, arch, entry)?;
    if entry.home == Package::LAYERS && (access_bytes(entry) > 4 || matrix(entry).is_some()) {
        check_code(&disassemble(tools, file)?, entry)?;
    }
    Ok(notes)
}

pub fn disassemble(tools: &Tools, file: &Path) -> Result<String> {
    run(tools.command("llvm-objdump")?.arg("--disassemble").arg(file))
}

fn check_metadata(notes: &str, arch: Arch, entry: &Entry) -> Result<()> {
    let kinds = notes.lines().filter_map(|line| Some(line.split_once(".value_kind:")?.1.trim()));
    let kinds: Vec<_> = kinds.collect();
    ensure!(kinds == ["by_value"], "its arguments are {kinds:?}, but a launch gives one by value");
    let target = format!("amdhsa--{}\n", arch.processor());
    ensure!(notes.contains(&target), "it is not for any setting of {}", arch.processor());
    ensure!(notes.contains(".uses_dynamic_stack: false"), "it has a stack of unknown size");
    for (label, expected) in [
        (".kernarg_segment_align:", entry.args_alignment.max(4)),
        (".wavefront_size:", arch.lanes() as usize),
        (".max_flat_workgroup_size:", entry.threads),
        // A launch gives it all its shared memory.
        (".group_segment_fixed_size:", 0),
    ] {
        let found = number_after(notes, label);
        ensure!(found == Some(expected), "its {label} is {found:?}, not {expected}");
    }
    let bytes = entry.shared_bytes;
    ensure!(bytes <= SHARED_BYTES, "it needs {bytes} bytes of shared memory, of {SHARED_BYTES}");
    Ok(())
}

/// The size of the vectors that one of tilekit's tilings asks for, in its narrowest type.
fn access_bytes(entry: &Entry) -> usize {
    let bits = |name: &&str| name.split(|c: char| !c.is_ascii_digit()).find_map(|n| n.parse().ok());
    let element = entry.types.iter().filter_map(bits).min().unwrap_or(8usize) / 8;
    let vector = entry.tiling.get("vector").map_or(1, |vector| vector[0]);
    (vector * element).min(WIDEST_ACCESS)
}

/// The matrix instruction that an instance is for.
fn matrix(entry: &Entry) -> Option<String> {
    let unit = match entry.family.rsplit('_').next()? {
        "mfma" => "mfma",
        "rdna3" | "rdna4" => "wmma",
        _ => return None,
    };
    Some(match entry.types[0] {
        wide @ ("f32" | "f64") => format!("v_{unit}_{wide}_16x16x4_{wide}"),
        short => format!("v_{unit}_f32_16x16x16_{short}"),
    })
}

fn check_code(code: &str, entry: &Entry) -> Result<()> {
    let instructions = || code.lines().filter_map(|line| line.split_whitespace().next());
    let bytes = |instruction: &str| match instruction.strip_prefix("global_")?.rsplit('_').next()? {
        "dwordx4" | "b128" => Some(16),
        "dwordx2" | "b64" => Some(8),
        _ => None,
    };
    let (widest, wanted) =
        (instructions().filter_map(bytes).max().unwrap_or(4), access_bytes(entry));
    ensure!(widest >= wanted, "its widest global access is {widest} bytes, not {wanted}");
    if let Some(wanted) = matrix(entry) {
        // CDNA2 spells it with fewer underscores.
        let plain = |name: &str| name.trim_end_matches("_1k").replace('_', "");
        ensure!(instructions().any(|own| plain(own) == plain(&wanted)), "it has no {wanted}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tilekit_kernels::catalog::Catalog;

    use super::*;

    const NOTES: &str = "
        .value_kind:     by_value
    .group_segment_fixed_size: 0
    .kernarg_segment_align: 8
    .max_flat_workgroup_size: 256
    .uses_dynamic_stack: false
    .wavefront_size: 64
amdhsa.target:   amdgcn-amd-amdhsa--gfx90a
";

    fn entry() -> Entry {
        let is_it = |entry: &Entry| entry.name.starts_with("gemm_mfma_bf16_t256");
        Entry::all::<Catalog>().into_iter().find(is_it).unwrap()
    }

    #[test]
    fn metadata_that_a_launch_does_not_suit_is_refused() {
        check_metadata(NOTES, Arch::Gfx90a, &entry()).unwrap();
        for (from, to, complaint) in [
            ("by_value", "by_value\n.value_kind: hidden_block_count_x", "hidden_block_count_x"),
            ("by_value", "global_buffer", "global_buffer"),
            ("fixed_size: 0", "fixed_size: 16", "group_segment"),
            ("align: 8", "align: 4", "align"),
            ("256", "1024", "workgroup_size"),
            ("false", "true", "stack"),
            ("size: 64", "size: 32", "wavefront"),
            ("gfx90a", "gfx90a:xnack+", "any setting"),
        ] {
            let error = check_metadata(&NOTES.replace(from, to), Arch::Gfx90a, &entry());
            assert!(error.unwrap_err().to_string().contains(complaint), "{to}");
        }
        let large = Entry { shared_bytes: 65_540, ..entry() };
        assert!(check_metadata(NOTES, Arch::Gfx90a, &large).is_err());
    }

    #[test]
    fn narrow_accesses_and_a_missing_matrix_instruction_are_refused() {
        let code = "\tglobal_load_dwordx4 v[0:3], v[4:5]\n\tv_mfma_f32_16x16x16bf16_1k a[0:3]";
        check_code(code, &entry()).unwrap();
        let refusal = |from, to| check_code(&code.replace(from, to), &entry()).unwrap_err();
        assert!(refusal("x4", "x2").to_string().contains("is 8 bytes, not 16"));
        assert!(refusal("bf16_1k", "f16").to_string().contains("no v_mfma_f32_16x16x16_bf16"));
    }
}
