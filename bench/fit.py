"""Fits the constants of GEMM's TMA cost model to measured schedules, and writes them to its source.

cargo build --release --example variants
(python3 bench/products.py; python3 bench/layers.py --seed 100) > cases.txt
target/release/examples/variants 0.5 < cases.txt > times.jsonl
python3 bench/fit.py times.jsonl
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

SOURCE = Path(__file__).parents[1] / "host/src/ops/gemm/cost_tma.rs"
CONSTANT = re.compile(r"(add\(\s*\w+,\s*)([\d.e-]+)")
CLOCKS_PER_MICROSECOND = 1980
TEMPERATURE = 0.04
"""The loss counts schedules whose estimates differ by this share as nearly tied."""
Array = Any


class Samples:
    """One row for each timed schedule. The last limit is the serial one."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        _, self.case = np.unique([row["case"] for row in rows], return_inverse=True)
        self.counts = np.array([[count for _, count in row["terms"]] for row in rows])
        self.limits = np.array([limit for limit, _ in rows[0]["terms"]])
        self.times = np.log([row["us"] * CLOCKS_PER_MICROSECOND for row in rows])
        self.regrets = self.times - self.least(self.times)

    def least(self, values: Array) -> Array:
        """For each row, the least of its case's values."""
        least = np.full(self.case.max() + 1, np.inf)
        np.minimum.at(least, self.case, values)
        return least[self.case]

    def total(self, values: Array) -> Array:
        return np.bincount(self.case, values)[self.case]

    def estimate(self, constants: Array) -> tuple[Array, Array]:
        """The logarithm of each estimate, and its derivative by each constant."""
        sums = (self.counts * constants) @ np.eye(self.limits.max() + 1)[self.limits]
        norm = (sums[:, :-1] ** 4).sum(1, keepdims=True) ** 0.25
        slopes = np.hstack([(sums[:, :-1] / norm) ** 3, np.ones_like(norm)])
        clocks = norm + sums[:, -1:]
        return np.log(clocks[:, 0]), self.counts * slopes[:, self.limits] / clocks

    def loss(self, constants: Array) -> tuple[float, Array]:
        """The fast schedules' squared errors plus a soft choice's regret, and its gradient."""
        estimates, derivatives = self.estimate(constants)
        weights = np.exp(-4 * self.regrets)
        weights /= self.total(weights)
        errors = estimates - self.times
        # An error that all of a case's schedules share changes no choice among them.
        own = errors - 0.8 * self.total(weights * errors)
        chances = np.exp((self.least(estimates) - estimates) / TEMPERATURE)
        chances /= self.total(chances)
        regrets = self.regrets + 20 * self.regrets**2
        choosing = chances * (self.total(chances * regrets) - regrets) / TEMPERATURE
        loss = 4 * weights @ (errors * own) + chances @ regrets
        return loss, (8 * weights * own + choosing) @ derivatives

    def fit(self) -> Array:
        shares = self.counts / np.exp(self.times)[:, None]
        scales = np.array([np.median(one[one > 0]) if one.any() else 1 for one in shares.T])

        def scaled(x: Array) -> tuple[float, Array]:
            loss, gradient = self.loss(x / scales)
            return loss, gradient / scales

        start, bounds = np.full(len(scales), 0.1), [(1e-6, None)] * len(scales)
        return minimize(scaled, start, jac=True, bounds=bounds).x / scales

    def report(self, constants: Array) -> str:
        estimates, _ = self.estimate(constants)
        chosen = self.regrets[estimates == self.least(estimates)]
        return f"{np.exp(chosen.mean()):.3f} in geometric mean, at worst {np.exp(chosen.max()):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    lines = (line for path in parser.parse_args().files for line in path.read_text().splitlines())
    rows = [json.loads(line) for line in lines]
    held_out = set(sorted({row["case"] for row in rows})[::3])
    fitted, unseen = (
        [row for row in rows if (row["case"] in held_out) == is_held] for is_held in (False, True)
    )
    print(
        "The choice over the fastest, on a third held out:",
        Samples(unseen).report(Samples(fitted).fit()),
    )
    samples = Samples(rows)
    constants = samples.fit()
    print("On all the cases, fitted to all:", samples.report(constants))
    texts = (repr(float(f"{constant:.3g}")) for constant in constants)
    SOURCE.write_text(CONSTANT.sub(lambda term: term[1] + next(texts), SOURCE.read_text()))


if __name__ == "__main__":
    main()
