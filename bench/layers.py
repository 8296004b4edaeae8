"""Prints a case file of seeded random convolutions, from the layers of public models."""

import argparse
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Layer:
    channels: int
    out_channels: int
    size: tuple[int, ...]
    filter: int | str
    stride: int | str = 1
    groups: int = 1
    dilation: int = 1
    pad: int | str | None = None
    """By default it keeps the size."""
    command: str = "conv"


def staged(widths: list[int], side: int, rng: random.Random) -> tuple[int, int]:
    """The width and the side of one stage of a network that halves its side at each."""
    stage = rng.randrange(len(widths))
    return widths[stage], math.ceil(side / 2**stage)


def vision(rng: random.Random) -> Layer:
    """ResNet, VGG and YOLOv8."""
    widths = rng.choice([[64, 128, 256, 512], [96, 192, 384, 576], [80, 160, 320, 640]])
    c, side = staged(widths, rng.choice([56, 64, 72, 80, 96, 160]), rng)
    kinds = [(c, c, 3, 1)] * 3 + [(c, 2 * c, 3, 2), (c, 4 * c, 1, 1), (4 * c, c, 1, 1)]
    channels, out_channels, taps, stride = rng.choice(kinds)
    return Layer(channels, out_channels, (side, side), taps, stride)


def diffusion(rng: random.Random) -> Layer:
    """Stable Diffusion's U-Net and its VAE."""
    widths, side = rng.choice([([320, 640, 1280], 64), ([320, 640, 1280], 128), ([128, 256], 256)])
    c, side = staged(widths, side, rng)
    kinds = [(c, c, 3, 1)] * 2 + [(2 * c, c, 3, 1), (c, c, 3, 2), (2 * c, c, 1, 1)]
    channels, out_channels, taps, stride = rng.choice(kinds)
    return Layer(channels, out_channels, (side, side), taps, stride)


def dense(rng: random.Random) -> Layer:
    return rng.choice([vision, diffusion])(rng)


def audio(rng: random.Random) -> Layer:
    frames, stage = rng.randrange(100, 1000), rng.randrange(4)
    width, samples = 256 >> stage, frames * [8, 64, 128, 256][stage]
    whisper, taps = rng.choice([384, 768, 1024, 1280]), rng.choice([3, 7, 11])
    layers = [
        Layer(rng.choice([80, 128]), whisper, (3000,), 3),
        Layer(whisper, whisper, (3000,), 3, 2),
        # HiFi-GAN, wav2vec 2.0 and EnCodec.
        Layer(width, width, (samples,), taps),
        Layer(width, width, (samples,), taps, dilation=rng.choice([3, 5])),
        Layer(512, 512, (frames * 16 + 1,), 3, 2, pad=0),
        Layer(width, 2 * width, (samples,), 8, 4, pad=2),
    ]
    return rng.choice(layers)


def video(rng: random.Random) -> Layer:
    """3D U-Net, a 3-D ResNet, R(2+1)D, and the VAEs of video diffusion."""
    frames, cube = rng.choice([5, 8, 16]), staged([32, 64, 128, 256], rng.choice([64, 96]), rng)
    (c, side), (wide, large) = staged([64, 128, 256], 56, rng), staged([96, 192, 384], 180, rng)
    layers = [
        Layer(cube[0], cube[0], (cube[1],) * 3, 3),
        Layer(cube[0], 2 * cube[0], (cube[1],) * 3, 3, 2),
        Layer(c, c, (frames, side, side), 3),
        Layer(c, 9 * c // 4, (frames, side, side), "1x3x3", pad="0x1x1"),
        Layer(9 * c // 4, c, (frames, side, side), "3x1x1", pad="1x0x0"),
        Layer(wide, wide, (frames, large, large * 16 // 9), 3),
    ]
    return rng.choice(layers)


def transposed(rng: random.Random) -> Layer:
    """DCGAN, U-Net, SAM's decoder, 3D U-Net, HiFi-GAN and EnCodec."""
    c, side = staged([128, 256, 512, 1024], rng.choice([64, 96, 128]), rng)
    stride, frames = rng.choice([2, 4, 5, 8]), rng.randrange(200, 4000)
    layers = [
        Layer(c, c // 2, (side, side), 4, 2, pad=1),
        Layer(c, c // 2, (side, side), 2, 2, pad=0),
        Layer(c, c // 2, (side, side), 3, 2, pad=1),
        Layer(c // 2, c // 4, (side // 3,) * 3, 2, 2, pad=0),
        Layer(c, c // 2, (frames,), 2 * stride, stride, pad=stride // 2),
    ]
    return replace(rng.choice(layers), command="conv-transpose")


def depthwise(rng: random.Random) -> Layer:
    """MobileNet, EfficientNet, ConvNeXt, RepLKNet, X3D, Conformer and Mamba."""
    c, side = staged([144, 240, 672, 1152], rng.choice([56, 60, 75, 95]), rng)
    wide, tokens = rng.choice([256, 512, 1024]), rng.randrange(300, 4000)
    layers = [
        Layer(c, c, (side, side), rng.choice([3, 5])),
        Layer(c, c, (side, side), rng.choice([3, 5]), 2),
        Layer(c, c, (side, side), rng.choice([7, 7, 9, 13])),
        Layer(c // 3, c // 3, (16, side, side), 3),
        Layer(wide, wide, (tokens,), rng.choice([9, 15, 31])),
        Layer(6 * wide, 6 * wide, (tokens,), 4, pad=3),
    ]
    layer = rng.choice(layers)
    return replace(layer, groups=layer.channels)


def grouped(rng: random.Random) -> Layer:
    """ResNeXt-50 and -101, which have 32 groups, and RegNet, whose groups have one width."""
    side, stride = rng.choice([56, 64, 80]), rng.choice([1, 1, 1, 2])
    resnext = staged([128, 256, 512, 1024], side, rng)
    widths, group = rng.choice(
        [([48, 104, 208, 440], 8), ([64, 128, 288, 672], 16), ([72, 168, 408, 912], 24)]
    )
    regnet = staged(widths, side, rng)
    (c, side), groups = rng.choice([(resnext, 32), (regnet, regnet[0] // group)])
    return Layer(c, c, (side * stride, side * stride), 3, stride, groups)


HALVES = ["--dtype bf16", "--dtype f16"]
LAST = [f"{half} --layout nhwc" for half in HALVES]
FAMILIES: dict[str, tuple[Callable[[random.Random], Layer], list[str]]] = {
    "channels-last": (dense, LAST),
    "channels-first": (dense, HALVES),
    "f32": (dense, ["", "--layout nhwc"]),
    "tf32": (dense, ["--precision tf32", "--precision tf32 --layout nhwc"]),
    "1-d": (audio, HALVES),
    "3-d": (video, HALVES + LAST),
    "transposed": (transposed, HALVES + LAST),
    "grouped": (grouped, HALVES + LAST),
    "depthwise": (depthwise, [*HALVES, *LAST, ""]),
    "data": (dense, [f"{flags} --pass data" for flags in HALVES + LAST]),
    "weights": (dense, [f"{flags} --pass weights" for flags in HALVES + LAST]),
}
"""Each family's layers, and the flags that one of them may have."""


def case(family: str, rng: random.Random) -> str:
    """The batch makes the larger of the image and the output about 1 to 32 million elements."""
    draw, choices = FAMILIES[family]
    layer, flags = draw(rng), rng.choice(choices)
    elements = max(layer.channels, layer.out_channels) * math.prod(layer.size)
    batch = min(256, max(1, round(1e6 * 32 ** rng.random() / elements)))
    pad = layer.dilation * (int(layer.filter) // 2) if layer.pad is None else layer.pad
    options = {"stride": layer.stride, "dilation": layer.dilation, "groups": layer.groups}
    words = [
        f"{layer.command} --image {'x'.join(map(str, (batch, layer.channels, *layer.size)))}",
        f"--out-channels {layer.out_channels} --filter {layer.filter} --pad {pad}",
        *(f"--{name} {value}" for name, value in options.items() if value != 1),
        # PyTorch has no channels-last form of a tensor with one spatial axis.
        flags.replace(" --layout nhwc", "") if len(layer.size) == 1 else flags,
    ]
    return " ".join(words).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", nargs="?", choices=FAMILIES, help="by default, each in turn")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for family in [args.family] if args.family else FAMILIES:
        rng = random.Random(f"{family} {args.seed}")
        print(f"# {family}", *(case(family, rng) for _ in range(args.count)), sep="\n")


if __name__ == "__main__":
    main()
