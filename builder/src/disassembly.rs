//! An AMD image's instructions, as `llvm-objdump` prints them.

use std::ops::RangeInclusive;

/// Consecutive vector (`v`) or accumulation (`a`) registers.
#[derive(PartialEq)]
pub struct Registers(char, RangeInclusive<u32>);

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

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0 == other.0 && self.1.start() <= other.1.end() && other.1.start() <= self.1.end()
    }
}

pub struct Instruction<'a> {
    pub address: u64,
    pub name: &'a str,
    /// All that follows the name.
    pub text: &'a str,
    pub operands: Vec<Option<Registers>>,
}

impl<'a> Instruction<'a> {
    /// From a line whose comment starts with the address.
    fn parse(line: &'a str) -> Option<Self> {
        let (text, comment) = line.split_once("//")?;
        let (name, text) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        Some(Self {
            address: u64::from_str_radix(comment.split_once(':')?.0.trim(), 16).ok()?,
            name,
            text,
            operands: text.split(',').map(Registers::parse).collect(),
        })
    }

    pub fn is_matrix(&self) -> bool {
        self.name.starts_with("v_mfma") || self.name.starts_with("v_wmma")
    }

    /// The operand of `s_nop` or of a branch.
    pub fn immediate(&self) -> Option<u16> {
        self.text.parse().ok()
    }

    /// Where it may jump to. The distance counts words from the next instruction.
    fn target(&self) -> Option<u64> {
        let words = self.immediate().filter(|_| self.name.contains("branch"))? as i16;
        self.address.checked_add_signed(4 + 4 * i64::from(words))
    }
}

pub fn parse(code: &str) -> Vec<Instruction<'_>> {
    code.lines().filter_map(Instruction::parse).collect()
}

/// The places in `code` that may run right after the one `at`.
pub fn successors(code: &[Instruction<'_>], at: usize) -> impl Iterator<Item = usize> + use<> {
    let falls_through = !matches!(code[at].name, "s_branch" | "s_endpgm") && at + 1 < code.len();
    let place = |address| code.binary_search_by_key(&address, |one| one.address).ok();
    falls_through.then_some(at + 1).into_iter().chain(code[at].target().and_then(place))
}

/// The disassembly of `lines`, if each is one word long.
#[cfg(test)]
pub fn listing(lines: &[&str]) -> String {
    let line = |(nth, text)| format!("\t{text} // {:012X}: BF800000\n", 0x100 + 4 * nth);
    lines.iter().enumerate().map(line).collect()
}
