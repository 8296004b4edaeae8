"""Writes the case files of the published figures: a seeded draw for each family of problems.

No instance and no cost model may be fitted to these. Fit to the seeds from 100 on.
"""

import argparse
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import attention
import columns
import layers
import maps
import permutations
import products
import rows

SEED = 7


def sizes(case: str) -> list[int]:
    return [int(length) for length in case.split()[2].split("x")]


@dataclass(frozen=True)
class Family:
    name: str
    title: str
    peer: str
    count: int
    draw: Callable[[random.Random], str]
    keeps: Callable[[str], bool] = lambda _: True

    @property
    def file(self) -> str:
        return f"{self.name}.txt"

    def cases(self) -> list[str]:
        # Families with one title before the comma share their draw, so that they can be compared.
        rng = random.Random(f"{self.title.split(',')[0]} {SEED}")
        drawn = (line for _ in itertools.count() for line in self.draw(rng).splitlines())
        return list(itertools.islice(filter(self.keeps, drawn), self.count))


def conv(name: str, title: str, count: int = 20) -> Family:
    return Family(f"conv-{name}", title, "cuDNN", count, partial(layers.case, name))


def gguf(tokens: int, title: str) -> Family:
    def keeps(case: str) -> bool:
        return sizes(case)[0] == tokens

    return Family(f"gguf-{tokens}", f"GGUF, {title}", "cuBLAS in bf16", 8, products.gguf, keeps)


def f32(rng: random.Random) -> str:
    return products.linear(rng).partition(" --dtype")[0]


def permutation(rng: random.Random) -> str:
    return permutations.case(rng, rng.choice(["f32", "f16"]))


FAMILIES = [
    Family("col2im", "col2im", "PyTorch", 20, partial(columns.case, "col2im")),
    Family("im2col", "im2col", "PyTorch", 20, partial(columns.case, "im2col")),
    Family("permutations", "Copies that permute", "PyTorch", 24, permutation),
    Family("rows", "Softmax, norms and reductions", "PyTorch", 24, rows.case),
    Family("maps", "Maps, indexing and images", "PyTorch", 24, maps.case),
    Family(
        "gemm-few", "GEMM, 16 bits, up to 96 rows", "cuBLAS", 24, products.linear,
        lambda case: sizes(case)[0] <= 96,
    ),
    Family(
        "gemm-many", "GEMM, 16 bits, more rows", "cuBLAS", 30, products.linear,
        lambda case: sizes(case)[0] > 96,
    ),
    Family("gemm-batched", "GEMM, 16 bits, batched", "cuBLAS", 12, products.attention),
    Family("gemm-f32", "GEMM, f32", "cuBLAS", 12, f32, lambda case: math.prod(sizes(case)) < 1e11),
    gguf(1, "one row"),
    gguf(16, "16 rows"),
    gguf(2048, "2,048 rows"),
    Family("fp8", "fp8", "_scaled_mm", 12, products.bytewise, lambda case: "f8" in case),
    Family("int8", "int8", "_int_mm", 6, products.bytewise, lambda case: "i8" in case),
    Family("experts", "Experts, even", "_grouped_mm", 8, products.experts),
    Family(
        "uneven", "Experts, uneven", "_grouped_mm", 8, partial(products.experts, is_uneven=True)
    ),
    conv("channels-last", "Channels-last conv, 16 bits"),
    conv("channels-first", "Channels-first conv, 16 bits"),
    conv("f32", "f32 conv"),
    conv("tf32", "tf32 conv"),
    conv("1-d", "1-D conv"),
    conv("3-d", "3-D conv"),
    conv("transposed", "Transposed conv"),
    conv("grouped", "Grouped conv", 12),
    conv("depthwise", "Depthwise conv"),
    conv("data", "Conv's data gradient"),
    conv("weights", "Conv's weight gradient"),
    Family("prefill", "Attention, prefill", "cuDNN", 30, attention.prefill),
    Family("decoding", "Attention, decoding", "cuDNN", 24, attention.decoding),
]  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for family in FAMILIES:
        (folder / family.file).write_text("".join(f"{case}\n" for case in family.cases()), "utf-8")


if __name__ == "__main__":
    main()
