//! The instances of maps, RoPE, random numbers, pooling and resampling.
//!
//! Each type has one with 64-bit offsets, which takes any strides. For an image, `cross_vector` is for
//! channels last and `vector` for channels first.

crate::catalog! {
    map_values::<f16> { slice_columns: 16, vector: 8 }
    map_values::<f16> { slice_columns: 2, index: 64 }
    map_values::<bf16> { slice_columns: 16, vector: 8 }
    map_values::<bf16> { slice_columns: 2, index: 64 }
    map_values::<f32> { slice_columns: 16, vector: 4 }
    map_values::<f32> { slice_columns: 2, index: 64 }
    map_values::<f64> { slice_columns: 4, vector: 2 }
    map_values::<f64> { slice_columns: 2, index: 64 }
    map_values::<u8> { slice_columns: 32, vector: 8, resident: 2 }
    map_values::<u8> { slice_columns: 2, index: 64 }
    map_values::<i16> { slice_columns: 16, vector: 8, resident: 3 }
    map_values::<i16> { slice_columns: 2, index: 64 }
    map_values::<u32> { slice_columns: 8, vector: 4 }
    map_values::<u32> { slice_columns: 2, index: 64 }
    map_values::<i32> { slice_columns: 16, vector: 4, resident: 3 }
    map_values::<i32> { slice_columns: 2, index: 64 }
    map_values::<i64> { slice_columns: 4, vector: 2 }
    map_values::<i64> { slice_columns: 2, index: 64 }

    rope_pairs::<f16> { slice_columns: 8, vector: 8 }
    rope_pairs::<bf16> { slice_columns: 8, vector: 8 }
    rope_pairs::<f32> { slice_columns: 4, vector: 4 }
    rope_pairs::<f16> { slice_columns: 2, index: 64 }
    rope_pairs::<bf16> { slice_columns: 2, index: 64 }
    rope_pairs::<f32> { slice_columns: 2, index: 64 }
    rope_pairs::<f64> { slice_columns: 2, index: 64 }

    random_philox::<f16> { slice_columns: 16, vector: 4, resident: 3, index: 64 }
    random_philox::<bf16> { slice_columns: 16, vector: 4, resident: 3, index: 64 }
    random_philox::<f32> { slice_columns: 16, vector: 4, resident: 3, index: 64 }
    random_philox::<f64> { slice_columns: 2, vector: 2, index: 64 }
    random_philox::<u32> { slice_columns: 16, vector: 4, resident: 3, index: 64 }

    pool_windows::<f16> { slice_rows: 8, cross_vector: 8 }
    pool_windows::<f16> { slice_rows: 8, resident: 3 }
    pool_windows::<bf16> { slice_rows: 8, cross_vector: 8 }
    pool_windows::<bf16> { slice_rows: 8, resident: 3 }
    pool_windows::<f32> { slice_rows: 4, cross_vector: 4 }
    pool_windows::<f32> { slice_rows: 8, resident: 3 }
    pool_windows::<f16> { slice_rows: 2, resident: 2, index: 64 }
    pool_windows::<bf16> { slice_rows: 2, resident: 2, index: 64 }
    pool_windows::<f32> { slice_rows: 2, resident: 2, index: 64 }
    pool_windows::<f64> { slice_rows: 2, resident: 2, index: 64 }

    resample_pixels::<b8> { slice_rows: 8, slice_columns: 2, cross_vector: 8 }
    resample_pixels::<b8> { slice_rows: 8, slice_columns: 4, vector: 4, resident: 3 }
    resample_pixels::<b16> { slice_rows: 8, slice_columns: 2, cross_vector: 8 }
    resample_pixels::<b16> { slice_rows: 8, slice_columns: 4, vector: 4, resident: 3 }
    resample_pixels::<b32> { slice_rows: 4, slice_columns: 2, cross_vector: 4 }
    resample_pixels::<b32> { slice_rows: 8, slice_columns: 4, vector: 4, resident: 3 }
    resample_pixels::<b8> { slice_rows: 4, index: 64 }
    resample_pixels::<b16> { slice_rows: 4, index: 64 }
    resample_pixels::<b32> { slice_rows: 4, index: 64 }
    resample_pixels::<b64> { slice_rows: 4, index: 64 }

    resample_bilinear::<f16> { slice_rows: 8, cross_vector: 8 }
    resample_bilinear::<f16> { slice_rows: 4, slice_columns: 4, vector: 4, resident: 2 }
    resample_bilinear::<f16> { slice_rows: 4 }
    resample_bilinear::<bf16> { slice_rows: 8, cross_vector: 8 }
    resample_bilinear::<bf16> { slice_rows: 4, slice_columns: 4, vector: 4, resident: 2 }
    resample_bilinear::<bf16> { slice_rows: 4 }
    resample_bilinear::<f32> { slice_rows: 4, cross_vector: 4 }
    resample_bilinear::<f32> { slice_rows: 4, slice_columns: 2, vector: 2 }
    resample_bilinear::<f32> { slice_rows: 4 }
    resample_bilinear::<f16> { slice_rows: 2, index: 64 }
    resample_bilinear::<bf16> { slice_rows: 2, index: 64 }
    resample_bilinear::<f32> { slice_rows: 2, resident: 3, index: 64 }
    resample_bilinear::<f64> { slice_rows: 2, resident: 3, index: 64 }
}
