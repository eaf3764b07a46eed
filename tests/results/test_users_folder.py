"""What else a user keeps in a folder is safe, stops nothing, and is not given away."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import xarray as xr
from neurons import BRIEF, seeded
from PIL import Image
from torch import nn

import repscope as rs
from repscope.results.identity import model_key, same
from repscope.stimuli.files import without_folders
from repscope.studies.folder import Folder

SEARCH = "optimal random:shallow:0 --input-shape 1,16,16 --effort quick --energy 1 -o out --units"
NAME = "out/optimal-random_shallow_0-output"


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    return Path("out")


@pytest.fixture(scope="module")
def tuned():
    module = seeded(lambda: nn.Sequential(nn.Conv2d(3, 3, 3), nn.ReLU()))
    return rs.tuning(rs.Model(module, (3, 6, 6)), effort=BRIEF, energy=1.0)


@pytest.mark.filterwarnings("default:.*not as repscope wrote it")
@pytest.mark.parametrize(
    ("line", "file"),
    [
        (f"{SEARCH} 0", "out/report.html"),
        (f"{SEARCH} 0", f"{NAME}.csv"),
        (f"{SEARCH} 0 --overwrite", f"{NAME}.csv"),
        ("render --stimuli colors --shades 2 --overwrite -o out", "out/sheet.png"),
    ],
)
def test_a_users_file_is_left_and_ours_goes_beside_it(command, line, file):
    (file := Path(file)).write_text("my own work")
    for _ in range(2):
        status, said = command(*line.split())
        assert f": out/{file.name}\n" not in said  # as where ours is
        assert status == 0 and file.read_text() == "my own work"
    assert [x.name for x in file.parent.glob("*-repscope*")] == [
        f"{file.stem}-repscope{file.suffix}"
    ]


@pytest.mark.filterwarnings("default:.*not as repscope wrote it")
def test_our_table_is_replaced_until_the_user_edits_it(command, out):
    table = Path(f"{NAME}.csv")
    command(*f"{SEARCH} 0".split())
    (out / ".repscope").unlink()  # as in a folder of version 0.2.0
    command(*f"{SEARCH} 0:2".split())
    assert len(table.read_text().splitlines()) == 3
    table.write_text(edited := table.read_text() + "a note")
    assert "left as it is" in command(*f"{SEARCH} 0:3".split())[1] and table.read_text() == edited


def test_a_table_that_is_open_in_excel_ends_nothing(tuned, out, monkeypatch):
    Folder(out).write("a", tuned)
    replace = Path.replace

    def as_on_windows(draft, target):
        if target.name == "a.csv":
            raise PermissionError(13, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.warns(UserWarning, match="open in another program"):
        Folder(out).write("a", tuned.isel(unit=[0]))
    assert rs.open(out / "a.nc").sizes["unit"] == 1 and (out / "a-repscope.csv").exists()


def test_overwrite_spares_another_programs_file_of_our_name(command):
    xr.Dataset({"spikes": ("t", [1.0])}).to_netcdf(f"{NAME}.nc", engine="h5netcdf")
    status, said = command(*f"{SEARCH} 0 --overwrite".split())
    assert status == 1 and "not a repscope result" in said
    assert "spikes" in xr.load_dataset(f"{NAME}.nc")


def test_other_files_and_saved_selections_change_no_report(tuned, out):
    rs.save(tuned, out / "whole.nc")
    page = rs.report.write_report(out).read_bytes()
    for engine in ("h5netcdf", "scipy"):
        xr.Dataset({"spikes": ("t", [1.0])}).to_netcdf(out / f"{engine}.nc", engine=engine)
    (out / "mill.nc").write_text("G1 X10")
    parts = (
        tuned.isel(unit=0),
        tuned.isel(unit=[1, 0]),
        tuned[["invariance"]],
        tuned.isel(angle=1),
    )
    for number, part in enumerate(parts):
        rs.save(part, out / f"part{number}.nc")
    assert rs.report.write_report(out).read_bytes() == page
    rs.save(tuned[["invariance"]].mean(keep_attrs=True), out / "mean.nc")
    with pytest.warns(UserWarning, match=r"mean\.nc is not a whole result"):
        assert rs.report.write_report(out).read_bytes() == page
    (out / "whole.nc").unlink()
    (out / "part1.nc").unlink()
    with pytest.raises(rs.RepscopeError, match="not a whole result"):
        rs.report.write_report(out)


def test_a_result_that_another_program_has_locked_opens(tuned, out):
    rs.save(tuned, file := out / "a.nc")
    hold = f"import h5py; f = h5py.File('{file.as_posix()}', 'r+'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=-1, stdout=-1) as other:
        other.stdout.readline()
        with pytest.raises(OSError, match="lock"):
            h5py.File(file)
        assert rs.open(file).equals(tuned)
        other.communicate(b"\n")


def edited(act=nn.ReLU, pool=nn.MaxPool2d, **options):
    def build():
        layers = (nn.Conv2d(3, 4, 3), act(), pool(2), nn.Flatten(), nn.Linear(36, 2))
        nn.init.zeros_(layers[-1].weight)
        return nn.Sequential(*layers)

    return rs.Model(seeded(build), (3, 8, 8), **options)


class Transposed(nn.ReLU):
    def forward(self, x):
        return x.relu().mT


def test_an_edit_shows_even_where_the_output_and_the_probes_do_not_change():
    models = [edited(), edited(nn.ReLU6), edited(pool=nn.AvgPool2d), edited(nn.LeakyReLU)]
    assert len({model.fingerprint for model in models}) == 4
    assert same(edited().record(), models[0].record())
    assert not same(edited(Transposed).signature, models[0].signature)


def test_another_machines_rounding_leaves_every_model_the_same():
    def made(seed, error):
        torch.manual_seed(seed)
        module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        model = rs.Model(module, (3, 8, 8))
        model.network.module[0].register_forward_hook(lambda _, x, y: y * (1 + error))
        return model

    for seed in range(40):
        here, there = made(seed, 0), made(seed, 1e-4)
        assert here.signature != there.signature and same(here.record(), there.record())
    assert not same(here.record(), made(seed, 0.01).record())
    assert same(here.shuffled().record(), there.shuffled().record())


def test_black_boxes_with_hidden_weights_are_told_apart():
    def made(gain):
        hidden = {"gain": gain}
        return rs.Model(lambda x: hidden["gain"] * x, 4, gradients=False).record()

    assert not same(made(1), made(2)) and model_key(made(1)) != model_key(made(2))


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("/home/ann/net.py:build", ".../net.py:build"),
        ("--output=~ann/runs/out/", "--output=.../out/"),
        (r"resnet18@C:\Users\Ann Lee\w.pt", "resnet18@.../w.pt"),
        ("hf:../../ann/model", "hf:.../model"),
        *((x, x) for x in ("hf:facebook/dinov2", "tls://head:8786", "position=0/0.1", "a/b.csv")),
    ],
)
def test_a_command_keeps_no_outside_folder(typed, kept):
    assert without_folders(typed) == kept


@pytest.mark.filterwarnings("default:A material")
def test_no_result_or_page_names_the_users_folder(command, tmp_path, monkeypatch):
    (home := tmp_path / "ann_private").mkdir()
    monkeypatch.setenv("HOME", str(home))
    files = [home / name / f"{n}.png" for name in ("cats", "dogs") for n in range(3)]
    for number, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        Image.fromarray(np.random.default_rng(number).integers(0, 255, (9, 9, 3), "u1")).save(file)
    (home / "list.csv").write_text("path\n" + "\n".join(map(str, files)))
    (home / "net.py").write_text("import torch\ndef build(): return torch.nn.Conv2d(3, 2, 3)")
    (home / "a.obj").write_text(f"mtllib {home}/lost.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3")
    torch.save(nn.Conv2d(3, 2, 3).state_dict(), home / "w.pt")
    model = f"{home}/net.py:build --weights {home}/w.pt --input-shape 3,8,8 -o {home}/out"
    for line in (
        f"optimal {model} --images {home}/list.csv --effort quick",
        f"survey {model} --images {home}/list.csv",
        f"neighbors {model} --queries {home}/cats --meshes {home}/a.obj --size 16",
    ):
        monkeypatch.setattr(sys, "argv", ["repscope", *line.split()])
        status, said = command(*line.split())
        assert status == 0, said
    own = rs.load(f"{home}/net.py:build", input_shape=(3, 8, 8))
    rs.save(rs.survey(own, images=files), home / "out" / "listed.nc")
    written = [file for file in (home / "out").rglob("*") if file.is_file()]
    assert [file.name for file in written if b"ann_private" in file.read_bytes()] == []
    assert b"cats/0.png" in (home / "out" / "listed.nc").read_bytes()


class NoisyBox:
    def __init__(self, gain):
        self.settings, self.rng = {"gain": gain}, np.random.default_rng()

    def __call__(self, x):
        return self.settings["gain"] * x + self.rng.normal(size=x.shape)


class NoisyModule(nn.Module):
    def __init__(self, place):
        super().__init__()
        self.place = place

    def forward(self, x):
        return x[:, self.place, None] + torch.randn(len(x), 1)


def noisy_sum(x, weights):
    return x @ weights + np.random.default_rng().normal(size=(len(x), 1))


@pytest.mark.parametrize(
    ("make", "gradients"),
    [
        (NoisyBox, False),
        (lambda n: NoisyBox(n).__call__, False),
        (lambda n: partial(noisy_sum, weights=np.full((4, 1), n)), False),
        (lambda n: lambda x: n * noisy_sum(x, np.ones((4, 1))), False),
        (NoisyModule, False),
        (NoisyModule, True),
    ],
)
def test_noisy_models_are_told_apart_by_what_they_hold(make, gradients):
    one, again, other = (rs.Model(make(n), 4, gradients=gradients).fingerprint for n in (1, 1, 2))
    assert one == again != other
