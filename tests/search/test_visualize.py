"""Pictures, against units whose best picture is known."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from neurons import small_cnn, without_gradient
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F

import repscope as rs

SIDE = 32
Y, X = torch.meshgrid(*2 * [torch.arange(SIDE) + 0.5], indexing="ij")


def blob(y, x, width=4):
    return (-((Y - y) ** 2 + (X - x) ** 2) / (2 * width**2)).exp() + 0.01


def linear(weights, **options):
    def respond(x):
        return x.flatten(1) @ weights.flatten(1).T

    return rs.Model(respond, weights.shape[1:], **{"mean": 0.5, "std": 0.25} | options)


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


@pytest.fixture(scope="module")
def colours():
    """A red spot at the top left, a blue one at the bottom right, and a unit that is dead."""
    red, blue = torch.tensor([[1, -0.5, -0.5], [-0.5, -0.5, 1]])[..., None, None]
    weights = torch.stack([red * blob(8, 8), blue * blob(24, 22), 0 * red * X])
    model = linear(weights, class_names=["red spot, cherry", "blue spot", "nothing"])
    return model, weights, rs.visualize(model)


def test_a_linear_unit_gets_its_weights_in_their_place_and_colour(colours):
    _, weights, result = colours
    assert result.picture.dims == ("unit", "channel", "y", "x")
    assert result.picture.min() >= 0 and result.picture.max() <= 1
    for unit in (0, 1):
        assert correlation(result.picture[unit], weights[unit]) > 0.7
        assert correlation(result.opacity[unit], weights[unit].abs().sum(0)) > 0.9
    assert result.opacity[0, 8, 8] == 1 and result.opacity[0, 28, 28] < 0.1


def test_the_response_is_that_of_the_stored_picture(colours):
    model, _, result = colours
    inputs = (torch.tensor(result.picture.data) - 0.5) / 0.25
    responses = model.responses(inputs)["output"].diagonal()
    assert result.response.data == pytest.approx(responses.numpy(), rel=1e-4)
    ratios = (result.response / result.natural_max)[:2]
    assert result.natural_ratio[:2].data == pytest.approx(ratios.data)


def test_a_dead_unit_is_silent_and_has_no_steadiness(colours):
    result = colours[2]
    assert result.status.data.tolist() == ["ok", "ok", "silent"]
    assert result.steadiness.isnull().data.tolist() == [False, False, True]


def test_steadiness_is_high_for_a_broad_unit_and_low_for_a_fine_one():
    weights = torch.stack([blob(16, 16, 8), blob(16, 16, 8) * (X * math.pi / 1.5).cos()])[:, None]
    result = rs.visualize(linear(weights))
    assert correlation(result.picture[1], weights[1]) > 0.85
    broad, fine = result.steadiness.data
    assert broad == pytest.approx(1, abs=0.2) and fine < 0.5


@pytest.mark.parametrize("blank", [0, 1])
def test_a_spot_is_found_on_a_black_or_a_white_blank(blank):
    spot = (blob(16.5, 16.5, 1) - 0.31)[None, None]
    result = rs.visualize(linear((1 - 2 * blank) * spot, mean=None, std=None, blank=blank))
    assert (result.response - result.baseline).item() > 0.5 * spot.clamp_min(0).sum()


def test_a_field_of_one_value_is_made_light_or_dark_as_its_unit_prefers():
    signs = torch.tensor([1.0, -1, 1, -1, 1, -1])[:, None, None, None]
    result = rs.visualize(rs.Model(lambda x: F.conv2d(x, signs), (1, 5, 5), 0.5, 0.25))
    assert (result.picture.data > 0.5).ravel().tolist() == 3 * [True, False]


def test_layers_with_other_fields_can_be_drawn_together():
    model = rs.Model(small_cnn(), (3, 12, 12), 0.5, 0.25)
    parts = [rs.visualize(model, layer, [0, 1], effort="quick") for layer in ("0", "4")]
    together = rs.report.figure(
        xr.concat(
            parts, "layer", data_vars="all", coords="different", compat="equals", join="outer"
        )
    )
    assert len(together.axes) == 2


def test_a_picture_depends_on_the_seed_and_not_on_the_other_units(colours):
    model, _, result = colours
    alone, other = (rs.visualize(model, units=[1], seed=seed).picture.data for seed in (0, 1))
    assert alone[0] == pytest.approx(result.picture.data[1], abs=1e-3)
    steadiness = rs.visualize(model, units=[1]).steadiness.item()
    assert steadiness == pytest.approx(result.steadiness.data[1], abs=1e-3)
    assert abs(other - alone).max() > 0.005


def test_a_map_s_unit_fills_its_own_field_and_a_read_out_can_be_drawn():
    model = rs.Model(small_cnn(), (3, 12, 12), 0.5, 0.25)
    model = model.with_readout("first", "4", torch.eye(model.layer("4").shape[0])[:2])
    channel, feature = (
        rs.visualize(model, name, [0, 1], effort="quick") for name in ("4", "first")
    )
    assert channel.picture.shape[2:] == model.layers().loc["4", "receptive_field"]
    assert feature.response.data == pytest.approx(channel.response.data, rel=0.05)


def test_a_digit_network_s_pictures_look_like_its_digits():
    digits = load_digits()
    images = F.interpolate(torch.tensor(digits.images[:, None] / 16).float(), 12, mode="bilinear")
    images, labels = F.pad(images, (2, 2, 2, 2)), torch.tensor(digits.target)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = nn.Sequential(nn.Conv2d(1, 12, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
        optimiser = torch.optim.Adam(net.append(nn.Linear(432, 10)).parameters(), 0.01)
        for rows in torch.randint(len(images), (150, 64)):
            optimiser.zero_grad()
            F.cross_entropy(net(images[rows]), labels[rows]).backward()
            optimiser.step()
    pictures = rs.visualize(rs.Model(net, (1, 16, 16))).picture.data
    means = [images[labels == digit].mean(0) for digit in range(10)]
    nearest = [np.argmax([correlation(picture, mean) for mean in means]) for picture in pictures]
    assert (nearest == np.arange(10)).sum() >= 9


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda: rs.Model(lambda x: x, 6), {}, "not a grey or colour image"),
        (lambda: linear(X[None, None], blank=128), {}, "outside its value range"),
        (lambda: linear(X[None, None]), {"energy": 3}, "keyword 'energy'"),
        (lambda: rs.Model(lambda x: x.sum(2), (1, 4, 4), gradients=False), {}, "needs gradients"),
        (
            lambda: rs.Model(lambda x: without_gradient(x.sum(2)) + 0 * x.sum(2), (1, 4, 4)),
            {},
            "no gradient",
        ),
    ],
)
def test_what_cannot_be_drawn_is_refused(model, options, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.visualize(model(), **options)


def test_exported_files_are_the_pictures(colours, tmp_path):
    model, _, result = colours
    table = rs.export(result, model, tmp_path, kinds="picture")
    assert table.file[0] == "stimuli/unit0000-red_spot-picture.png" and len(table) == 2
    for unit, file in enumerate(table.file):
        pixels = np.asarray(Image.open(tmp_path / file)).transpose(2, 0, 1) / 255
        assert pixels == pytest.approx(result.picture.data[unit], abs=0.51 / 255)
    assert table.response.to_numpy() == pytest.approx(result.response.data[:2], rel=0.01)
    assert not table.clipped.any()


def test_another_model_sees_the_same_pictures_and_matches_classes_by_name(colours):
    _, weights, result = colours
    other = linear(weights.flip(0), std=0.5, class_names=["nothing", "blue spot", "red spot"])
    check = rs.evaluate(result, other)
    assert check.matched_unit.data.tolist() == [2, 1, 0]
    assert check.transfer.data[:2] == pytest.approx(0.5, rel=1e-4)


def test_the_command_writes_each_picture_and_a_sheet(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(
        "import repscope, torch\n"
        "def build():\n"
        "    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(300, 3))\n"
        "    names = ['<b>cat', 'big dog', 'eel']\n"
        "    return repscope.Model(net, (3, 10, 10), 0.5, 0.25, name='net', class_names=names)\n"
    )
    line = ("visualize", "net.py:build", "--effort", "quick", "--units")
    assert command(*line, "Big dog,0")[0] == 0
    folder, result = tmp_path / "out/visualize-net-output", rs.open("out/visualize-net-output.nc")
    table = pd.read_csv("out/visualize-net-output.csv")
    assert table.unit_name.tolist() == ["big dog", "<b>cat"]
    assert "<b>cat" not in (tmp_path / "out/report.html").read_text("utf-8")
    pixels = np.asarray(Image.open(folder / "unit0001-big_dog-transparent.png")) / 255
    stored = xr.concat([result.picture[0], result.opacity[0]], "channel").transpose(..., "channel")
    assert pixels == pytest.approx(stored.data, abs=0.51 / 255)
    assert (folder / "sheet.png").exists() and len(list(folder.glob("*.png"))) == 5

    (folder / "unit0001-my-own-picture.png").touch()
    assert command(*line, "eel", "--overwrite")[0] == 0
    names = ["sheet", "unit0001-my-own-picture", "unit0002-eel-picture", "unit0002-eel-transparent"]
    assert sorted(file.stem for file in folder.glob("*.png")) == names

    (tmp_path / "net.py").write_text((tmp_path / "net.py").read_text().replace("eel", "ray"))
    assert "differs in class_names" in command(*line, "0")[1]
