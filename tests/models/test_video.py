"""Time is an axis of its own, and an input's axes can come in any order."""

import base64
import io
import re

import numpy as np
import pytest
import torch
from neurons import BRIEF, seeded
from PIL import Image
from torch import nn
from torch.nn import functional as F

import repscope as rs


class Laid(nn.Module):
    """Takes inputs with these axes, and hands them on in the order `wanted`."""

    def __init__(self, core, axes, wanted):
        super().__init__()
        self.core, self.axes, self.wanted = core, axes, wanted

    def forward(self, x):
        x, axes = (x, self.axes) if "c" in self.axes else (x[:, None], "c" + self.axes)
        return self.core((2 * x).permute(0, *(1 + axes.index(name) for name in self.wanted)))


class EachFrame(nn.Module):
    """A CNN on each frame of (n, t, c, y, x), and then a recurrent core."""

    def __init__(self, by_clip=True):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 5, 3, 2), nn.ReLU())
        self.gru, self.by_clip = nn.GRU(5, 7, batch_first=by_clip), by_clip

    def forward(self, clips):
        clips = clips if self.by_clip else clips.transpose(0, 1)
        features = self.cnn(clips.flatten(0, 1)).mean((2, 3))
        return self.gru(features.unflatten(0, clips.shape[:2]))[0]


@pytest.mark.parametrize("axes", ["cyx", "yxc", "xyc", "ctyx", "tcyx", "tyxc", "tyx"])
@pytest.mark.parametrize("frames", [3, 7])
def test_a_linear_units_optimum_is_its_filter_in_any_layout(axes, frames):
    channels, is_clip = 3 if "c" in axes else 1, "t" in axes
    core = seeded(lambda: nn.Conv3d(channels, 2, (2, 3, 5)) if is_clip else nn.Conv2d(3, 2, (3, 5)))
    shape = [{"c": 3, "t": frames, "y": 9, "x": 12}[name] for name in axes]
    module = Laid(core, axes, "ctyx" if is_clip else "cyx")
    model = rs.Model(module, shape, [0.5, 0.4, 0.6][:channels], 0.25)
    assert model.mapping.axes == axes
    result = rs.tuning(model, units=[1], energy=1.0, space="pixel", effort="quick").isel(unit=0)
    assert result.optimal.dims == ("channel", *"tyx"[not is_clip :])
    weights = core.weight[1].detach()
    np.testing.assert_allclose(result.optimal, weights / weights.norm(), atol=2e-3)
    assert abs(result.invariance) < 0.02 and result.evaluator == "cone"
    inputs = torch.randn(2, *shape)
    torch.testing.assert_close(model.responses(inputs)["output"], module(inputs).detach())
    red = model.inputs_from(np.full((1, 4, 4, 3), (255, 0, 0), np.uint8))
    assert red.shape[1:] == tuple(shape)
    if channels == 3:
        assert red.movedim(1 + axes.index("c"), -1).flatten(0, -2)[0] == pytest.approx(
            [2, -1.6, -2.4]
        )
    np.testing.assert_allclose(rs.activations(model, inputs), module(inputs).detach(), atol=1e-5)


@pytest.mark.parametrize(
    "before",
    [
        lambda x: x.mean(1, True),
        lambda x: x.flatten(0, 1)[:, None],
        lambda x: F.max_pool2d(x, 2)[:, :1],
    ],
)
def test_colours_are_not_taken_for_frames(before):
    def net(x):
        return F.conv2d(before(x), torch.ones(1, 1, 2, 2)).reshape(len(x), -1)

    assert rs.Model(net, (3, 8, 8)).mapping.axes == "cyx"


def test_a_black_box_takes_its_axes_from_its_sizes_or_from_the_user():
    assert rs.Model(lambda x: x.mean((1, 2)), (8, 8, 3), gradients=False).mapping.frame == (3, 8, 8)
    given = rs.Model(lambda x: x.mean((2, 3)), (5, 8, 8), axes="tyx")
    assert given.mapping.frame == (1, 5, 8, 8)
    with pytest.raises(rs.RepscopeError, match="a letter for each axis"):
        rs.Model(lambda x: x, (5, 8, 8), axes="xyx")


def test_frames_that_a_unit_never_sees_add_no_invariance():
    weights = torch.randn(1, 1, 3, 5, 5, generator=torch.manual_seed(0))

    def normalised(clip):
        return F.conv3d(clip, weights) / (0.1 + (75 * F.avg_pool3d(clip**2, (3, 5, 5), 1)).sqrt())

    result = rs.tuning(rs.Model(normalised, (1, 9, 5, 5)), energy=5.0, effort="quick")
    assert result.window.data.tolist() == [[3, 0, 0, 3, 5, 5]] and abs(result.invariance) < 0.05


@pytest.fixture(scope="module")
def motion():
    t, y, x = np.mgrid[-3:4, -5:6, -5:6]
    envelope, phase = np.exp(-(x**2 + y**2) / 14 - t**2 / 8), 1.2 * (x - t)
    pair = torch.tensor(envelope * [np.cos(phase), np.sin(phase)]).float()[:, None]
    cell = rs.Model(lambda x: F.conv3d(x, pair).norm(dim=1, keepdim=True), (1, 9, 15, 15), 0.5, 0.5)
    return cell, rs.tuning(cell, space="pixel", energy=4.0, effort="quick")


def test_motion_energy_is_invariant_to_phase_and_lost_in_reverse(motion):
    result = motion[1].isel(unit=0)
    assert result.invariance > 0.9 and result.reversed_response < 0.05
    assert result.transformation_response.sel(transformation="phase").min() > 0.97


def test_clips_export_as_frames_and_play_in_the_report(motion, tmp_path):
    model, result = motion
    line = rs.export(result, model, tmp_path / "frames", kinds="optimal").iloc[0]
    frames = [np.asarray(Image.open(tmp_path / "frames" / (line.file % n))) for n in range(9)]
    clip = torch.tensor(np.array(frames) / 127.5 - 1).float()[None, None]
    assert model.responses(clip)["output"][0, 0, 1, 2, 2] == pytest.approx(line.response, 1e-4)
    assert line.response == pytest.approx(result.response.item(), 0.02)
    assert rs.evaluate(result, model).transfer == pytest.approx(1, abs=1e-4)
    rs.save(result, tmp_path / "tuning.nc")
    page = rs.report.write_report(tmp_path, "png").read_text("utf-8")
    pictures = re.findall(
        r'"data:image/webp;base64,([^"]+)"', page.partition("application/json")[2]
    )
    assert Image.open(io.BytesIO(base64.b64decode(pictures[0]))).n_frames >= 7


@pytest.mark.parametrize("by_clip", [True, False])
def test_a_cnn_on_each_frame_has_layers_over_time(by_clip):
    module = seeded(lambda: EachFrame(by_clip))
    model = rs.Model(module, (6, 3, 11, 11), 0.5, 0.25)
    assert [model.layer(name).grid for name in ("cnn.1", "cnn", "gru")] == [
        (6, 9, 9),
        (6, 4, 4),
        (6,),
    ]
    assert [model.layer(name).grid for name in model.stages()] == [(6, 9, 9), (6, 4, 4), (6,)]
    clips = torch.randn(2, 6, 3, 11, 11)
    found = model.responses(clips, "cnn")["cnn"]
    torch.testing.assert_close(found[1, :, 4], module.cnn(clips[1, 4]).detach())
    options = {"units": [0], "effort": BRIEF, "energy": 3.0}
    assert rs.optimal(model, "cnn.2", **options).window.data.tolist() == [[3, 4, 4, 1, 5, 5]]
    # A recurrent unit sees the past, and not the future.
    assert rs.optimal(model, "gru", position=2, **options).window.data[0, ::3].tolist() == [0, 3]


def test_an_objective_can_be_a_window_of_frames_with_a_channel_held():
    core = seeded(lambda: nn.Conv3d(3, 2, (3, 4, 4)))
    how = {
        "value_range": [(-1, 1), (-0.05, 0.1), (0, 9)],
        "fixed_channels": [2],
        "blank": [0, 0, 4],
    }
    model = rs.Model(nn.Sequential(core, nn.Flatten(2)), (3, 10, 4, 4), **how)
    options = {"units": [0], "position": slice(2, 6), "energy": 2.0, "effort": "quick"}
    result = rs.optimal(model, **options)
    assert result.window.data.tolist() == [[2, 0, 0, 6, 4, 4]]
    summed = sum(F.pad(core.weight[0, :2].detach(), (0, 0, 0, 0, k, 3 - k)) for k in range(4))
    np.testing.assert_allclose(result.optimal[0, :2], 2 * summed / summed.norm(), atol=5e-3)
    assert (result.response - result.baseline).item() == pytest.approx(
        summed.norm().item() / 2, 1e-3
    )
    held = rs.tuning(model, in_range=True, **options)
    assert held.status == "ok" and (held.invariant_path[:, :, 2] == 4).all()
    assert (
        -0.0501
        < held.optimal[0, 1].min()
        < held.optimal[0, 1].max()
        < 0.1001
        < held.optimal[0, 0].max()
    )


def test_a_picture_fills_the_channels_that_are_not_held(tmp_path):
    module = seeded(lambda: nn.Conv2d(3, 2, 5))
    model = rs.Model(module, (3, 8, 8), 0.5, 0.25, fixed_channels=[0, 2], blank=[7, 0, -3])
    white = model.inputs_from(np.ones((1, 4, 4, 3)))
    assert white[0, :, 0, 0].tolist() == pytest.approx([7, 2, -3])
    result = rs.optimal(model, units=[0], effort="quick")
    line = rs.export(result, model, tmp_path).iloc[0]
    assert np.asarray(Image.open(tmp_path / line.file)).shape == (8, 8)
    assert line.response == pytest.approx(result.response.item(), abs=0.05)


def test_a_mask_can_cover_frames_or_serve_them_all(motion):
    model, mask = motion[0], np.zeros((9, 15, 15), bool)
    mask[3:6, 4:9, 5:11] = True
    for given, window in ((mask, [3, 4, 5, 3, 5, 6]), (mask[4], [1, 4, 5, 7, 5, 6])):
        assert rs.optimal(model, mask=given, effort=BRIEF).window.data.tolist() == [window]


def test_a_video_network_loads_by_name_and_serves_every_noun(tmp_path):
    model = rs.load("torchvision:r3d_18", pretrained=False, input_shape=(3, 4, 16, 16))
    assert model.mapping.mean == pytest.approx([0.43216, 0.394666, 0.37645])
    assert model.layers().receptive_field["stem"] == (3, 7, 7)
    options = {"effort": rs.Effort(steps=4), "energy": 5.0}
    found = [
        rs.population(model, "stem", 1, angles=[0.5], **options),
        rs.diverse(model, "stem", [0], count=2, **options),
        rs.factors(model, rs.stimuli.colors(2), ["stem", "layer1"]),
        rs.survey(model, "stem", np.random.default_rng(0).random((4, 20, 20, 3))),
    ]
    assert rs.coordinates(found[0], "stimulus").shape == (1, 3, 3, 7, 7)
    for number, result in enumerate(found):
        rs.save(result, tmp_path / f"{number}.nc")
    assert rs.report.write_report(tmp_path).exists()


class CutShort(nn.Module):
    """As in openretina: a core drops its first frames, and each neuron has a mask and weights."""

    def __init__(self, neurons):
        super().__init__()
        self.core = nn.Conv3d(2, 3, 3)
        self.masks, self.weights = torch.rand(4, 4, neurons), torch.rand(3, 1, neurons)

    def forward(self, x):
        read = torch.einsum("bctyx,yxn->bctn", self.core(x)[:, :, 3:], self.masks)
        return (read * self.weights).sum(1)


@pytest.mark.parametrize("neurons", [4, 7, 10, 12])
def test_frames_are_not_taken_for_neurons(neurons):
    module, clips = CutShort(neurons), torch.randn(2, 2, 12, 6, 6)
    found = rs.Model(module, (2, 12, 6, 6)).responses(clips)["output"]
    torch.testing.assert_close(found, module(clips).mT)


def test_two_channels_are_exported_as_red_and_green(tmp_path):
    model = rs.Model(CutShort(2), (2, 12, 6, 6), value_range=[(-1, 3), (-1, 5)])
    result = rs.optimal(model, units=[0], in_range=True, effort="quick")
    (name,) = rs.export(result, model, tmp_path, kinds="optimal").file
    start, top, left, _, height, width = result.window.data[0]
    pixels = np.asarray(Image.open(tmp_path / (name % start)))[top:, left:][:height, :width]
    expected = (result.optimal.data[0, :, 0].transpose(1, 2, 0) + 1) / (4, 6)
    np.testing.assert_allclose(pixels[..., :2] / 255, expected, atol=0.002)
    assert not pixels[..., 2].any()
