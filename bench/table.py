"""Writes the results of compare.py into the tables of docs/performance.md."""

import argparse
import itertools
import json
import statistics
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
MARK = "<!-- bench/table.py writes the rest of this page. -->\n"
LONGEST_TABLE = 30
"""A longer file gets only its summary."""
PEERS = {"torch": "PyTorch", "compiled": "torch.compile"}
Row = dict[str, Any]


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


def section(file: str, rows: list[Row], run: Row) -> str:
    peers = [peer for peer in PEERS if peer in rows[0]["speedup"]]
    against = [f"Speed-up over {PEERS[peer]}" for peer in peers]
    operations = itertools.groupby(rows, lambda row: str(row["case"]).split()[0])
    text = f"\n### {file}\n\n{run['card']}, PyTorch {run['torch']}, "
    text += f"ceiling {run['ceiling_gbs']:,.0f} GB/s.\n\n"
    text += table(
        ["Share of the ceiling", "Geometric mean", "Median", "Worst"]
        + [f"{heading} (worst)" for heading in against],
        [summary(name, list(group), peers) for name, group in operations],
    )
    if len(rows) > LONGEST_TABLE:
        return text
    cells = [
        [f"`{row['case']}`", f"{row['us']['tilekit']:.1f}", f"{row['share']:.1%}"]
        + [f"{row['speedup'][peer]:.2f}x" for peer in peers]
        for row in rows
    ]
    return text + "\n" + table(["Case", "µs", "Of the ceiling", *against], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path)
    text = PAGE.read_text("utf-8").split(MARK)[0] + MARK
    for path in parser.parse_args().results:
        run = json.loads(path.read_text())
        for file, rows in itertools.groupby(run["rows"], lambda row: str(row["file"])):
            text += section(file, list(rows), run)
    PAGE.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
