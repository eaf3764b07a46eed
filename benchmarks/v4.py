"""Cowley, Stan, Pillow and Smith's (2023) compact models of macaque V4 neurons."""

from pathlib import Path

import torch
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
