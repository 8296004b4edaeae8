"""Times two builds of tilekit in turn on case files, and lists what the second does worse."""

import argparse
import statistics
from pathlib import Path

from command import Tilekit, cases

LIMIT = 1.03


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", nargs=2, metavar="BINARY")
    parser.add_argument("files", nargs="+", type=Path)
    args = parser.parse_args()

    old, new = map(Tilekit, args.binaries)
    ratios = []
    for line in (line for path in args.files for line in cases(path)):
        turns: list[float] = []
        # One turn is enough for a case that is no slower.
        while not turns or (len(turns) < 7 and statistics.median(turns) > (1 + LIMIT) / 2):
            before, after = old.run(line, check=False), new.run(line, check=False)
            turns.append(after["time_us"] / before["time_us"])
        ratios.append(statistics.median(turns))
        if ratios[-1] > LIMIT or before["instance"] != after["instance"]:
            print(f"{ratios[-1]:.3f} {before['instance']} {after['instance']} {line}", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(
        f"{len(ratios)} cases take {mean:.3f} of the time: {min(ratios):.3f} to {max(ratios):.3f}"
    )
    raise SystemExit(max(ratios) > LIMIT)


if __name__ == "__main__":
    main()
