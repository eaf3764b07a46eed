"""Searches stop when they stop gaining, say why, and bound what a longer one would find."""

import math

import numpy as np
import pytest
import torch
from neurons import known, small_cnn

import repscope as rs
from repscope.results.catalogue import ANALYSES

KINKS = 30


def kinked(c, xp):
    """Its peak is a corner that steps close in on slowly: 1, at the first basis vector."""
    return c[:, 0] - 0.5 * c[:, 1 : 1 + KINKS].abs().sum(1)


def test_an_easy_unit_stops_long_before_the_cap():
    counts = [
        rs.optimal(known(lambda c, xp: c[:, 0]), energy=1, effort=rs.Effort(steps=steps))
        for steps in (256, 4096)
    ]
    for result in counts:
        assert result.stopped.item() == "tolerance"
        assert result.response.item() == pytest.approx(1, abs=1e-4)
    assert counts[1].evaluations.item() < 1000


def test_a_unit_that_is_still_gaining_says_so():
    short, long = (
        rs.optimal(known(kinked), energy=1, effort=rs.Effort(steps=steps)) for steps in (40, 4000)
    )
    assert (short.stopped.item(), long.stopped.item()) == ("cap", "tolerance")
    assert short.response.item() < 0.99 < long.response.item() <= 1


def test_a_finer_tolerance_searches_on():
    loose, fine = (
        rs.optimal(known(kinked), energy=1, effort=rs.Effort(tolerance=tolerance, steps=2560))
        for tolerance in (0.2, 0.0)
    )
    assert loose.evaluations.item() < fine.evaluations.item() / 2
    assert loose.response.item() < fine.response.item()


@pytest.mark.parametrize("gradients", [True, False])
def test_the_bounds_of_a_converged_search_are_tight_around_the_closed_form(gradients):
    model = known(lambda c, xp: c[:, 0] ** 2 + 0.7 * c[:, 1] ** 2, gradients)
    unit = rs.tuning(model, energy=1).isel(unit=0)
    cos, sin = np.cos(unit.angle.data), np.sin(unit.angle.data)
    gap = np.r_[0, unit.angle.data - np.arccos(cos**2 + 0.7 * sin**2)]
    invariance = np.trapezoid(gap, np.r_[0, unit.angle.data]) / (math.pi**2 / 8)
    for name, value in (("invariance", invariance), ("half_angle", math.pi / 4)):
        low, high = unit[f"{name}_low"].item(), unit[f"{name}_high"].item()
        assert value - 0.03 < low <= value + 0.002 and value - 0.002 <= high < value + 0.03


@pytest.mark.parametrize("analysis", ["tuning", "population"])
def test_every_measure_has_bounds_and_every_search_a_reason(analysis):
    model = rs.Model(small_cnn(), (3, 20, 24), mean=0.5, std=0.25)
    items = range(4) if analysis == "tuning" else 2
    quick, long = (
        getattr(rs, analysis)(model, "5", items, effort=rs.Effort(steps=n)) for n in (40, 400)
    )
    widths = []
    for result in (quick, long):
        table = rs.table(result).query("status == 'ok'")
        for name in ANALYSES[analysis].measures:
            assert table[name].between(table[f"{name}_low"], table[f"{name}_high"]).all()
        widths.append((table["selectivity_high"] - table["selectivity_low"]).mean())
        for name in ("invariant_path", "selective_path", "invariant_set"):
            assert set(result[f"{name}_stopped"].data[table.index].flat) <= {"cap", "tolerance"}
    assert widths[1] < widths[0]


def test_a_silent_unit_has_no_bounds_and_no_paths_to_stop():
    result = rs.tuning(
        known(lambda c, xp: torch.stack([c[:, 0], (c[:, 1] - 9).relu()], 1)), energy=1
    )
    assert result.invariance_low.isnull().data.tolist() == [False, True]
    assert (result.invariant_path_stopped[1] == "").all()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"steps": 0}, "steps"),
        ({"steps": 1.5}, "steps"),
        ({"steps": 9, "tolerance": 5}, "tolerance"),
    ],
)
def test_a_wrong_effort_is_named(fields, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.Effort(**fields)
