//! The parts of the copy kernels' cost models, as multiples of the time at the memory limit. The
//! constants are fitted to an H100.

use tilekit_kernels::arch::SECTOR_BYTES;

use super::problem::{Axis, End, Transfer};

/// How many elements, from the first of `axes` on, are consecutive under `stride`.
pub(super) fn run(axes: &[Axis], stride: fn(&Axis) -> i64) -> i64 {
    let extend = |run: &mut i64, axis: &Axis| {
        *run = (stride(axis).abs() == *run).then_some(*run * axis.length)?;
        Some(*run)
    };
    axes.iter().scan(1, extend).last().unwrap_or(1)
}

/// The instructions that find a position in `axes`. The first three are always divided out, and
/// each further one takes a turn of a loop.
pub(super) fn placing(axes: &[Axis]) -> f64 {
    24.0 + 14.0 * axes.len().saturating_sub(3) as f64
}

impl Transfer {
    /// The cost of a kernel that would cost `memory` if its `instructions` for each element were
    /// free.
    pub(super) fn cost(&self, memory: f64, instructions: f64) -> f64 {
        // What is read more than once comes from memory only the first time.
        let fresh = ((self.reach(|axis| axis.source) + 1) as f64 / self.len() as f64).min(1.0);
        let bytes =
            fresh * self.source.dtype.bytes() as f64 + self.destination.dtype.bytes() as f64;
        crate::ops::cost::overlapped(memory, instructions / bytes)
    }

    /// The extra cost of reads when a warp goes along `axes`, for the cache lines that it touches.
    pub(super) fn scattered_reads(&self, axes: &[Axis]) -> f64 {
        let size = self.source.dtype.bytes() as f64;
        let Some(first) = axes.first().filter(|first| first.source != 0) else { return 0.0 };
        if first.source.abs() == 1 {
            return 1.0 / (run(axes, |axis| axis.source) as f64 * size);
        }
        // Lines for each step of the first axis, and for what a warp takes of the next.
        let lines = |axis: &Axis, steps: f64| {
            steps.min(axis.length as f64) * (axis.source.abs() as f64 * size / 128.0).min(1.0)
        };
        let next = axes.get(1).map_or(1.0, |next| lines(next, 32.0 / first.length as f64).max(1.0));
        0.02 + 0.5 * (lines(first, 32.0) * next - 3.0).max(0.0) / size
    }

    /// The extra cost of stores that cover part of a sector, when warps write along `axes` in
    /// pieces of up to `piece` elements. Each costs about as much as 64 more bytes.
    pub(super) fn split_sectors(&self, axes: &[Axis], piece: usize) -> f64 {
        let End { dtype, offset, alignment } = self.destination;
        let (size, run) = (dtype.bytes(), run(axes, |axis| axis.destination));
        let strides = self.axes.iter().map(|axis| axis.destination).filter(|&stride| stride >= run);
        // The power of two that divides the start of every run.
        let step = 1
            << strides.fold(alignment as i64 | offset, |all, stride| all | stride).trailing_zeros();
        let misaligned = 1.0 - (step * size).min(SECTOR_BYTES) as f64 / SECTOR_BYTES as f64;
        misaligned * 64.0 / ((run as usize).min(piece) * size) as f64
    }
}
