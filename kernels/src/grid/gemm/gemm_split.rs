//! f32 GEMM on Hopper's bf16 tensor cores: [`gemm_gather`](super::gemm_gather), whose producers split
//! each element into three bf16 terms that add up to it exactly.

pub use super::gemm_gather::{Instance, ROWS, Tiling};
