//! The shipped instances of copies, im2col and col2im.

crate::catalog! {
    // col2im, channels first. Each batch of taps suits some filters, and narrower types need more
    // planes.
    col2im_gather::<f32> { planes: 1, taps: [3, 3] }
    col2im_gather::<f32> { planes: 2, taps: [3, 3] }
    col2im_gather::<f32> { planes: 4, taps: [2, 2] }
    col2im_gather::<f32> { planes: 4, taps: [1, 4] }
    col2im_gather::<f32> { planes: 8, taps: [1, 1] }
    col2im_gather::<f32> { planes: 8, taps: [1, 1], vector: 2 }
    col2im_gather::<f16> { planes: 2, taps: [3, 3] }
    col2im_gather::<f16> { planes: 8, taps: [3, 3] }
    col2im_gather::<f16> { planes: 8, taps: [2, 2] }
    col2im_gather::<f16> { planes: 8, taps: [1, 4] }
    col2im_gather::<f16> { planes: 16, taps: [1, 1] }
    col2im_gather::<bf16> { planes: 2, taps: [3, 3] }
    col2im_gather::<bf16> { planes: 8, taps: [3, 3] }
    col2im_gather::<bf16> { planes: 8, taps: [2, 2] }
    col2im_gather::<bf16> { planes: 8, taps: [1, 4] }
    col2im_gather::<bf16> { planes: 16, taps: [1, 1] }
    col2im_gather::<f64> { planes: 1, taps: [3, 3] }
    col2im_gather::<f64> { planes: 4, taps: [2, 2] }

    // col2im, channels last.
    col2im_gather::<f32> { taps: [3, 3], vector: 4, channels_last: 1 }
    col2im_gather::<f32> { taps: [2, 2], vector: 4, channels_last: 1 }
    col2im_gather::<f32> { planes: 4, taps: [2, 2], channels_last: 1 }
    col2im_gather::<f16> { taps: [3, 3], vector: 8, channels_last: 1 }
    col2im_gather::<f16> { taps: [2, 2], vector: 8, channels_last: 1 }
    col2im_gather::<f16> { planes: 8, taps: [2, 2], channels_last: 1 }
    col2im_gather::<bf16> { taps: [3, 3], vector: 8, channels_last: 1 }
    col2im_gather::<bf16> { taps: [2, 2], vector: 8, channels_last: 1 }
    col2im_gather::<bf16> { planes: 8, taps: [2, 2], channels_last: 1 }
    col2im_gather::<f64> { taps: [3, 3], vector: 2, channels_last: 1 }
    col2im_gather::<f64> { planes: 2, taps: [2, 2], channels_last: 1 }

    // col2im of any size.
    col2im_gather::<f32> { planes: 4, index: 64 }
    col2im_gather::<f16> { planes: 4, index: 64 }
    col2im_gather::<bf16> { planes: 4, index: 64 }
    col2im_gather::<f64> { planes: 4, index: 64 }

    // Scatter col2im, starting with the classic tiling.
    col2im_scatter::<f32> { threads: 256, tile: [128, 128], slice: [8, 8], cluster: [16, 16], vector: 1 }
    col2im_scatter::<f32> { tile: [8, 256], slice: [8, 1], cluster: [1, 256] }
    col2im_scatter::<f32> { tile: [16, 128], slice: [4, 2], cluster: [4, 64], vector: 2 }
    col2im_scatter::<f32> { tile: [32, 128], slice: [4, 4], cluster: [8, 32], vector: 4 }
    col2im_scatter::<f32> { tile: [64, 32], slice: [1, 8], cluster: [64, 4], cluster_order: [1, 0] }
    col2im_scatter::<f32> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }
    col2im_scatter::<f64> { threads: 256, tile: [128, 128], slice: [8, 8], cluster: [16, 16], vector: 1 }
    col2im_scatter::<f64> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }

    // im2col, which goes by element size.
    im2col_entries::<b32> { planes: 8 }
    im2col_entries::<b32> { runs: 4 }
    im2col_entries::<b16> { threads: 128, planes: 16, vector: 4 }
    im2col_entries::<b16> { planes: 16, vector: 2 }
    im2col_entries::<b16> { planes: 16 }
    im2col_entries::<b16> { planes: 3, runs: 2 }
    im2col_entries::<b8> { threads: 128, planes: 16, vector: 4 }
    im2col_entries::<b8> { planes: 16 }
    im2col_entries::<b64> { planes: 4 }
    im2col_entries::<b32> { runs: 4, vector: 4, channels_last: 1 }
    im2col_entries::<b32> { planes: 8, channels_last: 1 }
    im2col_entries::<b16> { runs: 4, vector: 8, channels_last: 1 }
    im2col_entries::<b16> { planes: 16, channels_last: 1 }
    im2col_entries::<b8> { runs: 2, vector: 16, channels_last: 1 }
    im2col_entries::<b8> { planes: 16, channels_last: 1 }
    im2col_entries::<b64> { runs: 4, vector: 2, channels_last: 1 }
    im2col_entries::<b64> { planes: 4, channels_last: 1 }

    // im2col from channels first to channels last, and with a conversion.
    im2col_channels::<b32, b32> { sharers: 4, vector: 4, runs: 4 }
    im2col_channels::<b16, b16> { sharers: 4, vector: 8, runs: 2 }
    im2col_channels::<f32, f16> { sharers: 4, vector: 8, runs: 2 }
    im2col_channels::<f32, bf16> { sharers: 4, vector: 8, runs: 2 }
    im2col_channels::<f32, f16> { runs: 8 }
    im2col_channels::<f32, bf16> { runs: 8 }
    im2col_channels::<f16, f32> { runs: 8 }
    im2col_channels::<bf16, f32> { runs: 8 }
    im2col_channels::<u8, f32> { runs: 3 }
    im2col_channels::<u8, f16> { runs: 3 }
    im2col_channels::<u8, bf16> { runs: 3 }
    im2col_channels::<any, any> { runs: 4, index: 64 }

    // Plain im2col: the classic tiling, one for images with few planes, and those for any size.
    im2col_plain::<b32> { threads: 256, tile: [128, 128], slice: [8, 8], cluster: [16, 16], vector: 1 }
    im2col_plain::<b16> { tile: [9, 512], slice: [9, 4], cluster: [1, 128], threads: 128, vector: 4 }
    im2col_plain::<b32> { tile: [9, 512], slice: [9, 4], cluster: [1, 128], threads: 128, vector: 4 }
    im2col_plain::<b8> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }
    im2col_plain::<b16> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }
    im2col_plain::<b32> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }
    im2col_plain::<b64> { tile: [4, 256], slice: [4, 1], cluster: [1, 256], index: 64 }

    // Copies along the same axis. Those within one type go by element size.
    copy_vector::<b8, b8> { vector: 16, runs: 1 }
    copy_vector::<b8, b8> { vector: 4, runs: 4 }
    copy_vector::<b8, b8> { vector: 1, runs: 16 }
    copy_vector::<b16, b16> { vector: 8, runs: 1 }
    copy_vector::<b16, b16> { vector: 2, runs: 4 }
    copy_vector::<b16, b16> { vector: 1, runs: 16 }
    copy_vector::<b32, b32> { vector: 4, runs: 1 }
    copy_vector::<b32, b32> { vector: 1, runs: 8 }
    copy_vector::<b64, b64> { vector: 2, runs: 1 }
    copy_vector::<b64, b64> { vector: 1, runs: 4 }
    copy_vector::<f32, f16> { vector: 4, runs: 2 }
    copy_vector::<f32, bf16> { vector: 4, runs: 2 }
    copy_vector::<f16, f32> { vector: 4, runs: 2 }
    copy_vector::<f16, bf16> { vector: 8, runs: 1 }
    copy_vector::<bf16, f32> { vector: 4, runs: 2 }
    copy_vector::<bf16, f16> { vector: 8, runs: 1 }
    copy_vector::<f32, f8e4m3> { vector: 4, runs: 2 }
    copy_vector::<f8e4m3, f32> { vector: 4, runs: 4 }
    copy_vector::<f32, f8e5m2> { vector: 4, runs: 2 }
    copy_vector::<f8e5m2, f32> { vector: 4, runs: 4 }
    copy_vector::<f16, f8e4m3> { vector: 8, runs: 2 }
    copy_vector::<f8e4m3, f16> { vector: 8, runs: 2 }
    copy_vector::<f16, f8e5m2> { vector: 8, runs: 2 }
    copy_vector::<f8e5m2, f16> { vector: 8, runs: 2 }
    copy_vector::<bf16, f8e4m3> { vector: 8, runs: 2 }
    copy_vector::<f8e4m3, bf16> { vector: 8, runs: 2 }
    copy_vector::<bf16, f8e5m2> { vector: 8, runs: 2 }
    copy_vector::<f8e5m2, bf16> { vector: 8, runs: 2 }
    copy_vector::<u8, f32> { vector: 4, runs: 4 }
    copy_vector::<u8, f16> { vector: 8, runs: 2 }
    copy_vector::<u8, bf16> { vector: 8, runs: 2 }
    copy_vector::<f64, f32> { vector: 2, runs: 2 }
    copy_vector::<f32, f64> { vector: 2, runs: 2 }
    copy_vector::<i64, i32> { vector: 2, runs: 2 }
    copy_vector::<i32, i64> { vector: 2, runs: 2 }
    copy_vector::<f32, f16> { vector: 1, runs: 8 }
    copy_vector::<f32, bf16> { vector: 1, runs: 8 }
    copy_vector::<f16, f32> { vector: 1, runs: 8 }
    copy_vector::<f16, bf16> { vector: 1, runs: 8 }
    copy_vector::<bf16, f32> { vector: 1, runs: 8 }
    copy_vector::<bf16, f16> { vector: 1, runs: 8 }

    // Rows that vectors do not fit, into a contiguous destination.
    copy_gather::<b8, b8> { vector: 8 }
    copy_gather::<b16, b16> { vector: 8 }
    copy_gather::<b16, b16> { vector: 4, runs: 4 }
    copy_gather::<b32, b32> { vector: 4 }
    copy_gather::<f32, f16> { vector: 8 }
    copy_gather::<f32, bf16> { vector: 8 }
    copy_gather::<f16, f32> { vector: 4 }
    copy_gather::<f16, bf16> { vector: 8 }
    copy_gather::<bf16, f32> { vector: 4 }
    copy_gather::<bf16, f16> { vector: 8 }
    copy_nested::<b8, b8> { vector: 8 }
    copy_nested::<b16, b16> { vector: 8 }

    // Transposes of aligned rows.
    copy_transpose::<b8, b8> { tile: [128, 128], vector: 8 }
    copy_transpose::<b16, b16> { tile: [64, 64], vector: 4 }
    copy_transpose::<b16, b16> { tile: [16, 256], vector: 4 }
    copy_transpose::<b16, b16> { tile: [32, 128], vector: 4 }
    copy_transpose::<b16, b16> { tile: [128, 32], vector: 4 }
    copy_transpose::<b32, b32> { tile: [64, 64], vector: 4 }
    copy_transpose::<b64, b64> { tile: [32, 32], vector: 2 }
    copy_transpose::<f32, f16> { tile: [64, 64], vector: 4 }
    copy_transpose::<f32, bf16> { tile: [64, 64], vector: 4 }
    copy_transpose::<f16, f32> { tile: [64, 64], vector: 4 }
    copy_transpose::<f16, bf16> { tile: [128, 128], vector: 8 }
    copy_transpose::<bf16, f32> { tile: [64, 64], vector: 4 }
    copy_transpose::<bf16, f16> { tile: [128, 128], vector: 8 }
    copy_transpose::<f16, f8e4m3> { tile: [128, 128], vector: 8 }
    copy_transpose::<bf16, f8e4m3> { tile: [128, 128], vector: 8 }

    // Transposes of any rows.
    copy_skewed::<b8, b8> { tile: [128, 64], vector: 16 }
    copy_skewed::<b16, b16> { tile: [128, 64], vector: 8 }
    copy_skewed::<b16, b16> { tile: [64, 128], vector: 8 }
    copy_skewed::<b32, b32> { tile: [32, 128], vector: 4 }
    copy_skewed::<b32, b32> { tile: [128, 32], vector: 4 }
    copy_skewed::<b64, b64> { tile: [64, 32], vector: 2 }
    copy_skewed::<f32, f16> { tile: [64, 64], vector: 8 }
    copy_skewed::<f32, bf16> { tile: [64, 64], vector: 8 }
    copy_skewed::<f16, f32> { tile: [64, 64], vector: 4 }
    copy_skewed::<f16, bf16> { tile: [128, 64], vector: 8 }
    copy_skewed::<bf16, f32> { tile: [64, 64], vector: 4 }
    copy_skewed::<bf16, f16> { tile: [128, 64], vector: 8 }
    copy_realigned::<b8> { tile: [128, 128], vector: 16 }
    copy_realigned::<b16> { tile: [256, 40], vector: 8 }
    copy_realigned::<b16> { tile: [128, 64], vector: 8 }

    // Transposes with a narrow axis.
    copy_split::<b8, b8> { channels: 3, vector: 16 }
    copy_split::<b16, b16> { channels: 2, vector: 8 }
    copy_split::<b16, b16> { channels: 3, vector: 8 }
    copy_split::<b16, b16> { channels: 4, vector: 8 }
    copy_split::<b32, b32> { channels: 2, vector: 4 }
    copy_split::<b32, b32> { channels: 3, vector: 4 }
    copy_split::<b32, b32> { channels: 4, vector: 4 }
    copy_split::<u8, f32> { channels: 3, vector: 4 }
    copy_split::<u8, f16> { channels: 3, vector: 8 }
    copy_split::<u8, bf16> { channels: 3, vector: 8 }
    copy_join::<b8, b8> { channels: 3, pixels: 16, vector: 16 }
    copy_join::<b16, b16> { channels: 2, pixels: 4, vector: 8 }
    copy_join::<b16, b16> { channels: 3, pixels: 8, vector: 8 }
    copy_join::<b16, b16> { channels: 4, pixels: 2, vector: 8 }
    copy_join::<b32, b32> { channels: 2, pixels: 2, vector: 4 }

    // Permutations whose short axes are tangled.
    copy_box::<b8, b8> { threads: 512, vector: 8 }
    copy_box::<b16, b16> { threads: 512, vector: 8 }
    copy_box::<b32, b32> { vector: 4 }
    copy_box::<b64, b64> { vector: 2 }

    // Every other pair of types, and any size.
    copy_any::<any> { runs: 4 }
    copy_any::<any> { runs: 4, index: 64 }
}
