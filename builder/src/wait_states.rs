//! The wait states that gfx950 needs after an MFMA.
//!
//! CDNA does not interlock a matrix instruction's result, so the compiler pads with `s_nop`. For
//! `gfx9-4-generic` LLVM pads as gfx942 needs, but gfx950 runs the same image and needs more.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};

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
                0 if next.is_mfma() => 0,
                3 if next.is_mfma() => self.overlapped * u32::from(operand != result),
                0 if next.only_writes_first() => self.overwritten,
                _ if next.name.starts_with("v_") => self.read,
                _ => self.stored,
            })
        };
        next.operands.iter().enumerate().filter_map(of_operand).max().unwrap_or(0)
    }
}

/// Consecutive vector (`v`) or accumulation (`a`) registers.
#[derive(PartialEq)]
struct Registers(char, RangeInclusive<u32>);

impl Registers {
    /// From an operand such as `v7`, `-|v7|` or `a[0:3]`, which modifiers may follow.
    fn parse(operand: &str) -> Option<Self> {
        let operand = operand.split_whitespace().next()?;
        let operand = operand.rsplit('(').next()?.trim_matches(['-', '|', ')']);
        let file = operand.chars().next().filter(|file| matches!(file, 'v' | 'a'))?;
        let numbers = operand[1..].trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        Some(Self(file, first.parse().ok()?..=last.parse().ok()?))
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.0 == other.0 && self.1.start() <= other.1.end() && other.1.start() <= self.1.end()
    }
}

struct Instruction<'a> {
    address: u64,
    name: &'a str,
    operands: Vec<Option<Registers>>,
    /// The operand of `s_nop` or of a branch.
    immediate: Option<u16>,
}

impl<'a> Instruction<'a> {
    /// From a line of `llvm-objdump`, whose comment starts with the address.
    fn parse(line: &'a str) -> Option<Self> {
        let (text, comment) = line.split_once("//")?;
        let (name, operands) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        Some(Self {
            address: u64::from_str_radix(comment.split_once(':')?.0.trim(), 16).ok()?,
            name,
            operands: operands.split(',').map(Registers::parse).collect(),
            immediate: operands.parse().ok(),
        })
    }

    fn is_mfma(&self) -> bool {
        self.name.starts_with("v_mfma")
    }

    /// Whether its first operand is a destination that it does not also read.
    fn only_writes_first(&self) -> bool {
        const READERS: [&str; 7] = ["store", "write", "atomic", "mac", "dot", "swap", "dpp"];
        self.name.starts_with("v_accvgpr") || !READERS.iter().any(|part| self.name.contains(part))
    }

    fn wait_states(&self) -> u32 {
        1 + self.immediate.filter(|_| self.name == "s_nop").map_or(0, u32::from)
    }

    /// Where it may jump to. The distance counts words from the next instruction.
    fn target(&self) -> Option<u64> {
        let words = self.immediate.filter(|_| self.name.contains("branch"))? as i16;
        self.address.checked_add_signed(4 + 4 * i64::from(words))
    }

    fn falls_through(&self) -> bool {
        !matches!(self.name, "s_branch" | "s_endpgm")
    }
}

/// Fails if any path through the disassembled `code` uses an MFMA's result too soon.
pub fn check(code: &str) -> Result<()> {
    let code: Vec<_> = code.lines().filter_map(Instruction::parse).collect();
    let places: HashMap<_, _> = code.iter().zip(0..).map(|(one, at)| (one.address, at)).collect();
    for (start, mfma) in code.iter().enumerate().filter(|(_, one)| one.is_mfma()) {
        let unknown = || format!("the wait states of {} are not known", mfma.name);
        let needs = Needs::after(mfma.name).with_context(unknown)?;
        let result = mfma.operands[0].as_ref().with_context(unknown)?;
        // Each instruction that may follow, with the wait states before it.
        let (mut pending, mut seen) = (vec![(start + 1, 0)], HashSet::new());
        while let Some((at, passed)) = pending.pop() {
            let Some(next) = code.get(at) else { continue };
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
            let jump = next.target().and_then(|address| places.get(&address).copied());
            let ways = next.falls_through().then_some(at + 1).into_iter().chain(jump);
            pending.extend(ways.map(|at| (at, passed + next.wait_states())));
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
        let line = |(nth, text)| format!("\t{text} // {:012X}: BF800000\n", 0x100 + 4 * nth);
        check(&lines.iter().enumerate().map(line).collect::<String>()).is_ok()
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
