"""Compares the error of tilekit's fp8 products with that of PyTorch's _scaled_mm, against f64."""

import argparse
import itertools
import subprocess
import tempfile
from pathlib import Path

import torch
from accuracy import error
from linear import BLOCK
from safetensors.torch import load_file, save_file

SIZES = [(256, 1024, 512), (256, 1024, 4096), (128, 512, 16384)]
INPUTS = {"normal": torch.randn, "all positive": torch.rand}
# The rows of x, the rows of w and the columns that share a scale. 0 is all of them.
SCALES = {"tensor": (0, 0, 0), "row": (1, 1, 0), "block": (1, BLOCK, BLOCK)}


def scales_of(matrix: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    height, width = matrix.shape
    return torch.rand(height // (rows or height), width // (columns or width), device="cuda") + 0.5


def scaled(matrix: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    down, across = scales.shape
    blocks = matrix.double().view(down, len(matrix) // down, across, -1)
    return (blocks * scales[:, None, :, None]).view(matrix.shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilekit", default="target/release/tilekit")
    args = parser.parse_args()
    torch.manual_seed(0)
    print("| Size | Inputs | Scales | PyTorch | tilekit |\n| --: | --- | --- | --: | --: |")
    with tempfile.TemporaryDirectory() as folder:
        for (m, n, k), name, kind in itertools.product(SIZES, INPUTS, SCALES):
            x, w = (INPUTS[name](rows, k, device="cuda").to(torch.float8_e4m3fn) for rows in (m, n))
            x_rows, w_rows, columns = SCALES[kind]
            of_x, of_w = scales_of(x, x_rows, columns), scales_of(w, w_rows, columns)
            exact = scaled(x, of_x) @ scaled(w, of_w).mT
            # In 16 bits, the result's own rounding would hide the error of the sum.
            # For f32, PyTorch needs Hopper and CUDA 12.9.
            by_columns = of_x.mT.contiguous().mT
            peer = torch._scaled_mm(x, w.mT, by_columns, of_w.mT, out_dtype=torch.float32)

            command = [args.tilekit, "gemm", "--transpose-b", "--scales", kind, "--to", "f32"]
            for nth, tensor in enumerate((x, w, of_x, of_w)):
                save_file({"in": tensor.cpu()}, path := Path(folder, f"{nth}.safetensors"))
                command += ["--input", path]
            result = Path(folder, "y.safetensors")
            subprocess.check_output([*command, "--output", result, "--check", "none"])
            errors = (error(found, exact) for found in (peer, load_file(result)["out"].cuda()))
            print(f"| {m}x{n}x{k} | {name} | {kind} | {' | '.join(f'{e:.2e}' for e in errors)} |")


if __name__ == "__main__":
    main()
