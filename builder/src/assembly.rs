//! Inline assembly, which only NVIDIA has. LLVM cannot see into it, and rustc gives its call sites
//! no attributes, so a barrier written that way looks like any other statement.

/// Marks as convergent each statement that threads must reach together, which PTX spells `.sync`,
/// and each on a barrier.
pub fn mark_convergent(ir: &str) -> String {
    let mark = |line: &str| match line.contains(" asm ")
        && (line.contains(".sync") || line.contains("barrier."))
    {
        true => line.replacen(", !srcloc", " convergent, !srcloc", 1),
        false => line.to_owned(),
    };
    ir.split_inclusive('\n').map(mark).collect()
}
