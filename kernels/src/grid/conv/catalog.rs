//! The shipped instances of convolution.

crate::catalog! {
    // Implicit GEMM on Hopper: f32 on the f64 matrix cores, then the tensor cores.
    conv_mma::<f32, f64> { tile: [64, 128, 16], waves: [1, 4], resident: 2 }
    conv_mma::<f32, f64> { tile: [128, 64, 16], waves: [2, 2], resident: 2 }
    conv_mma::<f32, f64> { tile: [64, 64, 16], waves: [2, 2], resident: 3 }
    conv_mma::<f32, f64> { tile: [128, 32, 16], waves: [4, 1], resident: 3 }
    conv_mma::<f32, f64> { tile: [128, 16, 16], waves: [4, 1], resident: 3 }
    conv_vector::<f16> { tile: [128, 256] }
    conv_vector::<f16> { tile: [128, 192] }
    conv_vector::<f16> { tile: [128, 128] }
    conv_vector::<f16> { tile: [128, 64] }
    conv_vector::<f16> { tile: [64, 192] }
    conv_vector::<f16> { tile: [64, 256] }
    conv_gather::<f16, f16> { tile: [128, 128], loaders: 2 }
    conv_gather::<f16, f16> { tile: [128, 64], loaders: 2 }
    conv_vector::<bf16> { tile: [128, 256] }
    conv_vector::<bf16> { tile: [128, 192] }
    conv_vector::<bf16> { tile: [128, 128] }
    conv_vector::<bf16> { tile: [128, 64] }
    conv_vector::<bf16> { tile: [64, 192] }
    conv_vector::<bf16> { tile: [64, 256] }
    conv_gather::<bf16, bf16> { tile: [128, 128], loaders: 2 }
    conv_gather::<bf16, bf16> { tile: [128, 64], loaders: 2 }
    conv_gather::<f32, bf16> { tile: [128, 128] }
    conv_gather::<f32, bf16> { tile: [64, 128], loaders: 2 }
    conv_split::<f32, bf16> { tile: [128, 128], loaders: 2 }
    conv_split::<f32, bf16> { tile: [128, 64], loaders: 2 }

    // Implicit GEMM on the tensor cores of Ampere and later, and on the FMA units.
    conv_async::<f16> { tile: [128, 128], rows: 32, resident: 1 }
    conv_async::<f16> { tile: [128, 64], rows: 16, stages: 2, vector: 1, resident: 1 }
    conv_async::<bf16> { tile: [128, 128], rows: 32, resident: 1 }
    conv_async::<bf16> { tile: [128, 64], rows: 16, stages: 2, vector: 1, resident: 1 }
    conv_narrow::<f16> { tile: [256, 32] }
    conv_narrow::<f16> { tile: [16, 256] }
    conv_narrow::<f16> { tile: [32, 256] }
    conv_narrow::<bf16> { tile: [256, 32] }
    conv_narrow::<bf16> { tile: [16, 256] }
    conv_narrow::<bf16> { tile: [32, 256] }
    conv_grouped::<f16> {}
    conv_grouped::<f16> { rows: 2, stride: 2 }
    conv_grouped::<bf16> {}
    conv_grouped::<bf16> { rows: 2, stride: 2 }
    conv_mma::<f32, tf32> { tile: [128, 64, 16], waves: [2, 2], resident: 2 }
    conv_fma::<f32> { tile: [128, 64, 8], waves: [2, 2], resident: 2 }
    conv_fma::<f64> { tile: [64, 32, 8], waves: [2, 2], resident: 2 }
    conv_fma::<f16> { tile: [64, 64, 8], waves: [2, 2], resident: 2 }
    conv_fma::<bf16> { tile: [64, 64, 8], waves: [2, 2], resident: 2 }

    // Implicit GEMM on AMD's matrix cores. Vectors are for channels-last images.
    conv_mfma::<f16> { tile: [128, 128, 32], waves: [2, 2], vector: [8, 8] }
    conv_mfma::<f16> { tile: [128, 64, 32], waves: [2, 2], resident: 2 }
    conv_mfma::<bf16> { tile: [128, 128, 32], waves: [2, 2], vector: [8, 8] }
    conv_mfma::<bf16> { tile: [128, 64, 32], waves: [2, 2], resident: 2 }
    conv_mfma::<f32> { tile: [128, 64, 16], waves: [2, 2], resident: 2 }
    conv_mfma::<f64> { tile: [64, 64, 16], waves: [2, 2] }
    conv_rdna3::<f16> { tile: [128, 64, 32], waves: [4, 2], resident: 2, vector: [8, 8] }
    conv_rdna3::<f16> { tile: [64, 64, 32], waves: [2, 4], resident: 2 }
    conv_rdna3::<bf16> { tile: [128, 64, 32], waves: [4, 2], resident: 2, vector: [8, 8] }
    conv_rdna3::<bf16> { tile: [64, 64, 32], waves: [2, 4], resident: 2 }
    conv_rdna4::<f16> { tile: [128, 64, 32], waves: [4, 2], resident: 2, vector: [8, 8] }
    conv_rdna4::<f16> { tile: [64, 64, 32], waves: [2, 4], resident: 2 }
    conv_rdna4::<bf16> { tile: [128, 64, 32], waves: [4, 2], resident: 2, vector: [8, 8] }
    conv_rdna4::<bf16> { tile: [64, 64, 32], waves: [2, 4], resident: 2 }
    conv_buffered_mfma::<f16> { tile: [256, 128, 32], waves: [2, 2], vector: [8, 8] }
    conv_buffered_mfma::<bf16> { tile: [256, 128, 32], waves: [2, 2], vector: [8, 8] }
    conv_buffered_mfma::<f16> { tile: [128, 64, 32], waves: [2, 2], resident: 2, vector: [8, 8] }
    conv_buffered_mfma::<bf16> { tile: [128, 64, 32], waves: [2, 2], resident: 2, vector: [8, 8] }
    conv_buffered_rdna3::<f16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }
    conv_buffered_rdna3::<bf16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }
    conv_buffered_rdna4::<f16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }
    conv_buffered_rdna4::<bf16> { tile: [128, 128, 32], waves: [2, 4], resident: 2, vector: [8, 8] }

    // Direct convolution. Vectors run along x or the groups, and one tap at a time suits any
    // filter.
    conv_direct::<f32> { tile: [4, 4], taps: [3, 3], vector: 4, lead: 3 }
    conv_direct::<f32> { tile: [4, 4], taps: [5, 5], vector: 4, lead: 2, warms: 1 }
    conv_direct::<f32> { tile: [4, 4], taps: [7, 7], vector: 4, lead: 1, warms: 1 }
    conv_direct::<f32> { tile: [7, 2], taps: [7, 7], vector: 2, lead: 1 }
    conv_direct::<f32> { tile: [4, 2], taps: [3, 3], groups: 4 }
    conv_direct::<f32> { tile: [8, 1], taps: [3, 3] }
    conv_direct::<f32> { tile: [4, 1], taps: [3, 3], stride: 2 }
    conv_direct::<f32> { tile: [4, 2], taps: [3, 3], channels: 4 }
    conv_direct::<f32> { tile: [8, 1] }
    conv_direct::<f16> { tile: [4, 4], taps: [3, 3], vector: 4, lead: 3 }
    conv_direct::<f16> { tile: [4, 4], taps: [7, 7], vector: 4, lead: 1, warms: 1 }
    conv_direct::<f16> { tile: [4, 2], taps: [3, 3], groups: 4 }
    conv_direct::<f16> { tile: [2, 2], taps: [3, 3], groups: 4, stride: 2 }
    conv_direct::<f16> { tile: [2, 7], taps: [1, 5], groups: 4 }
    conv_direct::<f16> { tile: [2, 7], taps: [1, 7], groups: 4 }
    conv_direct::<f16> { tile: [2, 2], groups: 8 }
    conv_direct::<f16> { tile: [8, 1], taps: [3, 3] }
    conv_direct::<f16> { tile: [4, 2], taps: [3, 3], channels: 4 }
    conv_direct::<f16> { tile: [8, 1] }
    conv_direct::<bf16> { tile: [4, 4], taps: [3, 3], vector: 4, lead: 3 }
    conv_direct::<bf16> { tile: [4, 4], taps: [7, 7], vector: 4, lead: 1, warms: 1 }
    conv_direct::<bf16> { tile: [4, 2], taps: [3, 3], groups: 4 }
    conv_direct::<bf16> { tile: [2, 2], taps: [3, 3], groups: 4, stride: 2 }
    conv_direct::<bf16> { tile: [2, 7], taps: [1, 5], groups: 4 }
    conv_direct::<bf16> { tile: [2, 7], taps: [1, 7], groups: 4 }
    conv_direct::<bf16> { tile: [2, 2], groups: 8 }
    conv_direct::<bf16> { tile: [8, 1], taps: [3, 3] }
    conv_direct::<bf16> { tile: [4, 2], taps: [3, 3], channels: 4 }
    conv_direct::<bf16> { tile: [8, 1] }

    // Direct convolution with a filter of any size: channels first, in one axis, and channels last.
    conv_ragged::<f32> { tile: [7, 2], taps: [5, 5] }
    conv_ragged::<f32> { tile: [4, 1], taps: [3, 3], stride: 2 }
    conv_ragged::<f32> { tile: [8, 1], taps: [2, 2] }
    conv_ragged::<f32> { tile: [1, 4], taps: [1, 6], stride: 2 }
    conv_ragged::<f32> { tile: [2, 7], taps: [1, 4], groups: 4 }
    conv_ragged::<f32> { tile: [2, 4], taps: [1, 5], groups: 4, stride: 2 }
    conv_ragged::<f32> { tile: [1, 8], taps: [1, 4], groups: 4 }
    conv_ragged::<f16> { tile: [7, 2], taps: [5, 5] }
    conv_ragged::<f16> { tile: [4, 1], taps: [3, 3], stride: 2 }
    conv_ragged::<f16> { tile: [8, 1], taps: [2, 2] }
    conv_ragged::<f16> { tile: [1, 4], taps: [1, 6], stride: 2 }
    conv_ragged::<f16> { tile: [2, 7], taps: [1, 4], groups: 4 }
    conv_ragged::<f16> { tile: [2, 4], taps: [1, 5], groups: 4, stride: 2 }
    conv_ragged::<f16> { tile: [1, 8], taps: [1, 4], groups: 4 }
    conv_ragged::<bf16> { tile: [7, 2], taps: [5, 5] }
    conv_ragged::<bf16> { tile: [4, 1], taps: [3, 3], stride: 2 }
    conv_ragged::<bf16> { tile: [8, 1], taps: [2, 2] }
    conv_ragged::<bf16> { tile: [1, 4], taps: [1, 6], stride: 2 }
    conv_ragged::<bf16> { tile: [2, 7], taps: [1, 4], groups: 4 }
    conv_ragged::<bf16> { tile: [2, 4], taps: [1, 5], groups: 4, stride: 2 }
    conv_ragged::<bf16> { tile: [1, 8], taps: [1, 4], groups: 4 }
    conv_1d::<f32> { vector: 4, taps: 4 }
    conv_1d::<f16> { vector: 8, taps: 4 }
    conv_1d::<bf16> { vector: 8, taps: 4 }
    conv_1d::<f16> { threads: 128, runs: 4, vector: 8, taps: 8 }
    conv_1d::<bf16> { threads: 128, runs: 4, vector: 8, taps: 8 }

    // Direct weight gradients, whose tile is the filter.
    conv_direct::<f32> { tile: [3, 3], taps: [4, 4], vector: 4, lead: 3, sharers: 128 }
    conv_direct::<f32> { tile: [7, 7], taps: [4, 4], vector: 4, lead: 1, sharers: 128 }
    conv_direct::<f32> { tile: [3, 3], sharers: 32 }
    conv_direct::<f16> { tile: [3, 3], taps: [2, 4], groups: 4, sharers: 32 }
    conv_direct::<f16> { tile: [1, 7], taps: [1, 7], groups: 4, sharers: 16 }
    conv_direct::<f16> { tile: [3, 3], sharers: 32 }
    conv_direct::<bf16> { tile: [3, 3], taps: [2, 4], groups: 4, sharers: 32 }
    conv_direct::<bf16> { tile: [1, 7], taps: [1, 7], groups: 4, sharers: 16 }
    conv_direct::<bf16> { tile: [3, 3], sharers: 32 }
    conv_direct::<f32> { tile: [1, 8], taps: [1, 4], sharers: 128 }
    conv_direct::<f32> { tile: [5, 7], taps: [4, 1], sharers: 128 }
    conv_direct::<f16> { tile: [1, 8], taps: [1, 4], sharers: 128 }
    conv_direct::<f16> { tile: [5, 7], taps: [4, 1], sharers: 128 }
    conv_direct::<bf16> { tile: [1, 8], taps: [1, 4], sharers: 128 }
    conv_direct::<bf16> { tile: [5, 7], taps: [4, 1], sharers: 128 }
    conv_direct::<f32> { tile: [1, 7], taps: [1, 7], groups: 4, sharers: 16 }

    // Convolution of any size.
    conv_direct::<f32> { tile: [1, 1], channels: 4, spreads: 1, index: 64 }
    conv_direct::<f64> { tile: [1, 1], channels: 4, spreads: 1, index: 64 }
    conv_direct::<f16> { tile: [1, 1], channels: 4, spreads: 1, index: 64 }
    conv_direct::<bf16> { tile: [1, 1], channels: 4, spreads: 1, index: 64 }
}
