//! The instances of attention.

crate::catalog! {
    attention_tma::<bf16> { head: 128, plain: 1 }
    attention_tma::<bf16> { head: 128, keys: 96 }
    attention_tma::<bf16> { head: 128, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 128, plain: 1, x: 2 }
    attention_tma::<bf16> { head: 128, keys: 176, plain: 1 }
    attention_tma::<bf16> { head: 128, keys: 160, plain: 1, x: 2 }
    attention_tma::<bf16> { head: 64, queries: 192, plain: 1 }
    attention_tma::<bf16> { head: 64, queries: 192, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 64, queries: 192, keys: 112, plain: 1, x: 3 }
    attention_tma::<bf16> { head: 64 }
    attention_tma::<bf16> { head: 64, plain: 1, x: 1 }
    attention_tma::<bf16> { head: 64, keys: 192, plain: 1 }
    attention_tma::<bf16> { head: 48, queries: 192, plain: 1 }
    attention_tma::<bf16> { head: 256, keys: 80 }
    attention_tma::<bf16> { head: 256, keys: 80, plain: 1, x: 1 }

    attention_mma::<bf16> { head: 64, queries: 128, stages: 4, plain: 1 }
    attention_mma::<bf16> { head: 128, queries: 128, stages: 3, plain: 1 }
    attention_mma::<bf16> { head: 256, keys: 32, stages: 3 }
    attention_mma::<bf16> { head: 128, stages: 4 }
    attention_mma::<bf16> { head: 128, keys: 32, stages: 6 }
    attention_mma::<bf16> { head: 128, keys: 32 }
    attention_mma::<bf16> { head: 128, threads: 256 }

    attention_fma::<f32> {}
    attention_fma::<bf16> {}
    attention_join::<f32> {}
    attention_join::<bf16> {}
}
