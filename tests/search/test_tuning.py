import numpy as np
import pytest
import torch
import xarray as xr
from neurons import BRIEF, basis, known, pasted, seeded, small_cnn
from PIL import Image
from torch import nn

import repscope as rs
from repscope.search import peaks
from repscope.synthesis.units import UnitResponses

SHAPE = (3, 20, 24)


@pytest.fixture(scope="module")
def model():
    return rs.Model(small_cnn(), SHAPE, mean=0.5, std=0.25)


@pytest.mark.parametrize("space", ["pixel", "natural"])
def test_energy_and_angle_are_exact_in_the_space_searched(model, space):
    result = rs.tuning(model, "5", [0, 3], space=space, effort="quick")
    optimum = rs.coordinates(result).data.reshape(2, 1, -1).astype(float)
    energy = result.energy.data[:, None]
    assert np.linalg.norm(optimum, axis=-1) == pytest.approx(energy, rel=1e-4)
    for name in ("invariant_path", "selective_path", "invariant_set"):
        points = rs.coordinates(result, name).data.reshape(2, -1, optimum.shape[-1]).astype(float)
        angles = np.arccos((points * optimum).sum(-1) / energy**2)
        assert np.abs(np.linalg.norm(points, axis=-1) / energy - 1).max() < 1e-4
        assert np.abs(angles - (0.1 * np.pi if "set" in name else result.angle.data)).max() < 1e-4


@pytest.mark.parametrize("position", [None, (0, 0), (9, 3), "mean"])
def test_stored_stimuli_give_the_stored_responses(position):
    module, blank = small_cnn(), torch.rand(SHAPE, generator=torch.manual_seed(0))
    model = rs.Model(module, SHAPE, blank=blank)
    result = rs.tuning(model, "5", [1, 2], position=position, effort="quick")

    def respond(stimuli, variable):
        maps = module[:6](pasted(stimuli, SHAPE, variable, blank)).detach()[[0, 1], [1, 2]]
        return maps.mean((1, 2)) if position == "mean" else maps[:, *(position or (5, 6))]

    assert respond(result, "optimal") == pytest.approx(result.response.data, rel=1e-4)
    step = result.isel(angle=3)
    raw = step.baseline + step.invariance_curve * (step.response - step.baseline)
    assert respond(step, "invariant_path") == pytest.approx(raw.data, rel=1e-4)


def test_a_unit_does_not_depend_on_its_batch_mates(model):
    alone = rs.tuning(known(lambda c, xp: c[:, :3] + c[:, 3:6] ** 2), units=[2], energy=1)
    among = rs.tuning(known(lambda c, xp: c[:, :3] + c[:, 3:6] ** 2), units=[2, 0, 1], energy=1)
    assert list(among.unit) == [2, 0, 1]
    assert among.random_curve[0].data == pytest.approx(alone.random_curve[0].data, abs=1e-3)
    energies = [rs.optimal(model, "5", u, effort=BRIEF, seed=u[0]).energy[0] for u in ([0], [5, 6])]
    assert energies[0].item() == energies[1].item()


def test_the_seed_fixes_the_result_and_leaves_global_generators_alone(model):
    state = torch.get_rng_state()
    first, again, other = (rs.tuning(model, "5", [1], effort=BRIEF, seed=s) for s in (1, 1, 2))
    xr.testing.assert_identical(first, again)
    assert not first.invariant_set.equals(other.invariant_set)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "gate",
    [
        torch.relu,
        nn.functional.gelu,
        lambda v: v.clamp(min=0),
        lambda v: v.relu() ** 2,
        lambda v: torch.max(v, torch.zeros(())),
    ],
)
def test_a_unit_that_noise_never_fires_is_woken(gate):
    unit = rs.tuning(known(lambda c, xp: gate(20 * (c[:, 0] - 0.9))), energy=1).isel(unit=0)
    assert unit.status == "ok"
    assert unit.response == pytest.approx(gate(torch.tensor(2.0)).item(), abs=0.01)


@pytest.mark.parametrize("branches", [False, True], ids=["graph", "module"])
def test_a_unit_behind_a_silent_layer_is_woken(branches):
    def unit(c, xp):
        if branches and c.abs().max() > 1e9:
            return c[:, 0]
        return torch.relu_(2 * torch.relu_(c[:, 0] - 0.9) - 0.1) + 1

    result = rs.optimal(known(unit), energy=1)
    assert result.evaluator == ("module" if branches else "graph")
    assert result.response.item() == pytest.approx(1.1, abs=1e-3)


@pytest.mark.parametrize("pool", [nn.AvgPool2d(2), nn.LPPool2d(2, 2), nn.MaxPool2d(2)])
def test_a_pool_of_units_that_cannot_all_fire_is_woken(pool):
    convolution = seeded(lambda: nn.Conv2d(1, 1, 7))
    convolution.weight.data /= convolution.weight.data.norm()
    convolution.bias.data[:] = -1.5
    result = rs.optimal(rs.Model(nn.Sequential(convolution, nn.ReLU(), pool), (1, 8, 8)), energy=2)
    one_alone = pool(torch.tensor([[[0.5, 0], [0, 0]]])).item()
    assert result.response.item() == pytest.approx(one_alone, abs=0.01)


def test_a_unit_that_nothing_drives_is_silent_and_has_no_measures():
    units = known(
        lambda c, xp: torch.stack(
            [c[:, 0], torch.relu(c[:, 1] - 9), -(c[:, 2] ** 2) - c.square().sum(1)], 1
        )
    )
    result = rs.tuning(units, energy=1, effort="quick")
    assert list(result.status.data) == ["ok", "silent", "silent"]
    for name in ("complexity", "invariance", "selectivity", "capacity", "explanation_power"):
        assert list(result[name].isnull().data) == [False, True, True]
    assert result.invariance_curve[1:].isnull().all()


def test_a_path_that_beats_the_optimum_moves_it(monkeypatch):
    def two_peaks(c, xp):
        return c[:, 0].square() + 1.5 * c[:, 1] ** 4

    poor = torch.tensor(basis()[None, :1], dtype=torch.float32)
    monkeypatch.setattr(UnitResponses, "starts", lambda self: poor.clone())
    moved = rs.tuning(known(two_peaks), energy=1).isel(unit=0)
    assert moved.status == "ok" and moved.response == pytest.approx(1.5, abs=1e-3)
    assert moved.invariance_curve.max() <= 1.001
    monkeypatch.setattr(peaks, "MOVES", 0)
    capped = rs.tuning(known(two_peaks), energy=1)
    assert capped.status.item() == "unconverged" and capped.invariance.isnull()


def test_neurons_of_a_flat_output_get_their_own_windows():
    patch = torch.randn(1, 1, 5, 4, generator=torch.manual_seed(0))

    def cells(x):
        first, second = x[..., 2:7, 3:7], x[..., 10:13, 20:24]
        gain = 1 + first.square().sum((1, 2, 3)).sqrt()
        return torch.stack([(first * patch).sum((1, 2, 3)) / gain, second.sum((1, 2, 3))], 1)

    result = rs.tuning(rs.Model(cells, (1, 18, 32)), energy=4)
    assert result.window.data.tolist() == [[2, 3, 5, 4], [10, 20, 3, 4]]
    # With the whole input, the first could park energy outside its field and look invariant.
    assert result.invariance.data == pytest.approx(0, abs=0.03)
    responses = cells(pasted(result, (1, 18, 32))).diagonal()
    assert responses == pytest.approx(result.response.data, rel=1e-4)


def test_plain_vectors_have_no_image_measures():
    module = seeded(lambda: nn.Linear(12, 3))
    result = rs.tuning(rs.Model(module, (12,)), energy=2, effort="quick")
    weights = module.weight.detach()
    assert result.optimal.data.reshape(3, 12) == pytest.approx(
        2 * weights / weights.norm(dim=1, keepdim=True), abs=0.01
    )
    assert result.explanation_power.isnull().all() and result.natural_max.isnull().all()
    assert result.invariance.notnull().all()


def test_natural_images_set_the_energy_the_maximum_and_explanation_power(tmp_path):
    Image.new("L", (40, 30), 153).save(tmp_path / "grey.png")
    model = rs.Model(lambda x: x.sum((1, 2, 3)), (1, 5, 5))
    for images in (tmp_path, np.full((2, 1, 5, 5), 0.6)):
        unit = rs.tuning(model, images=images, effort="quick").isel(unit=0)
        found = (unit.energy, unit.natural_max, unit.explanation_power)
        assert found == pytest.approx((3, 15, 1), rel=1e-3)


def test_a_typical_natural_optimum_is_displayable(model):
    result = rs.optimal(model, "5", "all")
    peaks = np.quantile(np.abs(result.optimal.data).reshape(8, -1), 0.999, axis=1)
    assert np.median(peaks) == pytest.approx(2, rel=0.25)


def test_like_reuses_space_and_energy(model):
    first = rs.optimal(model, "5", [0], space="pixel", energy=7.5, effort=BRIEF)
    second = rs.optimal(model, "2", [0], like=first, effort=BRIEF)
    assert second.energy.item() == 7.5 and rs.settings(second)["space"] == {"name": "pixel"}


def test_keep_drops_stimuli_and_no_number(model):
    full, lean = (rs.tuning(model, "5", [0], effort=BRIEF, keep=k) for k in ("all", "optimal"))
    dropped = {"invariant_path", "selective_path", "invariant_set", "natural_top"}
    assert set(full) - set(lean) == dropped
    assert rs.table(full).equals(rs.table(lean))


def test_layers_with_other_windows_and_units_concatenate(model, tmp_path):
    parts = [
        rs.tuning(model, "2", [0, 1], effort="quick"),
        rs.tuning(model, "5", [1, 2], effort="quick"),
    ]
    both = xr.concat(
        parts, "layer", data_vars="all", coords="different", compat="equals", join="outer"
    )
    rs.save(both, tmp_path / "both.nc")
    both = rs.open(tmp_path / "both.nc")
    assert rs.table(both).dropna(subset="energy")["unit"].tolist() == [0, 1, 1, 2]
    assert [text.get_text() for text in rs.report.gallery(both.isel(layer=0)).axes[0].texts] == [
        "unit 0",
        "unit 1",
    ]
    assert "left out" not in rs.compare(both.isel(layer=0), both.isel(layer=1)).summary


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_mode_changes_nothing(model, mode):
    expected = rs.tuning(model, "5", [0], effort=BRIEF)
    with mode():
        inside = rs.Model(small_cnn(), SHAPE, mean=0.5, std=0.25)
        xr.testing.assert_equal(rs.tuning(inside, "5", [0], effort=BRIEF), expected)


def test_ctrl_c_keeps_the_finished_units():
    model = rs.Model(
        lambda x: torch.stack([x[:, 0, :1].sum((1, 2)), x[:, 0, 1:].sum((1, 2))], 1), (1, 4, 4)
    )

    def interrupt(done, total):
        if done > 1:
            raise KeyboardInterrupt

    with pytest.raises(rs.Interrupted) as stopped:
        rs.optimal(model, progress=interrupt)
    assert list(stopped.value.result.unit) == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": "55"}, "no layer '55'.*5"),
        ({"units": [8]}, "no unit 8.*0 to 7"),
        ({"units": []}, "No units"),
        ({"units": [1.5]}, "no unit 1.5"),
        ({"position": (10, 0)}, "10 x 12 grid"),
        ({"position": "cls"}, "no class token"),
        ({"space": "fourier"}, "pixel, natural"),
        ({"energy": -1}, "positive"),
        ({"energy": float("nan")}, "positive"),
        ({"effort": "hard"}, "quick, standard, thorough"),
        ({"angles": [18, 36]}, "radians"),
        ({"images": np.zeros((4, 2, 20, 24))}, "array of inputs"),
        ({"images": np.zeros((4, *SHAPE), np.int64)}, "inputs_from"),
        ({"images": ["a.png"]}, "no image a.png"),
        ({"budget": 1000}, "gradients=False"),
        ({"seed": -1}, "seed"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.tuning(model, **{"layer": "5"} | options)


def test_nan_is_an_error_and_never_a_number():
    with pytest.raises(rs.RepscopeError, match="NaN or infinity for the blank"):
        rs.tuning(known(lambda c, xp: c[:, 0] / c.norm(dim=1)), effort=BRIEF)
    with pytest.raises(rs.RepscopeError, match="NaN"):
        rs.tuning(known(lambda c, xp: c[:, 0] * torch.nan), effort=BRIEF)


def test_a_result_too_large_for_memory_is_refused_at_once():
    model = rs.Model(lambda x: x.mean((1, 2, 3))[:, None].expand(-1, 10**6), (3, 224, 224))
    with pytest.raises(rs.RepscopeError, match="GB of memory"):
        rs.tuning(model, units="all")
