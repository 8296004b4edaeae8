"""What PyTorch does for a case line, and how long it takes."""

import argparse
import functools
import math
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

import elementwise
import linear
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.backends.cuda.matmul.allow_tf32 = False
torch._dynamo.config.recompile_limit = 256

TYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "i8": torch.int8,
    "u8": torch.uint8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
}
LONG = 5e10
"""From this many operations on, a launch is long enough to time without repeating it."""
WINDOW = {"filter": 1, "stride": 1, "dilation": 1, "pad": 0, "output_pad": 0}
"""The options that have a number for each spatial axis, and their defaults."""
Shape = tuple[int, ...]


@dataclass
class Peer:
    function: Callable[..., torch.Tensor]
    operands: Callable[[], tuple[torch.Tensor, ...]]
    moved: int
    """Each input once and each output once, in bytes."""
    flops: int = 0
    others: dict[str, Callable[..., torch.Tensor]] = field(default_factory=dict)
    """More peers for the same operands, by name."""


def dims(text: str) -> Shape:
    return tuple(int(n) for n in re.split("[x,]", text))


def parse(line: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="a case")
    parser.add_argument("op")
    parser.add_argument("variant", nargs="?", help="a geometry, or a kind of the operation")
    for name in ("image", "permute", "axes", "size", "batch", "indices", "pad-end", "group-sizes"):
        parser.add_argument("--" + name, type=dims)
    parser.add_argument("--shape", dest="shapes", type=dims, action="append")
    for name, default in WINDOW.items():
        parser.add_argument("--" + name.replace("_", "-"), type=dims, default=(default,))
    parser.add_argument("--dtype", default="f32")
    # PyTorch runs a case without these. Its column order and algorithm stand in for the others.
    for name in ("to", "layout", "columns", "algorithm", "tiling", "arch", "offsets"):
        parser.add_argument("--" + name)
    for name in ("precision", "activation", "weights", "scales"):
        parser.add_argument("--" + name)
    for name in ("bias", "residual", "relu", "gated", "log", "transpose-a", "transpose-b"):
        parser.add_argument("--" + name, action="store_true")
    for name in ("add", "descending", "ceil", "count-pad", "align-corners", "interleaved"):
        parser.add_argument("--" + name, action="store_true")
    for name in ("out-channels", "top", "kv-heads", "page-size"):
        parser.add_argument("--" + name, type=int)
    parser.add_argument("--causal", action="store_true")
    parser.add_argument("--alpha", type=float, default=1.0)
    parser.add_argument("--beta", type=float, default=0.0)
    parser.add_argument("--pass", dest="gives", default="forward")
    parser.add_argument("--groups", type=int, default=1)
    parser.add_argument("--axis", type=int, default=-1)
    parser.add_argument("--eps", type=float, default=1e-5)
    case = parser.parse_args(line.split())
    case.shape = case.shapes and case.shapes[0]
    for name in WINDOW if case.image else ():
        setattr(case, name, (getattr(case, name) * 3)[: len(case.image) - 2])
    return case


def rand(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    return (torch.randn(shape, device="cuda") * (1 if dtype.is_floating_point else 40)).to(dtype)


def copy(case: argparse.Namespace) -> Peer:
    source, to = TYPES[case.dtype], TYPES[case.to or case.dtype]
    order = case.permute or tuple(range(len(case.shape)))
    return Peer(
        lambda x: x.permute(order).to(to, memory_format=torch.contiguous_format, copy=True),
        lambda: (rand(case.shape, source),),
        math.prod(case.shape) * (source.itemsize + to.itemsize),
    )


def matrices(case: argparse.Namespace) -> list[tuple[int, int, bool, int]]:
    """The rows and columns of A, B and C, whether each is column-major, and its pitch."""
    if case.variant:
        g = {key: int(value) for key, value in re.findall(r"([a-zA-Z]+)(\d+)_", case.variant)}
        axes = {"A": ("m", "k"), "B": ("k", "n"), "C": ("m", "n")}
        return [
            (g[rows], g[columns], g["t" + name] != g["colMaj"], g["ld" + name.lower()])
            for name, (rows, columns) in axes.items()
        ]
    m, n, k = (case.size * 3)[:3]
    # One product with both Bs stands in for the gated form.
    n *= 1 + case.gated
    packed = [(m, k, case.transpose_a), (k, n, case.transpose_b), (m, n, False)]
    return [(rows, columns, t, rows if t else columns) for rows, columns, t in packed]


def gemm(case: argparse.Namespace) -> Peer:
    dtype = TYPES[case.variant.rsplit("_", 1)[1] if case.variant else case.dtype]
    if linear.applies(case):
        flops = 2 * math.prod((case.size * 3)[:3])
        operands = functools.partial(linear.operands, case, dtype)
        return Peer(linear.function(case), operands, linear.moved(case, dtype), flops)
    batch, all_three = case.batch or (), matrices(case)
    (m, k, *_), (_, n, *_), _ = all_three

    def matrix(rows: int, columns: int, is_column_major: bool, pitch: int) -> torch.Tensor:
        if is_column_major:
            return rand((*batch, columns, pitch), dtype)[..., :rows].mT
        return rand((*batch, rows, pitch), dtype)[..., :columns]

    def multiply(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        torch.backends.cuda.matmul.allow_tf32 = case.precision == "tf32"
        torch.matmul(a, b, out=out)
        torch.backends.cuda.matmul.allow_tf32 = False
        return out

    return Peer(
        multiply,
        lambda: tuple(matrix(*each) for each in all_three),
        math.prod(batch) * (m * k + k * n + m * n) * dtype.itemsize,
        2 * math.prod(batch) * m * n * k,
    )


def laid_out(case: argparse.Namespace, *shapes: Shape) -> Callable[[], tuple[torch.Tensor, ...]]:
    def tensor(shape: Shape) -> torch.Tensor:
        if case.layout != "nhwc":
            return rand(shape, TYPES[case.dtype])
        return rand((shape[0], *shape[2:], shape[1]), TYPES[case.dtype]).movedim(-1, 1)

    return lambda: tuple(map(tensor, shapes))


def output_size(case: argparse.Namespace) -> list[int]:
    spans = [d * (f - 1) + 1 for d, f in zip(case.dilation, case.filter, strict=True)]
    axes = zip(case.image[2:], case.pad, spans, case.stride, case.output_pad, strict=True)
    if case.op == "conv-transpose":
        return [(size - 1) * step + span - 2 * pad + end for size, pad, span, step, end in axes]
    return [(size + 2 * pad - span) // step + 1 for size, pad, span, step, _ in axes]


def conv(case: argparse.Namespace) -> Peer:
    is_transposed, (n, channels, *_) = case.op == "conv-transpose", case.image
    output = (n, case.out_channels, *output_size(case))
    whole, grouped = (channels, output[1]) if is_transposed else (output[1], channels)
    weights = (whole, grouped // case.groups, *case.filter)
    shapes = (case.image, weights, output)
    window = (case.stride, case.pad, case.dilation, is_transposed, case.output_pad, case.groups)
    wanted = [case.gives == "data", case.gives == "weights", False]

    def convolve(x: torch.Tensor, w: torch.Tensor, *dy: torch.Tensor) -> torch.Tensor:
        with torch.backends.cudnn.flags(True, benchmark=True, allow_tf32=case.precision == "tf32"):
            if dy:
                return torch.ops.aten.convolution_backward(*dy, x, w, None, *window, wanted)
            return torch.ops.aten.convolution(x, w, None, *window)

    return Peer(
        convolve,
        laid_out(case, *shapes[: 2 if case.gives == "forward" else 3]),
        sum(map(math.prod, shapes)) * TYPES[case.dtype].itemsize,
        2 * math.prod(case.image if is_transposed else output) * math.prod(weights[1:]),
    )


def windowed(case: argparse.Namespace) -> Peer:
    dtype, (n, channels, *size) = TYPES[case.dtype], case.image
    windows = math.prod(output_size(case))
    window = {"dilation": case.dilation, "padding": case.pad, "stride": case.stride}
    columns = (n, channels * math.prod(case.filter), windows)
    moved = (math.prod(columns) + math.prod(case.image)) * dtype.itemsize
    if case.op == "im2col":
        return Peer(lambda x: F.unfold(x, case.filter, **window), laid_out(case, case.image), moved)
    return Peer(
        lambda x: F.fold(x, size, case.filter, **window), lambda: (rand(columns, dtype),), moved
    )


def softmax(case: argparse.Namespace) -> Callable[..., torch.Tensor]:
    return functools.partial(F.log_softmax if case.log else F.softmax, dim=case.axis)


def norm(case: argparse.Namespace) -> Callable[..., torch.Tensor]:
    if case.variant == "group":
        return lambda x, *affine: F.group_norm(x, case.groups, *affine, eps=case.eps)
    function = F.rms_norm if case.variant == "rms" else F.layer_norm
    return lambda x, *affine: function(x, case.shape[case.axis :], *affine, eps=case.eps)


def reduce(case: argparse.Namespace) -> Callable[..., torch.Tensor]:
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(case.variant, case.variant))
    if not case.variant.startswith("arg"):
        return lambda x: function(x, case.axes, keepdim=True)
    # PyTorch finds a position along one axis only.
    last = tuple(range(-len(case.axes), 0))
    kept = [1 if axis in case.axes else n for axis, n in enumerate(case.shape)]
    return lambda x: function(x.movedim(case.axes, last).flatten(last[0]), -1).view(kept)


ROWS = {"softmax": softmax, "norm": norm, "reduce": reduce}


def affine_shapes(case: argparse.Namespace) -> list[Shape]:
    """Those of the weight and the bias that the command gives a norm."""
    if case.op != "norm":
        return []
    shape = case.shape[1:2] if case.variant == "group" else case.shape[case.axis :]
    return [shape] * (1 if case.variant == "rms" else 2)


def rows(case: argparse.Namespace) -> Peer:
    dtype, elements, affine = TYPES[case.dtype], math.prod(case.shape), affine_shapes(case)

    def operands() -> tuple[torch.Tensor, ...]:
        x = rand(case.shape, dtype)
        x = x.movedim(1, -1).contiguous().movedim(-1, 1) if case.layout == "nhwc" else x
        return x, *(rand(shape, dtype) for shape in affine)

    written = elements * dtype.itemsize
    if case.op == "reduce":
        results = elements // math.prod(case.shape[axis] for axis in case.axes)
        written = results * (8 if case.variant.startswith("arg") else dtype.itemsize)
    read = (elements + sum(map(math.prod, affine))) * dtype.itemsize
    return Peer(ROWS[case.op](case), operands, read + written)


def thread_tiles(case: argparse.Namespace) -> Peer:
    function = elementwise.FUNCTIONS[case.op](case)

    def operands() -> tuple[torch.Tensor, ...]:
        return tuple(elementwise.inputs(case, lambda shape: laid_out(case, shape)()[0], "cuda"))

    read = [each.nbytes for each in operands()]
    written = function(*operands()).nbytes
    # These read only what their indices name.
    read[0] = written if case.op in ("select", "gather") else read[0]
    return Peer(function, operands, sum(read) + written)


def attention(case: argparse.Namespace) -> Peer:
    """cuDNN and FlashAttention-2, with no pages. A few queries are timed with no causal mask."""
    (batch, heads, queries, keys, size), dtype = case.size, TYPES[case.dtype]
    kv_heads, is_causal = case.kv_heads or heads, case.causal and queries == keys
    shapes = [(batch, queries, heads, size), *[(batch, keys, kv_heads, size)] * 2]

    def operands() -> tuple[torch.Tensor, ...]:
        # As the command's are. The values decide how much power a card draws.
        tensors = (torch.empty(shape, dtype=dtype, device="cuda") for shape in shapes)
        return tuple(each.uniform_(-1, 1).transpose(1, 2) for each in tensors)

    def on(backend: SDPBackend) -> Callable[..., torch.Tensor]:
        def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            with sdpa_kernel(backend):
                return F.scaled_dot_product_attention(
                    q, k, v, is_causal=is_causal, enable_gqa=kv_heads != heads
                )

        return attend

    moved = 2 * (math.prod(shapes[0]) + math.prod(shapes[1])) * dtype.itemsize
    flops = 4 * batch * heads * queries * keys * size // (1 + is_causal)
    others = {"flash": on(SDPBackend.FLASH_ATTENTION)}
    return Peer(on(SDPBackend.CUDNN_ATTENTION), operands, moved, flops, others)


def build(line: str) -> Peer:
    case = parse(line)
    peers = {
        "copy": copy,
        "gemm": gemm,
        "conv": conv,
        "conv-transpose": conv,
        "attention": attention,
    }
    peers |= dict.fromkeys(ROWS, rows) | dict.fromkeys(elementwise.FUNCTIONS, thread_tiles)
    return peers.get(case.op, windowed)(case)


def streaming(elements: int) -> Peer:
    """The simplest kernel there is. A graph's memcpy node is 20% slower, so it is no ceiling."""
    return Peer(
        lambda a, b: torch.neg(a, out=b),
        lambda: (rand((elements,), torch.float32), rand((elements,), torch.float32)),
        8 * elements,
    )


class Timer:
    """A graph of launches that cycles through operands totalling four times the L2."""

    def __init__(self, peer: Peer, compiled: bool = False) -> None:
        function = torch.compile(peer.function, dynamic=False) if compiled else peer.function
        cache = torch.cuda.get_device_properties().L2_cache_size
        count = min(64, max(1 if peer.flops else 2, math.ceil(4 * cache / peer.moved)))
        least = 1 if peer.flops >= LONG else 8
        self.sets = [peer.operands() for _ in range(count)]
        for _ in range(2):
            function(*self.sets[0])
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.outputs = [function(*each) for each in self.sets * math.ceil(least / count)]

    def microseconds(self) -> float:
        """For one launch: the median of seven replays, after one to warm up."""
        times = []
        for _ in range(8):
            start, end = torch.cuda.Event(True), torch.cuda.Event(True)
            start.record()
            self.graph.replay()
            end.record()
            end.synchronize()
            times.append(float(start.elapsed_time(end)) * 1e3 / len(self.outputs))
        return statistics.median(times[1:])
