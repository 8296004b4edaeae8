//! Says where in the source an instance can panic.
//!
//! The instance is optimised again, with `core`'s panic functions left as calls. Each call that
//! survives is passed a constant `Location`, and its name gives the cause.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Error, Result, anyhow};
use tilekit_kernels::arch::Arch;

use crate::{Entry, Job, frontend, lower};

/// Part of the name of a panic function, its cause and the way out. The last fits any other.
const CAUSES: [(&str, &str); 7] = [
    ("_by_zero", "a divisor may be 0; use `checked_div`, `checked_rem` or a `NonZero` divisor"),
    ("_overflow", "a signed division may overflow; use `checked_div` or `wrapping_div`"),
    ("panic_bounds_check", "an index may be out of range; use `get`, or a constant index"),
    ("slice_index_fail", "a range may be out of bounds; use `get`, or a constant range"),
    ("unwrap_failed", "an `unwrap` may fail; use `unwrap_or`"),
    ("expect_failed", "an `expect` may fail; use `unwrap_or`"),
    ("panicking", "a panic or an assertion is left; check that on the host, or in `const`"),
];

fn cause(line: &str) -> Option<&'static str> {
    let name = line.split_once("void @")?.1.split_once('(')?.0;
    let found = CAUSES.iter().find(|(part, _)| name.contains("4core") && name.contains(part));
    found.map(|found| found.1)
}

/// An error that lists the panics of `entry`, if there are any. `ir` is that of its crate.
pub fn find(job: &Job, arch: Arch, ir: &str, entry: &Entry) -> Result<Option<Error>> {
    let folder = job.work(arch).join(&entry.name);
    fs::create_dir_all(&folder)?;
    let source = frontend::source_of(arch);
    let module = lower::link(job, source, &without_panic_bodies(ir), &[entry], &folder)?;
    let found = listed(&fs::read_to_string(lower::optimise(job, arch, &module, entry)?)?);
    Ok((!found.is_empty()).then(|| anyhow!("a kernel cannot panic, but\n  {}", found.join("\n  "))))
}

fn without_panic_bodies(ir: &str) -> String {
    let (mut lines, mut kept) = (ir.lines(), String::new());
    while let Some(line) = lines.next() {
        match (line.strip_prefix("define "), line.split_once(" unnamed_addr")) {
            (Some(_), Some((head, _))) if cause(line).is_some() => {
                kept += &head.replacen("define ", "declare ", 1).replacen(" internal ", " ", 1);
                // Calls that are merged would lose their causes.
                kept += " nomerge noreturn nounwind";
                lines.find(|line| *line == "}");
            }
            _ => kept += line,
        }
        kept += "\n";
    }
    kept
}

fn listed(ir: &str) -> Vec<String> {
    let calls = ir.lines().filter(|line| line.contains(" call "));
    let each = calls.filter_map(|call| {
        let (cause, last) = (cause(call)?, call.rsplit_once('@')?.1.split([')', ' ']).next()?);
        Some(location(ir, last).map_or(cause.into(), |site| format!("at {site}, {cause}")))
    });
    BTreeSet::from_iter(each).into_iter().collect()
}

/// The `Location` in the constant of that `name`: a file's address and length, a line and a column.
fn location(ir: &str, name: &str) -> Option<String> {
    let constant = |name: &str| ir.split_once(&format!("\n@{name} = "))?.1.lines().next();
    let site = constant(name)?;
    let file = bytes(constant(site.split_once('@')?.1.split([',', ' ']).next()?)?)?;
    let numbers = bytes(site)?;
    let [.., line, column] = *numbers.as_chunks().0 else { return None };
    let [line, column] = [line, column].map(u32::from_le_bytes);
    Some(format!("{}:{line}:{column}", String::from_utf8_lossy(&file).trim_end_matches('\0')))
}

/// Those of the string in a line of IR.
fn bytes(line: &str) -> Option<Vec<u8>> {
    let (mut rest, mut all) = (line.split_once(" c\"")?.1.split('"').next()?, Vec::new());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        all.extend(plain.bytes());
        let length = if escaped.starts_with('\\') { 1 } else { 2 };
        all.push(u8::from_str_radix(escaped.get(..length)?, 16).unwrap_or(b'\\'));
        rest = &escaped[length..];
    }
    Some([&all, rest.as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_panic_has_its_line_and_its_way_out() {
        let ir = r#"
@file = private constant [11 x i8] c"src/lib.rs\00"
@a = private constant <{ ptr, [16 x i8] }> <{ ptr @file, [16 x i8] c"\0A\00\00\00\00\00\00\00\\\00\00\00\05\00\00\00" }>
@b = private constant <{ ptr, [16 x i8] }> <{ ptr @file, [16 x i8] c"\0A\00\00\00\00\00\00\00A\01\00\00\09\00\00\00" }>
  tail call void @_ZN4core9panicking11panic_const23panic_const_div_by_zero(ptr nonnull @a) #3
  call void @_ZN4core9panicking18panic_bounds_check(i64 %1, i64 4, ptr nonnull @b) #3
"#;
        let found = listed(ir);
        assert!(found[0].starts_with("at src/lib.rs:321:9, an index may be out of range; use"));
        assert!(found[1].starts_with("at src/lib.rs:92:5, a divisor may be 0; use"));
    }
}
