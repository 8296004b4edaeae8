//! Textual edits of LLVM IR and PTX. Each fails if the text is not what it expects, because a new
//! rustc or LLVM could otherwise turn it into nothing, unnoticed.

use anyhow::{Result, ensure};

/// `text` with the first `old` in it replaced.
fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    ensure!(text.contains(old), "`{old}` is not in `{}`", text.lines().next().unwrap_or_default());
    Ok(text.replacen(old, new, 1))
}

/// `text` with `edit` made to each line that `is_chosen`.
fn each_line(
    text: &str,
    is_chosen: impl Fn(&str) -> bool,
    edit: impl Fn(&str) -> Result<String>,
) -> Result<String> {
    let line = |line| if is_chosen(line) { edit(line) } else { Ok(line.to_owned()) };
    text.split_inclusive('\n').map(line).collect()
}

/// Makes addresses in NVIDIA's shared memory 32 bits wide, as `-nvptx-short-ptr` expects.
pub fn shorten_shared_pointers(ir: &str) -> Result<String> {
    replace(ir, "datalayout = \"e-p6:", "datalayout = \"e-p3:32:32-p6:")
}

/// Makes every function and call convergent, so that no pass copies a barrier into a branch, and
/// has every function inlined.
pub fn mark_functions(ir: &str) -> Result<String> {
    ensure!(ir.contains("\nattributes #"), "the IR has no attribute groups");
    let mark =
        |line: &str| replace(&line.replace(" noinline", ""), "{", "{ convergent alwaysinline");
    each_line(ir, |line| line.starts_with("attributes #"), mark)
}

/// Leaves the processor to the command line, so that one module serves every AMD architecture.
pub fn drop_processor(ir: &str, processor: &str) -> Result<String> {
    let attribute = format!(r#" "target-cpu"="{processor}""#);
    ensure!(ir.contains(&attribute), "no function has{attribute}");
    each_line(ir, |line| line.contains(r#""target-cpu""#), |line| replace(line, &attribute, ""))
}

/// Drops each load's promise that its pointer is not null. LLVM would turn one into an assumption
/// about the address of a local, which on AMD it cannot fold, and so keep that local on the stack.
pub fn drop_nonnull(ir: &str) -> String {
    let mut parts = ir.split(", !nonnull !");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| all + part.trim_start_matches(|c: char| c.is_ascii_digit()))
}

/// Marks as convergent each inline assembly statement that threads must reach together, which PTX
/// spells `.sync`, and each on a barrier. LLVM cannot see into them, and rustc gives their call
/// sites no attributes.
pub fn mark_assembly(ir: &str) -> Result<String> {
    let synchronises = |line: &str| {
        line.contains(" asm ") && (line.contains(".sync") || line.contains("barrier."))
    };
    each_line(ir, synchronises, |line| replace(line, ", !srcloc", " convergent, !srcloc"))
}

/// Takes the block size out of a kernel's PTX.
pub fn drop_block_size(ptx: &str) -> Result<String> {
    ensure!(ptx.contains("\n.maxntid"), "the PTX has no `.maxntid`");
    each_line(ptx, |line| line.starts_with(".maxntid"), |_| Ok(String::new()))
}
