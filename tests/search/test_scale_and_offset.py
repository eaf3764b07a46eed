"""No measure depends on a unit's scale or offset, and no unit's trouble stops the others."""

import math

import numpy as np
import pytest
import torch
from neurons import BRIEF, known, seeded, without_gradient
from torch import nn

import repscope as rs
from repscope.models.evaluator import Evaluator

MEASURES = ["invariance", "selectivity", "half_angle", "capacity", "complexity"]
GAINS = torch.tensor([0.5, 2.0, 30.0, 4.0])[:, None, None]


class Cell(nn.Module):
    """Linear filters, which the stimuli drive far into saturation, and then `tail`."""

    def __init__(self, tail):
        super().__init__()
        self.conv, self.tail = seeded(lambda: nn.Conv2d(3, 4, 3, bias=False)), tail
        self.conv.weight.data *= 5 / self.conv.weight.flatten(1).norm(dim=1)[:, None, None, None]

    def forward(self, x):
        return self.tail(self.conv(x))


def cell(tail):
    return rs.Model(Cell(tail), (3, 8, 8))


def tuned(tail):
    return rs.tuning(cell(tail), energy=4.0)


@pytest.fixture(scope="module")
def plain():
    return tuned(torch.sigmoid)


def test_a_saturated_unit_has_its_closed_form(plain):
    curve = np.tanh(10 * np.cos(plain.angle.data)) / np.tanh(10)  # a normalised sigmoid(20 cos)
    for found in (*plain.selectivity_curve.data, *plain.invariance_curve.data):
        assert found == pytest.approx(curve, abs=0.01)
    assert plain.half_angle.data == pytest.approx(math.acos(math.atanh(0.5) / 10), abs=0.005)


@pytest.mark.parametrize(
    "tail",
    [
        lambda y: 5 * y.sigmoid(),
        lambda y: y.sigmoid() / 1000,
        lambda y: GAINS * y.sigmoid() + 3,
        lambda y: 1 - (-y).sigmoid(),
        lambda y: (y / 2).tanh() - 2,
        lambda y: (2 * y.sigmoid())[:, :, 3, 3],
        lambda y: nn.functional.batch_norm(y.sigmoid(), torch.ones(4), GAINS.flatten()),
    ],
    ids=["times", "over", "each", "flipped", "tanh", "one position", "batch norm"],
)
def test_scale_and_offset_change_no_measure(plain, tail):
    scaled = tuned(tail)
    assert (scaled.status == "ok").all()
    for name in MEASURES:
        assert scaled[name].data == pytest.approx(plain[name].data, abs=0.02), name


@pytest.mark.parametrize(
    "tail",
    [
        lambda y: y.sigmoid() ** 2,
        lambda y: (1 + y.sigmoid()).log(),
        lambda y: torch.minimum(y, torch.ones(1)),
        lambda y: 3 * y.clamp(-1, 1),
    ],
    ids=["square", "log", "minimum", "clamp"],
)
def test_other_rising_functions_give_their_own_curve(tail):
    result = tuned(tail)
    blank, top, *along = tail(20 * torch.tensor([0, 1, *np.cos(result.angle.data)])).numpy()
    for found in result.selectivity_curve.data:
        assert found == pytest.approx((along - blank) / (top - blank), abs=0.02)


@pytest.mark.parametrize(
    "tail",
    [
        lambda y: (s := y.relu()) * s,
        lambda y: y.tanh() ** 2,
        lambda y: y.sigmoid() ** -1,
        lambda y: 1 / y.exp(),
        lambda y: torch.div(torch.ones(1), y.exp()),
        lambda y: -nn.functional.gelu(y),
        lambda y: y.relu() - y.sigmoid(),
    ],
    ids=["product", "square", "power", "reciprocal", "divisor", "upside down", "two branches"],
)
def test_an_activation_is_not_bypassed_where_that_would_move_the_peak(tail):
    assert not Evaluator(cell(tail), None).activations


@pytest.mark.parametrize("analysis", [rs.optimal, rs.tuning, rs.diverse])
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (lambda c: without_gradient(c[:, 1]), "no gradient"),
        (lambda c: c[:, 1] + torch.nan, "not finite"),
        (lambda c: torch.where(c[:, 1] > 2.5, torch.inf, c[:, 1]), "not finite"),
    ],
)
def test_one_difficult_unit_leaves_the_others_their_results(analysis, trouble, cause, tmp_path):
    model = known(lambda c, xp: torch.stack([c[:, 0], trouble(c), c[:, 2]], 1))
    result = analysis(model, energy=3.0, effort=BRIEF)
    assert result.status.data.tolist() == ["ok", "unconverged", "ok"]
    assert result.cause.data.tolist() == ["", cause, ""]
    assert result.response.data[[0, 2]] == pytest.approx(3, abs=0.01)
    rs.save(result, tmp_path / "units.nc")
    assert cause in rs.report.write_report(tmp_path).read_text(encoding="utf-8")
    assert rs.report.figure(result).axes
    with pytest.raises(rs.RepscopeError, match=r"no gradient|NaN or infinity"):
        analysis(model, units=[1], energy=3.0, effort=BRIEF)
