"""A quick part of benchmarks/architectures.py, and the stages of unusual networks."""

import runpy
from pathlib import Path

import pytest
import timm
from torch import nn

import repscope as rs

SWEEP = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "architectures.py")


@pytest.mark.parametrize(
    ("name", "first", "last", "local"),
    [
        ("shufflenet_v2_x0_5", "conv1", "conv5", 5),
        ("convnext_atto", "stages.0", "stages.3", 4),
        ("CLIPVisionModel", "encoder.layers.0", "encoder.layers.5", 0),
        ("lraspp_mobilenet_v3_large", "backbone.1", "classifier", 2),
    ],
)
def test_every_analysis_agrees_with_the_plain_module(name, first, last, local):
    row = SWEEP["measure"](name)
    assert max(row["errors"].values()) < 1e-3 and "module" not in row["methods"][:-1]
    assert (row["stages"][0], row["stages"][-1], len(row["local"])) == (first, last, local)


def test_the_sweep_notices_a_wrong_position():
    case = SWEEP["CASES"]["resnet10t"]
    plain = SWEEP["Plain"](SWEEP["lively"](case), case)
    model = rs.Model(plain.module, (3, 64, 64))
    result = SWEEP["search"](rs.optimal, model, plain, "layer1", position=(8, 7))
    assert SWEEP["optimal_error"](result, plain) > 0.1


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(nn.Conv2d(3, 3, 3, 1 + (n > 0), 1) for n in range(3))
        self.up = nn.ModuleList(nn.ConvTranspose2d(3, 3, 2, 2) for _ in range(2))

    def forward(self, x):
        skips = []
        for step in self.down:
            skips.append(x := step(x))
        for step, skip in zip(self.up, skips[-2::-1], strict=True):
            x = step(x) + skip
        return x


def test_stages_go_down_an_encoder_and_up_its_decoder():
    assert rs.Model(UNet(), (3, 16, 16)).stages() == ["down.0", "down.1", "down.2", "up.0", "up.1"]


def test_a_stem_of_several_resolutions_does_not_take_the_stages():
    model = rs.Model(timm.create_model("xcit_nano_12_p16_224"), (3, 32, 32))
    assert model.stages() == [f"blocks.{n}" for n in (0, 3, 6, 8, 11)]


def test_a_stage_that_ends_by_downsampling_gives_its_last_block():
    def stage():
        blocks = [nn.Sequential(nn.Conv2d(3, 3, 1), nn.ReLU()) for _ in range(2)]
        return nn.Sequential(nn.Sequential(*blocks), nn.AvgPool2d(2))

    module = nn.Sequential(nn.Conv2d(3, 3, 1), stage(), stage())
    assert rs.Model(module, (3, 4, 4)).stages() == ["1.0", "2.0"]
