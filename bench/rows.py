"""Prints a case file of seeded random softmaxes, norms and reductions of 100 to 300 MB."""

import math
import random

from seeded import print_cases

BYTES = {"bf16": 2, "f16": 2, "f32": 4}


def shape(rng: random.Random, elements: float) -> list[int]:
    """Each axis has a random share of the size's logarithm. Half the shapes are multiples of 8."""
    shares = [rng.random() + 0.05 for _ in range(rng.choice([2, 2, 3, 3, 4]))]
    lengths = [math.ceil(elements ** (share / sum(shares))) for share in shares]
    if rng.random() < 0.5:
        lengths = [n if n < 8 else round(n / 8) * 8 for n in lengths]
    longest = lengths.index(max(lengths))
    lengths[longest] *= math.ceil(elements / math.prod(lengths) - 0.1)
    return lengths


def case(rng: random.Random) -> str:
    dtype = rng.choice(list(BYTES))
    lengths = shape(rng, rng.uniform(112e6, 300e6) / BYTES[dtype])
    rank, common = len(lengths), f"--shape {'x'.join(map(str, lengths))} --dtype {dtype}"
    kind = rng.choice(["softmax", "softmax", "layer", "rms", "group", "reduce", "reduce", "reduce"])
    if kind == "softmax":
        return f"softmax {common} --axis {rng.randrange(rank)}{rng.choice(['', '', ' --log'])}"
    if kind == "reduce":
        axes = ",".join(map(str, sorted(rng.sample(range(rank), rng.randint(1, rank - 1)))))
        name = rng.choice(["sum", "sum", "mean", "max", "min", "argmax", "argmin"])
        return f"reduce {name} {common} --axes {axes}"
    if kind == "group" and rank > 2:
        groups = max(count for count in range(1, 33) if lengths[1] % count == 0)
        return f"norm group {common} --groups {groups} --layout {rng.choice(['nchw', 'nhwc'])}"
    return f"norm {'rms' if kind == 'rms' else 'layer'} {common} --axis {rng.randrange(1, rank)}"


if __name__ == "__main__":
    print_cases(__doc__, 60, {"any": case})
