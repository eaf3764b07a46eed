"""`rs.factors`, from a module and a design to a result."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import xarray as xr
from factors import brute, toys
from numpy.testing import assert_allclose, assert_array_equal

import repscope as rs
from repscope.factorial import precision as check
from repscope.models import forward


@pytest.fixture(scope="module")
def toy():
    return toys.network()


@pytest.mark.parametrize(
    "options", [{}, {"thread_safe": True, "order": ["light", "style", "shift"]}]
)
def test_a_grid_equals_brute_force(toy, options):
    module, model = toy
    design, calls = toys.design(**options), []
    result = rs.factors(model, design, ["0", "2", "output"], progress=lambda *n: calls.append(n))
    assert list(result.term.values) == ["shift", "style", "light", "residual"]
    assert result.attrs["precision"] == "float32"
    assert calls[-1] == (72, 72)
    assert_allclose(result.share.sum("term"), 1, atol=1e-12)
    cells = design.cells()
    for layer, depth in [("0", 1), ("2", 3), ("output", 5)]:
        found, values = result.sel(layer=layer), toys.responses(module, design, depth)
        flat = values.reshape(72, -1)
        assert_allclose(found.share, np.delete(brute.shares(flat, cells), -2), atol=1e-6)
        assert_allclose(found.total_effect[1], brute.left(flat, cells[:, [0, 2]]), atol=1e-6)
        assert found.total_dimension == brute.dimension(flat)
        channel = values[:, 3].reshape(72, -1)
        assert_allclose(found.channel_share[3, :3], brute.shares(channel, cells)[:3], atol=1e-6)
        unit = values[:, 3, *(size // 2 for size in values.shape[2:])][:, None]
        assert_allclose(found.unit_share[3, :3], brute.shares(unit, cells)[:3], atol=1e-5)
        assert found.unit_share[values.shape[1] :].isnull().all()


def test_units_are_read_at_the_position(toy):
    module, model = toy
    design = toys.design()
    values = toys.responses(module, design, 3)[:, 1]
    for position, unit in [((0, 3), values[:, 0, 3]), ("mean", values.mean(axis=(1, 2)))]:
        result = rs.factors(model, design, ["2", "output"], position=position)
        expected = brute.shares(unit[:, None], design.cells())[:3]
        assert_allclose(result.unit_share[0, 1, :3], expected, atol=1e-5)


def test_each_level_is_pictured_with_the_other_factors_fixed(toy):
    levels = {"red": [10, 20, 30], "green": [1, 2]}
    design = rs.Design(levels, lambda red, green: np.full((5, 7, 3), (red, green, 0), np.uint8))
    result = rs.factors(toy[1], design)
    assert list(result.layer.values) == ["output"]
    assert list(result.level_label.values) == ["10", "20", "30", "1", "2"]
    assert_array_equal(result.thumbnail[:, 0, 0, :2], [[10, 1], [20, 1], [30, 1], [10, 1], [10, 2]])


def test_a_draw_may_reuse_its_canvas_and_stays_on_the_callers_thread(toy):
    canvas, threads = np.zeros((12, 12, 3), np.uint8), set()

    def draw(a, b):
        threads.add(threading.current_thread())
        canvas[:] = a + b
        return canvas

    model = rs.Model(lambda x: x.mean((2, 3)), (3, 12, 12))
    result = rs.factors(model, rs.Design({"a": [0, 90], "b": [0, 30]}, draw))
    assert_allclose(result.share[0], [0.9, 0.1, 0], atol=1e-6)
    assert threads == {threading.current_thread()}


def test_an_observed_set_has_a_shared_term(toy):
    module, model = toy
    design = toys.observed()
    result = rs.factors(model, design, "2", interactions=True).isel(layer=0)
    values, cells = toys.responses(module, design, 3).reshape(50, -1), design.cells()
    assert list(result.term.values) == ["style", "shift", "shared", "residual"]
    assert_allclose(result.share, brute.shares(values, cells), atol=1e-6)
    assert_allclose(result.repeats, brute.left(values, cells), atol=1e-6)
    assert_allclose(result.interaction.sum() + result.repeats, result.share[-1], atol=1e-6)
    assert_allclose(result.chance, np.array([5, 3, 0, 41]) / 49)
    assert ((result.style_low <= result.share) & (result.share <= result.style_high)).all()


def test_a_sample_estimates_the_grid(toy):
    model, design = toy[1], toys.design()
    whole = rs.factors(model, design, "2")
    sample = rs.factors(model, design, "2", samples=600, total_effect_samples=200)
    assert "share_low" not in whole
    for name in ("share", "total_effect"):
        width = sample[f"{name}_high"] - sample[f"{name}_low"]
        assert not (abs(sample[name] - whole[name]) > width).any()
        assert width.max() < 0.3
    again = rs.factors(model, design, "2", samples=600, total_effect_samples=200)
    xr.testing.assert_identical(again, sample)


def test_a_grid_of_billions_can_be_sampled():
    levels = {name: np.linspace(0, 0.1, 20) for name in "abcdefgh"}
    design = rs.Design(levels, lambda **level: np.full((2, 2, 3), sum(level.values())))
    model = rs.Model(lambda x: x.mean((2, 3)), (3, 2, 2))
    with pytest.raises(rs.RepscopeError, match="samples="):
        rs.factors(model, design)
    assert_allclose(rs.factors(model, design, samples=2000).share[0, :8], 1 / 8, atol=0.04)


@pytest.mark.parametrize(("contrast", "precision"), [(1, "bfloat16"), (0.002, "float32")])
def test_bfloat16_is_used_only_where_it_keeps_the_shares(toy, monkeypatch, contrast, precision):
    monkeypatch.setattr(forward, "worth_reducing", lambda *_: True)
    monkeypatch.setattr(check, "_REDUCE_VALUES", 0)
    levels = {"style": range(32), "shift": range(8)}
    design = rs.Design(levels, lambda **level: 0.5 + contrast * (toys.draw(**level) - 0.5))
    result = rs.factors(toy[1], design, "2")
    exact = rs.factors(toy[1], design, "2", precision="float32")
    assert (result.attrs["precision"], exact.attrs["precision"]) == (precision, "float32")
    assert rs.settings(result)["precision_check"]["passed"] == (precision == "bfloat16")
    assert_allclose(result.share, exact.share, atol=0.005)


def test_a_unit_that_bfloat16_would_blur_has_no_shares(monkeypatch):
    monkeypatch.setattr(forward, "worth_reducing", lambda *_: True)
    monkeypatch.setattr(check, "_REDUCE_VALUES", 0)
    torch.manual_seed(0)
    module = torch.nn.Conv2d(3, 8, 3)
    module.weight.data[5] *= 0.01  # it barely moves from its bias
    module.bias.data[5] = 0.5
    model = rs.Model(module, (3, 12, 12))
    design = rs.Design({"style": range(32), "shift": range(8)}, toys.draw)
    rounded, exact = (rs.factors(model, design, precision=p) for p in ("auto", "float32"))
    assert rounded.attrs["precision"] == "bfloat16"
    assert exact.unit_share.notnull().all()
    for name in ("unit_share", "channel_share"):
        assert_array_equal(rounded[name][0, :, 0].isnull(), np.arange(8) == 5)
        assert abs(rounded[name] - exact[name]).max() < 0.005


def test_a_unit_that_is_small_beside_its_layer_keeps_its_shares(monkeypatch):
    monkeypatch.setattr(forward, "worth_reducing", lambda *_: True)
    monkeypatch.setattr(check, "_REDUCE_VALUES", 0)
    torch.manual_seed(0)
    module = torch.nn.Conv2d(3, 8, 3, bias=False)
    module.weight.data[5] *= 0.001  # its rounding shrinks with it
    model = rs.Model(module, (3, 12, 12))
    design = rs.Design({"style": range(32), "shift": range(8)}, toys.draw)
    rounded, exact = (rs.factors(model, design, precision=p) for p in ("auto", "float32"))
    assert rounded.attrs["precision"] == "bfloat16"
    assert_allclose(rounded.unit_share, exact.unit_share, atol=0.005, equal_nan=False)


def test_a_result_survives_storage_and_makes_a_table(toy, tmp_path):
    result = rs.factors(toy[1], toys.design(), ["0", "2"], interactions=True)
    rs.save(result, tmp_path / "factors.nc")
    xr.testing.assert_identical(rs.open(tmp_path / "factors.nc"), result)
    table = rs.table(result)
    assert list(table.columns[:4]) == ["model", "layer", "term", "share"]
    assert len(table) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": ["9"]}, "no layer"),
        ({"layers": []}, "at least one layer"),
        ({"samples": 8}, "samples=13"),
        ({"samples": 0.5}, "count"),
        ({"total_effect_samples": 10}, "goes with samples"),
        ({"samples": 10**12}, "limit of 10,000,000"),
        ({"identity": "product"}, "no factor"),
        ({"identity": "a", "design": rs.Design({"a": [0, 1], "b": [0]}, print)}, "another factor"),
        ({"preprocess": True}, "no preprocessing of its own"),
        ({"style": "stile"}, "no factor"),
        ({"precision": "half"}, "no precision"),
        ({"exact_size": 0}, "exact_size"),
        ({"design": toys.observed(), "samples": 40}, "cannot be sampled"),
        ({"design": "chairs/"}, "no file or folder"),
        ({"design": rs.Design({"residual": [0, 1]}, print)}, "called 'residual'"),
        ({"design": rs.Design({"a": [0]}, print)}, "two images"),
        ({"design": rs.Design({"a": range(6000), "b": range(7000)}, print), "samples": 9}, "out a"),
    ],
)
def test_mistakes_are_named(toy, options, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.factors(toy[1], **{"design": toys.design()} | options)


def test_a_layer_and_an_image_that_give_nan_are_named():
    model = rs.Model(lambda x: torch.log(x.mean((2, 3)).abs()), (3, 4, 4))
    design = rs.Design({"grey": [0.5, 0.0, 1]}, lambda grey: np.full((4, 4, 3), grey))
    with pytest.raises(rs.RepscopeError, match=r"'output' gave NaN or infinite .* 'grey 0'\."):
        rs.factors(model, design)


def test_a_model_that_gives_nothing_but_nan_is_refused(toy):
    module = toys.network()[0]
    module[2].weight.data[0] = torch.nan
    model = rs.Model(module, (3, 12, 12))
    with pytest.raises(rs.RepscopeError, match="'2' gave NaN"):
        rs.factors(model, toys.design(), ["0", "2"])
    with pytest.raises(rs.RepscopeError, match=r"'2' gave NaN .* image '0'"):
        rs.neighbors(model, toys.design(), np.zeros((1, 4, 4, 3)), "2")


def test_the_models_own_preprocessing_replaces_the_resize(toy):
    module, model = toy

    def centre(image):
        return torch.from_numpy(np.array(image)[2:14, 2:14]).permute(2, 0, 1) / 255

    def inside(**levels):
        return (255 * toys.draw(**levels)).astype(np.uint8)

    def framed(**levels):
        return np.pad(inside(**levels), ((2, 2), (2, 2), (0, 0)), constant_values=levels["style"])

    cropping, levels = rs.Model(module, (3, 12, 12), preprocess=centre), toys.design().factors
    design = rs.Design(levels, framed, thread_safe=True)
    expected = rs.factors(model, rs.Design(levels, inside)).share
    assert_allclose(rs.factors(cropping, design, preprocess=True).share, expected, atol=1e-6)
    assert abs(rs.factors(cropping, design).share.values - expected.values).max() > 0.01

    photo = np.pad(inside(style=4, shift=1), ((2, 9), (2, 30), (0, 0)))
    found = rs.neighbors(cropping, design, photo[None], "2", metric="cosine", preprocess=True)
    assert (found.style[0, 0], found["shift"][0, 0]) == ("4", "1")
    assert_allclose(found.similarity[0, 0], 1, atol=1e-5)
    with pytest.raises(rs.RepscopeError, match=r"shape \(3, 12, 12\), not \(3, 8, 8\)"):
        rs.factors(rs.Model(module[0], (3, 8, 8), preprocess=centre), design, preprocess=True)


def test_sums_that_cannot_fit_are_refused_before_the_pass(toy, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    with pytest.raises(rs.RepscopeError, match="fewer layers"):
        rs.factors(toy[1], toys.design(), "0")
