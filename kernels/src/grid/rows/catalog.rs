//! The instances of softmax, the norms and the reductions.
//!
//! Each type has one with no vectors and at most eight runs, which takes any strides, and the same
//! with 64-bit offsets. Of the others:
//!
//! - `vector` is for aligned rows, and `cross_vector` for a reduced axis that is not the fastest;
//! - `kept` is for rows that are longer than a tile;
//! - several `slice_rows` with no vectors are for very short rows, or for few odd ones side by side.

crate::catalog! {
    softmax_rows::<f16> { slice_columns: 32, vector: 8, resident: 4 }
    softmax_rows::<f16> { slice_columns: 16, vector: 8, threads: 512, kept: 96, resident: 2 }
    softmax_rows::<f16> { slice_columns: 16, vector: 8, threads: 1024, kept: 192 }
    softmax_rows::<f16> { slice_rows: 8, slice_columns: 4, cross_vector: 8, resident: 2 }
    softmax_rows::<f16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    softmax_rows::<f16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 3 }
    softmax_rows::<f16> { slice_columns: 16, resident: 4 }
    softmax_rows::<f16> { slice_rows: 8, slice_columns: 2, resident: 2 }
    softmax_rows::<f16> { slice_columns: 16, vector: 8, index: 64 }
    softmax_rows::<f16> { slice_columns: 8, index: 64 }

    softmax_rows::<bf16> { slice_columns: 32, vector: 8, resident: 4 }
    softmax_rows::<bf16> { slice_columns: 16, vector: 8, threads: 512, kept: 96, resident: 2 }
    softmax_rows::<bf16> { slice_columns: 16, vector: 8, threads: 1024, kept: 192 }
    softmax_rows::<bf16> { slice_rows: 8, slice_columns: 4, cross_vector: 8, resident: 2 }
    softmax_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    softmax_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 3 }
    softmax_rows::<bf16> { slice_columns: 16, resident: 4 }
    softmax_rows::<bf16> { slice_rows: 8, slice_columns: 2, resident: 2 }
    softmax_rows::<bf16> { slice_columns: 16, vector: 8, index: 64 }
    softmax_rows::<bf16> { slice_columns: 8, index: 64 }

    softmax_rows::<f32> { slice_columns: 16, vector: 4, resident: 4 }
    softmax_rows::<f32> { slice_columns: 16, vector: 4, threads: 1024, kept: 192 }
    softmax_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    softmax_rows::<f32> { slice_columns: 32, resident: 3 }
    softmax_rows::<f32> { slice_columns: 16, resident: 4 }
    softmax_rows::<f32> { slice_rows: 8, slice_columns: 2, resident: 2 }
    softmax_rows::<f32> { slice_columns: 8, index: 64 }

    softmax_rows::<f64> { slice_columns: 8, resident: 2 }
    softmax_rows::<f64> { slice_rows: 4, slice_columns: 2, resident: 2 }
    softmax_rows::<f64> { slice_columns: 8, index: 64 }

    norm_rows::<f16> { slice_columns: 16, vector: 8, resident: 4 }
    norm_rows::<f16> { slice_columns: 16, vector: 8, threads: 512, kept: 96, resident: 2 }
    norm_rows::<f16> { slice_columns: 16, vector: 8, threads: 1024, kept: 192 }
    norm_rows::<f16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    norm_rows::<f16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 2 }
    norm_rows::<f16> { slice_columns: 32, resident: 2 }
    norm_rows::<f16> { slice_columns: 16, resident: 3 }
    norm_rows::<f16> { slice_columns: 8, resident: 4 }
    norm_rows::<f16> { slice_rows: 2, slice_columns: 4, resident: 4 }
    norm_rows::<f16> { slice_columns: 16, vector: 8, index: 64 }
    norm_rows::<f16> { slice_columns: 8, index: 64 }

    norm_rows::<bf16> { slice_columns: 16, vector: 8, resident: 4 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8, threads: 512, kept: 96, resident: 2 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8, threads: 1024, kept: 192 }
    norm_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 2 }
    norm_rows::<bf16> { slice_columns: 32, resident: 2 }
    norm_rows::<bf16> { slice_columns: 16, resident: 3 }
    norm_rows::<bf16> { slice_columns: 8, resident: 4 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 4, resident: 4 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8, index: 64 }
    norm_rows::<bf16> { slice_columns: 8, index: 64 }

    norm_rows::<f32> { slice_columns: 16, vector: 4, resident: 4 }
    norm_rows::<f32> { slice_columns: 16, vector: 4, threads: 512, kept: 96, resident: 2 }
    norm_rows::<f32> { slice_columns: 16, vector: 4, threads: 1024, kept: 192 }
    norm_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    norm_rows::<f32> { slice_columns: 32, resident: 2 }
    norm_rows::<f32> { slice_columns: 16, resident: 3 }
    norm_rows::<f32> { slice_columns: 8, resident: 4 }
    norm_rows::<f32> { slice_rows: 8, slice_columns: 2, resident: 2 }
    norm_rows::<f32> { slice_columns: 8, index: 64 }

    norm_rows::<f64> { slice_columns: 8, resident: 2 }
    norm_rows::<f64> { slice_rows: 4, slice_columns: 2, resident: 2 }
    norm_rows::<f64> { slice_columns: 8, index: 64 }

    reduce_rows::<f16> { slice_columns: 32, vector: 8, resident: 4 }
    reduce_rows::<f16> { slice_columns: 16, vector: 8, resident: 6 }
    reduce_rows::<f16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 3 }
    reduce_rows::<f16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 4 }
    reduce_rows::<f16> { slice_columns: 8, resident: 6 }
    reduce_rows::<f16> { slice_rows: 4, slice_columns: 8, resident: 3 }
    reduce_rows::<f16> { slice_columns: 16, vector: 8, index: 64 }
    reduce_rows::<f16> { slice_columns: 8, index: 64 }

    reduce_rows::<bf16> { slice_columns: 32, vector: 8, resident: 4 }
    reduce_rows::<bf16> { slice_columns: 16, vector: 8, resident: 6 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 3 }
    reduce_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 4 }
    reduce_rows::<bf16> { slice_columns: 8, resident: 6 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8, resident: 3 }
    reduce_rows::<bf16> { slice_columns: 16, vector: 8, index: 64 }
    reduce_rows::<bf16> { slice_columns: 8, index: 64 }

    reduce_rows::<f32> { slice_columns: 16, vector: 4, resident: 6 }
    reduce_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 3 }
    reduce_rows::<f32> { slice_columns: 32, resident: 4 }
    reduce_rows::<f32> { slice_columns: 8, resident: 6 }
    reduce_rows::<f32> { slice_rows: 4, slice_columns: 8, resident: 3 }
    reduce_rows::<f32> { slice_columns: 8, index: 64 }

    reduce_rows::<f64> { slice_columns: 8, resident: 4 }
    reduce_rows::<f64> { slice_columns: 8, index: 64 }
    reduce_rows::<u8> { slice_columns: 16, vector: 16, resident: 3 }
    reduce_rows::<u8> { slice_columns: 8, resident: 4 }
    reduce_rows::<u8> { slice_columns: 8, index: 64 }
    reduce_rows::<i8> { slice_columns: 16, vector: 16, resident: 3 }
    reduce_rows::<i8> { slice_columns: 8, resident: 4 }
    reduce_rows::<i8> { slice_columns: 8, index: 64 }
    reduce_rows::<i16> { slice_columns: 16, vector: 8, resident: 3 }
    reduce_rows::<i16> { slice_columns: 8, resident: 4 }
    reduce_rows::<i16> { slice_columns: 8, index: 64 }
    reduce_rows::<u32> { slice_columns: 16, vector: 4, resident: 3 }
    reduce_rows::<u32> { slice_columns: 8, resident: 4 }
    reduce_rows::<u32> { slice_columns: 8, index: 64 }
    reduce_rows::<i32> { slice_columns: 16, vector: 4, resident: 3 }
    reduce_rows::<i32> { slice_columns: 8, resident: 4 }
    reduce_rows::<i32> { slice_columns: 8, index: 64 }
    reduce_rows::<i64> { slice_columns: 8, resident: 4 }
    reduce_rows::<i64> { slice_columns: 8, index: 64 }
}
