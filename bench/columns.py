"""Prints a case file of seeded random col2ims or im2cols, on the layers of public models."""

import math
import random
from functools import partial

import layers
from layers import Layer
from rows import BYTES
from seeded import print_cases


def layer(rng: random.Random) -> Layer:
    """A dense layer whose filter is not 1x1, a ResNet's stem, a ViT's patches, or DeepLab's."""
    dense = layers.dense(rng)
    while dense.filter == 1:
        dense = layers.dense(rng)
    side, small = rng.choice([224, 256, 384, 512]), rng.choice([33, 49, 65])
    others = [
        Layer(3, 64, (side, side), 7, 2),
        Layer(3, 768, (side, side), 16, 16, pad=0),
        Layer(256, 256, (small, small), 3, dilation=rng.choice([2, 6, 12])),
        Layer(dense.channels, dense.channels, dense.size, 4, 2, pad=1),
    ]
    return rng.choice([dense] * len(others) + others)


def case(command: str, rng: random.Random) -> str:
    """The batch makes the columns 100 to 400 MB, or is 1."""
    own, dtype = layer(rng), rng.choice(list(BYTES))
    taps, stride = int(own.filter), int(own.stride)
    each = own.channels * math.prod(own.size) * (taps / stride) ** 2 * BYTES[dtype]
    image = "x".join(map(str, (math.ceil(rng.uniform(1e8, 4e8) / each), own.channels, *own.size)))
    pad = own.dilation * (taps // 2) if own.pad is None else own.pad
    window = f"--filter {taps} --stride {stride} --pad {pad} --dilation {own.dilation}"
    order = rng.choice(["--columns neb", "--columns eb", "--columns be --layout nhwc"])
    return f"{command} --image {image} {window} {order} --dtype {dtype}"


if __name__ == "__main__":
    print_cases(__doc__, 20, {name: partial(case, name) for name in ("col2im", "im2col")})
