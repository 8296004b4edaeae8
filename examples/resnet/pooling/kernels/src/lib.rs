//! Pooling of channels-last images, written on tilekit's public layers.
//!
//! After a change, run `cargo xtask build-kernels --crate examples/resnet/pooling/kernels`.

#![no_std]
// On the device, only a loop over a range is sure to unroll.
#![allow(clippy::needless_range_loop)]

pub mod max_pool;
pub mod mean_pool;

tilekit_kernels::catalog! {
    max_pool::<f32> { vector: 4 }
    max_pool::<f16> { vector: 8 }
    max_pool::<f32> { vector: 1 }
    mean_pool::<f32> { vector: 4 }
    mean_pool::<f16> { vector: 8 }
    mean_pool::<f32> { cluster: [8, 32], vector: 1 }
}
