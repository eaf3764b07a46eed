import numpy as np
import pandas as pd
import pytest
from PIL import Image

import repscope as rs
from repscope.cli.app import main

NET = """
import repscope, torch
from torch import nn

def build():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Conv2d(4, 3, 3), nn.Flatten())
    ids = range(1, 76)
    return repscope.Model(module, (3, 9, 9), mean=0.5, std=0.25, name="net", unit_ids=ids)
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


def test_a_diverse_set_is_searched_by_id_continued_and_exported(run, tmp_path):
    mask = np.tril(np.ones((9, 9), bool), 2)
    np.save("mask.npy", mask)
    search = "diverse net.py:build --count 3 --mask mask.npy --in-range --effort quick --units "
    code, said = run(search + "7")
    assert code == 1 and "id:3,17 or number:0:16" in said
    assert run(search + "id:7")[0] == run(search + "number:12")[0] == 0
    assert sorted(pd.read_csv("out/diverse-net-output.csv").unit_id) == [7, 13]
    assert run("export out/diverse-net-output.nc net.py:build --kind diverse_set")[0] == 0
    table = pd.read_csv("export/stimuli.csv")
    assert len(table) == 6 and not table.clipped.any()
    assert (np.asarray(Image.open(tmp_path / "export" / table.file[0]))[~mask] == 128).all()
    code, said = run("export out/diverse-net-output.nc net.py:build")
    assert code == 1 and "--overwrite" in said


def test_a_matrix_file_is_searched_evaluated_and_exported(run, tmp_path):
    np.save("probe.npy", np.array([[0, 0, 0, 1e-3], [5, -5, 0, 0], [-5, 5, 0, 0]]))
    np.save("double.npy", 2 * np.load("probe.npy"))
    (tmp_path / "photos").mkdir()
    for number, picture in enumerate(np.random.default_rng(0).integers(0, 256, (5, 9, 9, 3), "u1")):
        Image.fromarray(picture).save(f"photos/{number}.png")
    options = "-l 1 --readout probe.npy --images photos --units active:1 --effort quick"
    assert run(f"optimal net.py:build {options}")[0] == 0
    stored = "out/optimal-net-1@probe.nc"
    assert rs.open(stored).unit.item() in (1, 2)
    assert run(f"evaluate {stored} net.py:build --readout double.npy")[0] == 0
    (table,) = map(pd.read_csv, tmp_path.glob("out/evaluate-*.csv"))
    assert table.transfer.item() == pytest.approx(2, rel=1e-4)
    assert run(f"export {stored} net.py:build --readout probe.npy")[0] == 0
    code, said = run(f"export {stored} net.py:build --readout double.npy -o other")
    assert code == 1 and "not the model that made the result" in said
