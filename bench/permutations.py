"""Prints seeded random permutations of rank 2 to 6, with odd lengths, as a case file."""

import argparse
import math
import random

SIZES = {"f32": 4, "f16": 2, "f64": 8, "u8": 1}
LEAST_BYTES = 200e6


def case(rng: random.Random, dtype: str) -> str:
    """One permutation whose source has at least LEAST_BYTES. Each axis takes a random share."""
    rank = rng.randint(2, 6)
    elements = LEAST_BYTES / SIZES[dtype]
    shares = [rng.uniform(0.2, 1) for _ in range(rank)]
    shape = [max(3, int(elements ** (share / sum(shares))) | 1) for share in shares]
    while math.prod(shape) < elements:
        shape[shape.index(max(shape))] += 2
    order = list(range(rank))
    while order == sorted(order):
        rng.shuffle(order)
    lengths, axes = "x".join(map(str, shape)), ",".join(map(str, order))
    return f"copy --shape {lengths} --permute {axes} --dtype {dtype}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--dtype", choices=SIZES, default="f32")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    for _ in range(args.count):
        print(case(rng, args.dtype))


if __name__ == "__main__":
    main()
