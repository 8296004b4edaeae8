//! What must hold for an AMD image. No test runs one, so its metadata and its code are read.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tilekit_kernels::arch::{Arch, WIDEST_ACCESS};

use crate::disassembly::{self, Instruction};
use crate::inspect::number_after;
use crate::tools::{Tools, run};
use crate::{Entry, Package, main_loop, wait_states};

/// Checks the image in `file`, and returns its metadata.
pub fn check(tools: &Tools, arch: Arch, file: &Path, entry: &Entry) -> Result<String> {
    let notes = run(tools.command("llvm-readobj")?.arg("--notes").arg(file))?;
    check_metadata(&notes, arch, entry)?;
    check_occupancy(&notes, arch, entry)?;
    let has_demands =
        entry.home == Package::LAYERS && (access_bytes(entry) > 4 || matrix(entry).is_some());
    if has_demands || arch == Arch::Gfx942 {
        let listing = disassemble(tools, file)?;
        let code = disassembly::parse(&listing);
        if has_demands {
            check_code(&code, entry)?;
        }
        if is_main_gemm(entry) {
            main_loop::check(&code)?;
        }
        if arch == Arch::Gfx942 {
            wait_states::check(&code)?;
        }
    }
    Ok(notes)
}

pub fn disassemble(tools: &Tools, file: &Path) -> Result<String> {
    run(tools.command("llvm-objdump")?.arg("--disassemble").arg(file))
}

fn check_metadata(notes: &str, arch: Arch, entry: &Entry) -> Result<()> {
    let kinds = notes.lines().filter_map(|line| Some(line.split_once(".value_kind:")?.1.trim()));
    let kinds: Vec<_> = kinds.collect();
    // A stack brings hidden arguments with it. The caller reports that cause.
    let has_stack = number_after(notes, ".private_segment_fixed_size:").is_some_and(|it| it > 0);
    ensure!(
        has_stack || kinds == ["by_value"],
        "its arguments are {kinds:?}, but a launch gives one by value"
    );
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
    Ok(())
}

/// AMD's compiler is not told the blocks per CU that a kernel declares, so this sees that they fit.
fn check_occupancy(notes: &str, arch: Arch, entry: &Entry) -> Result<()> {
    const SIMDS: usize = 4;
    // For the smallest card of each family: a SIMD's vector registers for each lane, the unit that
    // they are allocated in, its most waves, and the LDS of a CU. RDNA's CUs count in pairs.
    let (file, granule, most_waves, lds) = match arch {
        Arch::Gfx1100 => (1024, 16, 16, 128 << 10),
        Arch::Gfx1201 => (1536, 24, 16, 128 << 10),
        _ => (512, 8, 8, 64 << 10),
    };
    let own = entry.resident_on.iter().find(|own| own.0 == arch).map(|own| own.1);
    let declared = own.or(entry.resident(arch)).unwrap_or(1);
    let registers = number_after(notes, ".vgpr_count:").context("it has no register count")?;
    let waves = SIMDS * (file / registers.max(1).next_multiple_of(granule)).min(most_waves);
    let bytes = entry.shared_bytes;
    for (blocks, limit) in [
        (waves / entry.threads.div_ceil(arch.lanes() as usize), format!("{registers} registers")),
        (lds / bytes.max(1), format!("{bytes} bytes of LDS")),
    ] {
        ensure!(
            blocks >= declared,
            "it declares {declared} blocks per CU, but its {limit} allow {blocks}: shrink it, or \
             put `#[resident({arch:?} = {blocks})]` before its line"
        );
    }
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
    let unit = match entry.kernel.rsplit('_').next()? {
        "mfma" => "mfma",
        "rdna3" | "rdna4" => "wmma",
        _ => return None,
    };
    Some(match entry.types[0] {
        wide @ ("f32" | "f64") => format!("v_{unit}_{wide}_16x16x4_{wide}"),
        short => format!("v_{unit}_f32_16x16x16_{short}"),
    })
}

/// Whether it is a shipped GEMM that loads 16-bit vectors for the matrix cores.
fn is_main_gemm(entry: &Entry) -> bool {
    entry.family == "gemm" && matrix(entry).is_some() && entry.tiling["vector"] == [8, 8]
}

fn check_code(code: &[Instruction<'_>], entry: &Entry) -> Result<()> {
    let instructions = || code.iter().map(|one| one.name);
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
    }

    #[test]
    fn blocks_that_do_not_fit_a_compute_unit_are_refused() {
        let two = Entry { resident: Some(2), shared_bytes: 32 << 10, ..entry() };
        let verdict = |arch, registers: usize, entry: &Entry| {
            let outcome = check_occupancy(&format!(".vgpr_count: {registers}"), arch, entry);
            outcome.map_err(|error| error.to_string()).err().unwrap_or_default()
        };
        assert_eq!(verdict(Arch::Gfx942, 256, &two), "");
        assert!(verdict(Arch::Gfx942, 257, &two).contains("its 257 registers allow 1"));
        let large = Entry { shared_bytes: 35_072, ..two };
        assert!(verdict(Arch::Gfx90a, 64, &large).contains("its 35072 bytes of LDS allow 1"));
        assert_eq!(verdict(Arch::Gfx1100, 256, &large), "");
        let lowered = Entry { resident_on: vec![(Arch::Gfx90a, 1)], ..large };
        assert_eq!(verdict(Arch::Gfx90a, 64, &lowered), "");
        assert!(verdict(Arch::Gfx942, 64, &lowered).contains("#[resident(Gfx942 = 1)]"));
    }

    #[test]
    fn narrow_accesses_and_a_missing_matrix_instruction_are_refused() {
        let code = disassembly::listing(&[
            "global_load_dwordx4 v[0:3], v[4:5]",
            "v_mfma_f32_16x16x16bf16_1k a[0:3]",
        ]);
        let verdict = |code: &str| check_code(&disassembly::parse(code), &entry());
        verdict(&code).unwrap();
        let refusal = |from, to| verdict(&code.replace(from, to)).unwrap_err();
        assert!(refusal("x4", "x2").to_string().contains("is 8 bytes, not 16"));
        assert!(refusal("bf16_1k", "f16").to_string().contains("no v_mfma_f32_16x16x16_bf16"));
    }
}
