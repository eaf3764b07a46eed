import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import pdist

from repscope.errors import RepscopeError
from repscope.stimuli import mesh_designs, meshes

FACTORS = [
    "style",
    "rotation",
    "elevation",
    "position",
    "scale",
    "lighting",
    "foreground",
    "background",
]


def images(design):
    return np.array([design.row(row) for row in range(len(design))])


def silhouettes(design):
    return (images(design) < 255).any(axis=-1)


@pytest.fixture
def ball(tmp_path):
    trimesh.creation.icosphere(3).export(tmp_path / "ball.stl")
    return tmp_path / "ball.stl"


@pytest.mark.parametrize("kind", ["chairs", "cars", "sofas", "toilets", "beds"])
def test_built_in_styles_all_differ_and_repeat(kind):
    drawn = images(meshes(kind, "style", styles=12, size=48))
    assert pdist(drawn.reshape(12, -1), "cityblock").min() > 48**2 * 3
    np.testing.assert_array_equal(images(meshes(kind, "style", styles=2, size=48)), drawn[:2])


@pytest.mark.parametrize("factor", FACTORS)
def test_every_default_level_gives_its_own_image(factor):
    drawn = images(meshes("chairs", factor, styles=3, size=64))
    assert len({image.tobytes() for image in drawn}) == len(drawn) > 1


@pytest.mark.parametrize("levels", [{}, {"scale": "0.5,3", "position": "-0.3,0.2"}])
def test_the_fullest_shape_just_stays_in_frame(ball, levels):
    covered = silhouettes(
        meshes(ball, ["position", "scale"], levels={"scale": 1} | levels, size=64)
    )
    union = covered.any(axis=0)
    assert union.sum() == union[1:-1, 1:-1].sum() > union[3:-3, 3:-3].sum()


def test_position_and_scale_mean_what_they_say(ball):
    levels = {"position": [(0.25, 0.125)], "scale": [1, 0.5]}
    large, small = silhouettes(meshes(ball, "scale", levels=levels, size=256, antialias=1))
    assert large.sum() / small.sum() == pytest.approx(4, rel=0.02)
    np.testing.assert_allclose(np.argwhere(large).mean(axis=0) + 0.5, [96, 192], atol=0.1)


def test_light_from_the_right_brightens_the_right(ball):
    image = meshes(ball, "lighting", levels={"lighting": [80]}, size=32).row(0).astype(int)
    assert image[16, 26, 0] > image[16, 6, 0] + 50


@pytest.mark.parametrize(
    ("name", "axis", "up"),
    [("a.off", 2, None), ("a.obj", 1, None), ("a.glb", 1, None), ("a.off", 0, "x")]
    + [("a.ply", axis, f"-{'xyz'[axis]}") for axis in range(3)],
)
def test_a_cone_stands_on_its_base(tmp_path, name, axis, up):
    cone = trimesh.creation.cone(1, 3)
    cone.vertices = np.roll(cone.vertices, axis - 2, axis=1) * (-1 if up and "-" in up else 1)
    cone.export(tmp_path / name)
    design = meshes(tmp_path / name, levels={"rotation": 0, "elevation": 0}, up=up, size=32)
    widths = silhouettes(design)[0].sum(axis=1)
    assert widths[6] < widths[15] < widths[24]


def test_a_pose_is_rasterised_once_for_all_lights_and_colours(monkeypatch):
    looks, look = [], mesh_designs.look
    monkeypatch.setattr(mesh_designs, "look", lambda *given: looks.append(1) or look(*given))
    levels = {"background": "0:1:5", "rotation": "0:90:10", "lighting": "0,30"}
    design = meshes("beds", [*levels, "style"], levels=levels, styles=2, size=16)
    for cell in design.cells()[design.drawing_order(design.cells())]:
        design.image(cell)
    assert len(looks) == 20


def test_threads_and_pickled_copies_draw_the_same():
    design = meshes("cars", FACTORS, styles=3, size=32)
    cells = np.random.default_rng(0).integers(design.shape, size=(40, len(FACTORS)))
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(design.image, cells))
    copy = pickle.loads(pickle.dumps(design))
    np.testing.assert_array_equal(drawn, [copy.image(cell) for cell in cells])
    assert json.dumps(copy.describe()) == json.dumps(design.describe())


def test_a_modelnet_folder(tmp_path):
    for index, name in enumerate(["test/b.OFF", "train/a [1].off", "train/c.off", "train/._c.off"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(
            trimesh.creation.box([1, 1, 1 + index]).export(file_type="off")
        )
    assert meshes(tmp_path).labels["style"] == ["test/b", "train/a [1]", "train/c"]
    assert meshes(tmp_path, levels={"style": "train/*"}).shape == (2, 36)
    assert meshes(tmp_path, levels={"style": "train/a [1]"}).names == ("rotation",)
    (tmp_path / "train/c.off").write_text("OFF\n8 12 0\n")
    with pytest.raises(RepscopeError, match=r"c\.off"):
        meshes(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "chiars"}, "Choose from: chairs"),
        ({"source": "chairs/"}, "no file or folder"),
        ({"vary": "style,colour"}, "foreground"),
        ({"vary": "style", "levels": {"rotation": "0,10"}}, "does not vary"),
        ({"levels": {"rotation": "0:360:5"}}, "same view"),
        ({"levels": {"position": "0/30"}}, "outside"),
        ({"levels": {"style": "stool"}}, "no style"),
        ({"up": "w"}, "up axis"),
        ({"size": 10**5}, "size"),
        ({"antialias": 0}, "antialias"),
        ({"styles": 0}, "styles"),
    ],
)
def test_mistakes(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RepscopeError, match=message):
        meshes(**options)
