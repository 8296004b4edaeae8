//! The instances of attention.

crate::catalog! {
    attention_tma::<bf16> { head: 128, plain: 1 }
    attention_tma::<bf16> { head: 128, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 128, keys: 96 }
    attention_tma::<bf16> { head: 64, queries: 192, plain: 1 }
    attention_tma::<bf16> { head: 64, queries: 192, plain: 1, x: 2 }
    attention_tma::<bf16> { head: 64, queries: 192, plain: 1, x: 3 }
    attention_tma::<bf16> { head: 64, queries: 192, keys: 112, plain: 1 }
    attention_tma::<bf16> { head: 64, queries: 192, keys: 112, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 64, queries: 192, keys: 112, plain: 1, x: 3 }
    attention_tma::<bf16> { head: 64, plain: 1 }
    attention_tma::<bf16> { head: 64, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 64, plain: 1, x: 3 }
    attention_tma::<bf16> { head: 64, keys: 112, x: 1 }
    attention_tma::<bf16> { head: 48, queries: 192, keys: 80, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 48, queries: 192, keys: 112, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 80, queries: 192, keys: 96, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 80, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 96, queries: 192, keys: 96, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 96, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 192, keys: 112, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 256, keys: 80, x: 1 }

    attention_mma::<bf16> { head: 64, queries: 128, stages: 4, plain: 1 }
    attention_mma::<bf16> { head: 128, queries: 128, stages: 3, plain: 1 }
    attention_mma::<bf16> { head: 256, keys: 32, stages: 3 }
    attention_mma::<bf16> { head: 128, stages: 4 }
    attention_mma::<bf16> { head: 128, queries: 16, waves_n: 4, stages: 5 }
    attention_mma::<bf16> { head: 128, queries: 16, waves_n: 4, stages: 3 }
    attention_mma::<bf16> { head: 128, queries: 32, waves_n: 2, stages: 5 }
    attention_mma::<bf16> { head: 64, queries: 16, keys: 128, waves_n: 4, stages: 5 }
    attention_mma::<bf16> { head: 256, queries: 32, keys: 32, waves_n: 2, stages: 4 }
    attention_mma::<bf16> { head: 128, keys: 32 }
    attention_mma::<bf16> { head: 256, keys: 16 }
    attention_mma::<bf16> { head: 128, threads: 256 }

    attention_fma::<f32> {}
    attention_fma::<bf16> {}
    attention_join::<f32> {}
    attention_join::<bf16> {}
}
