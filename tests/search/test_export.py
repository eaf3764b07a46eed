"""Stimuli written for a monitor, and shown to other models."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from cells import SHAPE, Bank, bank
from neurons import BRIEF, known, small_cnn
from PIL import Image
from torch.nn import functional as F

import repscope as rs

IDS = ["a/b", "a_b", "A_B", "=1+1"]
MEAN, STD = np.array([0.5, 0.4, 0.3]), np.array([0.2, 0.25, 0.3])


@pytest.fixture(scope="module")
def model():
    return bank(4, unit_ids=IDS, inputs={"arousal": 3.0})[1]


@pytest.fixture(scope="module")
def tuned(model):
    return rs.tuning(model, energy=4.0, effort=BRIEF.longer(4), angles=[0.5, 1.0])


def light(folder, files, gamma=1.0):
    return np.stack([np.asarray(Image.open(folder / file)) / 255 for file in files]) ** gamma


@pytest.mark.parametrize("gamma", [1.0, 2.2])
def test_the_files_read_back_give_the_responses_in_their_table(model, tuned, tmp_path, gamma):
    returned = rs.export(tuned, model, tmp_path, gamma=gamma)
    table = pd.read_csv(tmp_path / "stimuli.csv")
    assert len(table) == len({file.lower() for file in table.file}) == 4 * (1 + 2 + 2 + 20 + 4)
    assert list(returned.unit_id.unique()) == IDS and "id_1_1-optimal" in " ".join(table.file)
    images = torch.tensor(2 * light(tmp_path, [*table.file, "blank.png"], gamma) - 1).float()
    responses = Bank(4)(images[:, None], 3.0).numpy()
    assert table.response.to_numpy() == pytest.approx(responses[table.index, table.unit], abs=1e-4)
    assert table.baseline.to_numpy() == pytest.approx(responses[-1, table.unit], abs=1e-4)
    assert list(table[table.kind == "selective_path"].angle) == [0.5, 1.0] * 4
    optima = table[table.kind == "optimal"]
    clipped = (abs(tuned.optimal) > 1).sum(["channel", "y", "x"]) / np.prod(SHAPE)
    assert optima.clipped.to_numpy() == pytest.approx(clipped.data) and clipped.all()
    assert (optima.response.to_numpy() < 0.995 * tuned.response.data)[:2].all()


def test_colour_results_of_every_search_are_exported(tmp_path):
    module = small_cnn()
    model = rs.Model(module, (3, 20, 24), MEAN, STD)

    def responses(folder, table):
        images = (light(tmp_path / folder, table.file) - MEAN) / STD
        return module[:5](torch.tensor(images).float().permute(0, 3, 1, 2))[..., 2, 3].detach()

    options = {"position": (2, 3), "effort": BRIEF}
    sets = rs.diverse(model, "4", [5, 1], count=3, **options)
    table = rs.export(sets, model, tmp_path / "a", kinds="diverse_set")
    assert table.angle.to_numpy() == pytest.approx(sets.diverse_set_angle.data.ravel())
    expected = responses("a", table)[range(6), table.unit.tolist()]
    assert table.response.to_numpy() == pytest.approx(expected.numpy(), abs=1e-5)
    population = rs.population(model, "4", 1, units=[1, 2, 4], keep="optimal", **options)
    table = rs.export(population, model, tmp_path / "b")
    found = responses("b", table)[:, [1, 2, 4]]
    assert list(table.kind) == ["stimulus"] + 10 * ["inversion"]
    assert table.distance.to_numpy() == pytest.approx((found - found[0]).norm(dim=1), abs=1e-5)


def test_an_export_is_replaced_only_on_request_and_spares_other_files(model, tuned, tmp_path):
    rs.export(tuned, model, tmp_path, kinds=["optimal", "invariant_path"])
    (tmp_path / "stimuli" / "mine.png").touch()
    with pytest.raises(rs.RepscopeError, match="exists"):
        rs.export(tuned, model, tmp_path)
    rs.export(tuned.sel(unit=[2]), model, tmp_path, kinds="optimal", overwrite=True)
    names = {file.name for file in (tmp_path / "stimuli").iterdir()}
    assert names == {"mine.png", "unit0002-idA_B-optimal.png"}


def test_export_refuses_another_model_and_an_unknown_scale(tuned, tmp_path):
    module, other = bank(4, inputs={"arousal": 1.0})
    with pytest.raises(rs.RepscopeError, match="side inputs"):
        rs.export(tuned, other, tmp_path)
    module.pairs *= 2
    with pytest.raises(rs.RepscopeError, match="weights"):
        rs.export(
            tuned, rs.Model(module, SHAPE, value_range=(-1, 1), inputs={"arousal": 3.0}), tmp_path
        )
    bare = known(lambda c, xp: c[:, 0])
    result = rs.optimal(bare, energy=1, effort=BRIEF)
    with pytest.raises(rs.RepscopeError, match="black and white"):
        rs.export(result, bare, tmp_path)
    assert not list(tmp_path.iterdir())
    table = rs.export(result, bare, tmp_path, value_range=(-1, 1), kinds="optimal")
    assert table.response.item() == pytest.approx(1, abs=0.01)


def test_the_same_cells_behind_another_input_mapping_and_order_give_the_same_curves(
    tuned, tmp_path
):
    cells = Bank(4)

    def other(x):
        grey = (x * torch.tensor(STD)[:, None, None] + torch.tensor(MEAN)[:, None, None]).float()
        return cells(2 * grey.mean(1, keepdim=True) - 1, 1.5).flip(1)

    found = rs.evaluate(tuned, rs.Model(other, (3, *SHAPE[1:]), MEAN, STD, unit_ids=IDS[::-1]))
    rs.save(found, tmp_path / "found.nc")
    table = rs.table(rs.open(tmp_path / "found.nc"))
    assert list(table.unit_id) == IDS and list(table.matched_unit) == [3, 2, 1, 0]
    assert table.transfer.to_numpy() == pytest.approx(0.5, abs=1e-4)
    for name in ("invariance_curve", "selectivity_curve", "invariant_set_response"):
        assert found[name].data == pytest.approx(tuned[name].data, abs=1e-4)
        assert (found[f"source_{name}"].data == tuned[name].data).all()
    assert found.invariance.data == pytest.approx(tuned.invariance.data, abs=0.01)


def test_stimuli_are_resized_and_turned_grey():
    result = rs.optimal(rs.Model(small_cnn(), (3, 20, 24), MEAN, STD), units=[0], effort=BRIEF)
    picture = result.optimal.data[0] * STD[:, None, None] + MEAN[:, None, None]
    grey = np.tensordot([0.299, 0.587, 0.114], picture, 1).astype(np.float32)
    small = 255 * np.asarray(Image.fromarray(grey).resize((12, 10), Image.Resampling.BILINEAR))
    other = rs.Model(lambda x: F.relu(x).flatten(1), (1, 10, 12), value_range=(0, 255))
    found = rs.evaluate(result, other, units=[3 * 12 + 7])
    assert found.response.item() == pytest.approx(small[3, 7], rel=1e-4)
    assert found.baseline.item() == pytest.approx(255 * MEAN @ [0.299, 0.587, 0.114], rel=1e-4)


def test_a_unit_that_the_optimum_does_not_drive_has_no_curves():
    result = rs.tuning(known(lambda c, xp: c[:, :2]), energy=1, effort=BRIEF)
    found = rs.evaluate(result, known(lambda c, xp: c[:, :2] * xp.tensor([1, -1])))
    assert list(found.status.data) == ["ok", "silent"] and found.invariance_curve[1].isnull().all()
    assert found.transfer.data == pytest.approx([1, -1])
    with pytest.raises(rs.RepscopeError, match="for each of the result's 2"):
        rs.evaluate(result, known(lambda c, xp: c), units=[4])
    with pytest.raises(rs.RepscopeError, match="one model's and one layer's"):
        rs.evaluate(xr.concat([result, result], "model", data_vars="all"), known(lambda c, xp: c))


@pytest.mark.parametrize("images", [None, np.random.default_rng(0).normal(size=(9, 3, 20, 24))])
def test_a_population_shown_to_its_own_model_gives_its_own_measures(images):
    model = rs.Model(small_cnn(), (3, 20, 24), MEAN, STD)
    result = rs.population(model, "4", 2, effort=BRIEF, keep="paths", images=images)
    if images is not None:
        with pytest.raises(rs.RepscopeError, match="same ones again"):
            rs.evaluate(result, model)
    table = rs.table(rs.evaluate(result, model, images=images))
    for name in ("invariance", "selectivity", "mismatch"):
        assert table[name].to_numpy() == pytest.approx(result[name].data, abs=2e-3)
