"""Compares the error of tilekit's attention with FlashAttention-2's, against f64."""

import argparse
import itertools
import subprocess
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch.nn.attention import SDPBackend, sdpa_kernel

SIZES = [
    (1, 8, 1024, 1024, 128),
    (2, 4, 777, 777, 64),
    (1, 2, 1500, 1500, 256),
    (2, 8, 1, 9001, 128),
]
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
DEVIATIONS = [0.25, 1.0, 4.0, 16.0]
"""Of the scores: from nearly even weights to one that outweighs the rest."""
LIMIT = 2.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilekit", default="target/release/tilekit")
    parser.add_argument("--arch", default="sm_90a")
    args = parser.parse_args()
    torch.manual_seed(0)
    lines: list[str] = []
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for size, dtype, deviation in itertools.product(SIZES, TYPES.values(), DEVIATIONS):
            batch, heads, queries, keys, head = size
            q = torch.randn(batch, heads, queries, head, device="cuda").mul(deviation).to(dtype)
            k, v = (torch.randn(batch, heads, keys, head, device="cuda").to(dtype) for _ in "kv")
            is_causal, stem = queries > 1000, Path(folder, str(len(lines)))
            exact = F.scaled_dot_product_attention(
                q.double(), k.double(), v.double(), is_causal=is_causal
            )
            with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
                peer = F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)
            for name, tensor in zip("qkv", (q, k, v), strict=True):
                save_file({name: tensor.cpu()}, f"{stem}{name}.safetensors")
            inputs = " ".join(f"--input {stem}{name}.safetensors" for name in "qkv")
            lines.append(f"attention{' --causal' * is_causal} {inputs} --output {stem}.safetensors")
            results.append((f"{stem}.safetensors", exact.cpu(), peer.cpu()))
        command = [args.tilekit, "run", "-", "--arch", args.arch, "--check", "none"]
        subprocess.check_output(command, input="\n".join(lines), text=True)
        errors = [
            (load_file(path)["out"].double() - exact, peer.double() - exact)
            for path, exact, peer in results
        ]
    worst = 0.0
    for name, order in (("root mean square", 2), ("largest", torch.inf)):
        ratios = [float(ours.norm(order) / theirs.norm(order)) for ours, theirs in errors]
        print(f"{name} error over FlashAttention-2's: {min(ratios):.2f} to {max(ratios):.2f}")
        worst = max(worst, *ratios)
    raise SystemExit(worst > LIMIT)


if __name__ == "__main__":
    main()
