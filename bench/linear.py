"""PyTorch's quantised and grouped products. bf16 weights stand in for GGUF's blocks."""

import argparse
import itertools
import math
from collections.abc import Callable

import torch

BYTES_OF_256 = {"q4_0": 144, "q8_0": 272, "q4_k": 144, "q5_k": 176, "q6_k": 210}
BLOCK = 128


def applies(case: argparse.Namespace) -> bool:
    return bool(case.weights or sizes(case) or case.dtype in ("f8e4m3", "i8"))


def sizes(case: argparse.Namespace) -> list[int]:
    """Those of the groups, if there are any."""
    if case.group_sizes or case.groups == 1:
        return list(case.group_sizes or ())
    rows, more = divmod(case.size[0], case.groups)
    return [rows + (nth < more) for nth in range(case.groups)]


def function(case: argparse.Namespace) -> Callable[..., torch.Tensor]:
    if case.weights:
        return lambda x, w: x @ w.mT
    if sizes(case):
        ends = torch.tensor([*itertools.accumulate(sizes(case))], dtype=torch.int32, device="cuda")
        return lambda x, w: torch._grouped_mm(x, w.mT, ends)
    if case.dtype == "i8":
        return lambda x, w: torch._int_mm(x, w.mT)
    return lambda x, w, *scales: torch._scaled_mm(x, w.mT, *scales, out_dtype=torch.bfloat16)


def operands(case: argparse.Namespace, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    """With the command's range of values, since that decides how much power a card draws."""
    (m, n, k), groups = (case.size * 3)[:3], len(sizes(case))

    def uniform(*shape: int) -> torch.Tensor:
        return torch.empty(shape, dtype=torch.float32, device="cuda").uniform_(-1, 1)

    dtype, largest = torch.bfloat16 if case.weights else dtype, 127 if case.dtype == "i8" else 1
    shapes = [(m, k), (groups, n, k) if groups else (n, k)]
    x, w = ((uniform(*shape) * largest).to(dtype) for shape in shapes)
    if case.dtype != "f8e4m3":
        return x, w
    if case.scales == "block":
        down, across = math.ceil(n / BLOCK), math.ceil(k / BLOCK)
        return x, w, uniform(across, m).mT, uniform(down, across).mT
    if case.scales == "row":
        return x, w, uniform(m, 1), uniform(1, n)
    return x, w, uniform(1), uniform(1)


def moved(case: argparse.Namespace, dtype: torch.dtype) -> int:
    """Each input once and the output once, in bytes, as tilekit has them. Nothing reads the
    weights of an empty group."""
    (m, n, k), size = (case.size * 3)[:3], dtype.itemsize
    weights = n * k * BYTES_OF_256[case.weights] // 256 if case.weights else n * k * size
    result = 4 if case.dtype == "i8" else max(size, 2)
    groups = max(1, sum(rows > 0 for rows in sizes(case)))
    return int(m * k * size + groups * weights + m * n * result)
