"""Times tilekit and PyTorch in turn on case files, and saves the results as JSON."""

import argparse
import dataclasses
import json
import statistics
from pathlib import Path
from typing import Any

import peers
import torch
from command import Tilekit, cases

ROUNDS = 3
GIB_OF_F32 = 1 << 28


def measure(
    tilekit: Tilekit, line: str, peer: peers.Peer, compiled: bool = False, check: bool = False
) -> dict[str, Any]:
    """Alternates, because a card's speed drifts. The first round may check tilekit's result."""
    timers = {"torch": peers.Timer(peer)}
    for name, function in peer.others.items():
        timers[name] = peers.Timer(dataclasses.replace(peer, function=function))
    if compiled and not peer.flops:
        timers["compiled"] = peers.Timer(peer, compiled=True)
    rounds = []
    for number in range(ROUNDS):
        ours = tilekit.run(line, check=check and number == 0)
        times = {name: timer.microseconds() for name, timer in timers.items()}
        rounds.append({"tilekit": ours["time_us"], **times})
    return {
        "case": line,
        "instance": ours["instance"],
        "bytes": peer.moved,
        "flops": peer.flops,
        "us": {name: statistics.median(each[name] for each in rounds) for name in rounds[0]},
        "speedup": {
            name: statistics.median(each[name] / each["tilekit"] for each in rounds)
            for name in timers
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tilekit", default="target/release/tilekit")
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--no-check", action="store_true", help="if `tilekit run` has checked them")
    args = parser.parse_args()

    tilekit = Tilekit(args.tilekit)
    stream = measure(tilekit, f"copy --shape {GIB_OF_F32}", peers.streaming(GIB_OF_F32))
    ceiling = stream["bytes"] / min(stream["us"].values())
    card, rows = torch.cuda.get_device_name(), []
    print(f"{card}, torch {torch.__version__}, ceiling {ceiling / 1e3:.0f} GB/s")
    for path in args.files:
        for line in cases(path):
            row = measure(tilekit, line, peers.build(line), not args.no_compile, not args.no_check)
            rows.append(
                {"file": path.name, "share": row["bytes"] / row["us"]["tilekit"] / ceiling, **row}
            )
            print(
                f"{rows[-1]['share']:4.0%} {min(row['speedup'].values()):5.2f}x {line}", flush=True
            )
            results = {"card": card, "torch": torch.__version__, "ceiling_gbs": ceiling / 1e3}
            args.json.write_text(json.dumps({**results, "rows": rows}, indent=1))
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
