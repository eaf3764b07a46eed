"""How close a sample of 5,000 images comes to the shares of a grid of 655,360.

The grid is 20 chairs and 8 levels each of rotation, elevation, scale, lighting and background.
Showing it whole needs a cheap model, so the errors are those of a small random network on images
of 16 x 16. A pretrained network then shows how wide the intervals are at full size.

    python benchmarks/sampling.py
"""

import argparse

import numpy as np
import torch
from torch import nn

import repscope as rs

LEVELS = {
    "rotation": "0:315:8",
    "elevation": "0:60:8",
    "scale": "0.6:1:8",
    "lighting": "-90:90:8",
    "background": ["white", "silver", "gray", "tan", "pink", "khaki", "skyblue", "lightgreen"],
}
SIDE = 16


def chairs(size: int) -> rs.Design:
    return rs.stimuli.meshes("chairs", ["style", *LEVELS], levels=LEVELS, styles=20, size=size)


def small_network() -> rs.Model:
    """Rectified and pooled, without biases to hide behind, so that the factors interact."""
    torch.manual_seed(0)
    module = nn.Sequential()
    module.add_module("conv", nn.Conv2d(3, 8, 3, bias=False))
    module.add_module("map", nn.Sequential(nn.ReLU(), nn.MaxPool2d(2)))
    module.add_module("mix", nn.Conv2d(8, 32, 3, bias=False))
    module.add_module("pooled", nn.Sequential(nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()))
    for layer in (module.conv, module.mix):
        layer.weight.data -= layer.weight.data.mean((1, 2, 3), keepdim=True)
    return rs.Model(module, (3, SIDE, SIDE), mean=0.5, std=0.25)


def errors(samples: int, seeds: int) -> None:
    model, design, layers = small_network(), chairs(SIDE), ["map", "pooled"]
    # Only the shares are wanted, and they are exact whatever the size of the sketches.
    options = {"precision": "float32", "exact_size": 2**20}
    exact = rs.factors(model, design, layers, **options).share
    print(f"Shares of all {design.size:,} images\n\n{exact.to_pandas().round(3)}\n")
    runs = [
        rs.factors(model, design, layers, samples=samples, seed=seed, **options)
        for seed in range(seeds)
    ]
    print("| layer | images | seeds | largest error | RMS error of the worst term | ", end="")
    print("within 0.01 | intervals that cover | widest half-width |\n" + "| --- " * 8 + "|")
    for layer in layers:
        share, low, high = (
            np.array([run[name].sel(layer=layer) for run in runs])
            for name in ("share", "share_low", "share_high")
        )
        true = exact.sel(layer=layer).values
        error = np.abs(share - true)
        print(
            f"| {layer} | {samples:,} | {seeds} | {error.max():.4f} | "
            f"{np.sqrt(np.square(error).mean(axis=0)).max():.4f} | {(error <= 0.01).mean():.1%} | "
            f"{((low <= true) & (true <= high)).mean():.0%} | {(high - share).max():.4f} |",
            flush=True,
        )


def widths(name: str, samples: int) -> None:
    model = rs.load(name)
    layers = [*model.stages(), "output"]
    result = rs.factors(model, chairs(model.input_shape[-1]), layers, samples=samples)
    print(f"\nHalf-widths of the 95% intervals for {name}, from {samples:,} images\n")
    print((result.share_high - result.share).to_pandas().round(4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--model", default="resnet18", help="the network for the intervals")
    parser.add_argument("--only", choices=["errors", "widths"], help="run one of the two parts")
    arguments = parser.parse_args()
    if arguments.only != "widths":
        errors(arguments.samples, arguments.seeds)
    if arguments.only != "errors":
        widths(arguments.model, arguments.samples)


if __name__ == "__main__":
    main()
