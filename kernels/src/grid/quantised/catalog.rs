//! The instances of linear layers, and of quantising and dequantising.

crate::catalog! {
    // Hopper, with both operands as they lie.
    linear_tma::<f16, f8e4m3> { tile: [128, 256], cluster: 2 }
    linear_tma::<bf16, f8e4m3> { tile: [128, 256], cluster: 2 }
    linear_tma::<f16, f8e4m3> { tile: [128, 128] }
    linear_tma::<bf16, f8e4m3> { tile: [128, 128] }
    linear_tma::<f16, f8e4m3> { tile: [64, 128] }
    linear_tma::<bf16, f8e4m3> { tile: [64, 128] }
    linear_tma::<f16, f8e4m3> { tile: [64, 64] }
    linear_tma::<bf16, f8e4m3> { tile: [64, 64] }
    linear_tma::<f16, i8> { tile: [128, 256], cluster: 2 }
    linear_tma::<bf16, i8> { tile: [128, 256], cluster: 2 }
    linear_tma::<f16, i8> { tile: [128, 128] }
    linear_tma::<bf16, i8> { tile: [128, 128] }
    linear_tma::<f16, i8> { tile: [64, 128] }
    linear_tma::<bf16, i8> { tile: [64, 128] }
    linear_tma::<f16, i8> { tile: [64, 64] }
    linear_tma::<bf16, i8> { tile: [64, 64] }
    linear_tma::<f16, b16> { tile: [128, 256], cluster: 2 }
    linear_tma::<bf16, b16> { tile: [128, 256], cluster: 2 }
    linear_tma::<f16, b16> { tile: [128, 128] }
    linear_tma::<bf16, b16> { tile: [128, 128] }
    linear_tma::<f16, b16> { tile: [64, 128] }
    linear_tma::<bf16, b16> { tile: [64, 128] }
    linear_tma::<f16, b16> { tile: [64, 64] }
    linear_tma::<bf16, b16> { tile: [64, 64] }

    // Hopper, for blocks and more than a few tokens.
    linear_blocks::<f16, q4_0> { tokens: 32 }
    linear_blocks::<bf16, q4_0> { tokens: 32 }
    linear_blocks::<f16, q8_0> { tokens: 32 }
    linear_blocks::<bf16, q8_0> { tokens: 32 }
    linear_blocks::<f16, q4_k> { tokens: 32 }
    linear_blocks::<bf16, q4_k> { tokens: 32 }
    linear_blocks::<f16, q5_k> { tokens: 32 }
    linear_blocks::<bf16, q5_k> { tokens: 32 }
    linear_blocks::<f16, q6_k> { tokens: 32 }
    linear_blocks::<bf16, q6_k> { tokens: 32 }
    linear_blocks::<f16, q4_0> { tokens: 64 }
    linear_blocks::<bf16, q4_0> { tokens: 64 }
    linear_blocks::<f16, q8_0> { tokens: 64 }
    linear_blocks::<bf16, q8_0> { tokens: 64 }
    linear_blocks::<f16, q4_k> { tokens: 64 }
    linear_blocks::<bf16, q4_k> { tokens: 64 }
    linear_blocks::<f16, q5_k> { tokens: 64 }
    linear_blocks::<bf16, q5_k> { tokens: 64 }
    linear_blocks::<f16, q6_k> { tokens: 64 }
    linear_blocks::<bf16, q6_k> { tokens: 64 }
    linear_blocks::<f16, q4_0> { tokens: 128 }
    linear_blocks::<bf16, q4_0> { tokens: 128 }
    linear_blocks::<f16, q8_0> { tokens: 128 }
    linear_blocks::<bf16, q8_0> { tokens: 128 }
    linear_blocks::<f16, q4_k> { tokens: 128 }
    linear_blocks::<bf16, q4_k> { tokens: 128 }
    linear_blocks::<f16, q5_k> { tokens: 128 }
    linear_blocks::<bf16, q5_k> { tokens: 128 }
    linear_blocks::<f16, q6_k> { tokens: 128 }
    linear_blocks::<bf16, q6_k> { tokens: 128 }
    linear_blocks::<f16, q4_0> { tokens: 256 }
    linear_blocks::<bf16, q4_0> { tokens: 256 }
    linear_blocks::<f16, q8_0> { tokens: 256 }
    linear_blocks::<bf16, q8_0> { tokens: 256 }
    linear_blocks::<f16, q4_k> { tokens: 256 }
    linear_blocks::<bf16, q4_k> { tokens: 256 }
    linear_blocks::<f16, q5_k> { tokens: 256 }
    linear_blocks::<bf16, q5_k> { tokens: 256 }
    linear_blocks::<f16, q6_k> { tokens: 256 }
    linear_blocks::<bf16, q6_k> { tokens: 256 }

    // One or two tokens. Four waves divide K, so that the blocks are many and small.
    linear_mma::<f16, q4_0> { tile: [2, 16, 1024], threads: 128, resident: 7 }
    linear_mma::<bf16, q4_0> { tile: [2, 16, 1024], threads: 128, resident: 7 }
    linear_mma::<f16, q8_0> { tile: [2, 16, 512], threads: 128, resident: 7 }
    linear_mma::<bf16, q8_0> { tile: [2, 16, 512], threads: 128, resident: 7 }
    linear_mma::<f16, q4_k> { tile: [2, 16, 1024], threads: 128, resident: 7 }
    linear_mma::<bf16, q4_k> { tile: [2, 16, 1024], threads: 128, resident: 7 }
    linear_mma::<f16, q5_k> { tile: [2, 16, 1024], threads: 128, resident: 4 }
    linear_mma::<bf16, q5_k> { tile: [2, 16, 1024], threads: 128, resident: 4 }
    linear_mma::<f16, q6_k> { tile: [2, 16, 1024], threads: 128, resident: 4 }
    linear_mma::<bf16, q6_k> { tile: [2, 16, 1024], threads: 128, resident: 4 }
    linear_mma::<f16, any> { tile: [2, 16, 1024], threads: 128, resident: 4 }
    linear_mma::<bf16, any> { tile: [2, 16, 1024], threads: 128, resident: 4 }

    // A few tokens.
    linear_mma::<f16, q4_0> { tile: [16, 64, 512] }
    linear_mma::<bf16, q4_0> { tile: [16, 64, 512] }
    linear_mma::<f16, q8_0> { tile: [16, 64, 256] }
    linear_mma::<bf16, q8_0> { tile: [16, 64, 256] }
    linear_mma::<f16, q4_k> { tile: [16, 64, 512] }
    linear_mma::<bf16, q4_k> { tile: [16, 64, 512] }
    linear_mma::<f16, q5_k> { tile: [16, 64, 512] }
    linear_mma::<bf16, q5_k> { tile: [16, 64, 512] }
    linear_mma::<f16, q6_k> { tile: [16, 64, 512] }
    linear_mma::<bf16, q6_k> { tile: [16, 64, 512] }
    linear_mma::<f16, any> { tile: [16, 64, 512] }
    linear_mma::<bf16, any> { tile: [16, 64, 512] }
    linear_mma::<f16, b8> { tile: [16, 64, 256] }
    linear_mma::<bf16, b8> { tile: [16, 64, 256] }
    linear_mma::<f16, b16> { tile: [16, 64, 256] }
    linear_mma::<bf16, b16> { tile: [16, 64, 256] }

    // Many.
    linear_mma::<f16, q4_0> { tile: [32, 128, 256] }
    linear_mma::<bf16, q4_0> { tile: [32, 128, 256] }
    linear_mma::<f16, q8_0> { tile: [32, 128, 128] }
    linear_mma::<bf16, q8_0> { tile: [32, 128, 128] }
    linear_mma::<f16, q4_k> { tile: [32, 128, 256] }
    linear_mma::<bf16, q4_k> { tile: [32, 128, 256] }
    linear_mma::<f16, q5_k> { tile: [32, 128, 256], resident: 1 }
    linear_mma::<bf16, q5_k> { tile: [32, 128, 256], resident: 1 }
    linear_mma::<f16, q6_k> { tile: [32, 128, 256], resident: 1 }
    linear_mma::<bf16, q6_k> { tile: [32, 128, 256], resident: 1 }
    linear_mma::<f16, b8> { tile: [32, 128, 128] }
    linear_mma::<bf16, b8> { tile: [32, 128, 128] }
    linear_mma::<f16, b16> { tile: [32, 128, 128] }
    linear_mma::<bf16, b16> { tile: [32, 128, 128] }

    dequantise_blocks::<f16> {}
    dequantise_blocks::<bf16> {}
    dequantise_blocks::<f32> {}
    quantise_segments::<f16> { vector: 8 }
    quantise_segments::<f16> { index: 64 }
    quantise_segments::<bf16> { vector: 8 }
    quantise_segments::<bf16> { index: 64 }
    quantise_segments::<f32> { vector: 4 }
    quantise_segments::<f32> { index: 64 }
}
