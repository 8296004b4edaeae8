"""Prints a case file of seeded random prefills or decoding steps, with the heads of real models."""

import math
import random

from seeded import print_cases

HEADS = [
    # Query heads, KV heads, head size, and whether it is causal.
    (32, 8, 128, True),  # Llama 3, Mistral
    (28, 4, 128, True),  # Qwen2.5
    (40, 40, 128, True),  # Llama 2
    (32, 8, 64, True),  # Llama 3.2
    (14, 2, 64, True),  # Qwen2.5 0.5B
    (32, 32, 80, True),  # Phi-2
    (32, 32, 96, True),  # Phi-3
    (16, 8, 256, True),  # Gemma 2
    (12, 12, 64, False),  # BERT, ViT
    (20, 20, 64, False),  # Whisper, SDXL
    (16, 16, 72, False),  # SigLIP, DiT
    (16, 16, 80, False),  # ViT-H
    (24, 24, 128, False),  # FLUX
    (8, 8, 40, False),  # Stable Diffusion
    (8, 8, 160, False),  # Stable Diffusion
]


def prefill(rng: random.Random) -> str:
    heads, kv_heads, size, is_causal = rng.choice(HEADS)
    queries, keys = (int(2 ** rng.uniform(7.5, 13.5)) | 1 for _ in "qk")
    keys = keys if not is_causal and rng.random() < 0.25 else queries
    batch = math.ceil(2 ** rng.uniform(12, 15) / queries)
    line = f"attention --size {batch}x{heads}x{queries}x{keys}x{size} --kv-heads {kv_heads}"
    return f"{line}{' --causal' * is_causal} --dtype {rng.choice(['bf16', 'f16'])}"


def decoding(rng: random.Random) -> str:
    """One query for each sequence, and at most 2^18 keys in the batch."""
    heads, kv_heads, size, _ = rng.choice([model for model in HEADS if model[3]])
    keys = int(2 ** rng.uniform(8, 15))
    batch = int(2 ** rng.uniform(0, min(7, 18 - math.log2(keys))))
    line = f"attention --size {batch}x{heads}x1x{keys}x{size} --kv-heads {kv_heads}"
    return f"{line} --dtype {rng.choice(['bf16', 'f16'])}"


if __name__ == "__main__":
    print_cases(__doc__, 30, {"prefill": prefill, "decoding": decoding})
