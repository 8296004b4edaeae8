"""Merges compare.py's results into results.tsv, and writes the summaries and the chart from it."""

import argparse
import csv
import json
import statistics
from pathlib import Path
from typing import Any

import chart
from chart import Row
from families import FAMILIES

DATA = Path(__file__).with_name("results.tsv")
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
MARKS = ("<!-- From here, bench/table.py writes this page. -->\n", "<!-- Until here. -->\n")
LOSS = 0.8
"""A case with a lower speed-up is listed."""


def rows_of(run: dict[str, Any]) -> list[Row]:
    return [
        {
            "file": row["file"],
            "case": row["case"],
            "us": f"{row['us']['tilekit']:.1f}",
            "tflops": f"{row['flops'] / row['us']['tilekit'] / 1e6:.1f}" if row["flops"] else "",
            "share": f"{row['share']:.3f}",
            "over_torch": f"{row['speedup']['torch']:.2f}",
            "card": run["card"],
            "torch": run["torch"],
        }
        for row in run["rows"]
    ]


def merge(new: list[Row]) -> list[Row]:
    """The stored rows, in which those of each file that was measured again are replaced."""
    with DATA.open(encoding="utf-8", newline="") as stored:
        old = list(csv.DictReader(stored, dialect="excel-tab"))
    files = dict.fromkeys(row["file"] for row in old + new)
    rows = []
    for file in files:
        old_rows, new_rows = ([row for row in each if row["file"] == file] for each in (old, new))
        rows += new_rows or old_rows
    with DATA.open("w", encoding="utf-8", newline="") as stored:
        writer = csv.DictWriter(stored, list(rows[0]), dialect="excel-tab", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return rows


def table(title: str, heading: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(heading) - 1)
    lines = (f"| {' | '.join(cells)} |\n" for cells in [heading, rule, *rows])
    return f"\n### {title}\n\n{''.join(lines)}"


def summary(figures: list[float], form: str) -> str:
    return f"{form.format(statistics.geometric_mean(figures))} ({form.format(min(figures))})"


def cases(file: str, rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        share = f"{chart.share_of_limit(row):.0%}"
        return [f"`{row['case']}`", row["us"], row["tflops"], share, f"{row['over_torch']}x"]

    heading = ["Case", "µs", "TFLOP/s", "Of the limit", "Speed-up"]
    return table(f"`{file}`", heading, [cells(row) for row in rows if row["file"] == file])


def tables(rows: list[Row]) -> str:
    families, losses = [], []
    for family in FAMILIES:
        own = [row for row in rows if row["file"] == family.file]
        speedups = [float(row["over_torch"]) for row in own]
        shares = summary([chart.share_of_limit(row) for row in own], "{:.0%}")
        peer = f"`{family.peer}`" if family.peer.startswith("_") else family.peer
        families.append([family.title, str(len(own)), peer, summary(speedups, "{:.2f}x"), shares])
        losses += [(ratio, row) for ratio, row in zip(speedups, own, strict=True) if ratio < LOSS]
    files, drawn = dict.fromkeys(row["file"] for row in rows), {each.file for each in FAMILIES}
    losses.sort(key=lambda loss: loss[0])
    setups = sorted({f"an {row['card']} with PyTorch {row['torch']}" for row in rows})
    return (
        f"\nThese are from {' and '.join(setups)}.\n"
        + table("Families", ["Family", "Cases", "Peer", "Speed-up", "Of the limit"], families)
        + table(
            f"Their cases under {LOSS}x",
            ["Case", "µs", "Speed-up"],
            [[f"`{row['case']}`", row["us"], f"{ratio:.2f}x"] for ratio, row in losses],
        )
        + "".join(cases(file, rows) for file in files if file not in drawn)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="compare.py's, of whole case files")
    runs = [json.loads(path.read_text()) for path in parser.parse_args().results]
    rows = merge([row for run in runs for row in rows_of(run)])
    page, (start, end) = PAGE.read_text("utf-8"), MARKS
    before, after = page.partition(start)[0], page.partition(end)[2]
    PAGE.write_text(f"{before}{start}{tables(rows)}\n{end}{after}", "utf-8")
    cards = " and ".join(sorted({row["card"] for row in rows}))
    chart.draw(rows, cards, PAGE.with_name("speed.svg"))


if __name__ == "__main__":
    main()
