//! The instances of the operations that take or give indices, and of cumulative sums.
//!
//! Each type has one with no vectors, which takes any strides.

crate::catalog! {
    index_gather::<b8> { slice_rows: 32, cross_vector: 16, index: 64 }
    index_gather::<b8> { slice_columns: 4, index: 64 }
    index_gather::<b16> { slice_rows: 32, cross_vector: 8, index: 64 }
    index_gather::<b16> { slice_columns: 4, index: 64 }
    index_gather::<b32> { slice_rows: 16, cross_vector: 4, index: 64 }
    index_gather::<b32> { slice_columns: 4, index: 64 }
    index_gather::<b64> { slice_rows: 8, cross_vector: 2, index: 64 }
    index_gather::<b64> { slice_columns: 4, index: 64 }

    // The integers also set elements of any type of their size.
    index_scatter::<f16> { slice_rows: 8, cross_vector: 8, index: 64 }
    index_scatter::<f16> { index: 64 }
    index_scatter::<bf16> { slice_rows: 8, cross_vector: 8, index: 64 }
    index_scatter::<bf16> { index: 64 }
    index_scatter::<f32> { slice_rows: 4, cross_vector: 4, index: 64 }
    index_scatter::<f32> { index: 64 }
    index_scatter::<f64> { slice_rows: 2, cross_vector: 2, index: 64 }
    index_scatter::<f64> { index: 64 }
    index_scatter::<u8> { slice_rows: 8, cross_vector: 8, index: 64 }
    index_scatter::<u8> { index: 64 }
    index_scatter::<i16> { slice_rows: 8, cross_vector: 8, index: 64 }
    index_scatter::<i16> { index: 64 }
    index_scatter::<i32> { slice_rows: 4, cross_vector: 4, index: 64 }
    index_scatter::<i32> { index: 64 }
    index_scatter::<i64> { slice_rows: 2, cross_vector: 2, index: 64 }
    index_scatter::<i64> { index: 64 }

    cumsum_lanes::<f16> { slice_columns: 16, vector: 8, resident: 3 }
    cumsum_lanes::<f16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    cumsum_lanes::<bf16> { slice_columns: 16, vector: 8, resident: 3 }
    cumsum_lanes::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    cumsum_lanes::<f32> { slice_columns: 8, vector: 4 }
    cumsum_lanes::<f16> { slice_columns: 4, resident: 2, index: 64 }
    cumsum_lanes::<bf16> { slice_columns: 4, resident: 2, index: 64 }
    cumsum_lanes::<f32> { slice_columns: 4, resident: 2, index: 64 }
    cumsum_lanes::<f64> { slice_columns: 4, resident: 2, index: 64 }
    cumsum_lanes::<u8> { slice_columns: 4, resident: 2, index: 64 }
    cumsum_lanes::<i16> { slice_columns: 4, resident: 2, index: 64 }
    cumsum_lanes::<i32> { slice_columns: 4, resident: 2, index: 64 }
    cumsum_lanes::<i64> { slice_columns: 4, resident: 2, index: 64 }

    // The first takes any key of up to 32 bits.
    sort_merge::<b32> { threads: 128, resident: 5, index: 64 }
    sort_merge::<b64> { threads: 128, index: 64 }
}
