import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr

import repscope as rs
from repscope.cli.app import main
from repscope.models.loading.random_networks import FAMILIES
from repscope.papers.tsai_cox import study
from repscope.papers.tsai_cox.rotation import rotation_control


def test_turning_a_linear_unit_follows_the_cosine():
    layer = rs.Family([[3]], sizes=[9]).draw(0).conv1
    model = rs.Model(torch.nn.Sequential(layer), (1, 9, 9))
    result = rs.tuning(model, effort="quick")
    turned = rotation_control(model, result)
    np.testing.assert_allclose(turned["response"], np.cos(turned["distance"]), atol=1e-3)
    assert abs(turned["response"] - turned["path"]).max() < 1e-3
    # A quarter turn needs no interpolation.
    weights = layer.weight.detach().numpy()
    quarter = (np.rot90(weights, axes=(2, 3)) * weights).sum((1, 2, 3))
    np.testing.assert_allclose(turned["response"].sel(turn=90), quarter, atol=1e-3)


@pytest.fixture
def reproduce(monkeypatch, tmp_path):
    """The command, on families small enough for a test."""
    monkeypatch.setitem(FAMILIES, "shallow", rs.Family([[2]], sizes=[3], orders=[2]))
    monkeypatch.setitem(FAMILIES, "deep", rs.Family([[2], [3]], sizes=[3], orders=[1]))
    monkeypatch.setattr(study, "REFERENCES", 2)
    monkeypatch.setattr(study, "PICTURED", ["selectivity_alignment"])

    def run(*options):
        with pytest.raises(SystemExit) as stop:
            main(["reproduce", "tsai-cox", "--effort", "quick", "-o", str(tmp_path), *options])
        assert stop.value.code == 0
        table = pd.read_csv(tmp_path / "tsai-cox.csv", index_col="quantity")
        return table, (tmp_path / "report.html").read_text()

    return run


def test_the_table_follows_from_the_stored_results(reproduce, lfw, tmp_path):
    table, page = reproduce("--faces", str(lfw), "--networks", "3")

    def stored(analysis, family):
        return pd.concat(
            map(pd.read_csv, sorted(tmp_path.glob(f"networks/{analysis}*{family}*.csv")))
        )

    measured, accuracy = table["measured"], stored("faces", "deep")["accuracy"]
    invertibility = stored("population", "deep").groupby("model")["invertibility"].mean()
    selectivity = stored("tuning", "deep")["selectivity"]
    assert measured["accuracy in %, deep"] == pytest.approx(100 * accuracy.mean())
    assert measured["rho, invertibility"] == pytest.approx(spearmanr(invertibility, accuracy)[0])
    assert measured["selectivity x 1.25, deep"] == pytest.approx(1.25 * selectivity.mean(), 1e-4)
    assert abs(measured["selectivity x 1.25, shallow"]) < 0.02
    assert measured["turned optima below the selective path"] == 0
    assert table.loc["rho, invertibility", "published"] == 0.64
    assert all(f'alt="Figure {number}' in page for number in range(2, 8))


def test_without_faces_only_the_units_are_measured(reproduce):
    table, page = reproduce("--networks", "2")
    assert "capacity, deep" in table.index
    assert not table.index.str.contains("accuracy|rho").any()
    assert [number for number in range(2, 8) if f'alt="Figure {number}' in page] == [3, 4, 5]


def test_the_papers_optimiser_finds_the_same_invariance(monkeypatch):
    monkeypatch.setitem(FAMILIES, "shallow", rs.Family([[2]], sizes=[3], orders=[2]))
    found = []
    for optimiser in study.OPTIMISERS:
        job = study.Reproduction(networks=1, optimiser=optimiser, units=1).jobs()[-1]
        (result,) = job.function(**job.arguments).chunks()
        assert rs.settings(result)["model"]["gradients"] == (optimiser == "gradient")
        found.append(result.invariance.item())
    assert found[1] == pytest.approx(found[0], abs=0.05)
