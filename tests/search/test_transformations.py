"""What units with known invariances are found to be invariant to."""

import numpy as np
import pytest
import torch
from neurons import BRIEF, known, small_cnn

import repscope as rs
from repscope.measures import units as measures
from repscope.stimuli.transformations import Transformations

SIZE = 25


def gabor(degrees=0.0, phase=0.0, centre=(12, 12), size=1.0):
    """Stripes that change along a heading, anticlockwise from the x axis."""
    y, x = (np.mgrid[:SIZE, :SIZE] - np.reshape(centre, (2, 1, 1))) / size
    along = x * np.cos(np.radians(degrees)) - y * np.sin(np.radians(degrees))
    wave = np.exp(-(x**2 + y**2) / 18) * np.cos(1.3 * along - np.radians(phase))
    return torch.tensor(wave / np.linalg.norm(wave), dtype=torch.float32)


def changed(name, amount, image):
    images = image.reshape(1, -1, SIZE, SIZE)
    change = getattr(Transformations(images, torch.ones(images.shape[1])), name)
    return change(torch.tensor([float(amount)]))[0]


@pytest.mark.parametrize(
    ("name", "amount", "before", "after"),
    [
        ("rotation", 35, gabor(10, centre=(11, 13)), gabor(45, centre=(11, 13))),
        ("scale", 0.25, gabor(20), gabor(20, size=2**0.25)),
        ("mirror", 0, gabor(20, 90), gabor(160, 90)),
        ("mirror", 90, gabor(20, 90), gabor(-20, 90)),
        ("phase", 60, gabor(20), gabor(20, 60)),
        ("shift", 0.5, gabor(), gabor(centre=(12, 13.5))),  # its radius is 3
    ],
)
def test_a_changed_gabor_is_the_gabor_with_that_parameter(name, amount, before, after):
    result = changed(name, amount, before)
    assert (result * after).sum() / result.norm() > 0.9999


def test_hue_turns_red_to_green_and_contrast_is_a_power():
    red = torch.stack([gabor(), 0 * gabor(), 0 * gabor()])
    torch.testing.assert_close(changed("hue", 120, red), red.roll(1, 0))
    torch.testing.assert_close(changed("contrast", 1, red), red * red.abs() / red.max())


def test_explained_is_the_share_inside_the_span():
    rng = np.random.default_rng(0)
    span, directions = rng.standard_normal((3, 9)), rng.standard_normal((5, 9))
    span = np.vstack([span, span[0] + span[1], np.zeros(9)])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    inside = directions @ np.linalg.pinv(span) @ span
    found = measures.explained(span @ span.T, span @ directions.T)
    assert found == pytest.approx((inside**2).sum(1).mean())
    assert measures.rank(span @ span.T) == 3


def pooled(filters, power, **options):
    bank = torch.stack(filters).flatten(1)
    model = rs.Model(lambda x: (x.flatten(1) @ bank.T).norm(power, 1, True), (1, SIZE, SIZE))
    return rs.tuning(model, energy=5.0, **options).squeeze("unit")


@pytest.mark.parametrize("space", ["pixel", "natural"])
def test_an_energy_model_is_invariant_to_phase(space):
    unit = pooled([gabor(30), gabor(30, 90)], 2, space=space)
    explained = unit.explained.to_series()
    assert explained["phase"] > 0.9 > 0.1 > explained[["rotation", "scale", "contrast"]].max()
    assert np.isnan(explained["hue"]) and unit.unexplained < 0.1
    phase = unit.sel(transformation="phase")
    assert phase.transformation_response.min() > 0.98
    if space == "pixel":
        angles = np.radians(abs(phase.transformation_amount))
        np.testing.assert_allclose(phase.transformation_angle, angles, atol=0.01)
    np.testing.assert_allclose(unit.contrast_response, unit.gain, rtol=1e-4)


def test_a_unit_that_pools_over_orientations_is_invariant_to_rotation():
    unit = pooled([gabor(degrees) for degrees in range(0, 180, 5)], 20)
    explained = unit.explained.to_series()
    assert explained["rotation"] > 0.85 > 0.1 > explained[["phase", "shift", "scale"]].max()
    assert unit.transformation_response.sel(transformation="rotation").min() > 0.99


def test_a_linear_unit_follows_the_cosine_and_is_explained_by_chance():
    unit = rs.tuning(known(lambda c, xp: c[:, :1] + 3, shape=(1, 12, 12))).squeeze("unit")
    expected = np.cos(unit.transformation_angle)
    np.testing.assert_allclose(unit.transformation_response, expected, atol=2e-3)
    assert 1 - unit.unexplained.item() == pytest.approx(unit.explained_chance.item(), abs=0.03)


def test_the_paths_enclose_every_transformation():
    model = rs.Model(small_cnn(), (3, 16, 16), mean=0.5, std=0.25)
    result = rs.tuning(model, "5", range(4), effort="quick")
    for _, unit in result.where(result.status == "ok", drop=True).groupby("unit"):
        unit = unit.squeeze("unit")
        near = (unit.transformation_angle <= np.pi / 2).to_numpy()
        angles = unit.transformation_angle.to_numpy()[near]
        responses = unit.transformation_response.to_numpy()[near]
        for curve, side in ((unit.invariance_curve, 1), (unit.selectivity_curve, -1)):
            path = np.interp(angles, [0, *unit.angle], [1, *curve])
            assert (side * (path - responses) > -0.02).all()
    assert (result.status == "ok").any()


def test_a_vector_has_only_its_contrast_to_change():
    result = rs.tuning(known(lambda c, xp: c[:, :1], shape=(9,)), effort=BRIEF)
    assert result.explained.dropna("transformation").transformation == ["contrast"]


def test_a_transformation_that_beats_the_optimum_takes_its_place():
    weights = gabor().flatten()

    def two_peaks(x):
        drive = x.flatten(1) @ weights[:, None]
        return drive.relu() + 1.3 * (-drive).relu() ** 5

    result = rs.tuning(rs.Model(two_peaks, (1, SIZE, SIZE)), energy=1.0, effort="quick")
    assert result.response.item() == pytest.approx(1.3, rel=1e-3)
    assert result.transformation_response.max() < 1.001


def test_a_pattern_changes_behind_a_soft_mask():
    y, x = np.mgrid[:SIZE, :SIZE] - 12
    unit = pooled([gabor(30), gabor(30, 90)], 2, mask=np.exp(-(x**2 + y**2) / 32), effort="quick")
    phase = unit.sel(transformation="phase")
    assert phase.transformation_response.min() > 0.98 and phase.explained > 0.9
