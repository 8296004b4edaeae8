"""PyTorch's form of each map, indexing operation, pooling and the like, for a case line."""

import argparse
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

Case = argparse.Namespace
Function = Callable[..., torch.Tensor]
Shape = tuple[int, ...]

UNARY = "neg abs recip sqr sqrt rsqrt exp log sin cos tanh erf ceil floor round sign relu".split()
UNARY += "sigmoid silu gelu gelu-tanh elu affine powf".split()
COMPARISONS = "eq ne lt le gt ge".split()
BINARY = [*"add sub mul div min max pow swiglu".split(), *COMPARISONS]


def mapping(case: Case) -> Function:
    others: dict[str, Function] = {
        "recip": torch.reciprocal,
        "sqr": torch.square,
        "silu": F.silu,
        "gelu": F.gelu,
        "gelu-tanh": lambda a: F.gelu(a, approximate="tanh"),
        "elu": lambda a: F.elu(a, case.alpha),
        "affine": lambda a: a * case.alpha + case.beta,
        "powf": lambda a: a**case.alpha,
        "swiglu": lambda a, b: F.silu(a) * b,
    }
    return others.get(case.variant) or getattr(torch, case.variant)


def scatter(case: Case) -> Function:
    whole, sliced = (("scatter", "index_copy"), ("scatter_add", "index_add"))[case.add]
    function = getattr(torch, sliced if len(case.indices) == 1 else whole)
    return lambda x, indices, updates: function(x, case.axis, indices, updates)


def sort(case: Case) -> Function:
    if case.top:
        return lambda x: x.topk(case.top, largest=case.descending).indices
    return lambda x: x.argsort(stable=True, descending=case.descending)


def pool(case: Case) -> Function:
    window: dict[str, Any] = {"stride": case.stride, "padding": case.pad, "ceil_mode": case.ceil}
    if case.variant == "max":
        function, window["dilation"] = getattr(F, f"max_pool{len(case.filter)}d"), case.dilation
    else:
        function = getattr(F, f"avg_pool{len(case.filter)}d")
        window["count_include_pad"] = case.count_pad
    return lambda x: function(x, case.filter, **window)


def resize(case: Case) -> Function:
    if case.variant == "nearest":
        return lambda x: F.interpolate(x, case.size)
    mode = ["linear", "bilinear"][len(case.size) - 1]
    return lambda x: F.interpolate(x, case.size, mode=mode, align_corners=case.align_corners)


def pad(case: Case) -> Function:
    ends = zip(case.pad[::-1], (case.pad_end or case.pad)[::-1], strict=True)
    pads = [each for pair in ends for each in pair]
    return lambda x: F.pad(x, pads, case.variant.replace("zero", "constant"))


def rope(case: Case) -> Function:
    def turn(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        a, b = (x[..., ::2], x[..., 1::2]) if case.interleaved else x.chunk(2, -1)
        pair = (a * cos - b * sin, b * cos + a * sin)
        return torch.stack(pair, -1).flatten(-2) if case.interleaved else torch.cat(pair, -1)

    return turn


FUNCTIONS: dict[str, Callable[[Case], Function]] = {
    "map": mapping,
    "select": lambda case: lambda x, indices: x.index_select(case.axis, indices),
    "gather": lambda case: lambda x, indices: x.gather(case.axis, indices),
    "scatter": scatter,
    "cumsum": lambda case: lambda x: x.cumsum(case.axis),
    "sort": sort,
    "pool": pool,
    "resize": resize,
    "pad": pad,
    "rope": rope,
}


def inputs(case: Case, values: Callable[[Shape], torch.Tensor], device: str) -> list[torch.Tensor]:
    """Those that the command gives a case. All but masks and indices come from `values`."""
    first, *others = map(values, case.shapes or [case.image])
    if case.variant == "where":
        return [first > 0, *others]
    if case.op == "rope":
        return [first, *(values((case.shape[-2], case.shape[-1] // 2)) for _ in "cs")]
    if not case.indices:
        return [first, *others]
    indices = torch.randint(case.shape[case.axis], case.indices, device=device)
    if case.op != "scatter":
        return [first, indices]
    updates = list(case.shape)
    updates[case.axis] = case.indices[0]
    return [first, indices, values(tuple(updates) if indices.ndim == 1 else case.indices)]
