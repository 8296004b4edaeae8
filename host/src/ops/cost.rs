//! Arithmetic that the cost models share.

/// How many tiles cover `length`.
pub fn tiles(length: i64, tile: usize) -> i64 {
    (length as u64).div_ceil(tile as u64) as i64
}

/// How many times the work grows when `length` is rounded up to whole tiles.
pub fn waste(length: i64, tile: usize) -> f64 {
    (length as u64).next_multiple_of(tile as u64) as f64 / length as f64
}

/// The cost of a kernel whose accesses alone would cost `memory`, and which also issues
/// `instructions` for each byte that it moves. The two overlap, but not fully when they are close.
pub fn overlapped(memory: f64, instructions: f64) -> f64 {
    /// What an H100 issues in the time that it moves a byte, less its stalls.
    const INSTRUCTIONS_PER_BYTE: f64 = 8.0;
    (memory.powi(6) + (instructions / INSTRUCTIONS_PER_BYTE).powi(6)).powf(1.0 / 6.0)
}
