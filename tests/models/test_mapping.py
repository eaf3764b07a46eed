"""What an input's values mean: from the model's own preprocessing, with a grey blank."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import repscope as rs

MEAN = np.array([104.0, 117.0, 124.0], np.float32)  # blue, green, red


def caffe(image):
    pixels = np.asarray(image.convert("RGB").resize((5, 5)), np.float32)
    return torch.tensor(pixels[..., ::-1] - MEAN).permute(2, 0, 1)


def red_unit():
    unit = nn.Conv2d(3, 1, 5, bias=False)
    unit.weight.data[:] = torch.tensor([-0.5, -0.5, 1.0])[None, :, None, None] / 255
    return unit


GIVEN = {"mean": MEAN / 255, "std": 1 / 255}


@pytest.mark.parametrize(
    "how", [{"preprocess": caffe}, GIVEN | {"preprocess": caffe}, GIVEN | {"channel_order": "bgr"}]
)
def test_a_bgr_models_red_unit_is_red_everywhere(how, tmp_path):
    model = rs.Model(red_unit(), (3, 5, 5), **how)
    red = np.full((1, 5, 5, 3), (255, 0, 0), np.uint8)
    torch.testing.assert_close(
        model.inputs_from(red)[0], caffe(Image.fromarray(red[0])), atol=1e-3, rtol=0
    )
    best, drawn = (noun(model, effort="quick") for noun in (rs.optimal, rs.visualize))
    for number, result in enumerate((best, drawn)):
        line = rs.export(result, model, tmp_path / str(number)).iloc[0]
        image = Image.open(tmp_path / str(number) / line.file)
        assert np.asarray(image).mean((0, 1)).argmax() == 0
        assert red_unit()(caffe(image)).item() == pytest.approx(line.response, 1e-3)
        assert rs.report.figure(result).axes[0].images[0].get_array().mean((0, 1)).argmax() == 0
    in_rgb = red_unit()
    in_rgb.weight.data = in_rgb.weight.data.flip(1)
    other = rs.Model(in_rgb, (3, 5, 5), MEAN[::-1] / 255, 1 / 255)
    assert rs.evaluate(best, other).transfer == pytest.approx(1, abs=1e-4)


def test_the_preprocessing_wins_over_a_mean_that_it_contradicts(caplog):
    model = rs.Model(red_unit(), (3, 5, 5), 0.5, 0.5, preprocess=caffe)
    assert model.mapping.mean == pytest.approx(MEAN / 255, 1e-5) and "not yours" in caplog.text
    curved = rs.Model(red_unit(), (3, 5, 5), 0.5, 0.5, preprocess=lambda x: caffe(x).tanh())
    assert curved.mapping.mean.tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("how", "blank"),
    [
        ({"mean": 0, "std": 1}, 0.5),
        ({"mean": 0, "std": 1 / 255}, 127.5),
        ({"value_range": (0, 255)}, 127.5),
        ({"value_range": (1, 3)}, 2),
        ({"mean": 0.45, "std": 0.2}, 0),
        ({"mean": 0, "std": 1, "blank": 0}, 0),
        ({}, 0),
    ],
)
def test_the_blank_is_grey(how, blank):
    model = rs.Model(red_unit(), (3, 5, 5), **how)
    assert model.mapping.blank.unique().item() == pytest.approx(blank)


def test_an_optimum_around_a_mean_of_zero_can_be_shown():
    optimum = rs.optimal(rs.Model(red_unit(), (3, 5, 5), 0, 1), effort="quick").optimal
    assert ((optimum < -0.01) | (optimum > 1.01)).mean() < 0.01


def test_a_command_takes_a_mapping_and_states_it(command, tmp_path):
    (tmp_path / "net.py").write_text("import torch\ndef make(): return torch.nn.Conv2d(3, 2, 3)")
    given = (f"{tmp_path / 'net.py'}:make", "--input-shape", "3,8,8")
    assert "black is 0, 0, 0, white is 1, 1, 1" in command("layers", *given)[1]
    more = ("--mean", "0.5", "--std", "0.5,0.25,0.1", "--channel-order", "bgr", "-o", tmp_path)
    for noun in (("optimal", "--effort", "quick"), ("similarity", "--stimuli", "gratings")):
        code, printed = command(*noun, *given, *more)
        assert code == 0 and "BGR, in which black is -5, -2, -1," in " ".join(printed.split())
    assert "Write --mean" in command("layers", *given, "--mean", "red")[1]
