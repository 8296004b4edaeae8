//! The wait states that gfx950 needs after an MFMA.
//!
//! CDNA does not interlock a matrix instruction's result, so the compiler pads with `s_nop`. For
//! `gfx9-4-generic` LLVM pads as gfx942 needs, but gfx950 runs the same image and needs more.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use crate::disassembly::{self, Instruction, Registers};

/// The wait states between an MFMA and a use of its result, as LLVM 22 inserts them for gfx950.
struct Needs {
    /// Before a vector instruction reads it, or an MFMA takes it as A or B.
    read: u32,
    /// Before a memory instruction reads it.
    stored: u32,
    /// Before anything but an MFMA overwrites it.
    overwritten: u32,
    /// Before an MFMA's accumulator overlaps it. The very same registers need none.
    overlapped: u32,
}

impl Needs {
    fn after(mfma: &str) -> Option<Self> {
        let [read, stored, overwritten, overlapped] = match mfma {
            "v_mfma_f32_16x16x16_f16" | "v_mfma_f32_16x16x16_bf16" => [8, 8, 8, 6],
            "v_mfma_f32_16x16x4_f32" => [10, 10, 10, 8],
            "v_mfma_f64_16x16x4_f64" => [19, 18, 11, 17],
            _ => return None,
        };
        Some(Self { read, stored, overwritten, overlapped })
    }

    /// What must pass before `next`, if the MFMA wrote `result`.
    fn before(&self, next: &Instruction<'_>, result: &Registers) -> u32 {
        let of_operand = |(place, operand): (usize, &Option<Registers>)| {
            let operand = operand.as_ref().filter(|operand| operand.overlaps(result))?;
            Some(match place {
                0 if next.is_matrix() => 0,
                3 if next.is_matrix() => self.overlapped * u32::from(operand != result),
                0 if only_writes_first(next) => self.overwritten,
                _ if next.name.starts_with("v_") => self.read,
                _ => self.stored,
            })
        };
        next.operands.iter().enumerate().filter_map(of_operand).max().unwrap_or(0)
    }
}

/// Whether the first operand of `one` is a destination that it does not also read.
fn only_writes_first(one: &Instruction<'_>) -> bool {
    const READERS: [&str; 7] = ["store", "write", "atomic", "mac", "dot", "swap", "dpp"];
    one.name.starts_with("v_accvgpr") || !READERS.iter().any(|part| one.name.contains(part))
}

fn wait_states(one: &Instruction<'_>) -> u32 {
    1 + one.immediate().filter(|_| one.name == "s_nop").map_or(0, u32::from)
}

/// Fails if any path through `code` uses an MFMA's result too soon.
pub fn check(code: &[Instruction<'_>]) -> Result<()> {
    for (start, mfma) in code.iter().enumerate().filter(|(_, one)| one.is_matrix()) {
        let unknown = || format!("the wait states of {} are not known", mfma.name);
        let needs = Needs::after(mfma.name).with_context(unknown)?;
        let result = mfma.operands[0].as_ref().with_context(unknown)?;
        // Each instruction that may follow, with the wait states before it.
        let mut pending = Vec::from_iter(disassembly::successors(code, start).map(|at| (at, 0)));
        let mut seen = HashSet::new();
        while let Some((at, passed)) = pending.pop() {
            let next = &code[at];
            if passed >= needs.read || !seen.insert((at, passed)) {
                continue;
            }
            let needed = needs.before(next, result);
            ensure!(
                passed >= needed,
                "{} at {:#x} comes {passed} wait states after the {} at {:#x}, and gfx950 needs \
                 {needed}",
                next.name,
                next.address,
                mfma.name,
                mfma.address
            );
            let ways = disassembly::successors(code, at);
            pending.extend(ways.map(|at| (at, passed + wait_states(next))));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const F16: &str = "v_mfma_f32_16x16x16_f16 v[0:3], v[8:9], v[10:11], v[0:3]";
    const F64: &str = "v_mfma_f64_16x16x4_f64 v[0:7], v[8:9], v[10:11], v[0:7]";

    fn passes(lines: &[&str]) -> bool {
        check(&disassembly::parse(&disassembly::listing(lines))).is_ok()
    }

    #[test]
    fn the_padding_that_is_enough_for_gfx942_is_refused() {
        for (mfma, user, needed) in [
            (F16, "v_add_f32_e32 v20, v21, v3", 8),
            (F16, "v_fma_f32 v20, -|v2|, v21, v22", 8),
            (F16, "ds_write_b128 v20, v[0:3] offset:16", 8),
            (F16, "v_mfma_f32_16x16x16_f16 v[20:23], v[8:9], v[10:11], v[2:5]", 6),
            (F64, "v_mul_f64 v[20:21], v[6:7], v[22:23]", 19),
            (F64, "v_fmac_f64_e32 v[6:7], v[20:21], v[22:23]", 19),
            (F64, "global_store_dwordx2 v[20:21], v[0:1], off", 18),
            (F64, "v_mov_b32_e32 v0, 0", 11),
        ] {
            let after = |states: u32| passes(&[mfma, &format!("s_nop {}", states - 1), user]);
            assert!(after(needed) && !after(needed - 1), "{user}");
        }
    }

    #[test]
    fn accumulating_and_other_registers_need_no_wait() {
        assert!(passes(&[F16, F16, "v_add_f32_e32 v4, v5, v6", "v_accvgpr_read_b32 v9, a0"]));
    }

    #[test]
    fn branches_are_followed() {
        let user = "v_add_f32_e32 v20, v21, v3";
        assert!(!passes(&[F16, "s_cbranch_scc1 1", "s_nop 7", user]));
        assert!(!passes(&[user, F16, "s_cbranch_vccnz 65533", "s_endpgm"]));
        assert!(passes(&[F16, "s_branch 1", user, "s_endpgm"]));
    }

    #[test]
    fn an_instruction_that_is_not_in_the_table_is_refused() {
        assert!(!passes(&["v_mfma_f32_32x32x8_f16 v[0:15], v[18:19], v[20:21], v[0:15]"]));
    }
}
