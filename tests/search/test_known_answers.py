import math

import numpy as np
import pytest
import torch
from neurons import basis, known, seeded
from torch import nn

import repscope as rs

both_ways = pytest.mark.parametrize("gradients", [True, False], ids=["gradients", "cma"])


def measure(function, gradients, **options):
    result = rs.tuning(known(function, gradients), energy=3.0, **options).isel(unit=0)
    assert result.status == "ok"
    return result


@both_ways
def test_linear_unit_follows_the_cosine_whatever_its_bias(gradients):
    unit = measure(lambda c, xp: 2 * c[:, 0] + 5, gradients)
    assert unit.optimal.data.ravel() == pytest.approx(3 * basis()[0], abs=0.01)
    assert (unit.response, unit.baseline) == pytest.approx((11, 5), abs=1e-3)
    for curve in (unit.invariance_curve, unit.selectivity_curve, unit.random_curve):
        assert curve.data == pytest.approx(np.cos(unit.angle.data), abs=0.01)
    assert (unit.invariance, unit.selectivity) == pytest.approx((0, 0), abs=0.03)
    assert unit.half_angle == pytest.approx(math.pi / 3, abs=0.01)
    # Twenty random directions among 35 overlap a little, so it falls just short of 0.5.
    assert unit.capacity == pytest.approx(0.49, abs=0.02)


@both_ways
def test_quadratic_form_follows_its_eigenvalues(gradients):
    eigenvalues = [1.0, 0.7, *np.linspace(0.55, 0.2, 33), 0.1]
    unit = measure(lambda c, xp: c**2 @ xp.asarray(eigenvalues, dtype=xp.float32), gradients)
    cos, sin = np.cos(unit.angle.data), np.sin(unit.angle.data)
    assert unit.invariance_curve.data == pytest.approx(cos**2 + 0.7 * sin**2, abs=0.01)
    assert unit.selectivity_curve.data == pytest.approx(cos**2 + 0.1 * sin**2, abs=0.01)
    assert unit.half_angle == pytest.approx(math.asin(math.sqrt(0.5 / 0.9)), abs=0.01)


@both_ways
def test_energy_model_is_invariant_and_not_selective(gradients):
    unit = measure(lambda c, xp: xp.sqrt(c[:, 0] ** 2 + c[:, 1] ** 2), gradients)
    assert (unit.invariance, unit.selectivity) == pytest.approx((1, 0), abs=0.03)
    assert unit.half_angle == pytest.approx(math.pi / 3, abs=0.01)
    assert unit.capacity == pytest.approx(0.28, abs=0.015)


def test_half_angle_keeps_falling_where_selectivity_has_saturated():
    def narrow(width):
        return measure(lambda c, xp: (c[:, 0] - c[:, 1].abs() / width).relu(), True)

    units = {width: narrow(width) for width in (0.04, 0.01)}
    assert units[0.04].selectivity == pytest.approx(units[0.01].selectivity.item(), abs=0.01)
    for width, unit in units.items():
        # The root of cos(a) - sin(a) / width = 1/2.
        expected = math.acos(0.5 / math.hypot(1, 1 / width)) - math.atan(1 / width)
        assert unit.half_angle == pytest.approx(expected, rel=0.1)


def test_half_angle_is_a_right_angle_where_half_is_never_lost():
    unit = measure(lambda c, xp: (c**2).sum(1) + 0.2 * c[:, 0] ** 2, True)
    assert unit.half_angle == pytest.approx(math.pi / 2)


def test_energy_model_on_a_large_field():
    filters = torch.linalg.qr(torch.randn(3 * 64 * 64, 2, generator=torch.manual_seed(0)))[0]
    model = rs.Model(lambda x: (x.flatten(1) @ filters).norm(dim=1), (3, 64, 64))
    unit = rs.tuning(model, keep="optimal").isel(unit=0)
    assert (unit.invariance, unit.selectivity) == pytest.approx((1, 0), abs=0.03)
    assert unit.capacity == pytest.approx(0.28, abs=0.015)


def test_linear_layer_large_enough_for_bfloat16_keeps_its_answers():
    module = seeded(lambda: nn.Sequential(nn.Flatten(), nn.Linear(1024, 1100)))
    result = rs.tuning(rs.Model(module, (1, 32, 32)), units=[0, 1], energy=10)
    assert result.capacity.data == pytest.approx(0.5, abs=0.015)
    assert result.invariance.data == pytest.approx(0, abs=0.03)


def test_linear_unit_follows_the_cosine_in_the_natural_space():
    module = seeded(lambda: nn.Conv2d(3, 2, 7))
    result = rs.tuning(rs.Model(module, (3, 15, 15), mean=0.5, std=0.25))
    assert rs.settings(result)["space"]["name"] == "natural"
    for curve in (result.invariance_curve, result.selectivity_curve):
        assert np.abs(curve - np.cos(result.angle)).max() < 0.01


@pytest.mark.parametrize("p", [1, 2, 10])
def test_shallow_units_with_zero_mean_filters_have_no_selectivity(p):
    convolution = seeded(lambda: nn.Conv2d(1, 3, 5, bias=False))
    convolution.weight.data -= convolution.weight.data.mean((2, 3), keepdim=True)
    module = nn.Sequential(convolution, nn.ReLU(), nn.LPPool2d(p, 5, stride=1))
    result = rs.tuning(rs.Model(module, (1, 9, 9)), energy=5)
    assert result.selectivity.data == pytest.approx(0, abs=0.03)
    assert (result.invariance > 0.2).all()


def test_capacity_tells_a_faint_preference_from_none():
    faint = measure(lambda c, xp: c[:, 0] + 1e-3 * c[:, 1] ** 2, True)
    gain_control = measure(lambda c, xp: c[:, 0] / (1 + c.norm(dim=1)), True)
    assert (faint.capacity, gain_control.capacity) == pytest.approx((0.28, 0.49), abs=0.02)


def test_capacity_finds_a_preference_that_has_no_slope_at_a_random_start():
    """A second pooled filter overlaps the first, and adds 0.00005 to the response at best."""

    def pooled(c, xp):
        return (c[:, 0] ** 10 + (0.85 * c[:, 1] + 0.2 * c[:, 0]).relu() ** 10) ** 0.1

    assert measure(pooled, True).capacity == pytest.approx(20**-0.5, abs=0.03)


def test_thresholded_linear_unit_is_not_called_invariant():
    unit = measure(lambda c, xp: torch.relu(c[:, 0] - 1.5), True)
    expected = np.maximum(2 * np.cos(unit.angle.data) - 1, 0)
    assert unit.invariance_curve.data == pytest.approx(expected, abs=0.01)
    assert unit.invariance < -0.2 and unit.selectivity > 0.2


def test_all_or_nothing_unit_scores_by_its_angles():
    from repscope.measures.units import selectivity
    from repscope.search.paths import ANGLES, PAPER_ANGLES

    assert selectivity(np.zeros(5), PAPER_ANGLES) == pytest.approx(0.80)
    assert selectivity(np.zeros(7), ANGLES) == pytest.approx(0.95)


def test_measures_match_their_closed_forms():
    from repscope.measures.units import capacity, complexity, explanation_power

    grating = np.cos(2 * np.pi * 2 * np.arange(16) / 16) * np.ones((1, 16, 1))
    assert complexity(grating) == pytest.approx(math.sqrt(2 / 256))
    assert complexity(np.eye(256)[3].reshape(1, 16, 16)) == pytest.approx(1)
    points = basis()[:20] + basis()[20]
    points /= math.sqrt(2)
    assert capacity(points) == pytest.approx(np.linalg.norm(points, "nuc") / 20)
    assert capacity(points[[0] * 20]) == pytest.approx(20**-0.5)
    assert explanation_power(np.linspace(-1, 1, 201)[1:]) == pytest.approx(0.995)
