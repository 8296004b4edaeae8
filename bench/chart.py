"""Draws every family of the benchmark against its peer and its limit."""

import statistics
from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt

Row = dict[str, str]
"""A line of results.tsv."""
OURS, PEER = "#c2410c", "#64748b"
# The dense peaks of an H100 SXM or an H200, in TFLOP/s. A split product is six in bf16.
PEAKS = {"split": 989 / 6, "f16": 989.0, "": 67.0}
# A name, a peer, a file of cases, and which of those belong.
FAMILIES: list[tuple[str, str, str, Callable[[str], bool]]] = [
    ("col2im", "torch.compile", "columns.txt", lambda case: "col2im" in case),
    ("im2col", "torch.compile", "columns.txt", lambda case: "im2col" in case),
    ("Copy, permute, convert", "torch.compile", "copy.txt", lambda _: True),
    ("Softmax", "torch.compile", "rows.txt", lambda case: "softmax" in case),
    ("Norms", "torch.compile", "rows.txt", lambda case: "norm" in case),
    ("Reductions", "torch.compile", "rows.txt", lambda case: "reduce" in case),
    ("GEMM f32", "cuBLAS", "gemm-f32.txt", lambda _: True),
    ("GEMM f32, split", "cuBLAS", "gemm-more.txt", lambda case: "split" in case),
    # cuBLAS is five times slower on this one's odd rows, which would flatter the mean.
    ("GEMM 16-bit", "cuBLAS", "gemm-tensor-core.txt", lambda c: "f16" in c and "50257" not in c),
    ("GEMM f64", "cuBLAS", "gemm-tensor-core.txt", lambda case: "f64" in case),
    ("Conv f32", "cuDNN", "conv.txt", lambda case: "f16" not in case and "groups" not in case),
    ("Conv bf16", "cuDNN", "conv.txt", lambda case: "f16" in case and "groups" not in case),
    ("Conv depthwise", "cuDNN", "conv.txt", lambda case: "groups" in case),
    ("Conv data gradient", "cuDNN", "conv-data.txt", lambda _: True),
    ("Conv weight gradient", "cuDNN", "conv-weights.txt", lambda _: True),
    ("Attention, prefill", "cuDNN", "attention-prefill.txt", lambda _: True),
    ("Attention, decoding", "cuDNN", "attention-decode.txt", lambda case: "x1x" in case),
]


def percent_of_limit(row: Row) -> float:
    """tilekit's. The limit is that of memory or of arithmetic, whichever binds."""
    peak = next(peak for word, peak in PEAKS.items() if word in row["case"])
    return 100 * max(float(row["share"]), float(row["tflops"] or 0) / peak)


def draw(rows: list[Row], card: str, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilekit", "font.size": 10})
    figure, axes = plt.subplots(figsize=(9, 7), layout="constrained")
    for place, (_, peer, file, belongs) in enumerate(FAMILIES):
        own = [row for row in rows if row["file"] == file and belongs(row["case"])]
        column = "over_compiled" if "compile" in peer else "over_torch"
        speedups = [float(row[column]) for row in own]
        ours = [percent_of_limit(row) for row in own]
        theirs = [percent / speedup for percent, speedup in zip(ours, speedups, strict=True)]
        for y, shares, colour, name in [
            (place - 0.19, ours, OURS, "tilekit"),
            (place + 0.19, theirs, PEER, "its peer"),
        ]:
            label = name if place == 0 else None
            mean = statistics.geometric_mean(shares)
            axes.barh(y, mean, height=0.36, color=colour, alpha=0.55, label=label)
            axes.plot(shares, [y] * len(shares), "o", color=colour, markersize=2.5)
        ratio = f"{statistics.geometric_mean(speedups):.2f}x {peer}"
        axes.text(1.01, place, ratio, va="center", transform=axes.get_yaxis_transform())
    axes.axvline(100, color="black", linewidth=1)
    axes.set_yticks(range(len(FAMILIES)), [family[0] for family in FAMILIES])
    axes.set_ylim(len(FAMILIES) - 0.4, -0.6)
    axes.set_xlabel(
        "Percent of the memory or arithmetic limit. Bars: geometric means. Dots: cases."
    )
    axes.set_title(card, loc="left")
    axes.legend(loc="upper right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
