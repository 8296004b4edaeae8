//! The instances of softmax, the norms and the reductions.

crate::catalog! {
    softmax_rows::<bf16> { slice_columns: 32, vector: 8 }
    softmax_rows::<bf16> { slice_columns: 16, vector: 8 }
    softmax_rows::<bf16> { slice_rows: 4, slice_columns: 8, vector: 8 }
    softmax_rows::<bf16> { slice_columns: 16, vector: 8, threads: 1024 }
    softmax_rows::<bf16> { slice_columns: 32, vector: 8, threads: 512 }
    softmax_rows::<bf16> { slice_rows: 8, slice_columns: 4, cross_vector: 8 }
    softmax_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2 }
    softmax_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4 }
    softmax_rows::<bf16> { slice_columns: 32 }
    softmax_rows::<bf16> { slice_columns: 16 }
    softmax_rows::<bf16> { slice_rows: 4, slice_columns: 8 }
    softmax_rows::<bf16> { slice_rows: 2, slice_columns: 16 }
    softmax_rows::<bf16> { slice_rows: 8, slice_columns: 2 }
    softmax_rows::<bf16> { slice_columns: 16, threads: 1024 }
    softmax_rows::<f32> { slice_columns: 32, vector: 4 }
    softmax_rows::<f32> { slice_columns: 16, vector: 4 }
    softmax_rows::<f32> { slice_rows: 8, slice_columns: 4, vector: 4 }
    softmax_rows::<f32> { slice_columns: 16, vector: 4, threads: 1024 }
    softmax_rows::<f32> { slice_columns: 32, vector: 4, threads: 512 }
    softmax_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4 }
    softmax_rows::<f32> { slice_rows: 2, slice_columns: 16, cross_vector: 2 }
    softmax_rows::<f32> { slice_columns: 32 }
    softmax_rows::<f32> { slice_columns: 16 }
    softmax_rows::<f32> { slice_rows: 4, slice_columns: 8 }
    softmax_rows::<f32> { slice_rows: 2, slice_columns: 16 }
    softmax_rows::<f32> { slice_rows: 8, slice_columns: 2 }
    softmax_rows::<f32> { slice_columns: 16, threads: 1024 }
    norm_rows::<bf16> { slice_columns: 32, vector: 8 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8 }
    norm_rows::<bf16> { slice_rows: 4, slice_columns: 8, vector: 8 }
    norm_rows::<bf16> { slice_columns: 16, vector: 8, threads: 1024 }
    norm_rows::<bf16> { slice_columns: 32, vector: 8, threads: 512 }
    norm_rows::<bf16> { slice_rows: 8, slice_columns: 4, cross_vector: 8 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2 }
    norm_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4 }
    norm_rows::<bf16> { slice_columns: 32 }
    norm_rows::<bf16> { slice_columns: 16 }
    norm_rows::<bf16> { slice_rows: 4, slice_columns: 8 }
    norm_rows::<bf16> { slice_rows: 2, slice_columns: 16 }
    norm_rows::<bf16> { slice_rows: 8, slice_columns: 2 }
    norm_rows::<bf16> { slice_columns: 16, threads: 1024 }
    norm_rows::<f32> { slice_columns: 32, vector: 4 }
    norm_rows::<f32> { slice_columns: 16, vector: 4 }
    norm_rows::<f32> { slice_rows: 8, slice_columns: 4, vector: 4 }
    norm_rows::<f32> { slice_columns: 16, vector: 4, threads: 1024 }
    norm_rows::<f32> { slice_columns: 32, vector: 4, threads: 512 }
    norm_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4 }
    norm_rows::<f32> { slice_rows: 2, slice_columns: 16, cross_vector: 2 }
    norm_rows::<f32> { slice_columns: 32 }
    norm_rows::<f32> { slice_columns: 16 }
    norm_rows::<f32> { slice_rows: 4, slice_columns: 8 }
    norm_rows::<f32> { slice_rows: 2, slice_columns: 16 }
    norm_rows::<f32> { slice_rows: 8, slice_columns: 2 }
    norm_rows::<f32> { slice_columns: 16, threads: 1024 }
    reduce_rows::<bf16> { slice_columns: 32, vector: 8 }
    reduce_rows::<bf16> { slice_columns: 16, vector: 8 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8, vector: 8 }
    reduce_rows::<bf16> { slice_rows: 8, slice_columns: 4, cross_vector: 8 }
    reduce_rows::<bf16> { slice_rows: 2, slice_columns: 16, cross_vector: 2 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8, cross_vector: 4 }
    reduce_rows::<bf16> { slice_columns: 32 }
    reduce_rows::<bf16> { slice_columns: 16 }
    reduce_rows::<bf16> { slice_rows: 4, slice_columns: 8 }
    reduce_rows::<bf16> { slice_rows: 2, slice_columns: 16 }
    reduce_rows::<bf16> { slice_rows: 8, slice_columns: 2 }
    reduce_rows::<f32> { slice_columns: 32, vector: 4 }
    reduce_rows::<f32> { slice_columns: 16, vector: 4 }
    reduce_rows::<f32> { slice_rows: 8, slice_columns: 4, vector: 4 }
    reduce_rows::<f32> { slice_rows: 4, slice_columns: 8, cross_vector: 4 }
    reduce_rows::<f32> { slice_rows: 2, slice_columns: 16, cross_vector: 2 }
    reduce_rows::<f32> { slice_columns: 32 }
    reduce_rows::<f32> { slice_columns: 16 }
    reduce_rows::<f32> { slice_rows: 4, slice_columns: 8 }
    reduce_rows::<f32> { slice_rows: 2, slice_columns: 16 }
    reduce_rows::<f32> { slice_rows: 8, slice_columns: 2 }
}
