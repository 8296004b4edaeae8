"""The command line of a script that draws cases."""

import argparse
import random
from collections.abc import Callable


def print_cases(about: str, count: int, kinds: dict[str, Callable[[random.Random], str]]) -> None:
    """Prints those of one of the `kinds`, by default the first."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("kind", nargs="?", choices=kinds, default=next(iter(kinds)))
    parser.add_argument("--count", type=int, default=count)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = random.Random(args.seed)
    for _ in range(args.count):
        print(kinds[args.kind](rng))
