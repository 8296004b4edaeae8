"""Compares the error of tilekit's f32 GEMM, in full and split precision, with that of cuBLAS."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

torch.backends.cuda.matmul.allow_tf32 = False

INPUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "normal": torch.randn_like,
    "all positive": torch.rand_like,
    "scaled by 2^-20 to 2^20": lambda x: torch.randn_like(x) * 2 ** torch.randint_like(x, -20, 21),
}


def error(found: torch.Tensor, exact: torch.Tensor) -> float:
    return float((found.double() - exact).norm() / exact.norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", type=int)
    parser.add_argument("--tilekit", default="target/release/tilekit")
    args = parser.parse_args()
    torch.manual_seed(0)
    print("| Size | Inputs | cuBLAS | Full | Split |\n| --: | --- | --: | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        a_file, b_file, c_file = (Path(folder, f"{name}.npy") for name in "abc")
        for size in args.sizes:
            for name, draw in INPUTS.items():
                a, b = (draw(torch.empty(size, size, device="cuda")) for _ in range(2))
                np.save(a_file, a.cpu().numpy())
                np.save(b_file, b.cpu().numpy())
                exact = a.double() @ b.double()
                errors = [error(a @ b, exact)]
                for precision in ("full", "split"):
                    command = [args.tilekit, "gemm", "--device", "cuda", "--precision", precision]
                    files = ["--input", a_file, "--input", b_file, "--output", c_file]
                    subprocess.run(command + files, check=True, stdout=subprocess.DEVNULL)
                    errors.append(error(torch.from_numpy(np.load(c_file)).cuda(), exact))
                print(f"| {size} | {name} | {' | '.join(f'{each:.1e}' for each in errors)} |")


if __name__ == "__main__":
    main()
