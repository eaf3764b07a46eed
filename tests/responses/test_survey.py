"""A survey's numbers against brute force, and tolerances against known answers."""

import numpy as np
import pytest
import timm
import torch
from neurons import seeded
from scipy import stats
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.nn import functional as F

import repscope as rs
from repscope.models.graph.fields import structural_window
from repscope.models.graph.lattice import lattice
from repscope.models.graph.layers import site
from repscope.report.survey import layer_table
from repscope.stimuli.changes import Changes
from repscope.surveying import map_summary, tolerance

Y, X = np.mgrid[-4:5, -4:5]
ENVELOPE = np.exp(-(X**2 + Y**2) / 6)
ROUND = ENVELOPE * (1 - (X**2 + Y**2) / 6)
EVEN, ODD = ENVELOPE * np.cos(X), ENVELOPE * np.sin(X)


class Cells(nn.Module):
    """A round filter, an oriented one, an energy model, a colour filter and a dead unit."""

    def __init__(self, stride=1, padding=0):
        super().__init__()
        grey = [np.stack([each] * 3) for each in (ROUND, ODD, EVEN)]
        red = np.stack([ENVELOPE, -ENVELOPE / 2, -ENVELOPE / 2])
        self.register_buffer("weights", torch.tensor(np.array([*grey, red])).float())
        self.how = (None, stride, padding)

    def forward(self, x):
        ring, odd, even, red = F.conv2d(x, self.weights, *self.how).split(1, 1)
        return torch.cat([ring, odd, odd**2 + even**2, red, F.relu(odd - 1e3)], 1)


def textures(count, seed=0):
    noise = np.random.default_rng(seed).standard_normal((count, 40, 40, 3))
    return (0.5 + 0.5 * gaussian_filter(noise, (0, 1.5, 1.5, 0), mode="wrap")).clip(0, 1)


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 4), (4, 4)])
def test_known_tolerances(stride, padding):
    model = rs.Model(Cells(stride, padding), (3, 40, 40), 0.5, 0.5)
    result = rs.survey(model, images=textures(64))

    def of(name, level=0):
        return result.tolerance.sel(transformation=name).data[:, level]

    assert of("negative")[:4] == pytest.approx([-1, -1, 1, -1], abs=1e-4)
    assert of("mirror")[:4] == pytest.approx([1, -1, 1, 1], abs=1e-4)
    assert of("contrast")[:4] == pytest.approx(1, abs=1e-4)
    assert of("rotation", 2)[0] == pytest.approx(1, abs=1e-4) and of("rotation", 1)[0] > 0.95
    # An odd filter's response falls as the cosine, for the broad spectrum of these textures.
    assert of("rotation", 2)[1] == pytest.approx(0, abs=0.1)
    assert of("hue")[[0, 3]] == pytest.approx([1, 0.5], abs=0.06)
    assert of("hue", 1)[3] == pytest.approx(-1, abs=0.01)
    assert of("shift", 1)[2] > of("shift", 1)[0] and of("noise")[0] > of("noise", 1)[0]
    assert result.dead.data.tolist() == [False] * 4 + [True] and np.isnan(of("shift")[4])
    assert (result.top_source[4] == "").all()


def test_intervals_hold_the_tolerance_of_many_images():
    model, changes = rs.Model(Cells(4), (3, 40, 40), 0.5, 0.5), {"shift": 2, "rotation": 40}

    def of(images):
        return rs.survey(model, images=images, transformations=changes, tolerance_images=1000)

    truth = of(textures(700)).tolerance[1:4]
    few = (of(textures(12, seed)) for seed in range(1, 21))
    held = [(x.tolerance_low[1:4] <= truth) & (truth <= x.tolerance_high[1:4]) for x in few]
    assert 0.85 < np.mean(held) < 1


def test_crops_of_one_photograph_are_left_out_together():
    generator, sources = torch.manual_seed(0), torch.tensor([0, 0, 0, 2, 2, 3, 5, 5, 5, 5, 6])
    x = torch.randn(11, 4, 9, generator=generator) + sources[:, None, None]
    y = x + 2 * torch.randn(x.shape, generator=generator)

    def among(rows):
        a, b = ((z[rows] - z[rows].mean(0)).flatten(0, 1).double() for z in (x, y))
        return F.cosine_similarity(a, b, dim=0).numpy()

    def margin(values):
        return stats.t.ppf(0.975, 4) * np.sqrt(4 * np.var(values, axis=0))

    whole, each = among(sources >= 0), np.array([among(sources != k) for k in sources.unique()])
    found, median = tolerance._correlation(x, y, sources)
    half = margin(np.arctanh(each))
    assert found == pytest.approx(np.tanh(np.arctanh(whole) + np.outer([0, -1, 1], half)), abs=1e-4)
    assert median[0] == pytest.approx(np.median(whole), abs=1e-5)
    assert median[1] < median[0] - margin(np.median(each, 1))


def test_the_median_units_interval_holds_that_of_other_units_and_images():
    def of(units, images, seed):
        module = nn.Sequential(nn.Conv2d(3, units, 5, 4, bias=False), nn.ReLU())
        nn.init.normal_(module[0].weight, generator=torch.Generator().manual_seed(seed))
        model, shown = rs.Model(module, (3, 40, 40), 0.5, 0.5), textures(images, seed)
        return rs.survey(model, images=shown, transformations={"shift": 2})

    truth = of(400, 96, 0).median_tolerance.item()
    few = [of(16, 8, seed) for seed in range(1, 21)]
    assert np.mean([x.median_tolerance_low < truth < x.median_tolerance_high for x in few]) >= 0.85
    assert few[0].median_tolerance.item() == pytest.approx(np.median(few[0].tolerance), abs=1e-6)


def test_more_bundled_crops_can_be_asked_for():
    model = rs.Model(nn.Conv2d(3, 1, 1), (3, 4, 4), 0.5, 0.5)
    assert rs.survey(model, samples=300, transformations=[]).attrs["images"] == 300


def test_a_pattern_over_positions_is_no_tolerance():
    pattern = 100 * torch.randn(1, 1, 40, 40, generator=torch.manual_seed(0))
    model = rs.Model(lambda x: x + pattern, (3, 40, 40), 0.5, 0.5)
    result = rs.survey(model, images=textures(8), transformations="negative")
    assert result.tolerance.data == pytest.approx(-1, abs=1e-3)


def test_ranks_and_spreads_match_brute_force(model, pictures, classes, tmp_path):
    rs.save(rs.survey(model, ["3", "2", "output"], classes, top=3), tmp_path / "s.nc")
    result, inputs = rs.open(tmp_path / "s.nc"), model.inputs_from(pictures)
    names = np.array([f"{'abc'[n // 4]}/{n:02}.png" for n in range(12)])
    for layer in ("3", "2", "output"):
        maps = model.responses(inputs, layer)[layer].double().numpy()
        maps = maps.reshape(*maps.shape[:2], -1)
        blank = model.responses(0 * inputs[:1], layer)[layer].numpy().reshape(maps.shape[1:])
        own = result.sel(layer=layer, unit=range(maps.shape[1]))
        assert own["mean"].data == pytest.approx(maps.mean((0, 2)), abs=1e-6)
        assert own.deviation.data == pytest.approx(maps.std((0, 2)), abs=1e-6)
        assert own.driven.data == pytest.approx((maps > blank + 1e-6).mean((0, 2)), abs=0.01)
        median = own.quantiles.sel(quantile=0.5).data[:, None]
        assert ((maps <= median + 1e-6).mean((0, 2)) >= 0.5).all()
        assert ((maps < median - 1e-6).mean((0, 2)) <= 0.5).all()
        for unit, rank in np.ndindex(maps.shape[1], 3):
            for end, sign in (("top", 1), ("bottom", -1)):
                image = np.argsort(-(sign * maps[:, unit]).max(1), kind="stable")[rank]
                place = (sign * maps[image, unit]).argmax()
                moves = sign * (maps[image, unit, place] - blank[unit, place]) > 1e-6
                lows = np.sort(maps[:, unit].min(1))
                moves &= end == "top" or lows[rank] < lows[3]
                assert own[f"{end}_source"][unit, rank] == (names[image] if moves else "")
                if moves and layer == "2":
                    centre = 1 + 2 * np.array(divmod(place, 7))
                    assert own[f"{end}_place"][unit, rank].data.tolist() == centre.tolist()
    rates = model.responses(inputs, "3")["3"].double()
    expected = 1 - rates.mean((0, 2, 3)) ** 2 / rates.square().mean((0, 2, 3))
    np.testing.assert_allclose(result.sparseness.sel(layer="3"), expected, atol=1e-5)
    assert result.sparseness.sel(layer="2").isnull().any()
    table = rs.table(result)
    assert len(table) == 6 + 6 + 5
    assert (
        table["tolerance negative"].iloc[-1]
        == result.tolerance.sel(transformation="negative")[2, 4, 0]
    )


def test_the_patch_shown_is_the_one_that_drove_the_unit():
    images = np.full((9, 40, 40, 3), 0.5)
    images[5, 3:12, 25:34] = 0.5 + 0.4 * ODD[..., None]
    result = rs.survey(rs.Model(Cells(2, 0), (3, 40, 40), 0.5, 0.5), images=images)
    assert result.top_source[2].data.tolist() == ["5", "", "", "", "", ""]
    result = rs.survey(rs.Model(Cells(), (3, 40, 40), 0.5, 0.5), images=images)
    ((patch,),) = rs.report.survey.patches(result, [1])
    np.testing.assert_allclose(np.asarray(patch) / 255, images[5, 3:12, 25:34], atol=0.02)


def test_bundled_crops_give_each_photograph_once(model):
    sources = rs.survey(model, "2", transformations=[]).top_source.data
    photographs = [{name.split(" at ")[0] for name in row} for row in sources]
    assert all(len(own) == 6 for own in photographs)


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_nfnet"])
def test_each_position_lies_in_the_middle_of_its_field(name):
    model, checked = rs.Model(seeded(lambda: timm.create_model(name)), (3, 160, 160)), 0
    for layer in map(model.layer, model.stages()):
        field = layer.grid and structural_window(model, site(layer, None))
        if field and min(field.corner) > 0 and max(np.add(*field)) < 160:
            places, checked = lattice(layer, (160, 160)), checked + 1
            centre = places.first + places.stride * (np.array(layer.grid) // 2)
            assert centre == pytest.approx(np.add(field.corner, np.subtract(field.size, 1) / 2))
    assert checked


def test_tokens_lie_in_the_middle_of_their_patches():
    model = rs.Model(timm.create_model("test_vit", img_size=(32, 48)), (3, 32, 48))
    centres = lattice(model.layer("blocks.2"), (32, 48)).centres
    assert centres.tolist() == [[y, x] for y in (7.5, 23.5) for x in (7.5, 23.5, 39.5)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"transformations": "twist"}, "twist"),
        ({"transformations": {"shift": 40}}, "below 16"),
        ({"transformations": {"blur": -1}}, "above 0"),
        ({"samples": 2}, "three images"),
        ({"position": "cls", "layers": "3"}, "class token"),
    ],
)
def test_mistakes_are_named(model, pictures, options, words):
    with pytest.raises(rs.RepscopeError, match=words):
        rs.survey(model, images=pictures, **options)


def test_a_large_set_is_sampled_and_says_so(model, pictures, monkeypatch):
    monkeypatch.setattr("repscope.analyses.survey.MOST_IMAGES", 5)
    with pytest.warns(UserWarning, match="5 of the 12"):
        assert rs.survey(model, images=pictures, transformations=[]).images == 5


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("summarise", [map_summary.summarised, map_summary._on_device])
def test_a_maps_summary_is_numpys(summarise, dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(-40, 40, (3, 150, 13)) / 4  # with ties, and exact in bfloat16
    origin = rng.integers(-8, 8, 13) / 4
    found = summarise(torch.tensor(values, dtype=dtype), torch.tensor(origin).float())
    assert np.array_equal(found.extremes, [values.max(1), values.min(1)])
    assert np.array_equal(found.positions, [values.argmax(1), values.argmin(1)])
    assert np.array_equal(found.moments, [((values - origin) ** n).sum(1) for n in (1, 2)])


@pytest.mark.parametrize(("name", "amount"), [("rotation", 37), ("scale", 0.3), ("mirror", 1)])
def test_a_turned_or_scaled_copy_is_pytorchs_bicubic_one(name, amount):
    images = torch.rand(2, 3, 9, 14, generator=torch.Generator().manual_seed(0))
    changes = Changes((3, 9, 14), torch.zeros(2, 3, 1, 1), np.array([4.5, 6.0]), 0)
    pixels = np.moveaxis(np.indices((9, 14)), 0, -1)
    sources = changes.moved(name, -amount if name == "rotation" else 1 / amount, pixels)
    grid = torch.tensor(2 * sources / (8, 13) - 1).float().flip(-1).expand(2, -1, -1, -1)
    expected = torch.nn.functional.grid_sample(images, grid, "bicubic", "reflection", True)
    assert torch.allclose(changes(name, amount, images, 0), expected, atol=1e-4)


def test_an_image_beyond_white_does_not_change_the_copies_of_others():
    limits = torch.tensor([0.0, 1]).view(2, 1, 1, 1).expand(2, 3, 1, 1)
    changes, images = Changes((3, 8, 8), limits, np.zeros(2), 0), torch.full((2, 3, 8, 8), 0.9)
    images[1] = 2
    inside, beyond = changes("noise", 0.5, images, 0)
    assert inside.max() == 1 and beyond.mean() > 1.5


def test_one_unit_that_is_never_negative_gives_its_layer_no_sparseness():
    layer = nn.Conv2d(3, 3, 1)
    layer.bias.data = torch.tensor([50.0, -50, -50])
    result = rs.survey(rs.Model(layer, (3, 8, 8), 0.5, 0.5), transformations=[], samples=9)
    assert result.sparseness.notnull().sum() == 1 and layer_table(result).sparseness.isna().all()
