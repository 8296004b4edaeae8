//! The compiled kernels of tilekit's quantised family. Written by tilekit-build.

#![no_std]

/// The architecture, the name and the bytes of each archive.
pub static ARCHIVES: &[(&str, &str, &[u8])] = include!("archives.rs");
