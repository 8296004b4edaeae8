"""Merges compare.py's results into results.tsv, and writes the summaries and the chart from it."""

import argparse
import csv
import json
import statistics
from pathlib import Path
from typing import Any

import chart
from chart import Row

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
            "over_compiled": f"{ratio:.2f}" if (ratio := row["speedup"].get("compiled")) else "",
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


def summary(rows: list[Row], column: str, form: str = "{:.2f}x") -> str:
    if not rows[0][column]:
        return ""
    figures = [float(row[column]) for row in rows]
    return f"{form.format(statistics.geometric_mean(figures))} ({form.format(min(figures))})"


def tables(rows: list[Row]) -> str:
    moves, products = [], []
    families: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        operation = "" if row["tflops"] else row["case"].split()[0]
        families.setdefault((row["file"], operation), []).append(row)
    for (file, operation), own in families.items():
        if operation:
            speeds = [summary(own, column) for column in ("over_torch", "over_compiled")]
            share = summary(own, "share", "{:.0%}")
            moves.append([f"{operation}, `{file}`", str(len(own)), share, *speeds])
        else:
            best = max(float(row["tflops"]) for row in own)
            products.append([f"`{file}`", str(len(own)), summary(own, "over_torch"), f"{best:.0f}"])
    losses = [
        [f"`{row['case']}`", row["us"], f"{row['over_torch']}x"]
        for row in sorted(rows, key=lambda row: float(row["over_torch"]))
        if float(row["over_torch"]) < LOSS
    ]
    setups: dict[str, dict[str, None]] = {}
    for row in rows:
        setups.setdefault(f"{row['card']} with PyTorch {row['torch']}", {})[row["file"]] = None
    where = (f"On {setup}: `{'`, `'.join(files)}`.\n" for setup, files in setups.items())
    return (
        f"\n{''.join(where)}"
        + table(
            "Operations that memory limits",
            ["Family", "Cases", "Of the ceiling", "Over PyTorch", "Over torch.compile"],
            moves,
        )
        + table(
            "GEMM, convolution and attention",
            ["Family", "Cases", "Over cuBLAS or cuDNN", "Most TFLOP/s"],
            products,
        )
        + table(f"Losses: every case under {LOSS}x", ["Case", "µs", "Speed-up"], losses)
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
