"""Decoding against scikit-learn, and against known answers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import repscope as rs
from repscope.stats.ridge import PENALTIES


def grid(**sizes):
    return pd.DataFrame(itertools.product(*map(range, sizes.values())), columns=list(sizes))


def by_sklearn(x, y, folds):
    """Predictions, with the penalty that does best when each other fold is left out in turn."""
    predicted, penalties = np.empty(y.shape), PENALTIES * x.var(0).sum()

    def error(penalty, train):
        total = 0
        for other in set(folds[train]):
            fit, test = train & (folds != other), folds == other
            guess = Ridge(penalty).fit(x[fit], y[fit]).predict(x[test]).reshape(y[test].shape)
            total += ((guess - y[test]) ** 2).sum()
        return total

    for fold in set(folds):
        train = folds != fold
        best = Ridge(min(penalties, key=lambda penalty: error(penalty, train)))
        guess = best.fit(x[train], y[train]).predict(x[~train])
        predicted[~train] = guess.reshape(-1, y.shape[1])
    return predicted


@pytest.mark.parametrize("units", [12, 70, 300])
def test_scores_equal_scikit_learns(units):
    rng, levels = np.random.default_rng(units), grid(object=15, rotation=6)
    levels["kind"], levels["size"] = levels["object"] % 3, rng.random(90)
    levels["rotation"] *= 60
    turn = np.radians(levels["rotation"])
    targets = {
        "object": np.eye(15)[levels["object"]],
        "rotation": np.column_stack([np.sin(turn), np.cos(turn)]),
        "kind": np.eye(3)[levels["kind"]],
        "size": levels[["size"]].to_numpy(),
    }
    causes = np.hstack(list(targets.values()))
    x = 50 + causes @ rng.normal(size=(21, units)) + units**0.3 * rng.normal(size=(90, units))
    result = rs.decode(x, levels).isel(layer=0)
    assert result.held_out.data.tolist() == ["rotation", "object", "object", "object"]
    assert result.kind.data.tolist() == ["category", "angle", "category", "amount"]
    assert result.levels.data[2] == "3" and result.levels.data[3].startswith("90, from 0.0")
    assert result.chance.data == pytest.approx([1 / 15, 0, 1 / 3, 0])
    for term, y in targets.items():
        own = result.sel(term=term)
        assert (pd.Series(own.fold).groupby(levels[own.held_out.item()]).nunique() == 1).all()
        predicted = by_sklearn(x, y, own.fold.data)
        expected = r2_score(y, predicted, multioutput="variance_weighted")
        if own.kind == "category":
            expected = balanced_accuracy_score(y.argmax(1), predicted.argmax(1))
        assert own.accuracy.item() == pytest.approx(expected, abs=1e-8)
        assert own.accuracy_low <= own.accuracy <= own.accuracy_high <= 1


def test_a_cubes_factors_transfer_and_xor_does_not():
    rng, levels = np.random.default_rng(0), grid(a=2, b=2, c=2, trial=10)
    signs, noise = 2 * levels.to_numpy()[:, :3] - 1, 0.1 * rng.normal(size=(80, 20))
    assert (rs.decode(signs @ rng.normal(size=(3, 20)) + noise, levels).accuracy == 1).all()
    xor = np.outer(signs[:, 0] * signs[:, 1], rng.normal(size=20)) + noise
    assert rs.decode(xor, levels[["a", "b"]]).accuracy.max() <= 0.5
    labelled = levels[["a", "b"]].assign(xor=levels.a ^ levels.b)
    cube = rs.decode(signs @ rng.normal(size=(3, 20)) + noise, labelled, hold_out="trials")
    assert cube.accuracy.sel(term="xor").item() == pytest.approx(0.5, abs=0.15)


def test_shuffled_labels_give_chance_within_their_intervals():
    rng, found = np.random.default_rng(0), []
    for seed in range(30):
        labels = {"class": rng.permutation(np.repeat([0, 1, 2], [40, 12, 8]))}
        own = rs.decode(rng.normal(size=(60, 100)), labels, seed=seed)
        found.append([own[f"accuracy{end}"].item() for end in ("", "_low", "_high")])
    value, low, high = np.transpose(found)
    assert value.mean() == pytest.approx(1 / 3, abs=0.035)
    assert ((low < 1 / 3) & (high > 1 / 3)).mean() >= 0.8


@pytest.mark.parametrize("units", [4, 200])
def test_unequal_classes_are_weighted_as_scikit_learn_does(units, monkeypatch):
    rng, labels = np.random.default_rng(0), np.repeat([1.0, 2.0, 3.0], [90, 22, 8])
    x = np.eye(3)[labels.astype(int) - 1] @ rng.normal(size=(3, units)) / units**0.3
    x += rng.normal(size=x.shape)
    monkeypatch.setattr("repscope.stats.ridge.PENALTIES", np.ones(1))
    result = rs.decode(x, {"class": labels})
    peer = RidgeClassifier(x.var(0).sum(), class_weight="balanced")
    predicted = cross_val_predict(peer, x, labels, cv=PredefinedSplit(result.fold[0]))
    assert result.accuracy.item() == pytest.approx(balanced_accuracy_score(labels, predicted))


def test_a_perfect_score_on_few_trials_is_not_certain():
    result = rs.decode(np.eye(2)[[0, 1] * 4], {"class": [0, 1] * 4})
    assert result.accuracy == result.accuracy_high == 1
    expected = binomtest(8, 8).proportion_ci(method="wilson").low
    assert result.accuracy_low.item() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("option", [{"layers": "3"}, {"position": "cls"}, {"preprocess": True}])
def test_a_recording_refuses_the_options_of_a_model(option):
    with pytest.raises(rs.RepscopeError, match="Recorded responses take no"):
        rs.decode(np.eye(2)[[0, 1] * 4], {"class": [0, 1] * 4}, **option)


def test_a_rare_class_takes_nothing_from_a_common_one():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [200, 10])
    x = 3 * np.eye(2)[labels] + 0.5 * rng.normal(size=(210, 2))
    assert rs.decode(x, {"class": labels}).accuracy == 1


def test_a_rare_class_is_not_lost():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [950, 50])
    x = labels[:, None] + 0.7 * rng.normal(size=(1000, 1))
    assert rs.decode(x, {"class": labels}).accuracy > 0.65  # 0.5 if it is never guessed


@pytest.mark.parametrize("finer", ["object", "exemplar"])
def test_a_category_gets_no_credit_for_objects_that_it_has_seen(finer):
    rng, levels = np.random.default_rng(0), grid(**{finer: 24, "view": 30})
    levels["kind"] = levels[finer] % 2
    x = rng.normal(size=(24, 200))[levels[finer]] + 0.1 * rng.normal(size=(720, 200))
    assert rs.decode(x, levels).accuracy.sel(term="kind") < 0.8
    assert rs.decode(x, levels, hold_out="stimuli").accuracy.sel(term="kind") == 1


def test_a_model_scores_as_its_responses_do_beside_its_controls(model, classes, pictures):
    result = rs.decode(model, classes, ["1", "3"])
    labels = {"class": np.repeat(list("abc"), 4), "image": range(12)}

    def of(responses):
        return pytest.approx(rs.decode(responses, labels).accuracy.item())

    twin = model.shuffled()
    for layer in ("1", "3"):
        own = result.sel(layer=layer, term="class")
        assert own.accuracy.item() == of(rs.activations(model, classes, layer).data)
        assert own.accuracy_shuffled.item() == of(rs.activations(twin, classes, layer).data)
    assert result.accuracy_pixels.item() == of(pictures.reshape(12, -1))
    function = rs.Model(lambda x: x.mean((2, 3)), (3, 16, 16))
    assert "accuracy_shuffled" not in rs.decode(function, classes)


def test_retrieval_has_the_same_controls(model, pictures):
    design = rs.Design(
        {"style": range(4), "view": range(3)},
        lambda style, view: pictures[style] // 3 + pictures[4 + (style * view + view) % 8] // 2,
    )
    for options in ({}, {"samples": 12}):
        options |= {"identity": "style"}
        result = rs.factors(model, design, "3", **options)
        pixels = rs.factors(rs.Model(lambda x: 2 * x, (3, 16, 16)), design, **options)
        twin = rs.factors(model.shuffled(), design, "3", **options)
        np.testing.assert_allclose(result.retrieval_pixels, pixels.retrieval[0])
        np.testing.assert_allclose(result.retrieval_shuffled, twin.retrieval)


def test_what_cannot_be_decoded_is_said(model, classes):
    with pytest.raises(rs.RepscopeError, match="no labels"):
        rs.decode(model, classes / "a")
    with pytest.raises(rs.RepscopeError, match="Nothing can be decoded"):
        rs.decode(np.eye(4), {"name": list("abcd")})
    with pytest.raises(rs.RepscopeError, match="must be numbers"):
        rs.decode(np.eye(4), {"name": list("aabb")}, kinds={"name": "amount"})
