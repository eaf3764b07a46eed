import numpy as np
import pytest
import torch
from neurons import SHAPE, basis, known, small_cnn
from PIL import Image

import repscope as rs


def image(*coordinates):
    return (basis()[: len(coordinates)].T @ coordinates).reshape(1, *SHAPE).astype(np.float32)


def in_basis(result):
    return result.inversion.data[0].reshape(-1, 36) @ basis().T


@pytest.mark.parametrize("gradients", [True, False])
def test_a_layer_that_loses_nothing_gives_each_image_back_at_its_own_contrast(gradients):
    images = np.concatenate([image(1, 2, 3), image(0, 0, 0, 0.1)])
    result = rs.invert(known(lambda c, xp: c, gradients), None, images, count=2)
    assert result.inversion.dims == ("reference", "sample", "channel", "y", "x")
    assert result.stimulus.data == pytest.approx(images, abs=1e-4)
    errors = np.linalg.norm((result.inversion - result.stimulus).data.reshape(2, 2, -1), axis=2)
    assert (errors < 0.03 * result.energy.data[:, None]).all() and (result.mismatch < 0.02).all()


@pytest.mark.parametrize("count", [2, 3, 6])
def test_what_a_linear_layer_ignores_spreads_into_a_simplex(count):
    result = rs.invert(known(lambda c, xp: c[:, :2]), None, image(1, 1, 2), count=count)
    found = in_basis(result)
    assert found[:, :2] == pytest.approx(np.ones((count, 2)), abs=0.02)
    cosines = found[:, 2:] @ found[:, 2:].T / 4
    assert cosines[np.triu_indices(count, 1)] == pytest.approx(-1 / (count - 1), abs=0.05)


def test_an_energy_model_gets_evenly_spread_phases():
    model = known(lambda c, xp: c[:, :2].norm(dim=1, keepdim=True))
    result = rs.invert(model, None, image(1), count=5)
    phases = np.sort(np.arctan2(*in_basis(result)[:, :2].T))
    assert np.diff(phases) == pytest.approx(2 * np.pi / 5, abs=0.1)
    assert result.diversity.item() == pytest.approx(2 * np.pi / 5, abs=0.1)


def test_the_whole_layer_is_matched_unless_a_position_is_given(tmp_path):
    module = small_cnn()
    model = rs.Model(module, (3, 12, 12), mean=0.5, std=0.25)
    pixels = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "one.png")
    whole = rs.invert(model, "5", tmp_path / "one.png", count=1, space="pixel")
    found, wanted = (
        module[:6](x)
        for x in (torch.tensor(whole.inversion.data[0]), model.inputs_from(pixels[None]))
    )
    assert (found - wanted).norm() < 0.02 * wanted.norm() and whole.source.item() == "one.png"
    part = rs.invert(model, "2", tmp_path, position=(5, 5), energy=2.0, effort="quick")
    assert part.window.data.tolist() == [[4, 4, 3, 3]] and part.energy.item() == 2


def test_inversions_are_stored_drawn_exported_and_evaluated(tmp_path):
    model = rs.Model(small_cnn(), (3, 12, 12), mean=0.5, std=0.25)
    rs.save(result := rs.invert(model, "5", 2, count=3, effort="quick"), tmp_path / "invert.nc")
    assert "Inversions of" in rs.report.write_report(tmp_path).read_text("utf-8")
    assert len(rs.report.figure(result).axes[0].images) == 2 * (1 + 3)
    assert len(rs.export(result, model, tmp_path / "shown")) == 2 * (1 + 3)
    assert rs.evaluate(result, model).mismatch.data == pytest.approx(result.mismatch.data, rel=1e-2)
    assert rs.table(result)["reference"].tolist() == [0, 1]


def test_a_count_must_be_positive():
    with pytest.raises(rs.RepscopeError, match="count must be"):
        rs.invert(known(lambda c, xp: c), count=0)
