"""Writes the results of compare.py into the tables of docs/performance.md, and the chart."""

import argparse
import itertools
import json
import statistics
from pathlib import Path

import chart
from chart import Row

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
MARK = "<!-- bench/table.py writes the rest of this page. -->\n"
LONGEST_TABLE = 35
"""A longer file gets only its summary."""
PEERS = {"torch": "PyTorch", "compiled": "torch.compile"}


def table(heading: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(heading) - 1)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *rows])


def summary(name: str, rows: list[Row], peers: list[str]) -> list[str]:
    shares = [row["share"] for row in rows]
    figures = [statistics.geometric_mean(shares), statistics.median(shares), min(shares)]
    speedups = [[row["speedup"][peer] for row in rows] for peer in peers]
    return [
        f"{name}, {len(rows)} cases",
        *(f"{figure:.1%}" for figure in figures),
        *(f"{statistics.geometric_mean(each):.2f}x ({min(each):.2f}x)" for each in speedups),
    ]


def moves(rows: list[Row]) -> tuple[str, str]:
    """The summary and the whole table of operations that are bound by memory."""
    peers = [peer for peer in PEERS if peer in rows[0]["speedup"]]
    against = [f"Speed-up over {PEERS[peer]}" for peer in peers]
    operations = itertools.groupby(rows, lambda row: str(row["case"]).split()[0])
    short = table(
        ["Share of the ceiling", "Geometric mean", "Median", "Worst"]
        + [f"{heading} (worst)" for heading in against],
        [summary(name, list(group), peers) for name, group in operations],
    )
    cells = [
        [f"`{row['case']}`", f"{row['us']['tilekit']:.1f}", f"{row['share']:.1%}"]
        + [f"{row['speedup'][peer]:.2f}x" for peer in peers]
        for row in rows
    ]
    return short, table(["Case", "µs", "Of the ceiling", *against], cells)


def products(rows: list[Row]) -> tuple[str, str]:
    """The same for GEMM and convolution."""
    peer = "cuDNN" if rows[0]["case"].startswith("conv") else "cuBLAS"
    speedups = [row["speedup"]["torch"] for row in rows]
    figures = [statistics.geometric_mean(speedups), statistics.median(speedups), min(speedups)]
    short = table(
        [f"Speed-up over {peer}", "Geometric mean", "Median", "Worst"],
        [[f"{len(rows)} cases", *(f"{figure:.2f}x" for figure in figures)]],
    )
    cells = [
        [f"`{row['case']}`", f"{row['us']['tilekit']:.1f}"]
        + [f"{row['flops'] / row['us'][who] / 1e6:.1f}" for who in ("tilekit", "torch")]
        + [f"{row['share']:.0%}", f"{speedup:.2f}x"]
        for row, speedup in zip(rows, speedups, strict=True)
    ]
    return short, table(["Case", "µs", "TFLOP/s", peer, "Of the ceiling", "Speed-up"], cells)


def section(rows: list[Row], run: Row) -> str:
    short, whole = (products if rows[0]["flops"] else moves)(rows)
    text = f"\n{run['card']}, PyTorch {run['torch']}, ceiling {run['ceiling_gbs']:,.0f} GB/s.\n\n"
    return text + short + ("" if len(rows) > LONGEST_TABLE else "\n" + whole)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="of all the cases, on one card")
    runs = [json.loads(path.read_text()) for path in parser.parse_args().results]
    page = PAGE.read_text("utf-8").split(MARK)[0] + MARK
    for run in runs:
        for file, rows in itertools.groupby(run["rows"], lambda row: str(row["file"])):
            page += f"\n### {file}\n{section(list(rows), run)}"
    PAGE.write_text(page, "utf-8")
    every = [row for run in runs for row in run["rows"]]
    chart.draw(every, runs[0]["card"], PAGE.with_name("speed.svg"))


if __name__ == "__main__":
    main()
