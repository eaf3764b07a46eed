"""Cowley, Stan, Pillow and Smith's (2023) compact models of macaque V4 neurons.

As a script, it joins a session's models into one with an output for each neuron, exports each
neuron's optimum as a PNG file, and counts the files that drive their neuron's model harder than any
of the session's photographs. The target is 30 of 33.

    python benchmarks/v4.py SESSION_FOLDER      # which holds images/ and models/
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

import repscope as rs

MEAN = (116.222, 109.270, 100.381)  # of inputs from 0 to 255


def load(path: Path) -> rs.Model:
    """The model of one neuron, from its state dict."""
    state = {name.removeprefix("layers."): v.float() for name, v in torch.load(path).items()}

    def filled(module: nn.Module, name: str) -> nn.Module:
        module.load_state_dict({key: state[f"{name}.{key}"] for key in module.state_dict()})
        return module

    def convolution(name: str, **options) -> nn.Module:
        outputs, each, side, _ = state[f"{name}.weight"].shape
        inputs, bias = each * options.get("groups", 1), f"{name}.bias" in state
        return filled(nn.Conv2d(inputs, outputs, side, bias=bias, **options), name)

    steps = []
    for level in range(5):
        name, halves = f"layer{level}", level in (1, 2)
        steps.append(nn.ZeroPad2d((1, 3, 1, 3) if halves else 2))
        if level:
            channels = len(state[f"{name}_conv_depth.weight"])
            steps.append(convolution(f"{name}_conv_depth", groups=channels, stride=1 + halves))
        steps.append(convolution(f"{name}_conv_point" if level else f"{name}_conv"))
        steps += [filled(nn.BatchNorm2d(steps[-1].out_channels, 1e-3), f"{name}_bn"), nn.ReLU()]
    readout = nn.Conv2d(steps[-2].num_features, 1, 28)
    readout.weight.data = state["Beta.weight"].view(1, 28, 28, -1).permute(0, 3, 1, 2).contiguous()
    readout.bias.data = state["Beta.bias"]
    network, mean = nn.Sequential(*steps, readout, nn.Flatten()), [v / 255 for v in MEAN]
    return rs.Model(network.eval(), (3, 112, 112), mean=mean, std=1 / 255, name=path.stem)


class Session(nn.Module):
    def __init__(self, files: list[Path]) -> None:
        super().__init__()
        self.neurons = nn.ModuleList(load(file).arguments()[0] for file in files)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return torch.cat([neuron(images) for neuron in self.neurons], 1)


@torch.no_grad()
def responses(module: nn.Module, files: list[Path]) -> torch.Tensor:
    """Without repscope, from the files as they are."""
    pixels = torch.tensor(np.array([Image.open(file).convert("RGB") for file in files]))
    batches = (pixels - torch.tensor(MEAN)).permute(0, 3, 1, 2).split(32)
    return torch.cat([module(batch) for batch in batches])


def main(folder: Path) -> None:
    session = Session(sorted((folder / "models").iterdir())).eval()
    model = rs.Model(session, (3, 112, 112), mean=[v / 255 for v in MEAN], std=1 / 255, name="v4")
    start = time.perf_counter()
    result = rs.optimal(model, units="all", in_range=True, effort="quick")
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as out:
        files = [Path(out, name) for name in rs.export(result, model, out, kinds="optimal").file]
        found = responses(session, files).diagonal()
    photographs = responses(session, sorted((folder / "images").iterdir()))
    gains = (found - photographs.mean(0)) / (photographs.amax(0) - photographs.mean(0))
    print(
        f"{(gains > 1).sum()} of {len(gains)} files beat the best of {len(photographs):,} "
        f"photographs. Over the mean photograph, they gain a median of {gains.median():.1f} times "
        f"as much, and at least {gains.min():.1f}. The search took {seconds:.0f} s."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
