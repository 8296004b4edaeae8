//! The instances of attention.

crate::catalog! {
    // Hopper. With small heads the softmax binds, and a third consumer hides more of it.
    attention_tma::<f16> { head: 48, queries: 192, plain: 1 }
    attention_tma::<bf16> { head: 48, queries: 192, plain: 1 }
    attention_tma::<f16> { head: 64, queries: 192, plain: 1 }
    attention_tma::<bf16> { head: 64, queries: 192, plain: 1 }
    attention_tma::<f16> { head: 64, plain: 1 }
    attention_tma::<bf16> { head: 64, plain: 1 }
    attention_tma::<f16> { head: 96, queries: 192, keys: 96, plain: 1 }
    attention_tma::<bf16> { head: 96, queries: 192, keys: 96, plain: 1 }
    attention_tma::<f16> { head: 96, plain: 1 }
    attention_tma::<bf16> { head: 96, plain: 1 }
    attention_tma::<f16> { head: 128, plain: 1 }
    attention_tma::<bf16> { head: 128, plain: 1 }
    attention_tma::<f16> { head: 192, keys: 112, plain: 1 }
    attention_tma::<bf16> { head: 192, keys: 112, plain: 1 }

    // With fewer keys, for the registers of the soft cap, ALiBi and the mask.
    attention_tma::<f16> { head: 64, keys: 112 }
    attention_tma::<bf16> { head: 64, keys: 112 }
    attention_tma::<f16> { head: 128, keys: 96 }
    attention_tma::<bf16> { head: 128, keys: 96 }
    attention_tma::<f16> { head: 256, keys: 80 }
    attention_tma::<bf16> { head: 256, keys: 80 }

    // Ampere and later.
    attention_mma::<f16> { head: 64, queries: 128, stages: 4 }
    attention_mma::<bf16> { head: 64, queries: 128, stages: 4 }
    attention_mma::<f16> { head: 128, queries: 128, stages: 3, plain: 1 }
    attention_mma::<bf16> { head: 128, queries: 128, stages: 3, plain: 1 }
    attention_mma::<f16> { head: 128, stages: 5 }
    attention_mma::<bf16> { head: 128, stages: 5 }
    attention_mma::<f16> { head: 256, keys: 32, stages: 4 }
    attention_mma::<bf16> { head: 256, keys: 32, stages: 4 }

    // Decoding on those.
    attention_mma::<f16> { head: 64, queries: 16, keys: 128, waves_n: 4, stages: 5 }
    attention_mma::<bf16> { head: 64, queries: 16, keys: 128, waves_n: 4, stages: 5 }
    attention_mma::<f16> { head: 128, queries: 16, waves_n: 4, stages: 5 }
    attention_mma::<bf16> { head: 128, queries: 16, waves_n: 4, stages: 5 }
    attention_mma::<f16> { head: 256, queries: 32, keys: 32, waves_n: 2, stages: 5 }
    attention_mma::<bf16> { head: 256, queries: 32, keys: 32, waves_n: 2, stages: 5 }

    // RDNA, and Turing in f16.
    attention_mma::<f16> { head: 64 }
    attention_mma::<bf16> { head: 64 }
    attention_mma::<f16> { head: 128, keys: 32 }
    attention_mma::<bf16> { head: 128, keys: 32 }
    attention_mma::<f16> { head: 256, keys: 16 }
    attention_mma::<bf16> { head: 256, keys: 16 }

    // CDNA.
    attention_mma::<f16> { head: 64, threads: 256 }
    attention_mma::<bf16> { head: 64, threads: 256 }
    attention_mma::<f16> { head: 128, threads: 256 }
    attention_mma::<bf16> { head: 128, threads: 256 }
    attention_mma::<f16> { head: 256, keys: 16, threads: 256 }
    attention_mma::<bf16> { head: 256, keys: 16, threads: 256 }

    attention_fma::<f16> {}
    attention_fma::<bf16> {}
    attention_fma::<f32> {}
    attention_join::<f16> {}
    attention_join::<bf16> {}
    attention_join::<f32> {}
}
