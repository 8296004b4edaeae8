#![no_std]
#![forbid(unsafe_code)]

use tilekit_kernels::epilogue::Epilogue;
use tilekit_kernels::math::Floating;
use tilekit_kernels::tile::*;

/// `y = silu(scale * x + bias)`, with a bias for each column.
#[kernel(grid(M = 4, N = 1024))]
pub fn bias_silu<T: Float>(x: In<T, M, N>, bias: In<T, N>, y: Out<T, M, N>, scale: f32) {
    let x = x.load().cast::<f32>();
    let z = x * scale + bias.load_like(x).cast::<f32>();
    y.store(z.map(|z| z / (1.0 + math::exp(-z))));
}

/// The softmax of each row, for rows of any length.
#[kernel(grid(M = 1), loops(N = 4096), threads = 256, vector = 8)]
pub fn softmax<T: Float>(block: Block, x: In<T, M, N>, y: Out<T, M, N>) {
    let (mut max, mut sum) = (block.splat(f32::MIN), block.splat(0f32));
    for x in x.across() {
        let x = x.load_or(f32::NEG_INFINITY);
        let new_max = x.row_max().max(max);
        sum = (x - new_max).map(math::fast::exp).row_sum() + (max - new_max).exp() * sum;
        max = new_max;
    }
    let scale = sum.map(|sum| 1.0 / sum);
    for (x, y) in x.across().zip(y.across()) {
        y.store((x.load_or(0f32) - max).map(math::fast::exp) * scale);
    }
}

/// `c = a b`, on the matrix cores.
#[kernel(grid(M = 128, N = 128), loops(K = 32), threads = 256, vector = 8, waves_n = 2)]
pub fn matmul<T: Half>(
    block: Block,
    a: In<T, M, K>,
    b: In<T, K, N>,
    c: Out<T, M, N>,
    shared_a: SharedTile<T, M, K>,
    shared_b: SharedTile<T, K, N>,
) {
    let mut acc: Tile<f32, Accumulator<S, M, N>> = block.splat(0.0);
    shared_a.store(a.load());
    shared_b.store(b.load());
    for (a, b) in a.tile(0, 1).across().zip(b.tile(1, 0).down()) {
        // The next tiles are on their way while these are multiplied.
        let (a, b) = (a.load(), b.load());
        acc = acc.mma(shared_a, shared_b);
        shared_a.store(a);
        shared_b.store(b);
    }
    c.store(acc.mma(shared_a, shared_b));
}

/// Keeps logits within 30 of 0.
pub struct SoftCap;

impl Epilogue for SoftCap {
    fn finish<F: Floating>(x: F) -> F {
        F::of(30) * math::fast::tanh(x * F::of(1.0 / 30.0))
    }
}

tilekit_kernels::catalog! {
    bias_silu::<f32> {}
    softmax::<f32> { vector: 4 }
    softmax::<bf16> {}
    matmul::<f16> {}
    matmul::<bf16> {}
    gemm_tma::<bf16, bf16> { tile: [128, 256], cluster: 2 } => SoftCap
    gemm_fma::<bf16> { tile: [64, 64, 8], waves: [2, 2] } => SoftCap
    gemm_sum::<bf16> { lines: 4, parts: 4 } => SoftCap
}
