//! The operations: for each, its options, its validation, its choice of instance and its launches.

/// The launch of `instance` over `tiles` with `args`, whose named views are the input and the
/// output.
macro_rules! launch {
    ($instance:expr, $tiles:expr, $args:ident: $input:ident, $output:ident) => {
        Launch::new($instance, $tiles.grid, $args, |args, binding| {
            args.$input.bind(binding.operands[0].address);
            args.$output.bind(binding.operands[1].address);
        })
    };
}

mod binary;
mod cache;
mod choose;
mod col2im;
mod conv;
mod copy;
mod epilogue;
mod gemm;
mod geometry;
mod im2col;
mod plan;
mod precision;
mod transfer;
mod window;

pub(crate) use binary::{FIRST_ADDEND, RESULT, WORKSPACE};
pub(crate) use cache::Caches;
pub(crate) use choose::Ranking;
pub use col2im::{Col2Im, Col2ImAlgorithm};
pub(crate) use conv::Role;
pub use conv::{Conv, ConvAlgorithm, ConvPass, ConvPlan};
pub use copy::CopyOp;
pub use epilogue::Epilogue;
pub use gemm::{Gemm, GemmGeometry, GemmPlan};
pub use im2col::Im2Col;
pub use plan::Plan;
pub use precision::Precision;
pub(crate) use window::Sweep;
pub use window::{Columns, Window};

/// Whether vectors of `width` elements are consecutive and aligned, given `axes` as (length,
/// stride) with the fastest first, and the alignment of offset 0 in elements.
fn vectorises(axes: impl IntoIterator<Item = (i64, i64)>, width: usize, alignment: usize) -> bool {
    let (width, mut run) = (width as i64, 1);
    let fits = |(length, stride): (i64, i64)| {
        // Nested axes form one run until that holds whole vectors. The rest must step by them.
        if run % width == 0 {
            return stride % width == 0;
        }
        let nests = stride == run;
        run *= length;
        nests
    };
    let all_fit = axes.into_iter().filter(|&(length, _)| length != 1).all(fits);
    all_fit && run % width == 0 && alignment as i64 % width == 0
}

/// How many tiles cover `length`.
fn tiles(length: i64, tile: usize) -> i64 {
    (length as u64).div_ceil(tile as u64) as i64
}

/// How many times the work grows when `length` is rounded up to whole tiles.
fn waste(length: i64, tile: usize) -> f64 {
    (length as u64).next_multiple_of(tile as u64) as f64 / length as f64
}

/// The cost of a kernel whose accesses alone would cost `memory`, and which also issues
/// `instructions` for each byte that it moves. The two overlap, but not fully when they are close.
fn overlapped(memory: f64, instructions: f64) -> f64 {
    /// What an H100 issues in the time that it moves a byte, less its stalls.
    const INSTRUCTIONS_PER_BYTE: f64 = 8.0;
    (memory.powi(6) + (instructions / INSTRUCTIONS_PER_BYTE).powi(6)).powf(1.0 / 6.0)
}
