"""Responses with no model: their files, their repeats and their noise."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from torch.nn import functional as F

import repscope as rs

LEVELS = pd.DataFrame(itertools.product("abcde", (10, 20, 30, 40)), columns=["shape", "place"])


def recorded(seed=0, repeats=6, units=8, noise=1.0):
    """True means (stimulus, unit), and trials (stimulus, unit, repeat) with some missing."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(5, 1, units)) + 0.5 * rng.normal(size=(1, 4, units))
    truth = (10 + truth + 0.3 * rng.normal(size=(5, 4, units))).reshape(20, units)
    trials = truth[..., None] + noise * rng.normal(size=(20, units, repeats))
    trials[..., 2:][rng.random(trials[..., 2:].shape) < 0.2] = np.nan
    return truth, trials


def squares(means):
    """Of shape, place and their interaction, for each unit."""
    cells = means.reshape(5, 4, -1) - means.mean(0)
    shape, place = cells.mean(1, keepdims=True), cells.mean(0, keepdims=True)
    parts = (shape + 0 * cells, place + 0 * cells, cells - shape - place)
    return np.array([(part**2).sum((0, 1)) for part in parts])


def tall(trials):
    frame = pd.DataFrame(np.concatenate(trials.transpose(0, 2, 1))).add_prefix("n")
    levels = LEVELS.loc[LEVELS.index.repeat(trials.shape[2])].reset_index(drop=True)
    return levels.assign(trial=np.resize(range(trials.shape[2]), len(levels))).join(frame)


def test_signal_shares_follow_their_formula():
    _, trials = recorded()
    result = rs.factors(xr.DataArray(trials, dims=("stimulus", "unit", "repeat")), LEVELS)
    means, counts = np.nanmean(trials, 2), (~np.isnan(trials)).sum(2)
    noise = np.nanvar(trials, 2, ddof=1) / counts
    whole = squares(means)
    signal = whole - np.outer([4, 3, 12], noise.mean(0))
    assert result.layer == "output" and result.images == 20
    np.testing.assert_allclose(result.share[0], whole.sum(1) / whole.sum(), atol=1e-5)
    np.testing.assert_allclose(result.signal_share[0], signal.sum(1) / signal.sum(), atol=1e-5)
    np.testing.assert_allclose(result.unit_signal_share[0], (signal / signal.sum(0)).T, atol=1e-4)
    np.testing.assert_allclose(result.reliability, signal.sum() / whole.sum(), atol=1e-5)
    np.testing.assert_allclose(
        result.tuning_curve[0, :, :5], means.reshape(5, 4, 8).mean(1).T, 1e-5
    )
    errors = np.sqrt(noise.reshape(5, 4, 8).sum(0)).T / 5
    np.testing.assert_allclose(result.tuning_curve_error[0, :, 5:], errors)


def test_signal_shares_recover_the_truth_that_noise_hides():
    truth, trials = recorded(units=2000, noise=2.0)
    result, expected = rs.factors(tall(trials), ["shape", "place"]), squares(truth).sum(1)
    assert result.signal_share.data[0] == pytest.approx(expected / expected.sum(), abs=0.015)
    assert result.share[0, 2] > expected[2] / expected.sum() + 0.2


def test_a_models_repeats_give_the_same_signal_shares():
    trials = np.nan_to_num(recorded()[1], nan=9).clip(0, 20) / 20
    rows, cells = (
        np.concatenate(trials.transpose(0, 2, 1)),
        np.indices((5, 4, 6))[:2].reshape(2, -1),
    )
    design = rs.Design.observed({"a": range(5), "b": range(4)}, cells.T, lambda n: rows[None, n])
    shown = rs.factors(rs.Model(lambda x: x[:, 0, 0], (3, 1, 8)), design)
    given = rs.factors(rows, {"a": cells[0], "b": cells[1]})
    np.testing.assert_allclose(shown.signal_share, given.signal_share, atol=1e-4)


@pytest.mark.parametrize("position", [None, "mean"])
def test_activations_have_the_shares_of_their_model(model, classes, position):
    for design in (rs.stimuli.squares(2, size=16), classes):
        expected = rs.factors(model, design, "3", position=position)
        found = rs.factors(rs.activations(model, design, "3", position=position))
        for name in ("share", "dimension", "unit_share"):
            np.testing.assert_allclose(found[name], expected[name], atol=1e-4)


SAVED = {
    "plain": lambda x, path: x.to_csv(path, index=False),
    "with row numbers": lambda x, path: x.to_csv(path, na_rep="NA"),
    "from Excel in German": lambda x, path: x.to_csv(
        path, sep=";", decimal=",", index=False, encoding="utf-8-sig"
    ),
    "tabs": lambda x, path: x.to_csv(path, sep="\t", index=False, na_rep="nan", encoding="utf-16"),
    "in any order": lambda x, path: x.sample(frac=1, random_state=0).to_csv(path, index=False),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_users_save_it_gives_the_same(how, tmp_path):
    frame = tall(recorded()[1])
    SAVED[how](frame, tmp_path / "spikes.csv")
    found, expected = (rs.factors(x, ["shape", "place"]) for x in (tmp_path / "spikes.csv", frame))
    assert found.sizes["unit"] == 8 and found.unit_name[0, 3] == "n3"
    np.testing.assert_allclose(found.signal_share, expected.signal_share, atol=1e-6)


def test_files_of_numbers_alone_lose_no_row(tmp_path):
    truth, trials = recorded()
    np.savetxt(tmp_path / "bare.csv", truth, delimiter=",")
    pd.DataFrame(truth).to_csv(tmp_path / "numbered.csv", index=False)
    np.save(tmp_path / "means.npy", truth)
    for name in ("bare.csv", "numbered.csv", "means.npy"):
        np.testing.assert_allclose(rs.read_responses(tmp_path / name), truth)
    np.save(tmp_path / "trials.npy", trials.transpose(1, 2, 0))
    np.testing.assert_array_equal(
        rs.read_responses(tmp_path / "trials.npy", axes="unit,repeat,stimulus"), trials
    )
    with pytest.raises(rs.RepscopeError, match="cannot be guessed"):
        rs.read_responses(tmp_path / "trials.npy")


def test_missing_trials_tell_a_read_out_nothing():
    trials = np.random.default_rng(0).normal(size=(20, 200, 6))
    trials[np.random.default_rng(1).random(trials.shape) < 0.6] = np.nan
    result = rs.decode(tall(trials), ["shape", "place"], hold_out="trials")
    assert (result.accuracy < result.chance + 0.12).all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x.assign(n2=x.n2.mask(x.index < 6)), "Unit n2 .* stimulus 0 \\(a, 10\\)"),
        (lambda x: x.assign(n2=np.inf), "infinite"),
        (lambda x: x.assign(place=x.place.mask(x.index == 7)), "Row 7 has no place"),
        (lambda x: x.drop(columns="place"), "no column 'place'"),
    ],
)
def test_faults_in_a_table_are_named(change, words):
    with pytest.raises(rs.RepscopeError, match=words):
        rs.factors(change(tall(recorded()[1])), ["shape", "place"])


def test_levels_must_match_the_rows():
    with pytest.raises(rs.RepscopeError, match="20 stimuli, and levels for 19"):
        rs.factors(recorded()[0], LEVELS[1:])
    with pytest.raises(rs.RepscopeError, match="no factors"):
        rs.decode(recorded()[0])


def test_an_energy_models_curves_peak_at_its_own_grating():
    y, x = np.mgrid[:32, :32] - 15.5
    across = (np.sin(np.radians(30)) * x + np.cos(np.radians(30)) * y) * 2 * np.pi * 4 / 32
    filters = torch.tensor(np.exp(-(x**2 + y**2) / 60) * [np.cos(across), np.sin(across)]).float()
    cell = rs.Model(lambda x: F.conv2d(x, filters[:, None]).square().sum(1), (1, 32, 32), 0.5, 0.5)
    design = rs.stimuli.gratings(size=32)
    result = rs.factors(cell, design).isel(layer=0, unit=0)
    curves = pd.Series(result.tuning_curve, [result.level_factor.data, result.level_label.data])
    assert (curves["orientation"].idxmax(), curves["frequency"].idxmax()) == ("30", "4")
    assert np.ptp(curves["phase"]) < 0.02 * curves["phase"].mean()
    responses = rs.activations(cell, design).squeeze()
    np.testing.assert_allclose(curves["frequency"], responses.groupby("frequency").mean(), 1e-4)
    stripes = design.image([0, 2, 0])
    assert np.ptp(stripes, axis=1).max() < 1e-6 < np.ptp(stripes)  # 0 is horizontal


def test_rows_beside_an_axis_of_repeats_are_held_out_whole():
    rng = np.random.default_rng(0)
    trials = rng.normal(size=(40, 1, 60)) + 0.3 * rng.normal(size=(40, 6, 60))
    array = xr.DataArray(trials, dims=("stimulus", "repeats", "unit"))
    result = rs.decode(array, {"arbitrary": ["a", "b"] * 20})
    assert result.features == 60 and result.accuracy < 0.7


def test_padding_is_no_trial_where_each_has_a_time_course():
    trials = np.full((8, 3, 4, 2), np.nan)
    trials[:, :, :2] = np.arange(8)[:, None, None, None] % 2
    array = xr.DataArray(trials, dims=("stimulus", "unit", "repeat", "time"))
    assert rs.decode(array, {"side": ["a", "b"] * 4}).accuracy == 1


def test_rows_are_paired_by_their_names_wherever_those_are(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 8))
    frame = pd.DataFrame(values, [f"im{n}.png" for n in range(30)]).add_prefix("n")
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "rows.csv")
    for other in (shuffled, shuffled.rename_axis("image"), tmp_path / "rows.csv"):
        assert rs.similarity(frame, other).cka.item() == pytest.approx(1)
    numbered = xr.DataArray(values, {"stimulus": range(30)}, ("stimulus", "unit"))
    assert rs.similarity(numbered, numbered[::-1]).cka.item() == pytest.approx(1)
    with pytest.raises(rs.RepscopeError, match="from 1, but not in order"):
        rs.similarity(values, numbered.assign_coords(stimulus=range(1, 31))[::-1])


def test_a_designs_factors_are_not_taken_for_neurons(model, tmp_path):
    design = rs.stimuli.gratings(size=16, levels={"orientation": "0:150:6", "frequency": [2, 4]})
    cells = pd.MultiIndex.from_product(design.factors.values(), names=design.names)
    responses = rs.activations(model, design, "3", position="mean").data
    frame = pd.DataFrame(responses, cells).add_prefix("n").sample(frac=1, random_state=0)
    frame.to_csv(file := tmp_path / "spikes.csv")
    for given in (frame, file):
        alike = rs.similarity(model, given, images=design, layers="3", position="mean")
        assert alike.cka.item() == pytest.approx(1)
    with pytest.raises(rs.RepscopeError, match="other levels of"):
        rs.factors(file, design)


def test_a_column_that_may_be_a_factor_is_not_compared_as_a_unit(tmp_path):
    frame = tall(recorded()[1])
    frame.to_csv(file := tmp_path / "spikes.csv", index=False)
    with pytest.raises(rs.RepscopeError, match="Are place units"):
        rs.similarity(file, file)
    named = rs.read_responses(file, "place")
    assert rs.similarity(named, np.nanmean(recorded()[1], 2)).cka.item() == pytest.approx(1)


def test_a_header_of_unit_numbers_is_no_trial(tmp_path):
    counts = np.random.default_rng(0).poisson(5, (30, 4))
    frame, file = pd.DataFrame(counts, columns=[101, 205, 317, 422]), tmp_path / "spikes.csv"
    for labels in (list("abc") * 10, [f"im{n}" for n in range(30)]):
        frame.set_index(pd.Index(labels, name="object")).to_csv(file)
        np.testing.assert_array_equal(rs.read_responses(file), counts)
    frame.to_csv(file, index=False)
    with pytest.raises(rs.RepscopeError, match="could be values or"):
        rs.read_responses(file)


def test_a_factor_can_be_called_stimulus():
    frame = tall(recorded()[1]).rename(columns={"place": "stimulus"})
    found, expected = (
        rs.factors(x, ["shape", name])
        for x, name in ((frame, "stimulus"), (tall(recorded()[1]), "place"))
    )
    np.testing.assert_allclose(found.share, expected.share)


def test_responses_that_rounding_would_spoil_are_refused():
    with pytest.raises(rs.RepscopeError, match="Subtract each unit's mean"):
        rs.factors(recorded()[0] + 1e7, LEVELS)
