"""Compares what `tilekit explain` says of some kernels' accesses with what ncu measures."""

import argparse
import csv
import json
import subprocess

CASES = [
    "col2im --image 8x64x56x56 --filter 3 --pad 1",
    "copy --shape 2048x2048 --permute 1,0",
    "copy --shape 2047x2049 --permute 1,0 --dtype f16",
    "gemm --size 512 --transpose-a --splits 1 --tiling gemm_mma_f32_f64_t64x64x32_w2x2_r3",
    "conv --image 8x64x28x28 --out-channels 64 --filter 3 --pad 1 --layout nhwc",
    # This tiling is bad on purpose: neighbouring threads are eight elements apart.
    "im2col --image 8x64x56x56 --filter 3 --pad 1 --tiling tile=128x128",
]
LOADED = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
STORED = "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"
# The hardware's own counter of conflicts also counts waits for the cache's fills. These two count
# each instruction's passes, and those it would take with no conflict.
PASSES = "memory_l1_wavefronts_shared"
IDEAL = "memory_l1_wavefronts_shared_ideal"


def output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def explained(tilekit: str, case: str) -> tuple[str, list[float]]:
    """The instance, and its counts scaled from the traced blocks to the grid."""
    plan = json.loads(output(tilekit, "explain", *case.split(), "--json"))
    launch = next(each for each in plan["launches"] if each["instance"] == plan["instance"])
    scale = launch["grid"][0] * launch["grid"][1] / launch["traced_blocks"]
    accesses = launch["accesses"]
    counts = [accesses[name]["sectors"] for name in ("global_loads", "global_stores")]
    for key in ("passes", "bank_conflicts"):
        counts.append(sum(each.get(key, 0) for each in accesses.values()))
    return plan["instance"], [scale * count for count in counts]


def measured(tilekit: str, case: str, instance: str) -> list[float]:
    names = [LOADED, STORED, PASSES, IDEAL]
    ncu = ["ncu", "--csv", "--clock-control", "none", "-k", instance, "--launch-count", "1"]
    run = [tilekit, *case.split(), "--check", "none", "--repeat", "1"]
    lines = output(*ncu, "--metrics", ",".join(names), *run).splitlines()
    rows = csv.DictReader(line for line in lines if line.startswith('"'))
    values = {row["Metric Name"]: row["Metric Value"].replace(",", "") for row in rows}
    loaded, stored, passes, ideal = (float(values[name]) for name in names)
    return [loaded, stored, passes, passes - ideal]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilekit", default="target/release/tilekit")
    tilekit = parser.parse_args().tilekit
    print("| Case | Sectors loaded | Sectors stored | Shared passes | Bank conflicts |")
    print("| --- | --: | --: | --: | --: |")
    for case in CASES:
        instance, ours = explained(tilekit, case)
        cells = [
            f"{real:,.0f} ({said / real - 1:+.1%})" if real else f"0 ({said:,.0f})"
            for said, real in zip(ours, measured(tilekit, case, instance), strict=True)
        ]
        print(f"| `{case}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
