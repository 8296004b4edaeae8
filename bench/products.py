"""Prints a case file of seeded random 16-bit products, from the widths of public models."""

import argparse
import random

# The hidden width, that of the feed-forward layer, and that of the keys.
MODELS = {
    "BERT base": (768, 3072, 768),
    "ViT-L": (1024, 4096, 1024),
    "Whisper large": (1280, 5120, 1280),
    "SigLIP SO400M": (1152, 4304, 1152),
    "GPT-2 XL": (1600, 6400, 1600),
    "Qwen2.5 0.5B": (896, 4864, 128),
    "Qwen2.5 1.5B": (1536, 8960, 256),
    "Qwen2.5 7B": (3584, 18944, 512),
    "Llama 3.2 1B": (2048, 8192, 512),
    "Llama 2 7B": (4096, 11008, 4096),
    "Llama 3 8B": (4096, 14336, 1024),
    "Llama 3 70B": (8192, 28672, 1024),
    "Gemma 2 2B": (2304, 9216, 1024),
    "Phi-3 mini": (3072, 8192, 3072),
}
MOST_ROWS = 32768


def linear(rng: random.Random) -> str:
    """A linear layer, for a number of tokens that is uniform in its logarithm."""
    hidden, wide, keys = rng.choice(list(MODELS.values()))
    layers = [(hidden, hidden), (hidden + 2 * keys, hidden), (wide, hidden), (hidden, wide)]
    (n, k), rows = rng.choice(layers), round(MOST_ROWS ** rng.random())
    return f"gemm --size {rows}x{n}x{k} --transpose-b"


def attention(rng: random.Random) -> str:
    """One of attention's two products, for all heads of a batch."""
    length, head = round(8 * 256 ** rng.random()), rng.choice([32, 64, 80, 128])
    heads = rng.choice([8, 12, 16, 32]) * max(1, rng.choice([512, 2048, 8192]) // length)
    sizes = [f"{length}x{length}x{head} --transpose-b", f"{length}x{head}x{length}"]
    return f"gemm --size {rng.choice(sizes)} --batch {heads}"


def main() -> None:
    kinds = {"linear": linear, "attention": attention}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", nargs="?", choices=kinds, default="linear")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    for _ in range(args.count):
        print(kinds[args.kind](rng), "--dtype", rng.choice(["bf16", "bf16", "f16"]))


if __name__ == "__main__":
    main()
