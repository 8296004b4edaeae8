//! The shipped instances of GEMM.

crate::catalog! {
    // GEMM on the f64 matrix cores: f32 on Hopper, then f64.
    gemm_mma::<f32, f64> { tile: [128, 128, 32], waves: [2, 4], vector: [4, 4] }
    gemm_mma::<f32, f64> { tile: [128, 64, 16], waves: [2, 2], resident: 2, vector: [4, 4] }
    gemm_mma::<f32, f64> { tile: [128, 128, 16], waves: [2, 4] }
    gemm_mma::<f32, f64> { tile: [64, 64, 32], waves: [2, 2], resident: 3 }
    gemm_mma::<f32, f64> { tile: [64, 32, 32], waves: [4, 1], resident: 4 }
    gemm_mma::<f32, f64> { tile: [32, 32, 64], waves: [2, 2], resident: 4 }
    gemm_mma::<f32, f64> { tile: [128, 16, 32], waves: [4, 1], resident: 4 }
    gemm_mma::<f32, f64> { tile: [64, 8, 64], waves: [4, 1], resident: 4 }
    gemm_mma::<f64, f64> { tile: [128, 128, 16], waves: [2, 4], vector: [2, 2] }
    gemm_mma::<f64, f64> { tile: [64, 64, 16], waves: [2, 2], resident: 2 }
    gemm_mma::<f64, f64> { tile: [64, 16, 32], waves: [4, 1], resident: 3 }

    // GEMM on Hopper's tensor cores. The last for each 16-bit type takes any size.
    gemm_tma::<f16, f16> { tile: [128, 256], cluster: 2 }
    gemm_tma::<f16, f16> { tile: [128, 256] }
    gemm_tma::<f16, f16> { tile: [128, 192] }
    gemm_tma::<f16, f16> { tile: [128, 192], cluster: 2 }
    gemm_tma::<f16, f16> { tile: [128, 128], cluster: 2 }
    gemm_tma::<f16, f16> { tile: [128, 64], cluster: 2 }
    gemm_tma::<f16, f16> { tile: [64, 128] }
    gemm_tma::<f16, f16> { tile: [64, 128], cluster: 4 }
    gemm_tma::<f16, f16> { tile: [64, 64] }
    gemm_tma::<f16, f16> { tile: [192, 128], cluster: 2 }
    gemm_tma::<f16, f16> { tile: [128, 160], cluster: 2 }
    gemm_tma::<f16, f16> { tile: [128, 128], index: 64 }
    gemm_tma::<bf16, bf16> { tile: [128, 256], cluster: 2 }
    gemm_tma::<bf16, bf16> { tile: [128, 256] }
    gemm_tma::<bf16, bf16> { tile: [128, 192] }
    gemm_tma::<bf16, bf16> { tile: [128, 192], cluster: 2 }
    gemm_tma::<bf16, bf16> { tile: [128, 128], cluster: 2 }
    gemm_tma::<bf16, bf16> { tile: [128, 64], cluster: 2 }
    gemm_tma::<bf16, bf16> { tile: [64, 128] }
    gemm_tma::<bf16, bf16> { tile: [64, 128], cluster: 4 }
    gemm_tma::<bf16, bf16> { tile: [64, 64] }
    gemm_tma::<bf16, bf16> { tile: [192, 128], cluster: 2 }
    gemm_tma::<bf16, bf16> { tile: [128, 160], cluster: 2 }
    gemm_tma::<bf16, bf16> { tile: [128, 128], index: 64 }
    gemm_tma::<f32, tf32> { tile: [128, 256], cluster: 2 }
    gemm_tma::<f32, tf32> { tile: [128, 128], cluster: 2 }
    gemm_tma::<f32, tf32> { tile: [128, 192] }
    gemm_tma::<f32, tf32> { tile: [128, 160], cluster: 2 }
    gemm_tma::<f32, tf32> { tile: [128, 64] }
    gemm_tma::<f32, tf32> { tile: [64, 128] }
    gemm_shallow::<f16, f16> { tile: [64, 64] }
    gemm_shallow::<f16, f16> { tile: [64, 128] }
    gemm_shallow::<bf16, bf16> { tile: [64, 64] }
    gemm_shallow::<bf16, bf16> { tile: [64, 128] }
    gemm_swapped::<f16, f16> { tile: [128, 64], warpgroups: 1, resident: 2 }
    gemm_swapped::<f16, f16> { tile: [256, 64], warpgroups: 1 }
    gemm_swapped::<f16, f16> { tile: [256, 128] }
    gemm_swapped::<f16, f16> { tile: [256, 128], cluster: 2 }
    gemm_swapped::<f16, f16> { tile: [192, 192], warpgroups: 3, cluster: 2 }
    gemm_swapped::<f16, f16> { tile: [176, 256], cluster: 2 }
    gemm_swapped::<f16, f16> { tile: [176, 128], pingpong: 1 }
    gemm_swapped::<f16, f16> { tile: [176, 128], pingpong: 1, cluster: 2 }
    gemm_swapped::<bf16, bf16> { tile: [128, 64], warpgroups: 1, resident: 2 }
    gemm_swapped::<bf16, bf16> { tile: [256, 64], warpgroups: 1 }
    gemm_swapped::<bf16, bf16> { tile: [256, 128] }
    gemm_swapped::<bf16, bf16> { tile: [256, 128], cluster: 2 }
    gemm_swapped::<bf16, bf16> { tile: [192, 192], warpgroups: 3, cluster: 2 }
    gemm_swapped::<bf16, bf16> { tile: [176, 256], cluster: 2 }
    gemm_swapped::<bf16, bf16> { tile: [176, 128], pingpong: 1 }
    gemm_swapped::<bf16, bf16> { tile: [176, 128], pingpong: 1, cluster: 2 }
    gemm_swapped::<f32, tf32> { tile: [256, 64], warpgroups: 1 }
    gemm_swapped::<f32, tf32> { tile: [256, 128] }
    gemm_swapped::<f32, tf32> { tile: [256, 128], cluster: 2 }
    gemm_swapped::<f32, tf32> { tile: [192, 192], warpgroups: 3, cluster: 2 }
    gemm_swapped::<f32, tf32> { tile: [176, 256], cluster: 2 }
    gemm_gated::<f16> { tile: [160, 128], pingpong: 1, cluster: 2 }
    gemm_gated::<bf16> { tile: [160, 128], pingpong: 1, cluster: 2 }
    gemm_warp::<f64, f64> { columns: 128 }
    gemm_warp::<f32, f64> { columns: 128 }
    gemm_warp::<f32, tf32> { columns: 256 }
    gemm_gather::<f16, f16> { vector: 4 }
    gemm_gather::<f16, f16> { vector: 1 }
    gemm_gather::<bf16, bf16> { vector: 4 }
    gemm_gather::<bf16, bf16> { vector: 1 }
    gemm_split::<f32, bf16> { vector: 4 }
    gemm_split::<f32, bf16> { vector: 1 }

    // GEMM on the tensor cores of Ampere and later. An A100 or a consumer card holds only one
    // block of the first, so the next two have eight warps.
    gemm_async::<f16> { tile: [128, 128] }
    gemm_async::<f16> { tile: [128, 256], stages: 2, resident: 1 }
    gemm_async::<f16> { tile: [128, 128], rows: 32, resident: 1 }
    gemm_async::<f16> { tile: [64, 64], rows: 16, resident: 4 }
    gemm_async::<f16> { tile: [128, 128], rows: 32, stages: 2, vector: 1, resident: 1 }
    gemm_async::<bf16> { tile: [128, 128] }
    gemm_async::<bf16> { tile: [128, 256], stages: 2, resident: 1 }
    gemm_async::<bf16> { tile: [128, 128], rows: 32, resident: 1 }
    gemm_async::<bf16> { tile: [64, 64], rows: 16, resident: 4 }
    gemm_async::<bf16> { tile: [128, 128], rows: 32, stages: 2, vector: 1, resident: 1 }
    gemm_mma::<f32, tf32> { tile: [128, 128, 16], waves: [2, 2], resident: 2, vector: [4, 4] }
    gemm_mma::<f32, tf32> { tile: [64, 64, 16], waves: [2, 2], resident: 4 }

    // GEMM on the matrix cores of CDNA, within 64 KB of shared memory.
    gemm_mfma::<f16> { tile: [256, 128, 32], waves: [2, 2], vector: [8, 8] }
    gemm_mfma::<f16> { tile: [128, 64, 32], waves: [2, 2], resident: 2, vector: [8, 8] }
    gemm_mfma::<f16> { tile: [64, 64, 32], waves: [2, 2], resident: 3 }
    gemm_mfma::<bf16> { tile: [256, 128, 32], waves: [2, 2], vector: [8, 8] }
    gemm_mfma::<bf16> { tile: [128, 64, 32], waves: [2, 2], resident: 2, vector: [8, 8] }
    gemm_mfma::<bf16> { tile: [64, 64, 32], waves: [2, 2], resident: 3 }
    gemm_mfma::<f32> { tile: [128, 128, 16], waves: [2, 2], vector: [4, 4] }
    gemm_mfma::<f32> { tile: [64, 64, 16], waves: [2, 2], resident: 3 }
    gemm_mfma::<f32> { tile: [128, 16, 16], waves: [4, 1], resident: 3 }
    gemm_mfma::<f64> { tile: [128, 64, 16], waves: [2, 2], vector: [2, 2] }
    gemm_mfma::<f64> { tile: [64, 64, 8], waves: [2, 2], resident: 3 }

    // GEMM on the matrix cores of RDNA.
    gemm_rdna3::<f16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }
    gemm_rdna3::<f16> { tile: [64, 64, 32], waves: [2, 2], resident: 4 }
    gemm_rdna3::<bf16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }
    gemm_rdna3::<bf16> { tile: [64, 64, 32], waves: [2, 2], resident: 4 }
    gemm_rdna4::<f16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }
    gemm_rdna4::<f16> { tile: [64, 64, 32], waves: [2, 2], resident: 4 }
    gemm_rdna4::<bf16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }
    gemm_rdna4::<bf16> { tile: [64, 64, 32], waves: [2, 2], resident: 4 }

    // GEMM on the FMA units. The last for each type takes any size. CDNA's 64 KB of LDS hold fewer
    // blocks of the tiles with a long K.
    #[resident(Gfx90a = 1, Gfx942 = 1)]
    gemm_fma::<f32> { tile: [128, 128, 16], waves: [2, 2], resident: 2, vector: [4, 4] }
    gemm_fma::<f32> { tile: [128, 128, 8], waves: [2, 2], resident: 2 }
    gemm_fma::<f32> { tile: [64, 64, 8], waves: [2, 2], resident: 4 }
    #[resident(Gfx90a = 3, Gfx942 = 3)]
    gemm_fma::<f32> { tile: [128, 16, 16], waves: [4, 1], resident: 4 }
    gemm_fma::<f32> { tile: [64, 64, 8], waves: [2, 2], resident: 3, index: 64 }
    gemm_fma::<f64> { tile: [64, 64, 8], waves: [2, 2], resident: 2 }
    gemm_fma::<f64> { tile: [64, 32, 8], waves: [2, 2], resident: 2, index: 64 }
    gemm_fma::<f16> { tile: [128, 64, 8], waves: [2, 2], resident: 2 }
    gemm_fma::<f16> { tile: [64, 64, 8], waves: [2, 2], resident: 3, index: 64 }
    gemm_fma::<bf16> { tile: [128, 64, 8], waves: [2, 2], resident: 2 }
    gemm_fma::<bf16> { tile: [64, 64, 8], waves: [2, 2], resident: 3, index: 64 }

    // GEMV, and GEMM with a very short K.
    gemm_vector::<f32> { cluster: [1, 256], lines: 8 }
    gemm_vector::<f32> { cluster: [8, 32], lines: 16, along_depth: 0 }
    gemm_vector::<f64> { cluster: [1, 256], lines: 4 }
    gemm_vector::<f64> { cluster: [8, 32], lines: 8, along_depth: 0 }
    gemm_vector::<f16> { cluster: [2, 128], lines: 4, vector: 8 }
    gemm_vector::<f16> { cluster: [16, 16], lines: 4, vector: 8, along_depth: 0 }
    gemm_vector::<bf16> { cluster: [2, 128], lines: 4, vector: 8 }
    gemm_vector::<bf16> { cluster: [16, 16], lines: 4, vector: 8, along_depth: 0 }
    gemm_outer::<f32> { cluster: [2, 128] }
    gemm_outer::<f64> { cluster: [2, 128] }
    gemm_outer::<f16> { cluster: [2, 128] }
    gemm_outer::<bf16> { cluster: [2, 128] }

    // Batches of tiny matrices.
    gemm_tiny::<f32> { threads: 128 }
    gemm_tiny::<f64> { threads: 128 }
    gemm_tiny::<f16> { threads: 128 }
    gemm_tiny::<bf16> { threads: 128 }

    // The reduction of a split-K.
    gemm_sum::<f32> { lines: 1, parts: 16 }
    gemm_sum::<f32> { lines: 4, parts: 4 }
    gemm_sum::<f64> { lines: 1, parts: 8 }
    gemm_sum::<f16> { lines: 1, parts: 16 }
    gemm_sum::<f16> { lines: 4, parts: 4 }
    gemm_sum::<bf16> { lines: 1, parts: 16 }
    gemm_sum::<bf16> { lines: 4, parts: 4 }
}
