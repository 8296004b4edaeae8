//! Runs a kernel's real source on the CPU, with its real grid, and checks every access.
//!
//! This is the device behind `tilekit`'s `Selector::Emulator`, and is meant to be used through that.
//! Its own items are hidden, and may change in any release.

mod async_copy;
#[doc(hidden)]
pub mod bodies;
mod cluster;
mod matrix_cores;
mod mbarrier;
mod memory;
mod panics;
mod races;
mod schedule;
mod tensor_cores;
#[cfg(test)]
mod tests;
mod thread;
mod trace;
#[doc(hidden)]
pub mod traffic;

use std::ops::Range;

#[doc(hidden)]
pub use schedule::Job;

/// Global memory that a launch may touch.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Region {
    pub span: Range<u64>,
    pub writable: bool,
}

/// Why a launch has stopped.
#[derive(Debug)]
#[doc(hidden)]
pub enum Stop {
    /// A thread has done something wrong.
    Fault { block: u64, thread: u32, fault: String },
    /// The host has refused the emulator that many bytes.
    OutOfMemory(usize),
}

type Result<T> = std::result::Result<T, Stop>;
