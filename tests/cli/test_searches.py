import re
import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.figure import Figure
from neurons import BRIEF, known

import repscope as rs
from repscope.cli.app import main

NET = """
import repscope
from torch import nn

def build():
    module = nn.Sequential()
    module.add_module("<b>$x$[red]", nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()))
    module.add_module("top", nn.Sequential(nn.Conv2d(4, 4, 3, 2), nn.ReLU()))
    return repscope.Model(module, (3, 13, 13), mean=0.5, std=0.25, name="net")
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NET)

    def command(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, "".join(capsys.readouterr())

    return command


def test_help_does_not_import_torch():
    line = [sys.executable, "-X", "importtime", "-m", "repscope", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True, encoding="utf-8")
    assert "profile" in done.stdout
    assert not re.search(r"\| +(torch|xarray|numpy)\b", done.stderr)


def test_layers(run):
    code, text = run("layers net.py:build")
    assert code == 0 and re.search(r"\ntop +4 x 5 x 5 +5 x 5 +5 x 5 +\*", text)


def test_profile_leaves_results_and_a_self_contained_report(run, tmp_path):
    assert run("profile net.py:build --unit-count 2 --effort quick -o out")[0] == 0
    result = rs.open(tmp_path / "out/tuning-net-top.nc")
    table = pd.read_csv(tmp_path / "out/tuning-net-top.csv")
    assert table["selectivity"].to_numpy() == pytest.approx(result.selectivity.data, rel=1e-6)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count('class="layer"') == rs.open(tmp_path / "out/survey-net-bundled.nc").layer.size
    assert "&lt;b&gt;$x$[red]" in page and "<b>$" not in page
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page)
    )

    (tmp_path / "net.py").unlink()
    assert run("report out --figures pdf")[0] == 0
    assert {f.read_bytes()[:4] for f in tmp_path.glob("out/figures/[!.]*")} == {b"%PDF"}
    assert (tmp_path / "out/figures/paths-of-net-top.pdf").exists()


def test_a_second_run_adds_units_and_never_replaces_another(run, tmp_path):
    line, file = "optimal net.py:build -l top --effort quick", tmp_path / "out/optimal-net-top.nc"
    assert run(f"{line} --units 0:2")[0] == run(f"{line} --units 3")[0] == 0
    assert sorted(rs.open(file).unit.data) == [0, 1, 3]
    code, text = run(f"{line} --seed 1")
    assert code == 1 and "differs in seed" in text and rs.settings(rs.open(file))["seed"] == 0
    assert run(f"{line} --seed 1 --units 2 --overwrite")[0] == 0
    assert list(rs.open(file).unit.data) == [2]


def test_population(run, tmp_path):
    code, text = run("population net.py:build -l top --references 2 --position all --effort quick")
    assert code == 0 and "invertibility" in text
    assert len(pd.read_csv(tmp_path / "out/population-net-top.csv")) == 2
    assert '<section id="population"' in (tmp_path / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tuning net.py:build -l tpo", "top"),
        ("layers resnet81", "resnet18"),
        ("tuning net.py:build --units 1-3", "0:16"),
        ("tuning net.py:build --units 9", "0 to 3"),
        ("tuning net.py:build --position middle", "cls"),
        ("tuning net.py:build --images nowhere", "nowhere"),
        ("tuning net.py:build --like nothing.nc", "nothing.nc"),
        ("layers net.py:build --input-shape big", "3,224,224"),
        ("tuning net.py:build -o net.py/out", "Cannot write"),
        ("report .", "no stored results"),
    ],
)
def test_a_mistake_gets_a_sentence(run, line, message):
    code, text = run(line)
    assert code == 1 and text.splitlines()[-1].startswith("Error: ") and message in text


def test_every_figure_is_a_function_that_copes_with_silent_units(tmp_path):
    model = known(lambda c, xp: (c[:, :2] - xp.tensor([0, 99])).relu())
    result = rs.tuning(model, effort="quick")
    around = rs.population(model, references=2, effort=BRIEF)
    draw = rs.report
    figures = [
        f(result) for f in (draw.gallery, draw.paths, draw.subspace, draw.curves, draw.depth)
    ]
    figures += [f(around) for f in (draw.inversions, draw.directions, draw.curves, draw.depth)]
    for figure in figures:
        assert isinstance(figure, Figure)
        figure.savefig(tmp_path / "figure.svg")
    assert "unit 1 silent" in [text.get_text() for text in figures[0].axes[0].texts]
    rs.save(result.isel(unit=[1]), tmp_path / "silent.nc")
    assert "silent" in draw.write_report(tmp_path).read_text(encoding="utf-8")
