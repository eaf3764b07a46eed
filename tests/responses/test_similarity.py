"""Each measure against its textbook formula, and what is compared with what."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from scipy import linalg, stats
from scipy.spatial.distance import pdist

import repscope as rs

MEASURES = ["cka", "rsa", "procrustes"]


def hsic(x, y):
    n, ones = len(x), np.ones(len(x))
    a, b = ((each @ each.T) * (1 - np.eye(n)) for each in (x, y))
    sums = (ones @ a @ ones) * (ones @ b @ ones) / ((n - 1) * (n - 2))
    return (np.trace(a @ b) + sums - 2 * (ones @ a @ b @ ones) / (n - 2)) / (n * (n - 3))


def textbook(x, y):
    x, y = (np.asarray(each, float).reshape(len(each), -1) for each in (x, y))
    rsa = stats.spearmanr(pdist(x), pdist(y)).statistic
    x, y = x - x.mean(0), y - y.mean(0)
    procrustes = linalg.svdvals(x.T @ y).sum() / (linalg.norm(x) * linalg.norm(y))
    return [hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y)), rsa, procrustes]


def values(result, prefix=""):
    return [result[prefix + name].item() for name in MEASURES]


def related(rng, images, widths):
    causes = rng.normal(size=(images, 3))
    mixing = (np.random.default_rng(k).normal(size=(3, n)) for k, n in enumerate(widths))
    return [causes @ each + 2 * rng.normal(size=(images, each.shape[1])) for each in mixing]


@pytest.mark.parametrize("widths", [(5, 8), (5, 200), (300, 200), (40, 39)])
def test_measures_equal_their_formulas(widths):
    x, y = related(np.random.default_rng(0), 40, widths)
    assert values(rs.similarity(x, y)) == pytest.approx(textbook(x, y), abs=1e-7)
    counts = np.rint(x).astype(int), np.rint(y).astype(int)  # whose distances are tied
    assert values(rs.similarity(*counts)) == pytest.approx(textbook(*counts), abs=1e-7)
    turned = 1e-6 * x @ stats.ortho_group.rvs(widths[0], random_state=0) + 1
    assert values(rs.similarity(x, turned)) == pytest.approx([1, 1, 1], abs=1e-6)


def test_unrelated_wide_layers_are_unlike():
    rng = np.random.default_rng(0)
    result = rs.similarity(*rng.normal(size=(2, 200, 10_000)), measures=["cka", "rsa"])
    assert result.cka_low < 0 < result.cka_high < 0.05 and abs(result.rsa) < 0.1
    assert np.isnan(values(rs.similarity(np.full((9, 3), 0.1), rng.normal(size=(9, 3))))).all()


@pytest.mark.parametrize("widths", [(6, 9), (150, 100)])
def test_intervals_hold_the_mean_over_draws_of_images(widths):
    rng = np.random.default_rng(0)
    draws = xr.concat(
        [rs.similarity(*related(rng, 60, widths)) for _ in range(60)], "draw", data_vars="all"
    )
    for name in MEASURES:
        low, mean, high = draws[f"{name}_low"], draws[name].mean(), draws[f"{name}_high"]
        assert ((low < mean) & (mean < high)).mean() >= 0.85
        assert (high - low).mean() < 2 * 4 * draws[name].std()


def in_views(x, factor, objects):
    view, level = np.divmod(np.arange(len(x)), objects)
    levels = {factor: ("stimulus", level), "view": ("stimulus", view)}
    return xr.DataArray(x, levels, ("stimulus", "unit"))


@pytest.mark.parametrize("objects", [7, 25])
def test_intervals_over_objects_hold_the_mean_over_draws_of_objects(objects):
    rng, found = np.random.default_rng(0), {"object": [], "other": []}
    for _ in range(40):
        both = related(rng, objects, (6, 9)), related(rng, 3 * 4 * objects, (6, 9))
        views = [np.tile(x, (12, 1)) + 0.7 * y for x, y in zip(*both, strict=True)]
        for factor, own in found.items():
            own.append(rs.similarity(*(in_views(x, factor, objects) for x in views)))
    assert [own[0].interval_over for own in found.values()] == ["object", "image"]
    for name in MEASURES:
        mean = np.mean([x[name].item() for x in found["object"]])
        grouped, single = (
            np.mean([x[f"{name}_low"].item() < mean < x[f"{name}_high"].item() for x in own])
            for own in found.values()
        )
        assert grouped >= 0.85 > single


def test_an_identity_is_a_factor_with_enough_levels():
    x = in_views(np.random.default_rng(0).normal(size=(12, 3)), "style", 3)
    assert rs.similarity(x).interval_over == "image"
    for identity, message in (("style", "at least 4 of its levels"), ("stile", "style")):
        with pytest.raises(rs.RepscopeError, match=message):
            rs.similarity(x, identity=identity)


def test_models_compare_as_their_responses_do(model, pictures):
    twin, inputs = model.shuffled(), model.inputs_from(pictures)
    result = rs.similarity(model, twin, images=pictures, layers=["1", "3"])
    for a, b in [("1", "1"), ("1", "3"), ("3", "1")]:
        expected = textbook(model.responses(inputs, a)[a], twin.responses(inputs, b)[b])
        assert values(result.sel(layer_a=a, layer_b=b)) == pytest.approx(expected, abs=1e-5)
    alone, again = rs.similarity(model, [model, twin], images=pictures, layers=["1", "3"])
    xr.testing.assert_equal(again, result)
    xr.testing.assert_allclose(
        rs.similarity(model, images=pictures, layers=["1", "3"]), alone, atol=1e-4
    )
    pooled = rs.similarity(model, images=pictures, layers="3", position="mean", position_b="all")
    maps = model.responses(inputs, "3")["3"]
    assert values(pooled) == pytest.approx(textbook(maps.mean((2, 3)), maps), abs=1e-5)


def test_a_sketch_does_not_lower_cka():
    inputs = np.random.default_rng(0).normal(size=(64, 3, 40, 40)).astype(np.float32)
    inputs += 0.1 * inputs[:, :1, :1, :1]
    a, b = (rs.Model(each, (3, 40, 40)) for each in (lambda x: 2 * x, lambda x: x.relu()))
    options = {"images": inputs, "layers": "output", "measures": "cka"}
    sketched = [rs.similarity(a, b, **options, exact_size=2**18, seed=n) for n in range(0, 16, 2)]
    assert sketched[0].method_a == "sketch"
    exact = rs.similarity(a, b, **options).cka.item()
    assert np.mean([each.cka for each in sketched]) == pytest.approx(
        exact, abs=0.1
    )  # 0.2 if uncorrected


def test_layers_can_agree_about_one_factor_and_not_another():
    rng = np.random.default_rng(0)
    style, view = np.divmod(np.arange(200), 5)
    shared, own = rng.normal(size=(5, 30)), rng.normal(size=(2, 40, 30))
    labels = {"style": ("stimulus", style), "view": ("stimulus", view)}
    x, y = (xr.DataArray(shared[view] + each[style], labels, ("stimulus", "unit")) for each in own)
    result = rs.similarity(x, y)
    assert values(result.sel(term="view"), "factor_") == pytest.approx([1, 1, 1])
    assert values(result.sel(term="style"), "factor_") == pytest.approx(textbook(*own))


def test_a_recording_is_matched_by_name_and_its_repeats_averaged(model, classes, pictures):
    rng, truth = np.random.default_rng(0), rs.activations(model, classes).data
    rows = rng.permutation(np.repeat([11, 2, 3, 5, 7, 8, 0], 4))
    trials = pd.DataFrame(truth[rows] + 0.05 * rng.normal(size=(28, 5)))
    result = rs.similarity(
        model, trials.assign(image=[f"{n:02}" for n in rows]), images=classes, layers="output"
    )
    means = trials.groupby(rows).mean()
    assert values(result) == pytest.approx(textbook(truth[means.index], means), abs=1e-5)
    assert result.images == 7 and 0 < result.split_half_cka_b < 1
    with pytest.raises(rs.RepscopeError, match="'99'"):
        rs.similarity(model, trials.assign(image=[99, *rows[1:] + 100]), images=classes)


def test_a_recording_without_names_is_matched_by_its_levels(model):
    design = rs.stimuli.gratings(size=16, levels={"orientation": "0:120:3"})
    recorded = rs.activations(model, design).drop_vars("image")[::-2]
    recorded["phase"] = recorded.phase.astype(int).astype(str)
    result = rs.similarity(model, recorded, images=design, layers="output")
    assert result.cka == pytest.approx(1) and result.images == len(design) // 2


def test_a_folder_whose_order_is_in_doubt_is_refused(model, pictures, tmp_path):
    files = [tmp_path / f"im{number}.png" for number in range(12)]
    for file, picture in zip(files, pictures, strict=True):
        Image.fromarray(picture).save(file)
    recorded = rs.activations(model, files).data
    with pytest.raises(rs.RepscopeError, match=r"im10\.png or im2\.png"):
        rs.similarity(model, recorded, images=tmp_path)
    assert rs.similarity(model, recorded.T, images=files, layers="output").cka == pytest.approx(1)
    with pytest.raises(rs.RepscopeError, match="11 stimuli"):
        rs.similarity(model, recorded[1:], images=files)
