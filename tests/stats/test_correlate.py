import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import repscope as rs
from repscope.stats.permutation import holm


def rho(x, y):
    return scipy.stats.spearmanr(x, y).statistic


def networks(n, columns="xyz"):
    rng = np.random.default_rng(0)
    names = [f"net{i}" for i in range(n)]
    measures = pd.DataFrame(rng.normal(size=(n, len(columns))), names, list(columns))
    return measures, (0.4 * measures["x"] + rng.normal(size=n)).rename("accuracy")


def correlate(*data, permutations=999, **options):
    return rs.correlate(*data, permutations=permutations, **options)


@pytest.mark.parametrize(("n", "tolerance"), [(6, 1e-12), (30, 0.015)])
def test_rho_and_its_two_sided_p_are_scipys_with_ties(n, tolerance):
    measures, accuracy = (data.round() for data in networks(n))
    table = correlate(measures, accuracy, permutations=20_000)
    assert list(table.index) == ["x", "y", "z", "combined"]
    for name, values in measures.items():
        ranks = scipy.stats.rankdata(values)
        expected = scipy.stats.permutation_test(
            (accuracy.rank(),),
            lambda y, axis, x=ranks: abs(scipy.stats.pearsonr(x, y, axis=axis).statistic).round(9),
            permutation_type="pairings",
            alternative="greater",
            n_resamples=20_000,
            rng=0,
        )
        assert table.rho[name] == pytest.approx(rho(values, accuracy))
        assert table.pvalue[name] == pytest.approx(expected.pvalue, abs=tolerance)
    np.testing.assert_array_equal(table.holm, holm(table.pvalue))


def test_the_combination_is_refitted_for_every_shuffle():
    measures, accuracy = networks(6, "xy")
    design = np.c_[np.ones(6), measures]
    shuffles = np.array(list(itertools.permutations(accuracy)))
    fits = (design @ np.linalg.lstsq(design, shuffles.T)[0]).T
    null = scipy.stats.pearsonr(*scipy.stats.rankdata([fits, shuffles], axis=2), axis=1).statistic
    combined = correlate(measures, accuracy).loc["combined"]
    assert combined.rho == pytest.approx(null[0])
    assert combined.pvalue == pytest.approx(np.mean(null >= null[0] - 1e-12))


def test_the_combination_is_also_cross_validated():
    measures, accuracy = networks(15, "uvwxyz")
    predicted = cross_val_predict(LinearRegression(), measures, accuracy, cv=LeaveOneOut())
    combined = correlate(measures, accuracy).loc["combined"]
    assert combined.rho_cv == pytest.approx(rho(predicted, accuracy))
    assert combined.rho_cv < combined.rho


def test_scales_copies_and_constants_do_not_change_the_combination():
    measures, accuracy = networks(20)
    cluttered = measures.assign(x=measures.x * 1e-9, copy=3 * measures.y + 1, flat=0.1, kind="cnn")
    table = correlate(cluttered, accuracy)
    same = ["rho", "pvalue", "rho_cv"]
    expected = correlate(measures, accuracy).loc["combined", same]
    assert list(table.loc["combined", same]) == pytest.approx(list(expected))
    assert table.loc["flat", ["rho", "pvalue", "holm"]].isna().all()
    assert "flat, because it is constant" in table.attrs["summary"]


def test_rows_are_matched_by_name_or_else_by_order():
    measures, accuracy = networks(9)
    expected = correlate(measures, accuracy.to_numpy())
    backwards = accuracy[::-1]
    for data in [
        (measures, backwards),
        (measures, backwards.to_dict() | {"unmeasured": 1.0}),
        (measures, backwards.to_frame()),
        (measures, backwards.to_xarray()),
        (measures.reset_index(names="model"), backwards.rename_axis("model").reset_index()),
        (measures.assign(accuracy=accuracy), "accuracy"),
    ]:
        pd.testing.assert_frame_equal(correlate(*data), expected)


def test_a_missing_value_costs_only_its_own_measure_a_network():
    measures, accuracy = networks(12)
    measures.loc["net0", "x"] = accuracy["net1"] = np.nan
    table = correlate(measures, accuracy)
    assert list(table.n) == [10, 11, 11, 10]
    assert table.rho["x"] == pytest.approx(rho(measures.x[2:], accuracy[2:]))


def test_too_few_networks_leave_the_combination_out():
    table = correlate(*networks(4))
    assert table.loc["combined", ["rho", "pvalue", "rho_cv"]].isna().all()
    assert table.smallest_pvalue["x"] == 2 / 24
    assert "at least 5 networks, not 4" in table.attrs["summary"]
    assert "nothing can be significant" in table.attrs["summary"]


def test_checkpoints_get_a_rho_and_no_p():
    table = correlate(*networks(9), checkpoints=True)
    np.testing.assert_allclose(table.rho, correlate(*networks(9)).rho)
    assert table[["pvalue", "holm"]].isna().all(axis=None)


def test_results_are_averaged_over_their_usable_units(made):
    results = [made(f"net{i}", shift=i, silent=i % 3) for i in range(7)]
    accuracy = networks(7)[1]
    table = correlate(results, accuracy[::-1])
    means = [r.capacity.mean() for r in results]
    assert table.rho["capacity"] == pytest.approx(rho(means, accuracy))
    assert "50 units (6 silent left out) in 7 networks" in table.attrs["summary"]
    joined = xr.concat(results, "model", coords="different", compat="equals")
    pd.testing.assert_frame_equal(correlate(joined, accuracy), table)


def test_depth_in_one_network_deals_the_units_among_the_layers(made):
    depths = [0.9, 0.1, 0.5, 0.3]
    layers = [made(layer=f"L{d}", depth=d, n=3, shift=3 * d, silent=int(d < 0.2)) for d in depths]
    table = correlate(layers, "depth", only=["capacity"], permutations=20_000)
    expected = scipy.stats.permutation_test(
        [layer.capacity.dropna("unit").values for layer in layers],
        lambda *groups, axis: abs(
            scipy.stats.pearsonr(
                scipy.stats.rankdata([g.mean(axis) for g in groups], axis=0).T,
                [4, 1, 3, 2],
                axis=-1,
            ).statistic
        ).round(9),
        alternative="greater",
        n_resamples=20_000,
        rng=0,
    )
    assert abs(table.rho["capacity"]) == pytest.approx(expected.statistic)
    assert table.pvalue["capacity"] == pytest.approx(expected.pvalue, abs=0.015)
    assert table.attrs["permuted"] == "units, among the layers"
    assert table.smallest_pvalue["capacity"] > 0.05  # four means fall in order too often by chance


def test_units_and_references_combine_against_depth(made):
    layers = [
        made(layer=f"L{i}", depth=i / 9, shift=2 * i, analysis=analysis)
        for i in range(9)
        for analysis in ("tuning", "population")
    ]
    table = correlate(layers, "depth")
    assert (table.rho == 1).all()
    assert table.pvalue["population_invariance"] == 1 / 1000
    assert table.n["combined"] == 9
    joined = [xr.concat(layers[k::2], "layer", coords="different", compat="equals") for k in (0, 1)]
    pd.testing.assert_frame_equal(correlate(joined, "depth"), table)


def test_depth_in_several_networks_is_shuffled_within_each(made):
    # The measures rise with depth in each network, though the deeper network has lower ones.
    layers = [
        made(f"net{k}", f"L{i}", depth=(i + 3 * k) / 6, shift=10 * i - 100 * k)
        for i in range(3)
        for k in range(2)
    ]
    row = correlate(layers, "depth").loc["capacity"]
    assert (row.rho, row.pvalue) == (1, 2 / 36)


def test_the_layers_of_one_network_are_matched_by_their_names(made):
    layers = [made(layer=f"L{i}", shift=-10 * i) for i in range(5)]
    row = correlate(layers, {f"L{i}": i for i in reversed(range(5))}).loc["capacity"]
    assert (row.rho, row.pvalue) == (-1, 2 / 120)


def test_mistakes_are_named(made):
    measures, accuracy = networks(6)
    grid = [made(model, layer) for model in "ab" for layer in "xy"]
    for data, message in [
        ((measures, accuracy[1:]), "no performance for the network 'net0'"),
        ((measures, pd.concat([accuracy, accuracy[:1]])), "'net0' is given twice"),
        ((measures, [1, 2, 3]), "3 values for 6 networks"),
        ((measures, accuracy * 0), "accuracy is constant"),
        ((measures, measures), "one column of numbers"),
        ((measures, "acuracy"), "no column 'acuracy'"),
        ((measures, "depth"), "depth of net0 is not known"),
        ((measures[:2], accuracy), "at least 3 networks"),
        ((measures.assign(x=["1", "2", "3", "4", "5", "6o"]), accuracy), "'x' must hold only"),
        ((measures.to_numpy(), accuracy), "must be a DataFrame"),
        ((grid, {"a": 1, "b": 2}), "several layers of a"),
    ]:
        with pytest.raises(rs.RepscopeError, match=message):
            correlate(*data)
