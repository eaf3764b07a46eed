"""Nothing is established that a longer search could undo."""

import numpy as np
import pytest
from made_up import course

import repscope as rs
from repscope.inference.contrasts import depth_tests, model_tests
from repscope.report.findings import summary
from repscope.report.statistics import outcomes

FEW = {"permutations": 2000, "only": ["selectivity"]}


def bounded(means, below, above, **options):
    return [
        each.assign(
            selectivity_low=each.selectivity - below, selectivity_high=each.selectivity + above
        )
        for each in course(means, count=12, **options)
    ]


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("as_table", [False, True])
def test_compare_establishes_nothing_where_the_bounds_overlap(paired, as_table):
    sides = bounded([0.6, 0.7], 0.02, 0.15)
    test = rs.compare(*(map(rs.table, sides) if as_table else sides), paired=paired, **FEW)
    row = test.isel(measure=0)
    assert row.within_bounds and row.pvalue == row.holm == 1 and row.pvalue_as_found < 0.005
    assert row.difference_low < 0 < row.difference
    assert "not established: selectivity" in test.summary
    assert outcomes(test)[""].tolist() == ["within bounds"]


def test_compare_tests_what_is_left_beyond_the_bounds():
    a, b = bounded([0.6, 0.7], 0.01, 0.08)
    row = rs.compare(a, b, **FEW).isel(measure=0)
    nearest = rs.compare(a.selectivity_high.data, b.selectivity_low.data, permutations=2000)
    plain = rs.compare(a.selectivity.data, b.selectivity.data, permutations=2000)
    assert not row.within_bounds
    assert row.pvalue == pytest.approx(nearest.pvalue.item(), abs=0.04) and row.pvalue > 0.05
    assert row.statistic == pytest.approx(plain.statistic.item()) and row.pvalue_as_found < 0.005
    assert row.difference_low == pytest.approx(nearest.difference_low.item())
    assert row.difference_high == pytest.approx(plain.difference_high.item() + 0.09)


def test_a_difference_far_beyond_the_bounds_stands():
    assert rs.compare(*bounded([0.2, 0.8], 0.05, 0.05), **FEW).holm.item() < 0.005


@pytest.mark.parametrize("against", ["depth", np.arange(7)])
@pytest.mark.parametrize(("above", "holds"), [(0.01, True), (0.5, False)])
def test_correlate_establishes_no_order_that_the_bounds_could_undo(against, above, holds):
    stages = bounded(np.linspace(0.3, 0.6, 7), 0.01, above, noise=0.005)
    table = rs.correlate(stages, against, permutations=6000, only=["selectivity"])
    row = table.loc["selectivity"]
    assert row.rho == pytest.approx(1) and row.pvalue_as_found < 0.005
    assert row.within_bounds != holds and ((table["holm"] < 0.05) == holds).all()


def test_one_stage_apart_does_not_order_the_others():
    stages = bounded([0.0, 0.7, 0.72, 0.74, 0.76, 0.78], 0.05, 0.05, noise=0.002)
    row = rs.correlate(stages, np.arange(6), only=["selectivity"]).loc["selectivity"]
    assert row.pvalue_as_found < 0.005 and row.pvalue > 0.05


@pytest.mark.parametrize("means", [[0.6, 0.65, 0.7], [0.7, 0.65, 0.6], [0.6, 0.7, 0.6]])
def test_the_summary_finds_no_change_with_depth_within_the_bounds(means):
    assert depth_tests(bounded(means, 0, 0))["significant"].any()
    stages = bounded(means, 0.02, 0.15)
    assert not depth_tests(stages)["significant"].any()
    (text,) = (each.text for each in summary(stages) if each.topic == "Selectivity")
    assert "the bounds overlap" in text and "rises" not in text and "falls" not in text


def test_the_summary_finds_no_difference_between_models_within_the_bounds():
    def both(above):
        return bounded([0.6, 0.6], 0, above) + bounded([0.7, 0.7], 0, above, model="other")

    assert model_tests(both(0.02))["significant"].any()
    assert not model_tests(both(0.15))["significant"].any()
    assert "selectivity is within the bounds" in summary(both(0.15))[0].text
