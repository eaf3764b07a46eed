"""The commands `factors`, `neighbors` and `render`, and the figures of their report."""

import io

import numpy as np
import pandas as pd
import pytest
from factors import toys
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import repscope as rs
from repscope import report
from repscope.cli.app import main

NETWORK = """
import torch
from torch import nn

def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3, stride=2))
"""
CHAIRS = ["--meshes", "chairs", "--styles", "3", "--levels", "rotation=0:120:4", "--size", "32"]


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NETWORK)
    return ["net.py:build", "--input-shape", "3,32,32"]


def stored(folder):
    (file,) = folder.glob("*.nc")
    return rs.open(file)


def test_rendered_files_give_the_same_shares_as_the_meshes(model, tmp_path, capsys):
    assert run("render", *CHAIRS, "-o", "views") == 0
    listed = pd.read_csv("views/images.csv", dtype=str)
    design = rs.stimuli.meshes("chairs", styles=3, levels={"rotation": "0:120:4"}, size=32)
    assert listed.iloc[6].tolist() == ["images/000006.png", "chair_1", "80"]
    with Image.open("views/images/000006.png") as image:
        assert_array_equal(image, design.image([1, 2]))
    assert (tmp_path / "views/sheet.png").exists()
    assert run("render", *CHAIRS, "-o", "views") == 1
    assert "--overwrite" in capsys.readouterr().err

    assert run("factors", *model, *CHAIRS, "-o", "a") == 0
    assert "residual" in capsys.readouterr().out
    assert run("factors", *model, "--table", "views/images.csv", "-o", "b") == 0
    assert_allclose(stored(tmp_path / "a").share, stored(tmp_path / "b").share, atol=1e-6)
    assert "Embedding of rotation" in (tmp_path / "a/report.html").read_text()

    photos = ["--queries", "views/images", "--metric", "cosine"]
    assert run("neighbors", *model, *CHAIRS, *photos, "-o", "c") == 0
    found = stored(tmp_path / "c").sel(rank=1)
    assert list(found.style.values) == list(listed["style"])
    assert list(found.rotation.values) == list(listed["rotation"])
    assert run("neighbors", *model, "--table", "views/images.csv", *photos, "-o", "d") == 0
    assert list(stored(tmp_path / "d").sel(rank=1).rotation.values) == list(listed["rotation"])
    assert "Neighbours in" in (tmp_path / "c/report.html").read_text()


def test_unlabelled_photographs_are_varied_and_retrieved(model, tmp_path, capsys):
    (tmp_path / "photos").mkdir()
    for style in range(3):
        Image.fromarray(np.uint8(255 * toys.draw(style, 0))).save(f"photos/{style}.png")
    stimuli = ["--variations", "photos", "--vary", "exposure,shift", "--size", "32"]
    assert run("factors", *model, *stimuli, "--identity", "style", "--normalize", "-l", "1") == 0
    assert "(chance) 33.3% 33.3%" in " ".join(capsys.readouterr().out.split())
    assert rs.settings(stored(tmp_path / "out"))["normalize"]
    assert "retrieval_chance" in pd.read_csv(next(tmp_path.glob("out/*.csv")))
    assert "Retrieval by" in (tmp_path / "out/report.html").read_text()
    assert run("factors", *model, *stimuli, "--preprocess", "-o", "b") == 1
    assert "no preprocessing of its own" in capsys.readouterr().err


def test_a_stored_result_is_reused_only_with_the_same_settings(
    model, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("repscope.cli.running.draw_report", lambda *_, **__: None)
    command = ["factors", *model, "--stimuli", "squares", "--shades", "2", "-l", "1"]
    assert run(*command) == 0
    (file,) = tmp_path.glob("out/*.nc")
    written = file.stat().st_mtime_ns
    assert run(*command) == 0
    assert file.stat().st_mtime_ns == written
    for change, name in [(["--size", "16"], "design"), (["--samples", "40"], "samples")]:
        assert run(*command, *change) == 1
        assert f"differs in {name}" in capsys.readouterr().err
    assert run(*command, "--samples", "40", "--overwrite") == 0
    assert "share_low" in stored(tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "exactly one of"),
        (["--meshes", "chairs", "--stimuli", "colors"], "exactly one of"),
        (["--stimuli", "circles"], "no stimulus set 'circles'"),
        (["--stimuli", "rectangles", "--styles", "3"], "--styles does not apply"),
        (["--photos", "."], "no images"),
        (["--meshes", "chairs", "--vary", "stile"], "no factor 'stile'"),
    ],
)
def test_mistakes_are_one_line(model, arguments, message, capsys):
    assert run("factors", *model, *arguments) == 1
    assert message in capsys.readouterr().err


def test_users_names_stay_text(tmp_path):
    name, cells = r"<b>$\nope$", toys.observed().cells()
    levels = {name: [f"<i>${i}^$" for i in range(6)], "_layer": range(4)}
    design = rs.Design.observed(levels, cells, toys.observed().draw, name="<u>")
    model = toys.network()[1]
    rs.save(rs.factors(model, design, "2", interactions=True, style=name), tmp_path / "a.nc")
    rs.save(rs.neighbors(model, design, np.zeros((1, 4, 4, 3)), k=2), tmp_path / "b.nc")
    page = report.write_report(tmp_path).read_text()
    assert r"&lt;b&gt;$\nope$" in page
    assert not any(tag in page for tag in ("<b>$", "<i>$", "<u>"))


def test_a_layer_that_does_not_vary_is_reported(tmp_path):
    model = rs.Model(lambda x: 0 * x.mean((2, 3)), (3, 12, 12))
    rs.save(rs.factors(model, toys.design(), samples=40, interactions=True), tmp_path / "a.nc")
    assert "the same response to every image" in report.write_report(tmp_path).read_text()


def test_an_embedding_draws_each_picture_at_its_coordinates():
    colours = {"red": (255, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 90)}
    design = rs.Design({"c": colours}, lambda c: np.full((4, 4, 3), colours[c], np.uint8))
    result = rs.factors(rs.Model(lambda x: x.mean((2, 3)), (3, 4, 4)), design)
    figure = report.embeddings(result)
    figure.savefig(io.BytesIO())
    canvas = np.asarray(figure.axes[0].images[0].get_array())[::-1, :, :3]
    drawn = np.array([np.argwhere((canvas == c).all(2)).mean(0)[::-1] for c in colours.values()])
    points = result.embedding.values[0, :, :2]
    drawn, points = (p - p.mean(axis=0) for p in (drawn, points))
    assert_allclose(drawn / np.linalg.norm(drawn), points / np.linalg.norm(points), atol=0.01)
    with pytest.raises(rs.RepscopeError, match="no factor"):
        report.embeddings(result, "d")
