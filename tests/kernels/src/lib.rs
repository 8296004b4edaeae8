//! Kernels that test the layers. After a change, run `cargo xtask build-kernels --crate tests/kernels`.

#![no_std]
#![forbid(unsafe_code)]
#![allow(clippy::needless_range_loop)]

pub mod collectives;
mod maths;
pub mod pairs;
mod tiles;

pub use maths::*;
pub use tiles::*;

tilekit_kernels::catalog! {
    counting::<> {}
    apply::<f32> {}
    apply::<f64> {}
    margins::<i32> {}
    margins::<f64> { m: 64, n: 4, threads: 64 }
    margins::<u8> { m: 2, n: 16, vector: 16 }
    transpose::<f16> {}
    attention::<f16> {}
    attention::<bf16> {}
    product_transposed::<f16> {}
    collectives::<> {}
    pairs::<> {}
}
