import numpy as np
import pytest
import torch
from neurons import basis, known, without_gradient

import repscope as rs


def test_the_budget_is_the_papers_and_its_use_is_reported():
    shown = []

    def rugged(c, xp):
        shown.append(len(c))
        return np.sin(40 * c).sum(1) + 40

    model = known(rugged, gradients=False)
    used = {b: rs.optimal(model, energy=1, budget=b).evaluations.item() for b in (None, 600)}
    assert 600 < used[600] <= 3 * 600 + 10 and used[600] < used[None] <= 3 * 100 * 36 + 10
    assert sum(shown) >= sum(used.values())


def test_a_noisy_response_is_reported_from_fresh_evaluations():
    rng = np.random.default_rng(0)
    model = known(lambda c, xp: c[:, 0] + rng.standard_normal(len(c)), gradients=False)
    unit = rs.optimal(model, energy=3).isel(unit=0)
    truth = unit.optimal.data.ravel() @ basis()[0]
    # The luckiest of thousands of samples would be more than 3 too high.
    assert truth > 2.1 and unit.response == pytest.approx(truth, abs=0.25)


def test_noise_alone_does_not_wake_a_unit():
    rng = np.random.default_rng(0)
    model = known(lambda c, xp: rng.poisson(3, (len(c), 3)), gradients=False)
    assert (rs.optimal(model, budget=500).status == "silent").all()


def test_a_noisy_linear_unit_is_not_unconverged_or_invariant():
    rng = np.random.default_rng(0)
    model = known(lambda c, xp: c[:, 0] + 0.05 * rng.standard_normal(len(c)), gradients=False)
    unit = rs.tuning(model, energy=3).isel(unit=0)
    assert unit.status == "ok"
    assert unit.invariance_curve.data == pytest.approx(np.cos(unit.angle.data), abs=0.08)
    assert (unit.invariance, unit.selectivity) == pytest.approx((0, 0), abs=0.08)


def test_measures_that_noise_would_decide_are_withheld():
    rng = np.random.default_rng(0)
    model = known(lambda c, xp: rng.poisson(10 + 5 * c[:, 0].clip(-2)), gradients=False)
    unit = rs.tuning(model, energy=2, budget=1000).isel(unit=0)
    assert unit.status == "unconverged" and unit.invariance.isnull()


def test_one_unit_without_a_gradient_is_found():
    model = known(lambda c, xp: torch.stack([c[:, 0], without_gradient(c[:, 1])], 1))
    with pytest.raises(rs.RepscopeError, match=r"unit 1.*gradients=False"):
        rs.optimal(model, units=1)


def test_a_black_box_gets_each_neurons_window():
    def cells(x):
        return {"rates": np.stack([x[:, 0, 1:4, 2:6].sum((1, 2)), x[:, 0, 6:, :3].max((1, 2))], 1)}

    result = rs.optimal(rs.Model(cells, (1, 9, 12), gradients=False), energy=2)
    assert result.window.data.tolist() == [[1, 2, 3, 4], [6, 0, 3, 3]]
    assert result.response.data == pytest.approx([2 * 12**0.5, 2], rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
def test_a_module_without_gradients_is_searched_at_any_layer():
    class Rounded(torch.nn.Module):
        def forward(self, x):
            return torch.quantize_per_tensor(x.sum((2, 3)), 0.05, 128, torch.quint8)

    model = rs.Model(
        torch.nn.Sequential(Rounded(), torch.nn.Identity()), (1, 3, 3), gradients=False
    )
    assert rs.optimal(model, "0", energy=1).response.item() == pytest.approx(3, abs=0.06)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: without_gradient(x).sum((1, 2)),
        lambda x: np.tanh(np.asarray(x)).sum((1, 2)),
        lambda x: x.astype(float),
        lambda x: x.sum((1, 2)).round(),
    ],
    ids=["detached", "through numpy", "numpy only", "rounded"],
)
def test_a_missing_gradient_names_the_option(function):
    with pytest.raises(rs.RepscopeError, match="gradients=False"):
        rs.optimal(rs.Model(function, (1, 4, 4)))
