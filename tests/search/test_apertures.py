"""Each unit's own window and mask, and searches held inside a value range."""

import math

import numpy as np
import pytest
import torch
from cells import SHAPE, bank, spot
from neurons import BRIEF, pasted, small_cnn
from PIL import Image
from scipy.optimize import brentq, minimize

import repscope as rs
from repscope.search.bounds import Bounded
from repscope.search.sphere import Ring, Sphere, unit


def test_a_bank_of_cells_gets_the_right_windows_and_invariance():
    module, model = bank(inputs={"arousal": torch.tensor([[2.0]])})
    result = rs.tuning(model, energy=2.0, effort="quick")
    assert result.window.data.tolist() == module.windows
    assert result.invariance.data == pytest.approx(module.is_complex.float().numpy(), abs=0.03)
    assert result.response.data == pytest.approx(np.where(module.divides, 4 / 5**0.5, 4), rel=1e-3)
    recorded = rs.settings(result)["model"]
    assert recorded["inputs"] == {"arousal": [[2.0]]}
    assert (recorded["blank"], recorded["value_range"]) == ([0], [-1, 1])


def test_units_at_different_places_share_a_batch_and_no_number():
    from repscope.analyses.optimal import Optimal

    module, model = bank(24, blank=spot(5, 5, 9) / 4)
    chunks = list(Optimal(model, units="all", effort=BRIEF).chunks())
    assert len(chunks) == 2 and len(set(map(tuple, module.windows))) > 20
    whole, alone = (rs.optimal(model, units=units, effort=BRIEF) for units in ("all", [20]))
    for name in ("optimal", "energy", "response", "natural_response"):
        expected = whole[name].sel(unit=[20]).reindex_like(alone[name])
        assert alone[name].data == pytest.approx(expected.data, abs=1e-3)
    shown = model.responses(pasted(whole, SHAPE, blank=model.mapping.blank))["output"]
    assert whole.response.data == pytest.approx(shown.diagonal().numpy(), rel=1e-4)


def test_a_linear_unit_behind_a_soft_mask():
    weights = torch.randn(SHAPE, generator=torch.Generator().manual_seed(0))
    model, mask = rs.Model(lambda x: (x * weights).sum((1, 2, 3)), SHAPE), spot(8, 20, 2)
    result = rs.optimal(model, mask=mask, energy=3.0, effort="quick")
    mask = torch.tensor(mask * (mask > 1 / 512))
    expected = 3 * mask**2 * weights / (mask * weights).norm()
    assert pasted(result, SHAPE)[0] == pytest.approx(expected, abs=2e-3)
    assert np.linalg.norm(rs.coordinates(result)) == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize("space", ["pixel", "natural"])
def test_each_unit_keeps_to_its_own_mask_energy_and_angles(space):
    module, model = bank(4)
    masks = np.array([spot(t + 4, l + 3, 1.5) for t, l, _, _ in module.windows])  # noqa: E741
    masks[masks < 0.1] = 0
    result = rs.tuning(model, mask=masks, space=space, effort=BRIEF.longer(3), angles=[0.4, 1.2])
    assert (result.status == "ok").all()
    for name in ("invariant_path", "selective_path"):
        frames = pasted(result.isel(angle=1), SHAPE, name)[:, 0].numpy()
        assert not frames[masks == 0].any() and frames[masks == 1].all()
        products = (rs.coordinates(result, name) * rs.coordinates(result)).sum(
            ["channel", "y", "x"]
        )
        assert (products / result.energy**2).data == pytest.approx(
            np.cos([[0.4, 1.2]] * 4), abs=1e-3
        )
    again = rs.optimal(model, mask=masks, like=result, effort=BRIEF)
    assert again.energy.data == pytest.approx(result.energy.data)
    assert rs.settings(again)["mask"] == rs.settings(result)["mask"] is not None


def test_one_mask_from_a_file_serves_all_and_silences_units_that_it_misses(tmp_path):
    module, model = bank()
    mask = np.zeros(SHAPE[1:], bool)
    mask[:, :8] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    result = rs.optimal(model, mask=tmp_path / "mask.png", effort=BRIEF)
    assert list(result.status == "ok") == [left < 8 for _, left, _, _ in module.windows]
    assert not pasted(result, SHAPE)[..., 8:].any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"mask": np.ones((3, 3))}, "rows and columns"),
        ({"mask": np.ones((3, *SHAPE[1:]))}, "3 masks for the 8 units"),
        ({"mask": np.full(SHAPE[1:], 255)}, "from 0 to 1"),
        ({"mask": np.zeros(SHAPE[1:])}, "zero everywhere"),
        ({"mask": {0: spot(5, 5, 3)}}, "No mask was given for unit number 1"),
        ({"in_range": True, "energy": 10}, "does not fit the value range"),
    ],
)
def test_bad_masks_and_ranges(options, cause):
    with pytest.raises(rs.RepscopeError, match=cause):
        rs.optimal(bank()[1], effort=BRIEF, **options)


@pytest.mark.parametrize("angle", [None, 0.1, 0.8, math.pi / 2])
def test_the_nearest_point_in_a_box_is_that_of_a_general_solver(angle):
    vectors, axes = torch.randn(2, 5, 12, generator=torch.Generator().manual_seed(0))
    low, high = torch.full((5, 12), -0.35), torch.full((5, 12), 0.45)
    axes = Bounded(Sphere(), low, high).direction(axes)
    held = Bounded(Sphere() if angle is None else Ring(axes, angle), low, high)
    points = held.point(held.direction(vectors)).double().numpy()
    for point, vector, axis in zip(points, unit(vectors).numpy(), axes.numpy(), strict=True):
        constraints = [{"type": "ineq", "fun": lambda x: 1 - x @ x}]
        if angle:
            constraints += [{"type": "eq", "fun": lambda x, a=axis: x @ a - math.cos(angle)}]
        found = minimize(
            lambda x, v=vector: -x @ v, np.zeros(12), bounds=[(-0.35, 0.45)] * 12,
            constraints=constraints, tol=1e-10,
        )  # fmt: skip
        assert point == pytest.approx(found.x, abs=2e-3)


@pytest.mark.parametrize("gradients", [True, False])
def test_a_linear_unit_in_range_has_its_clipped_weights_as_optimum(gradients):
    weights = np.random.default_rng(0).standard_normal(16).astype(np.float32) ** 3
    given = torch.tensor(weights) if gradients else weights
    model = rs.Model(lambda x: x @ given, 16, value_range=(-1, 2), gradients=gradients)
    result = rs.optimal(model, energy=3.5, in_range=True, effort="quick")
    gain = brentq(lambda k: np.linalg.norm(np.clip(k * weights, -1, 2)) - 3.5, 0, 1e4)
    best = np.clip(gain * weights, -1, 2) @ weights
    assert result.response.item() == pytest.approx(best, rel=1e-4 if gradients else 2e-3)


@pytest.mark.parametrize("blank", [0.5, 0.25])
def test_held_searches_keep_range_energy_and_angle_and_beat_clipping(blank):
    shape = (3, 20, 24)
    model = rs.Model(small_cnn(), shape, blank=blank, value_range=(0, 1))
    options = {"units": [0, 1, 3], "energy": 4.0, "effort": "quick"}
    held, free = rs.tuning(model, "4", in_range=True, **options), rs.optimal(model, "4", **options)
    assert free.optimal.max() > 1 and (held.status == "ok").all()
    optimum, image = rs.coordinates(held), ["channel", "y", "x"]
    for name in ("optimal", "invariant_path", "selective_path", "invariant_set"):
        points = rs.coordinates(held, name)
        assert held[name].min() >= 0 and held[name].max() <= 1
        assert np.sqrt((points**2).sum(image)).data == pytest.approx(4, rel=1e-4)
        angle = held.angle if "path" in name else 0.1 * np.pi * (name != "optimal")
        assert abs((points * optimum).sum(image) / 16 - np.cos(angle)).max() < 1e-4
    clipped = model.responses(pasted(free, shape, blank=blank).clamp(0, 1), "4")["4"]
    clipped = clipped[range(3), options["units"], 5, 6].numpy()
    assert (held.response.data > clipped).all()
