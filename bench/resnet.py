"""Checks the ResNet-18 example against timm, and times it beside PyTorch's best form of it."""

import argparse
import copy
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.fx.experimental.optimization import fuse

ROUNDS = 5
TIMED_PASSES = 101


def batch_of(paths: list[Path]) -> torch.Tensor:
    """The pictures as timm prepares them, over and over."""
    prepare = timm.data.create_transform(224, interpolation="bicubic", crop_pct=0.95)
    images = [prepare(Image.open(path).convert("RGB")) for path in paths]
    return torch.stack([images[nth % len(images)] for nth in range(64)])


def ours(args: argparse.Namespace, images: torch.Tensor, half: bool) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, images.numpy())
        command = [args.resnet, file.name, "--model", args.model, "--json", *["--half"] * half]
        result: dict[str, Any] = json.loads(subprocess.check_output(command))
    return result


class Peer:
    """f16, with batch norm folded, channels-last, cuDNN's search, and a CUDA graph."""

    def __init__(self, model: torch.nn.Module, images: torch.Tensor) -> None:
        self.model = fuse(copy.deepcopy(model)).cuda().half().to(memory_format=torch.channels_last)
        self.images = images.cuda().half().contiguous(memory_format=torch.channels_last)
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            self.model(self.images)
        with torch.cuda.graph(self.graph):
            self.model(self.images)

    def once(self) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in "se")
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3

    def microseconds(self) -> float:
        return statistics.median(self.once() for _ in range(TIMED_PASSES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--resnet", default="target/release/resnet")
    parser.add_argument("--model", type=Path, default="target/resnet18")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(load_file(args.model / "model.safetensors"))

    images = batch_of(args.pictures)
    expected = model(images)
    single, half = (torch.tensor(ours(args, images, half)["logits"]) for half in (False, True))
    error, same = (single - expected).abs().max(), half.argmax(1) == expected.argmax(1)
    print(f"f32 differs from timm on the CPU by {error:.1e}, f16 by", end=" ")
    print(f"{(half - expected).abs().max():.1e}; f16 has its top class for {same.sum()} of 64")

    print(torch.cuda.get_device_name(), "\n| Batch | tilekit, µs | PyTorch, µs | Speed-up |")
    for batch in (1, 64):
        peer = Peer(model, images[:batch])
        rounds = [
            (ours(args, images[:batch], True)["time_us"], peer.microseconds())
            for _ in range(ROUNDS)
        ]
        own, theirs = sorted(rounds, key=lambda pair: pair[1] / pair[0])[ROUNDS // 2]
        print(f"| {batch} | {own:.0f} | {theirs:.0f} | {theirs / own:.2f}x |")
    if not (error <= 1e-3 and same.all()):
        raise SystemExit("the example and timm differ")


if __name__ == "__main__":
    main()
