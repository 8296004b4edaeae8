//! The instances of softmax, the norms and the reductions.

crate::catalog! {
    softmax_rows::<bf16> { slice_columns: 16, vector: 8, resident: 4 }
    softmax_rows::<bf16> { slice_columns: 32, vector: 8, resident: 4 }
    softmax_rows::<bf16> { slice_rows: 8, slice_columns: 4, cross_vector: 8, resident: 2 }
    softmax_rows::<bf16> { slice_columns: 16, resident: 4 }
    softmax_rows::<bf16> { slice_columns: 32, resident: 3 }
    softmax_rows::<bf16> { slice_rows: 2, slice_columns: 16, resident: 3 }
    softmax_rows::<bf16> { slice_rows: 4, slice_columns: 8, resident: 2 }
    softmax_rows::<bf16> { slice_rows: 8, slice_columns: 2, resident: 3 }
    softmax_rows::<bf16> { slice_rows: 2, slice_columns: 4, resident: 4 }
    softmax_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 3 }
    softmax_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    softmax_rows::<bf16> { slice_rows: 4, slice_columns: 4, cross_vector: 4, resident: 4 }
    softmax_rows::<bf16> { slice_rows: 2, slice_columns: 8, cross_vector: 2, resident: 4 }
    softmax_rows::<bf16> { slice_columns: 16, vector: 8, threads: 1024, kept: 192 }
    softmax_rows::<bf16> { slice_columns: 16, vector: 8, threads: 512, kept: 96, resident: 2 }
    softmax_rows::<bf16> { slice_columns: 32, vector: 8, threads: 512, kept: 192 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8, resident: 4 }
    norm_rows::<bf16> { slice_columns: 32, vector: 8, resident: 2 }
    norm_rows::<bf16> { slice_rows: 8, slice_columns: 4, cross_vector: 8, resident: 2 }
    norm_rows::<bf16> { slice_columns: 16, resident: 3 }
    norm_rows::<bf16> { slice_columns: 32, resident: 2 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 8, resident: 2 }
    norm_rows::<bf16> { slice_columns: 8, resident: 4 }
    norm_rows::<bf16> { slice_rows: 8, slice_columns: 2, resident: 2 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 4, resident: 4 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 2 }
    norm_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    norm_rows::<bf16> { slice_rows: 4, slice_columns: 4, cross_vector: 4, resident: 3 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 8, cross_vector: 2, resident: 3 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8, threads: 1024, kept: 192 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8, threads: 512, kept: 96, resident: 2 }
    norm_rows::<bf16> { slice_columns: 32, vector: 8, threads: 512, kept: 192 }
    reduce_rows::<bf16> { slice_columns: 16, vector: 8, resident: 6 }
    reduce_rows::<bf16> { slice_columns: 32, vector: 8, resident: 5 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8, vector: 8, resident: 3 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 3 }
    reduce_rows::<bf16> { slice_columns: 8, resident: 6 }
    reduce_rows::<bf16> { slice_columns: 32, resident: 4 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8, resident: 3 }
    reduce_rows::<bf16> { slice_rows: 2, slice_columns: 16, resident: 4 }
    reduce_rows::<bf16> { slice_columns: 16, resident: 6 }
    reduce_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2, resident: 4 }
    softmax_rows::<f32> { slice_columns: 16, vector: 4, resident: 4 }
    softmax_rows::<f32> { slice_columns: 32, vector: 4, resident: 2 }
    softmax_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    softmax_rows::<f32> { slice_columns: 16, resident: 4 }
    softmax_rows::<f32> { slice_columns: 32, resident: 3 }
    softmax_rows::<f32> { slice_rows: 2, slice_columns: 16, resident: 2 }
    softmax_rows::<f32> { slice_rows: 4, slice_columns: 8, resident: 2 }
    softmax_rows::<f32> { slice_rows: 8, slice_columns: 2, resident: 3 }
    softmax_rows::<f32> { slice_rows: 2, slice_columns: 4, resident: 4 }
    softmax_rows::<f32> { slice_rows: 4, slice_columns: 4, cross_vector: 4, resident: 3 }
    softmax_rows::<f32> { slice_columns: 16, vector: 4, threads: 1024, kept: 192 }
    softmax_rows::<f32> { slice_columns: 16, vector: 4, threads: 512, kept: 96, resident: 2 }
    norm_rows::<f32> { slice_columns: 16, vector: 4, resident: 4 }
    norm_rows::<f32> { slice_columns: 32, vector: 4, resident: 2 }
    norm_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 2 }
    norm_rows::<f32> { slice_columns: 16, resident: 3 }
    norm_rows::<f32> { slice_columns: 32, resident: 2 }
    norm_rows::<f32> { slice_rows: 2, slice_columns: 8, resident: 2 }
    norm_rows::<f32> { slice_columns: 8, resident: 4 }
    norm_rows::<f32> { slice_rows: 8, slice_columns: 2, resident: 2 }
    norm_rows::<f32> { slice_rows: 2, slice_columns: 4, resident: 4 }
    norm_rows::<f32> { slice_rows: 4, slice_columns: 4, cross_vector: 4, resident: 2 }
    norm_rows::<f32> { slice_columns: 16, vector: 4, threads: 1024, kept: 192 }
    norm_rows::<f32> { slice_columns: 16, vector: 4, threads: 512, kept: 96, resident: 2 }
    reduce_rows::<f32> { slice_columns: 16, vector: 4, resident: 6 }
    reduce_rows::<f32> { slice_columns: 32, vector: 4, resident: 5 }
    reduce_rows::<f32> { slice_rows: 8, slice_columns: 4, vector: 4, resident: 2 }
    reduce_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4, resident: 3 }
    reduce_rows::<f32> { slice_columns: 8, resident: 6 }
    reduce_rows::<f32> { slice_columns: 32, resident: 4 }
    reduce_rows::<f32> { slice_rows: 4, slice_columns: 8, resident: 3 }
    reduce_rows::<f32> { slice_rows: 2, slice_columns: 16, resident: 4 }
    reduce_rows::<f32> { slice_columns: 16, resident: 6 }
}
