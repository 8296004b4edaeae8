"""Prints a case file of seeded random products, from the widths of public models."""

import collections
import functools
import random
from collections.abc import Callable

from seeded import print_cases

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
# The hidden width, that of an expert, the experts, and those that each token takes.
MIXTURES = {
    "Mixtral 8x7B": (4096, 14336, 8, 2),
    "Phi-3.5 MoE": (4096, 6400, 16, 2),
    "Qwen1.5 MoE A2.7B": (2048, 1408, 60, 4),
    "DeepSeek-V2 Lite": (2048, 1408, 64, 6),
    "OLMoE 1B-7B": (2048, 1024, 64, 8),
    "Qwen3 30B-A3B": (2048, 768, 128, 8),
}
MOST_ROWS = 32768


def layer(rng: random.Random, multiple: int = 1) -> tuple[int, int]:
    """N and K of a linear layer, which are both a `multiple`."""
    while True:
        hidden, wide, keys = rng.choice(list(MODELS.values()))
        layers = [(hidden, hidden), (hidden + 2 * keys, hidden), (wide, hidden), (hidden, wide)]
        n, k = rng.choice(layers)
        if n % multiple == k % multiple == 0:
            return n, k


def half(rng: random.Random) -> str:
    return f"--dtype {rng.choice(['bf16', 'bf16', 'f16'])}"


def linear(rng: random.Random) -> str:
    """A linear layer, for a number of tokens that is uniform in its logarithm."""
    (n, k), rows = layer(rng), round(MOST_ROWS ** rng.random())
    return f"gemm --size {rows}x{n}x{k} --transpose-b {half(rng)}"


def gguf(rng: random.Random) -> str:
    """One whose weights are in blocks, for one token, for 16 and for 2,048."""
    (n, k), weights = layer(rng, 256), rng.choice(["q4_0", "q8_0", "q4_k", "q5_k", "q6_k"])
    rest = f"x{n}x{k} --weights {weights} {half(rng)}"
    return "\n".join(f"gemm --size {rows}{rest}" for rows in (1, 16, 2048))


def bytewise(rng: random.Random) -> str:
    """One in fp8 or int8, of a size that PyTorch takes."""
    (n, k), rows = layer(rng, 128), 4 * round(8 * (MOST_ROWS / 32) ** rng.random())
    dtype = rng.choice(["i8", *(f"f8e4m3 --scales {each}" for each in ("tensor", "row", "block"))])
    return f"gemm --size {rows}x{n}x{k} --transpose-b --dtype {dtype}"


def experts(rng: random.Random, is_uneven: bool = False) -> str:
    """A layer of experts. A seed gives the same ones evenly and by Zipf's law."""
    hidden, wide, count, chosen = rng.choice(list(MIXTURES.values()))
    n, k = rng.choice([(2 * wide, hidden), (hidden, wide)])
    rows = chosen * round(16 * 256 ** rng.random())
    weights = [1 / rank for rank in rng.sample(range(1, count + 1), count)]
    taken = collections.Counter(rng.choices(range(count), weights, k=rows))
    sizes = ",".join(str(taken[expert]) for expert in range(count))
    groups = f"--group-sizes {sizes}" if is_uneven else f"--groups {count}"
    return f"gemm --size {rows}x{n}x{k} --transpose-b --dtype bf16 {groups}"


def attention(rng: random.Random) -> str:
    """One of attention's two products, for all heads of a batch."""
    length, head = round(8 * 256 ** rng.random()), rng.choice([32, 64, 80, 128])
    heads = rng.choice([8, 12, 16, 32]) * max(1, rng.choice([512, 2048, 8192]) // length)
    sizes = [f"{length}x{length}x{head} --transpose-b", f"{length}x{head}x{length}"]
    return f"gemm --size {rng.choice(sizes)} --batch {heads} {half(rng)}"


def main() -> None:
    kinds: dict[str, Callable[[random.Random], str]] = {
        "linear": linear,
        "attention": attention,
        "gguf": gguf,
        "8-bit": bytewise,
        "experts": experts,
        "uneven-experts": functools.partial(experts, is_uneven=True),
    }
    print_cases(__doc__, 100, kinds)


if __name__ == "__main__":
    main()
