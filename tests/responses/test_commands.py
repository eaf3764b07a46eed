"""The commands give what the functions give, and reuse only what matches."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import repscope as rs

SOURCE = """
import torch
from torch import nn

def make():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 6, 3, 2), nn.ReLU())
"""


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(SOURCE)
    return rs.load("net.py:make", input_shape=(3, 16, 16))


def run(command, noun, *arguments):
    code, printed = command(noun, "net.py:make", *arguments, "--input-shape", "3,16,16")
    assert code == 0, printed
    return printed


def stored(pattern, tmp_path):
    (file,) = (tmp_path / "out").glob(f"{pattern}.nc")
    return rs.open(file)


def test_each_noun_stores_what_its_function_gives(command, net, classes, tmp_path):
    assert "sparseness" in run(command, "survey", "--images", classes)
    assert "(pixels)" in run(command, "decode", "--photos", classes)
    assert "CKA" in run(command, "similarity", "net.py:make@shuffled", "--images", classes)
    expected = {
        "survey": rs.survey(net, net.stages(), classes),
        "decode": rs.decode(net, classes, net.stages()),
        "similarity": rs.similarity(net, net.shuffled(), images=classes),
    }
    for noun, result in expected.items():
        xr.testing.assert_equal(stored(f"{noun}*", tmp_path), result)
        assert f'id="{noun}"' in (tmp_path / "out/report.html").read_text("utf-8")
        assert rs.report.figure(result).axes
    code, printed = command(
        "survey", "net.py:make", "--images", classes, "--input-shape", "3,16,16", "--top", 2
    )
    assert code == 1 and "differs in top" in printed


def test_written_activations_come_back_in(command, net, classes, tmp_path):
    for _ in range(2):
        run(command, "activations", "--images", classes, "-l", "3", "--position", "mean")
    (folder,) = (tmp_path / "out").glob("activations*/")
    expected = rs.activations(net, classes, "3", position="mean")
    np.testing.assert_array_equal(np.load(folder / "3.npy"), expected)
    for noun, name in (("factors", "share"), ("decode", "accuracy")):
        code, printed = command(noun, folder / "3.npy", "--table", folder / "stimuli.csv")
        assert code == 0 and "6 units, and 12 trials of 12 stimuli" in printed
        np.testing.assert_allclose(
            stored(f"{noun}-3*", tmp_path)[name], getattr(rs, noun)(expected)[name]
        )
    run(
        command,
        "similarity",
        folder / "3.npy",
        "--images",
        classes,
        "-l",
        "3",
        "--position",
        "mean",
    )
    assert stored("similarity*", tmp_path).cka.item() == pytest.approx(1)


def test_a_table_of_trials_gives_signal_shares_and_curves(command, net, tmp_path):
    rng, (a, b) = np.random.default_rng(0), np.indices((3, 4, 5))[:2].reshape(2, -1)
    units = {f"<i>{n}": a * n + b + rng.normal(size=60) for n in range(3)}
    pd.DataFrame({"a": a, "b": b} | units).to_csv("trials.csv", index=False)
    code, printed = command("factors", "trials.csv", "--vary", "a,b", "--identity", "a")
    assert code == 0 and "Signal shares" in printed and "3 units" in printed
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "Tuning curves" in page and "<i>1" not in page
    result = stored("factors*", tmp_path)
    assert rs.report.tuning_curves(result, ["<i>1"]).axes[0].get_title() == "unit 1 <i>1"
    assert "Name any factors" in command("decode", "trials.csv")[1]
