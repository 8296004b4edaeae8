"""Checks tilekit against PyTorch on seeded random problems, through --input and --output."""

import argparse
import json
import math
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import elementwise
import numpy as np
import peers
import torch
import torch.nn.functional as F
from peers import TYPES
from safetensors.torch import load_file, save_file

FLOATS = ["f32", "f64", "f16", "bf16"]
Problem = tuple[str, list[torch.Tensor], torch.Tensor]
"""A case line, its inputs, and PyTorch's result."""


def joined(numbers: list[int]) -> str:
    return "x".join(map(str, numbers))


def windowed(rng: random.Random) -> list[Problem]:
    """The entries are small integers, so that sums are exact in any order."""
    dtype = TYPES[rng.choice(FLOATS)]
    limits = [(1, 5), (1, 4), (1, 2), (0, 3), (9, 40)]
    taps, stride, dilation, pad, size = ([rng.randint(*each) for _ in "hw"] for each in limits)
    shape = [rng.randint(1, 5), rng.randint(1, 20), *size]
    flags = f"--filter {joined(taps)} --stride {joined(stride)} --dilation {joined(dilation)}"
    flags += f" --pad {joined(pad)} --layout {rng.choice(['nchw', 'nhwc'])}"
    image = torch.randn(shape).to(dtype)
    unfolded = F.unfold(image.double(), taps, dilation, pad, stride)
    columns = torch.randint_like(unfolded, -99, 100)
    folded = F.fold(columns, size, taps, dilation, pad, stride)
    return [
        (f"im2col {flags}", [image], unfolded.to(dtype)),
        (f"col2im --image {joined(shape)} {flags}", [columns.to(dtype)], folded.to(dtype)),
    ]


def convolution(rng: random.Random) -> Problem:
    """Any pass of a plain or a transposed one, on small integers too. Half have the windows and
    the channels of real models, which the special kernels need."""
    is_usual, rank, transposed = rng.random() < 0.5, rng.choice([1, 2, 2, 3]), rng.random() < 0.3
    dtype = TYPES[rng.choice(["f16", "bf16", "f16", "bf16", "f32"] if is_usual else FLOATS)]
    size = [rng.randint(9, [200, 40, 12][rank - 1]) for _ in range(rank)]
    if is_usual:
        window = rng.choice([(3, 1, 1), (3, 1, 1), (3, 2, 1), (1, 1, 0), (4, 2, 1), (2, 2, 0)])
        taps, stride, pad, end, dilation = ([each] * rank for each in (*window, window[2], 1))
        groups, c = rng.choice([(1, 16), (1, 64), (1, 128), (32, 1), (32, 4), (16, 8), (8, 16)])
        k = c if groups > 1 else rng.choice([16, 64, 96])
    else:
        limits = [(1, 5), (1, 3), (1, 2), (0, 3), (0, 3)]
        taps, stride, dilation, pad, end = ([rng.randint(*each) for _ in size] for each in limits)
        groups = rng.choice([1, 1, 1, 2, 3, 16])
        widths = [1, 1, 3, 4, 8] if groups > 3 else [1, 3, 8, 20, 32, 72]
        c, k = rng.choice(widths), rng.choice(widths)
    shapes = [[rng.randint(1, 4), groups * c, *size], [groups * k, c, *taps]]
    if transposed:
        shapes[1][:2] = groups * c, k
    x, w = (torch.randint(-3, 4, shape).double().requires_grad_() for shape in shapes)
    flags = f"--image {joined(shapes[0])} --filter {joined(taps)} --stride {joined(stride)}"
    flags += f" --dilation {joined(dilation)} --pad {joined(pad)} --pad-end {joined(end)}"
    flags += f" --groups {groups} --layout {rng.choice(['nchw', 'nhwc'])}"
    flags += f" --precision {rng.choice(['full', 'split', 'tf32'])}"
    flags += rng.choice(["", "", " --workspace 0"])
    pads = [each for axis in reversed(range(rank)) for each in (pad[axis], end[axis])]
    if transposed:
        extra = [rng.randrange(max(each)) for each in zip(stride, dilation, strict=True)]
        flags = f"conv-transpose {flags} --output-pad {joined(extra)}"
        y = getattr(F, f"conv_transpose{rank}d")(x, w, None, stride, 0, extra, groups, dilation)
        y = F.pad(y, [-each for each in pads])
    else:
        flags = f"conv {flags}"
        y = getattr(F, f"conv{rank}d")(F.pad(x, pads), w, None, stride, 0, dilation, groups)
    dy, bias = torch.randint_like(y, -3, 4), torch.randint(-9, 10, [groups * k]).double()
    dx, dw = torch.autograd.grad(y, (x, w), dy)
    more, inputs, result = rng.choice(
        [
            ("", [x, w], y),
            ("--relu", [x, w, bias], (y + bias.view(-1, *[1] * rank)).relu()),
            ("--pass data", [dy, w], dx),
            ("--pass weights", [x, dy], dw),
        ]
    )
    to = dtype
    if result is dw and dtype.itemsize == 2 and rng.random() < 0.5:
        more, to = more + " --to f32", torch.float32
    return f"{flags} {more}", [each.detach().to(dtype) for each in inputs], result.to(to)


def copy(rng: random.Random) -> Problem:
    to = rng.choice([*FLOATS, "f8e4m3", "f8e5m2"])
    source = torch.randn([rng.randint(1, 24) for _ in range(rng.randint(1, 4))]) * 20
    order = rng.sample(range(source.ndim), source.ndim)
    return (
        f"copy --permute {joined(order)} --to {to}",
        [source],
        source.permute(order).to(TYPES[to]),
    )


def rows(rng: random.Random) -> Problem:
    """A softmax, a norm or a reduction, of quarters, so that sums are exact and maxima tie."""
    shape = [rng.randint(1, 12) for _ in range(rng.randint(2, 4))]
    shape[rng.randrange(len(shape))] = rng.choice([7, 64, 197, 1000, 4096, 20001])
    axes = sorted(rng.sample(range(len(shape)), rng.randint(1, len(shape))))
    groups = rng.choice([n for n in range(1, 33) if shape[1] % n == 0])
    reduction = rng.choice(["sum", "mean", "max", "min", "argmax", "argmin"])
    # A short row may have no variance. A small epsilon would then magnify the mean's rounding.
    layer_eps, group_eps = (
        1e-5 if length >= 32 else 0.25
        for length in (math.prod(shape[axes[0] :]), math.prod(shape[1:]) // groups)
    )
    line = rng.choice(
        [
            f"softmax --axis {axes[0]} {rng.choice(['', '--log'])}",
            f"norm {rng.choice(['layer', 'rms'])} --axis {axes[0]} --eps {layer_eps}",
            f"norm group --groups {groups} --eps {group_eps}",
            *[f"reduce {reduction} --axes {','.join(map(str, axes))}"] * 2,
        ]
    )
    line += f" --shape {joined(shape)}" + rng.choice(["", " --layout nhwc"] if shape[2:] else [""])
    case, dtype = peers.parse(line), TYPES[rng.choice(FLOATS)]
    inputs = [torch.randint(-16, 17, each) / 4 for each in [shape, *peers.affine_shapes(case)]]
    result = peers.ROWS[case.op](case)(*(each.double() for each in inputs))
    result = result.to(dtype) if result.is_floating_point() else result
    return line, [each.to(dtype) for each in inputs], result


def image_line(rng: random.Random) -> str:
    """Pooling, resizing or padding, within PyTorch's limits."""
    rank = rng.choice([1, 2, 2, 3])
    size = [rng.randint(5, [300, 40, 12][rank - 1]) for _ in range(rank)]
    taps, stride, dilation, start, end, to = (
        [rng.randint(*each) for _ in size]
        for each in [(1, 3), (1, 3), (1, 2), (0, 4), (0, 4), (1, 50)]
    )
    pad = [rng.randint(0, each // 2) for each in taps]
    window = f"--filter {joined(taps)} --stride {joined(stride)} --pad {joined(pad)}"
    window += rng.choice(["", " --ceil"])
    resizing = rng.choice(
        ["nearest", "bilinear", "bilinear --align-corners"][: 1 if rank > 2 else 3]
    )
    padding = rng.choice(["zero", "reflect", "replicate", "circular"])
    line = rng.choice(
        [
            f"pool max {window} --dilation {joined(dilation)}",
            f"pool average {window} {rng.choice(['', '--count-pad'])}",
            f"resize {resizing} --size {joined(to)}",
            f"pad {padding} --pad {joined(start)} --pad-end {joined(end)}",
        ]
    )
    image = joined([rng.randint(1, 3), rng.choice([1, 3, 8, 20, 32]), *size])
    return f"{line} --image {image} --layout {rng.choice(['nchw', 'nhwc'])}"


def tensor_line(rng: random.Random) -> str:
    """A map, RoPE, or an operation along an axis."""
    shape = [rng.randint(1, 9) for _ in range(rng.randint(1, 4))]
    shape[rng.randrange(len(shape))] = rng.choice([7, 64, 197, 1000, 4096, 9001])
    axis, own, x = rng.randrange(len(shape)), rng.randint(1, 70), f"--shape {joined(shape)}"
    part = f"--shape {joined([rng.choice([1, n]) for n in shape[rng.randrange(len(shape)) :]])}"
    indices = joined([own if nth == axis else rng.randint(1, n) for nth, n in enumerate(shape)])
    along = f"{x} --axis {axis}"
    head = joined([rng.randint(1, 3), rng.randint(1, 5), own, rng.choice([2, 6, 64, 80])])
    return rng.choice(
        [
            *[f"map {rng.choice(elementwise.UNARY)} {x} --alpha 3 --beta 0.5"] * 2,
            *[f"map {rng.choice(elementwise.BINARY)} {x} {part}"] * 2,
            f"map where {part} {x} {part}",
            f"select {along} --indices {own}",
            f"gather {along} --indices {indices}",
            f"scatter {along} --indices {rng.choice([own, indices])} {rng.choice(['', '--add'])}",
            f"cumsum {along}",
            f"sort {x} {rng.choice(['', '--descending'])}",
            f"rope --shape {head} {rng.choice(['', '--interleaved'])}",
        ]
    )


def thread_tiles(rng: random.Random) -> Problem:
    """On quarters too, in random views. On one thread, PyTorch puts the last of equal indices."""
    line = image_line(rng) if rng.random() < 0.3 else tensor_line(rng)
    case, dtype = peers.parse(line), TYPES[rng.choice(FLOATS)]
    inputs = elementwise.inputs(case, lambda at: torch.randint(-16, 17, at).double() / 4, "cpu")
    # PyTorch finds the nearest pixel in f32, except for an image of f64.
    exact = [each.float() for each in inputs] if case.variant == "nearest" else inputs
    result = elementwise.FUNCTIONS[case.op](case)(*exact)
    types = {torch.float64: dtype, torch.float32: dtype, torch.bool: torch.uint8}
    *inputs, result = (each.to(types.get(each.dtype, each.dtype)) for each in [*inputs, result])
    return f"{line} --views {rng.randrange(1000)}", inputs, result


def agrees(line: str, found: torch.Tensor, expected: torch.Tensor) -> bool:
    """Exactly, but for the operations that round. Those may lose one rounding of the result, and 4
    of the type that they work in, or 32 along a row. A norm's and a logarithm's are of about 8."""
    if found.dtype != expected.dtype or found.shape != expected.shape:
        return False
    if line.startswith(("map", "pool average", "resize bilinear")) and found.is_floating_point():
        own, work = torch.finfo(found.dtype), min(torch.finfo(found.dtype).eps, 2**-23)
        # These add terms of about 4. PyTorch's own bilinear weights lose a rounding of a position.
        cancels = any(word in line for word in ("pool", "resize", "gelu"))
        floor = 16 * work + 2**-40 * ("resize" in line) if cancels else own.tiny
        return bool(
            torch.allclose(found.double(), expected.double(), own.eps + 4 * work, floor, True)
        )
    if not line.startswith(("softmax", "norm", "reduce mean")):
        return bool(torch.equal(found.double(), expected.double()))
    own, work = torch.finfo(found.dtype), min(torch.finfo(found.dtype).eps, 2**-23)
    floor = 8 * 32 * work if "norm" in line or "--log" in line else own.eps * own.tiny
    # Along an outer axis PyTorch adds one term at a time, and each can cost it a rounding of f64.
    share = own.eps + 32 * work + (max(found.shape) * 2**-53 if "softmax" in line else 0)
    return bool(torch.allclose(found.double(), expected.double(), share, floor))


def save(tensor: torch.Tensor, stem: Path, rng: random.Random) -> Path:
    """In any of the ways that NumPy and safetensors store it."""
    if tensor.dtype == torch.bfloat16 or rng.random() < 0.3:
        save_file({"x": tensor.contiguous()}, stem.with_suffix(".safetensors"))
        return stem.with_suffix(".safetensors")
    array = tensor.numpy()
    array = array.astype(array.dtype.newbyteorder(">" if rng.random() < 0.5 else "<"))
    np.save(stem, np.asfortranarray(array) if rng.random() < 0.5 else array)
    return stem.with_suffix(".npy")


def load(path: Path) -> torch.Tensor:
    return torch.from_numpy(np.load(path)) if path.suffix == ".npy" else load_file(path)["out"]


def kernel_of(instance: str) -> str:
    return "_".join(instance.split("_")[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilekit", default="target/release/tilekit")
    parser.add_argument("--count", type=int, default=100)
    args, rng = parser.parse_args(), random.Random(0)
    torch.manual_seed(0)
    problems = [each for _ in range(args.count) for each in [*windowed(rng), copy(rng)]]
    problems += [convolution(rng) for _ in range(6 * args.count)]
    problems += [rows(rng) for _ in range(2 * args.count)]
    torch.set_num_threads(1)
    problems += [thread_tiles(rng) for _ in range(5 * args.count)]
    with tempfile.TemporaryDirectory() as folder:
        lines, outputs = [], []
        for number, (line, inputs, expected) in enumerate(problems):
            suffix = "npy" if expected.dtype in (torch.float16, torch.float32) else "safetensors"
            outputs.append(Path(folder, f"out{number}.{suffix}"))
            paths = [save(x, Path(folder, f"in{number}-{i}"), rng) for i, x in enumerate(inputs)]
            given = " ".join(f"--input {path}" for path in paths)
            lines.append(f"{line} {given} --output {outputs[-1]}\n")
        command = [args.tilekit, "run", "-", "--json", "--repeat", "1"]
        report = subprocess.check_output(command, input="".join(lines), text=True)
        each = zip(problems, outputs, strict=True)
        wrong = [line for (line, _, expected), at in each if not agrees(line, load(at), expected)]
    if wrong:
        raise SystemExit("\n".join(["tilekit and PyTorch differ on:", *wrong]))
    results = [json.loads(line) for line in report.splitlines()]
    kernels = Counter(kernel_of(result["instance"]) for result in results)
    print(f"{len(problems)} results agree with PyTorch's, on {results[0]['device']}. They ran on:")
    print(", ".join(f"{kernel} ({count})" for kernel, count in sorted(kernels.items())))


if __name__ == "__main__":
    main()
