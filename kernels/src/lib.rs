//! GPU kernels in ordinary `no_std` Rust.
//!
//! One source runs as PTX on NVIDIA, as a code object on AMD, and on the host's checking emulator.
//! Each layer uses only those above it:
//!
//! | Layer | Job |
//! |---|---|
//! | [`arch`] | the [`Gpu`](arch::Gpu) trait, and the only intrinsics and assembly |
//! | [`element`] | number types and conversions |
//! | [`math`] | arithmetic and elementary functions |
//! | [`layout`] | descriptors, and the transforms that chain them |
//! | [`view`] | a descriptor over memory |
//! | [`thread`] | one thread's work |
//! | [`block`] | one block's work |
//! | [`collective`] | shuffles, reductions and scans across a wave or a block |
//! | `mma` | an MMA atom for each matrix instruction |
//! | [`tile`] | tiles in registers and shared memory, on which `#[kernel]`s are written in safe code |
//! | [`epilogue`] | from a product's accumulator to its output |
//! | `pipeline` | main loops, with their loaders and epilogue stores |
//! | [`grid`] | whole kernels, in families that each have a catalog |
//!
//! On the device every function is inlined and every loop of constant length is unrolled, so a
//! tiling passed by value costs nothing and an array indexed by loop counters stays in registers.
//!
//! What these pages show stays compatible between releases. What they hide does not: the hardware's
//! instructions, the main loops of GEMM, most shipped kernels' arguments, and the kernels that have no page.

#![no_std]
// An array's by-value iterator keeps its counter in memory, where it stops a loop from unrolling.
#![allow(clippy::needless_range_loop)]
#![cfg_attr(
    any(target_arch = "nvptx64", target_arch = "amdgpu"),
    feature(link_llvm_intrinsics, repr_simd)
)]
#![cfg_attr(any(target_arch = "nvptx64", target_arch = "amdgpu"), allow(internal_features))]
#![cfg_attr(target_arch = "nvptx64", feature(asm_experimental_arch))]
#![cfg_attr(target_arch = "amdgpu", feature(abi_unadjusted, f16, simd_ffi))]

// The emulator takes fused multiply-adds and roundings from the host's maths library.
#[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
extern crate std;

pub mod arch;
pub mod block;
pub mod catalog;
pub mod collective;
pub mod element;
pub mod epilogue;
pub mod grid;
pub mod instance;
pub mod layout;
pub mod math;
#[doc(hidden)]
pub mod mma;
#[doc(hidden)]
pub mod pipeline;
pub mod thread;
pub mod tile;
pub mod view;

#[cfg(feature = "macros")]
pub use tilekit_macros::kernel;
