"""Choosing units, and what the user's own images say of them."""

import numpy as np
import pytest
import torch
from cells import bank
from neurons import BRIEF, basis, pasted, small_cnn
from PIL import Image
from torch import nn

import repscope as rs
from repscope.stimuli import patches


@pytest.mark.parametrize(
    ("ids", "units", "numbers"),
    [
        ("dcba", ["a", "c"], [3, 1]),
        ("dcba", [0, 1], [0, 1]),
        ([507, 503, 900, 501], [501, 507], [3, 0]),
        ([507, 503, 900, 501], range(2), [0, 1]),
        ([1, 2, 3, 4], rs.Ids([1, 4]), [0, 3]),
        ([1, 2, 3, 4], rs.Numbers([1, 3]), [1, 3]),
        ([1, 2, 3, 4], None, [0, 1, 2, 3]),
        ([0, 1, 2, 3], np.array([2]), [2]),
    ],
)
def test_units_are_chosen_by_id_or_number(ids, units, numbers):
    result = rs.optimal(bank(4, unit_ids=list(ids))[1], units=units, effort=BRIEF)
    table = rs.table(result)
    assert list(table.unit) == numbers and list(table.unit_id) == [ids[n] for n in numbers]


@pytest.mark.parametrize(
    ("ids", "units", "cause"),
    [
        ([1, 2, 3, 4], [2], "could be an id or a place"),
        ([1, 3, 4, 5], [2], "could be an id or a place"),
        (["3", "2", "1", "0"], [2], "could be an id or a place"),
        ([507, 503, 900, 501], [502], "no unit with the id 502"),
        (None, rs.Ids([1]), "has no ids"),
        (None, rs.MostActive(2), "needs your images"),
    ],
)
def test_no_choice_picks_the_wrong_unit(ids, units, cause):
    with pytest.raises(rs.RepscopeError, match=cause):
        rs.optimal(bank(4, unit_ids=ids)[1], units=units, effort=BRIEF)


def test_a_read_out_that_picks_one_channel_equals_that_channel():
    model = rs.Model(small_cnn(), (3, 20, 24), mean=0.5, std=0.25)
    picked = model.with_readout("picked", "4", np.eye(8)[:1])
    channel, readout = (rs.tuning(picked, layer, [0], effort=BRIEF) for layer in ("4", "picked"))
    assert readout.evaluator == "cone" and channel.status.item() == "ok"
    for name in ("window", "energy", "optimal", "response", "natural_response", "invariance_curve"):
        assert readout[name].data == pytest.approx(channel[name].data, abs=1e-3)


class Template(nn.Module):
    """Fires only near one pattern, and otherwise has no gradient, as behind a top-k."""

    def __init__(self, pattern, stride, padding):
        super().__init__()
        self.register_buffer("pattern", pattern)
        self.stride, self.padding = stride, padding

    def forward(self, x):
        match = nn.functional.conv2d(x, self.pattern, stride=self.stride, padding=self.padding)
        return match * (match > 0.7 * self.pattern.square().sum())


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 0), (2, 4)])
def test_a_feature_that_fires_at_one_place_of_one_image_is_found(
    tmp_path, monkeypatch, stride, padding
):
    monkeypatch.setattr(patches, "MAX_PHOTOGRAPHS", 5)
    rng = np.random.default_rng(0)
    pictures = rng.integers(100, 156, (30, 24, 32), np.uint8)
    pictures[11, 2:11, 20:29] = pattern = rng.choice([0, 255], (9, 9))
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    weights = torch.tensor(pattern / 127.5 - 1).float()[None, None]
    model = rs.Model(Template(weights, stride, padding), (1, 24, 32), value_range=(-1, 1))
    assert rs.optimal(model, energy=12.0, effort="quick").status.item() == "silent"
    result = rs.optimal(model, energy=12.0, images=tmp_path, effort="quick").isel(unit=0)
    assert result.natural_source[0] == "11.png" and len(set(result.natural_source.data)) == 4
    assert result.natural_top[0].data == pytest.approx(weights[0].numpy(), abs=1e-5)
    assert result.natural_max == pytest.approx(81) and result.response == pytest.approx(108, 1e-3)
    assert result.natural_ratio == pytest.approx(12 / 9, 1e-3)


def test_a_feature_that_dies_when_its_image_is_rescaled_is_carried_to_the_energy():
    pattern, *others = torch.tensor(basis(64)[:7]).float().view(7, 1, 8, 8)
    images = 6 * torch.stack(others)
    images[4] += 5 * pattern

    def feature(x):
        match = (x * pattern).sum((1, 2, 3))
        return match * (match > 4)

    model, energy = rs.Model(feature, (1, 8, 8)), 4.4
    assert feature(images[4:5]) > 0 == feature(images[4:5] * energy / images[4].norm())
    result = rs.optimal(model, images=images, energy=energy, effort="quick")
    assert result.response.item() == pytest.approx(energy, rel=1e-3)


def test_top_images_and_the_most_active_units_match_brute_force():
    module, model = bank(12)
    images = torch.randn(50, *model.input_shape, generator=torch.Generator().manual_seed(0))
    responses = module(images)
    result = rs.optimal(model, units=rs.MostActive(3), images=images, effort=BRIEF)
    assert list(result.unit.data) == responses.mean(0).argsort(descending=True)[:3].tolist()
    values, order = responses[:, result.unit.data.tolist()].T.topk(4)
    assert result.natural_source.data.astype(int).tolist() == order.tolist()
    assert result.natural_response.data == pytest.approx(values.numpy(), rel=1e-4)
    shown = module(pasted(result.isel(rank=1), model.input_shape, "natural_top"))
    assert shown[range(3), result.unit.data.tolist()] == pytest.approx(values[:, 1], rel=1e-4)
    lean = rs.optimal(model, units=[0], images=images, effort=BRIEF, keep="optimal")
    assert "natural_top" not in lean and "natural_source" in lean
