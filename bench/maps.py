"""Prints a case file of seeded random maps, selections, RoPEs and image operations."""

import math
import random

from rows import BYTES, shape
from seeded import print_cases

UNARY = "exp log sqrt tanh relu sigmoid silu gelu gelu-tanh affine".split()
BINARY = "add sub mul div max swiglu".split()
WINDOWS = ["--filter 2 --stride 2", "--filter 3 --stride 2 --pad 1", "--filter 3 --pad 1"]


def joined(lengths: list[int]) -> str:
    return "x".join(map(str, lengths))


def image(rng: random.Random, elements: float) -> str:
    channels, side = rng.choice([32, 64, 96, 128, 320, 512]), rng.randint(14, 160)
    lengths = [math.ceil(elements / channels / side**2), channels, side, side]
    common = f"--image {joined(lengths)} --layout {rng.choice(['nchw', 'nhwc'])}"
    return rng.choice(
        [
            f"pool {rng.choice(['max', 'average'])} {common} {rng.choice(WINDOWS)}",
            f"resize {rng.choice(['nearest', 'bilinear'])} {common} --size {2 * side}x{2 * side}",
            f"pad {rng.choice(['reflect', 'replicate'])} {common} --pad {rng.randint(1, 4)}",
        ]
    )


def operation(rng: random.Random, elements: float) -> str:
    lengths, width = shape(rng, elements), rng.choice([384, 768, 1536, 2560, 4096, 7168])
    whole, head = f"--shape {joined(lengths)}", rng.choice([64, 80, 96, 128, 256])
    broadcast = joined([rng.choice([1, length]) for length in lengths])
    rows, heads = math.ceil(elements / width), rng.choice([8, 12, 16, 28, 32])
    return rng.choice(
        [
            f"map {rng.choice(UNARY)} {whole}",
            f"map {rng.choice(BINARY)} {whole} --shape {broadcast}",
            f"map {rng.choice(BINARY)} {whole} --shape {broadcast}",
            f"select --shape {4 * rows}x{width} --axis 0 --indices {rows}",
            f"rope --shape 2x{heads}x{math.ceil(elements / 2 / heads / head)}x{head}",
            f"cumsum {whole} --axis {rng.randrange(len(lengths))}",
            image(rng, elements),
            image(rng, elements),
        ]
    )


def case(rng: random.Random) -> str:
    dtype = rng.choice(list(BYTES))
    return f"{operation(rng, rng.uniform(112e6, 300e6) / BYTES[dtype])} --dtype {dtype}"


if __name__ == "__main__":
    print_cases(__doc__, 24, {"any": case})
