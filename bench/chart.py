"""Draws every family of the benchmark against its peer and its limit."""

import statistics
from pathlib import Path

import matplotlib.pyplot as plt
from families import FAMILIES

Row = dict[str, str]
"""A line of results.tsv."""
OURS, PEER = "#c2410c", "#64748b"
# The dense peaks of an H100 SXM or an H200 in TFLOP/s, by the first of these that a case spells.
PEAKS = {
    "split": 989 / 6,
    "f8": 1979.0,
    "i8": 1979.0,
    "f16": 989.0,
    "--weights": 989.0,
    "tf32": 494.5,
    "": 67.0,
}


def share_of_limit(row: Row) -> float:
    """tilekit's. The limit is that of memory or of arithmetic, whichever binds."""
    peak = next(peak for word, peak in PEAKS.items() if word in row["case"])
    return max(float(row["share"]), float(row["tflops"] or 0) / peak)


def draw(rows: list[Row], card: str, path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilekit", "font.size": 10})
    figure, axes = plt.subplots(figsize=(10, 10), layout="constrained")
    for place, family in enumerate(FAMILIES):
        own = [row for row in rows if row["file"] == family.file]
        speedups = [float(row["over_torch"]) for row in own]
        ours = [100 * share_of_limit(row) for row in own]
        theirs = [percent / ratio for percent, ratio in zip(ours, speedups, strict=True)]
        for y, shares, colour, name in [
            (place - 0.19, ours, OURS, "tilekit"),
            (place + 0.19, theirs, PEER, "its peer"),
        ]:
            label = name if place == 0 else None
            mean = statistics.geometric_mean(shares)
            axes.barh(y, mean, height=0.36, color=colour, alpha=0.55, label=label)
            axes.plot(shares, [y] * len(shares), "o", color=colour, markersize=2.5)
        ratio = f"{statistics.geometric_mean(speedups):.2f}x {family.peer}"
        axes.text(1.01, place, ratio, va="center", transform=axes.get_yaxis_transform())
    axes.axvline(100, color="black", linewidth=1)
    axes.set_yticks(range(len(FAMILIES)), [family.title for family in FAMILIES])
    axes.set_ylim(len(FAMILIES) - 0.4, -0.6)
    axes.set_xlabel(
        "Percent of the memory or arithmetic limit. Bars: geometric means. Dots: cases."
    )
    axes.set_title(card, loc="left")
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
