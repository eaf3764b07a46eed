import numpy as np
import pytest
import xarray as xr

import repscope as rs
from repscope.stats.permutation import holm


def concat(results, dim="model"):
    return xr.concat(results, dim, join="outer", coords="different", compat="equals")


def test_two_layers_give_a_corrected_table_over_all_measures(made):
    a, b = made(silent=2), made(layer="layer2", shift=2, energy=30)
    table = rs.compare(a, b)
    assert set(table.measure.values) == {"complexity", "invariance", "selectivity", "capacity"}
    for name in table.measure.values:
        assert table.pvalue.sel(measure=name) == rs.compare(a[name], b[name]).pvalue
    np.testing.assert_array_equal(table.holm, holm(table.pvalue))
    for words in ("net layer1, 6 units (2 silent left out)", "Bhattacharyya", "single units"):
        assert words in table.summary
    assert "differ in energy" in table.summary


def test_several_networks_are_permuted_whole_from_a_list_a_concatenation_or_a_table(made):
    a = [made(f"a{i}", n=5 + i) for i in range(4)]
    b = [made(f"b{i}", shift=1, silent=i) for i in range(4)]
    values = [np.concatenate([r.capacity for r in side]) for side in (a, b)]
    groups = tuple(np.repeat(range(4), [r.sizes["unit"] for r in side]) for side in (a, b))
    expected = rs.compare(*values, groups=groups)
    for sides in [
        (a, b),
        (concat(a), concat(b)),
        (concat(a, "unit"), concat(b, "network")),
        ([rs.table(r) for r in a], b),
    ]:
        table = rs.compare(*sides)
        assert table.permuted == "whole networks"
        assert "26 units in 4 networks" in table.summary
        assert "nothing can be significant once corrected for 4 tests" in table.summary
        assert table.pvalue.sel(measure="capacity") == expected.pvalue


def test_models_that_share_a_name_are_told_apart_by_their_weights(made):
    a, b = ([made("Sequential", fingerprint=f"{side}{i}") for i in range(3)] for side in "ab")
    assert (rs.compare(a, b).permutations == 20).all()
    with pytest.raises(rs.RepscopeError, match="Unit 0 of Sequential layer1 is given twice"):
        rs.compare(concat(a), b)


def test_pairs_are_networks_or_else_references(made):
    early = [made(f"net{i}") for i in range(6)]
    late = [made(f"net{i}", "layer2", energy=20, shift=3) for i in reversed(range(6))]
    table = rs.compare(early, late, paired=True)
    assert table.permuted == "the sides, within each network"
    assert (table.pvalue == 2 / 64).all()
    assert "paired test" in rs.compare(early, late).summary

    a, b = made("a", analysis="population"), made("b", analysis="population")
    table = rs.compare(a, b.isel(reference=slice(None, None, -1)), paired=True)
    assert table.permuted == "the sides, within each reference"
    assert table.pvalue[0] == rs.compare(a.invertibility, b.invertibility, paired=True).pvalue
    assert "two sets of weights" in table.summary


def test_groups_rename_models_so_that_they_pair(made):
    before, after = ([made(f"{when}{i}") for i in range(3)] for when in ("before", "after"))
    with pytest.raises(rs.RepscopeError, match="same networks on both sides"):
        rs.compare(before, after, paired=True)
    assert (rs.compare(before, after, paired=True, groups=(range(3),) * 2).permutations == 8).all()


def test_tuning_and_population_measures_stay_apart(made):
    a, b = ([made(m), made(m, analysis="population", n=5)] for m in "ab")
    table = rs.compare(a, b, only=["invariance", "population_invariance"])
    assert list(table.n_a) == [8, 5]
    assert not table.missing_a.any()


def test_a_measure_without_values_is_no_test(made):
    table = rs.compare(made("a").assign(capacity=lambda r: r.capacity * np.nan), made("b"))
    assert np.isnan(table.holm.sel(measure="capacity"))
    assert table.pvalue.count() == 3
    assert "Not tested: capacity" in table.summary


def test_rounding_error_around_zero_is_no_effect(made):
    a, b = (
        made(model, shift=shift).assign(selectivity=lambda r: r.selectivity * 1e-8)
        for model, shift in [("a", 0), ("b", 7)]
    )
    assert rs.compare(a, b).pvalue.sel(measure="selectivity") == 1


@pytest.mark.parametrize(
    ("other", "what"),
    [
        ({"model": "other", "energy": 11}, "energy"),
        ({"model": "other", "layer": "layer2", "energy": 11}, "energy"),
        ({"fingerprint": "retrained", "layer": "layer2", "energy": 11}, "energy"),
        ({"energy": 11}, "energy"),
        ({"model": "other", "space": "natural"}, "space"),
        ({"layer": "layer2", "space": "natural"}, "space"),
        ({"model": "other", "angles": [0.3]}, "angles"),
    ],
)
def test_results_from_other_conditions_are_refused(made, other, what):
    with pytest.raises(rs.RepscopeError, match=f"differ in {what}"):
        rs.compare(made(), made(**other))
    assert f"differ in {what}" in rs.compare(made(), made(**other), allow_mismatch=True).summary


def test_a_mismatch_inside_a_concatenation_is_found(made):
    with pytest.raises(rs.RepscopeError, match="differ in energy"):
        rs.compare(concat([made("a"), made("b", energy=5)]), [made("c"), made("d")])


def test_mistakes_are_named(made):
    for a, options, message in [
        ([made(), made(layer="layer2")], {}, "several layers of net"),
        (made(silent=8), {}, "0 usable values"),
        (made(), {"only": ["capacty"]}, "no measure 'capacty'"),
        (made().assign_attrs(analysis="optimal"), {}, "no measures to test"),
        (made(analysis="population"), {}, "references with units"),
        (xr.Dataset(), {}, "not a repscope result"),
        ([1.0, 2.0], {}, "not one of each"),
    ]:
        with pytest.raises(rs.RepscopeError, match=message):
            rs.compare(a, made("b"), **options)


def test_a_comparison_is_stored_like_any_result(made, tmp_path):
    for test in (rs.compare([1, 2, 3], [2, 5, 7]), rs.compare(made("a"), made("b"))):
        rs.save(test, tmp_path / "test.nc")
        xr.testing.assert_identical(rs.open(tmp_path / "test.nc"), test)
    assert list(rs.table(test)["pvalue"]) == list(test.pvalue)
