"""`optimal` towards the least response, or a set one."""

import numpy as np
import pytest
import torch
from neurons import basis, known, small_cnn
from torch import nn

import repscope as rs

both_ways = pytest.mark.parametrize("gradients", [True, False], ids=["gradients", "cma"])


def ending_in(activation):
    linear = nn.Linear(36, 1, bias=False, device="meta")
    linear.weight = nn.Parameter(torch.tensor(basis()[:1], dtype=torch.float32))
    return rs.Model(nn.Sequential(linear, activation), 36)


@both_ways
def test_the_least_of_a_quadratic_form_is_its_last_eigenvalue(gradients):
    weights = [*np.linspace(1, 0.5, 35), -0.3]
    model = known(lambda c, xp: c**2 @ xp.asarray(weights, dtype=xp.float32) + 2, gradients)
    least = rs.optimal(model, goal="min", energy=3).isel(unit=0)
    assert least.status == "ok" and least.response == pytest.approx(2 - 0.3 * 9, abs=5e-3)
    assert least.natural_ratio.isnull() and rs.settings(least)["goal"] == "min"


def test_a_rectified_unit_gets_the_stimulus_that_inhibits_it_most():
    least = rs.optimal(ending_in(nn.ReLU()), goal="min", energy=2).isel(unit=0)
    assert least.status == "ok" and least.response == 0
    assert least.optimal.data.ravel() == pytest.approx(-2 * basis()[0], abs=0.01)


@pytest.mark.parametrize("activation", [nn.GELU(), nn.SiLU(), nn.Hardswish()])
def test_the_least_response_need_not_be_at_the_least_drive(activation):
    lowest = activation(torch.linspace(-5, 5, 10001)).min().item()
    least = rs.optimal(ending_in(activation), goal="min", energy=5)
    assert least.response.item() == pytest.approx(lowest, abs=1e-3)


def test_a_unit_that_noise_never_fires_has_a_least_response():
    least = rs.optimal(ending_in(nn.Threshold(0.95, 0)), goal="min", energy=1)
    assert least.status.item() == "ok" and least.response.item() == 0


def test_a_unit_that_never_changes_has_no_least_response():
    model = known(lambda c, xp: torch.stack([c[:, 0], (c[:, 1] - 99).relu()], 1))
    assert rs.optimal(model, goal="min", energy=1).status.data.tolist() == ["ok", "silent"]


@pytest.mark.parametrize("activation", [nn.Identity(), nn.ReLU(), nn.Softplus(), nn.GELU()])
@pytest.mark.parametrize("drive", [0.0, 0.01, 1.0, 2.9])
def test_a_set_response_is_reached_at_the_energy(activation, drive):
    goal = activation(torch.tensor(drive)).item()
    found = rs.optimal(ending_in(activation), goal=goal, energy=3).isel(unit=0)
    assert found.status == "ok" and found.response == pytest.approx(goal, abs=1e-3)
    assert np.linalg.norm(found.optimal) == pytest.approx(3, rel=1e-4)


@both_ways
def test_a_goal_out_of_reach_gives_the_nearest_and_says_so(gradients):
    model = known(lambda c, xp: xp.stack([c[:, 0], 10 * c[:, 1]], 1), gradients)
    found = rs.optimal(model, goal=-5, energy=1)
    assert found.status.data.tolist() == ["unconverged", "ok"]
    assert found.response.data == pytest.approx([-1, -5], abs=0.02)


def test_the_least_transfers_to_the_same_model():
    model = rs.Model(small_cnn(), (3, 16, 16))
    check = rs.evaluate(rs.optimal(model, "4", [0, 1], goal="min", effort="quick"), model)
    assert check.transfer.data == pytest.approx(1, abs=1e-3) and (check.status == "ok").all()


@pytest.mark.parametrize("goal", ["least", float("nan"), None, [1, 2], True])
def test_other_goals_are_refused(goal):
    with pytest.raises(rs.RepscopeError, match='"max", "min" or a response'):
        rs.optimal(known(lambda c, xp: c), goal=goal)
