"""Unlabelled photographs, varied in framing, focus and light."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import color, data

import repscope as rs
from repscope.stimuli.camera_effects import light


def varied(folder, image, size=64, **levels):
    Image.fromarray(np.asarray(image, np.uint8)).save(folder / "photo.png")
    return rs.stimuli.variations(folder, list(levels), levels=levels, size=size)


def luminance(image):
    return color.rgb2xyz(image)[..., 1]


def test_the_defaults_cross_every_photograph_with_six_factors(tmp_path):
    for name in ("b.jpg", "a [1].png", "c.png"):
        Image.fromarray(data.astronaut()[:40, :60]).save(tmp_path / name)
    design = rs.stimuli.variations(tmp_path, size=16)
    assert design.shape == (3,) * 7
    assert design.labels["style"] == ["a [1].png", "b.jpg", "c.png"]
    assert_array_equal(pickle.loads(pickle.dumps(design)).row(500), design.row(500))
    fewer = rs.stimuli.variations(tmp_path, "blur", levels={"exposure": -1}, styles=2)
    assert (fewer.names, fewer.shape) == (("style", "blur"), (2, 3))


def test_a_stop_doubles_the_light_until_white(tmp_path):
    design = varied(tmp_path, np.full((30, 40, 3), 120), exposure=[0, -1, 1, 5])
    assert (design.row(0) == 120).all()
    lights = [luminance(design.row(row)).mean() for row in range(4)]
    assert_allclose(lights, [lights[0], lights[0] / 2, lights[0] * 2, 1], rtol=0.015)


def test_white_balance_follows_a_black_body_and_keeps_luminance(tmp_path):
    design = varied(tmp_path, np.full((30, 30, 3), 150), white_balance=[6500, 2856])
    plain, tungsten = (color.rgb2xyz(design.row(row))[0, 0] for row in range(2))
    assert_allclose(light(6500), 1)
    assert_allclose(tungsten[1], plain[1], rtol=0.01)
    assert_allclose(tungsten[:2] / tungsten.sum(), [0.4476, 0.4074], atol=0.008)  # illuminant A


def test_a_spot_moves_as_the_levels_say(tmp_path):
    y, x = np.mgrid[:301, :401]
    spot = 255 * np.exp(-((x - 230) ** 2 + (y - 150) ** 2) / 60)
    levels = {
        "rotation": [0, 90],
        "scale": [1, 1.5],
        "shift": [(0, 0), (0.1, 0.05)],
        "blur": [0, 2],
    }
    design = varied(tmp_path, spot, **levels)
    right, up = np.meshgrid(np.arange(64) - 31.5, 31.5 - np.arange(64))

    def moments(*cell):
        weights = luminance(design.image(cell))
        centre = [np.average(axis, weights=weights) for axis in (right, up)]
        return centre, np.average((right - centre[0]) ** 2, weights=weights), weights.sum()

    apart = 30 * 64 / (301 * design.settings["window"])
    assert_allclose(moments(0, 0, 0, 0)[0], [apart, 0], atol=0.05)
    assert_allclose(moments(1, 0, 0, 0)[0], [0, apart], atol=0.05)
    assert_allclose(moments(1, 1, 1, 0)[0], [6.4, 1.5 * apart + 3.2], atol=0.05)
    (_, sharp, before), (_, soft, after) = moments(0, 0, 0, 0), moments(0, 0, 0, 1)
    assert_allclose([soft - sharp, after], [4, before], rtol=0.03)


def test_no_level_reaches_the_photographs_edge(tmp_path):
    photo = np.pad(np.full((596, 596), 200), 2)
    levels = {"rotation": "-45:45:4", "scale": [0.5, 2], "shift": [-0.2, 0.1], "blur": [0, 3]}
    design = varied(tmp_path, photo, size=32, **levels)
    assert min(design.row(row).min() for row in range(len(design))) >= 199


def test_lining_up_with_the_pixels_makes_no_view_sharper(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(128, 128))
    design = varied(tmp_path, noise, 96, rotation=[0, 3], shift=[(0, 0), (0.5 / 96, 0.25 / 96)])
    detail = [np.diff(design.row(row).astype(float), axis=1).std() for row in range(4)]
    assert_allclose(detail, detail[0], rtol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": "exposur"}, "no factor 'exposur'"),
        ({"levels": {"white_balance": [0.5, 1]}}, "outside 2000 to 15000"),
        ({"vary": "blur", "levels": {"scale": [1, 2]}}, "does not vary"),
        ({"styles": 0}, "styles must be a whole number"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(rs.RepscopeError, match=message):
        rs.stimuli.variations(tmp_path, **options)
