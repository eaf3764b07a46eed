from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import trimesh
from PIL import Image
from studies import nets
from torch import nn

import repscope as rs
from repscope.papers.aubry_russell.claims import claims
from repscope.papers.aubry_russell.experiments import Sizes, experiments
from repscope.papers.aubry_russell.study import paper_layers
from repscope.papers.aubry_russell.tables import PUBLISHED

VGG, PLACES = (f"{Path(nets.__file__)}:{name}" for name in ("vgg", "places"))
LAYERS = {"pool5": "4", "fc6": "7", "fc7": "10"}


def by_hand(model, images, layer):
    """Percent of the variance along each axis of a (levels, levels, y, x, 3) grid of images."""
    inputs = model.inputs_from(np.concatenate(images))
    found = model.responses(inputs, layer)[layer].double().numpy().reshape(*images.shape[:2], -1)
    found -= found.mean((0, 1))
    return [100 * (found.mean(axis) ** 2).mean() / (found**2).mean() for axis in (1, 0)]


@pytest.fixture
def eth80(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (2, 3, 4, 16, 16, 3), np.uint8)
    for (c, kind), style, view in product(enumerate(["cow", "<b>cup"]), range(3), range(4)):
        file = tmp_path / "eth" / kind / f"o{style}" / f"o{style}-022-{view:03}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[c, style, view]).save(file)
    return tmp_path / "eth", images


def test_the_table_holds_what_a_direct_calculation_gives(tmp_path, command, eth80):
    (folder, images), out = eth80, tmp_path / "out"
    start = ["reproduce", "aubry-russell", VGG, "--eth80", folder, "-o", out]
    assert command(*start, "--only", "eth80")[0] == 0
    table = pd.read_csv(out / "aubry-russell-published.csv", index_col=[1, 2, 3]).sort_index()
    for role, layer in LAYERS.items():
        style, view = np.mean([by_hand(nets.vgg(), grid, layer) for grid in images], axis=0)
        measured = table.loc["eth80", role].measured[["style", "rotation", "residual"]]
        assert measured.tolist() == pytest.approx([style, view, 100 - style - view], abs=1e-3)
    assert table.loc["eth80", "fc7", "style"].published == 30.5
    assert table.loc["cars"].measured.isna().all()
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "not run" in page
    assert "<b>cup" not in page

    # Another model's run adds to the tables.
    start[2] = PLACES
    assert command(*start, "--only", "eth80")[0] == 0
    sizes = pd.read_csv(out / "aubry-russell-sizes.csv")
    assert sizes.groupby("model").shown.sum().to_dict() == {"small_places": 24, "small_vgg": 24}


def test_meshes_and_neighbours(tmp_path, command):
    (tmp_path / "meshes/cars").mkdir(parents=True)
    for n in range(3):
        trimesh.creation.box((1, 2 + n, 3)).export(tmp_path / f"meshes/cars/box{n}.stl")
    for kind in ("car_side", "carp"):
        (tmp_path / "photos" / kind).mkdir(parents=True)
        Image.new("RGB", (20, 20), "red").save(tmp_path / "photos" / kind / f"{kind}.png")
    folders = ["--meshes", tmp_path / "meshes", "--queries", tmp_path / "photos", "-o", tmp_path]
    sizes = ["--only", "rotation,scale,neighbors", "--grid", 2, "--views", 72]
    status, said = command("reproduce", "aubry-russell", VGG, *folders, *sizes)
    assert status == 0
    assert "185" in said  # 3 x 36 rotations, 2 x 2 scales, 72 views and a photograph
    found = rs.open(tmp_path / "scenes-small_vgg-neighbors-car.nc")
    assert (found.photo.values.tolist(), found.layer.item()) == (["car_side.png"], "4")
    shares = pd.read_csv(tmp_path / "aubry-russell-shares.csv")
    assert shares.groupby("role").share.sum().tolist() == pytest.approx([200] * 3)
    status, said = command("reproduce", "aubry-russell", VGG, *folders, *sizes, "--seed", 1)
    assert status == 1
    assert "differs in seed" in said


def test_sizes():
    whole = experiments(None, None, None, Sizes())
    assert sum(e.images for e in whole) == 1331 + 780 + 15625 + 5 * 40 * (36 + 36 + 40 + 19 + 250)
    cut = experiments(None, None, None, Sizes(styles=10, grid=8, squares=1000))
    assert sum(e.images for e in cut) == 1331 + 780 + 1000 + 5 * (10 * 36 + 8 * (9 + 4 * 8))
    levels = {e.part: e.design.factors[e.part] for e in cut if e.category == "car"}
    assert (levels["scale"][0], levels["scale"][-1]) == (0.4, 1)
    assert set(levels["background"]) == {
        f"#{r}{g}{b}" for r, g, b in product(["00", "ff"], repeat=3)
    }


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--meshes", "no subfolder named chair"),
        ("--eth80", "a folder for each category"),
        ("--queries", "no images"),
    ],
)
def test_a_wrong_folder_is_named(tmp_path, command, option, cause):
    status, said = command("reproduce", "aubry-russell", VGG, option, tmp_path, "-o", tmp_path)
    assert status == 1
    assert cause in said


def test_the_published_shares_add_up():
    for terms in PUBLISHED.values():
        assert np.sum(list(terms.values()), axis=0) == pytest.approx(100, abs=0.15)


def test_which_layers_stand_for_the_papers():
    assert paper_layers(nets.classifier()) == LAYERS
    layers = [nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    pooling = rs.Model(nn.Sequential(*layers, nn.Linear(4, 2)), (3, 9, 9))
    assert paper_layers(pooling) == {"pool5": "1", "pooled": "3"}


def test_a_checkpoint_for_other_classes_loads(tmp_path):
    source = "nn.Sequential(nn.Sequential(nn.Linear(4, 3)), nn.Linear(3, 1000))"
    (tmp_path / "net.py").write_text(f"from torch import nn\ndef build(): return {source}")
    trained = nn.Sequential(nn.Sequential(nn.Linear(4, 3)), nn.Linear(3, 365))
    state = {key.replace("0.0", "0.module.0"): value for key, value in trained.state_dict().items()}
    torch.save({"state_dict": state}, tmp_path / "places.pt")
    model = rs.load(f"{tmp_path}/net.py:build", weights=tmp_path / "places.pt", input_shape=(4,))
    inputs = torch.ones(2, 4)
    torch.testing.assert_close(model.responses(inputs)["output"].cpu(), trained(inputs))


def rows(model, part, stimuli="same", error=0.0, levels=100, **terms):
    """The last layer's terms, each as (share, dimension)."""
    labels = {"model": model, "part": part, "category": "chair", "hash": stimuli + part}
    labels |= {"role": "fc7", "depth": 1, "sampling_error": error, "levels": levels}
    return [labels | {"term": t, "share": s, "dimension": d} for t, (s, d) in terms.items()]


def verdicts(*groups):
    table = claims(pd.DataFrame([row for group in groups for row in group]))
    return lambda words: table[table.claim.str.contains(words)].verdict.tolist()


def test_claims_between_models():
    of = verdicts(
        rows("alexnet", "rotation", style=(30, 60), rotation=(25, 10)),
        rows("alexnet@places", "rotation", style=(30, 15), rotation=(15, 10)),
        rows("vgg16", "rotation", style=(30, 70), rotation=(20, 10)),
        rows("alexnet", "foreground", style=(50, 1), foreground=(10, 1)),
        rows("alexnet", "background", style=(40, 1), background=(20, 1)),
        rows("alexnet@places", "foreground", style=(30, 1), foreground=(30, 1)),
        rows("alexnet@places", "background", style=(30, 1), background=(30, 1)),
        rows("vgg16", "foreground", "other", style=(50, 1), foreground=(10, 1)),
        rows("vgg16", "background", "other", style=(40, 1), background=(20, 1)),
    )
    assert of("far more dimensions") == ["holds", "does not hold", "holds"]
    assert of("lead in dimensions") == ["holds", "holds"]
    assert of("less sensitive") == ["holds", "does not hold"]
    assert of("colour matters") == ["holds", "not run"]
    assert of("more in background") == ["does not hold", "not run"]  # twice, against five times


def test_too_small_a_run_gives_no_verdict():
    of = verdicts(
        rows("a", "squares", error=0.5, background=(42, 1), foreground=(38, 1)),
        rows("b", "squares", error=5.0, background=(42, 1), foreground=(38, 1)),
        rows("b", "rotation", levels=24, style=(30, 17), rotation=(20, 11)),
    )
    assert of("Squares") == ["holds", "too few samples to tell"]
    assert of("far more dimensions") == ["not run", "too few styles to tell"]
    assert of("Places") == ["not run"] * 7
