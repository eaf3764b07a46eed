"""The record of a search's settings, and what derives from it."""

import inspect
import json
import logging
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from cells import SHAPE, bank
from neurons import BRIEF, known, seeded, small_cnn
from torch import nn

import repscope as rs
from repscope.analyses.optimal import Optimal
from repscope.models.fast import kernels
from repscope.models.fast.program import Program
from repscope.models.forward import Forward
from repscope.presentation import calibration
from repscope.presentation.settings import OPTIONS
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob, run_jobs

SEARCHES = ["optimal", "tuning", "diverse", "population", "invert", "profile"]


@pytest.fixture(scope="module")
def model():
    return rs.Model(small_cnn(), (3, 16, 16), mean=0.5, std=0.25)


@pytest.mark.parametrize("name", SEARCHES)
def test_help_shows_every_option_and_a_wrong_one_gets_the_nearest(name, model, command):
    function = getattr(rs, name)
    assert OPTIONS.keys() <= inspect.signature(function).parameters.keys()
    assert "energy\n    The length of every stimulus" in function.__doc__
    assert "--in-range" in command(name, "--help")[1]
    with pytest.raises(TypeError, match=r"no keyword 'enrgy'\. The nearest are: energy"):
        function(model, enrgy=1)


def test_the_default_energy_is_stored(model):
    result = rs.optimal(model, "5", [0], effort=BRIEF)
    assert rs.settings(result)["energy"] == result.energy.item()


def test_a_resumed_search_keeps_its_energy_where_another_would_be_calibrated(
    model, tmp_path, monkeypatch
):
    def run(units, **more):
        arguments = {"model": model, "layer": "5", "units": units, "effort": BRIEF, **more}
        run_jobs([ChunkedJob("a", Optimal, arguments)], Folder(tmp_path))
        return rs.open(tmp_path / "a.nc").energy.data.tolist()

    (first,) = run([0])
    monkeypatch.setattr(calibration, "_displayable", lambda *_: 123.0)
    assert run([0, 1]) == [first, first]
    with pytest.raises(rs.RepscopeError, match="differs in energy"):
        run([0, 1, 2], energy=1.0)


@pytest.mark.parametrize("units", [[0], "all"], ids=["one energy", "several"])
def test_like_gives_each_unit_its_energy_with_or_without_a_mask(units):
    model, mask = bank()[1], np.indices(SHAPE[1:]).sum(0) % 2 == 0
    options = {"units": units, "effort": BRIEF}
    plain, masked = (rs.optimal(model, mask=each, **options) for each in (None, mask))
    assert (masked.energy / plain.energy).data == pytest.approx(0.5**0.5, rel=0.02)
    assert rs.optimal(model, like=plain, mask=mask, **options).energy.equals(plain.energy)
    assert rs.optimal(model, like=masked, **options).energy.equals(masked.energy)


def test_results_of_two_algorithms_are_not_compared(model):
    new = rs.tuning(model, "5", [0, 1, 2], effort="quick")
    old = new.assign_attrs(settings=json.dumps(rs.settings(new) | {"algorithm": 2}))
    with pytest.raises(rs.RepscopeError, match=r"differ in algorithm .* one version of repscope"):
        rs.compare(old, new)
    assert "differ in algorithm" in rs.compare(old, new, allow_mismatch=True).summary


def test_explanation_power_sees_patches_through_the_mask():
    mask = np.eye(12, dtype=bool)
    model, flat = rs.Model(lambda x: x.sum((1, 2, 3)), (1, 12, 12)), np.full((2, 1, 12, 12), 0.6)
    result = rs.tuning(model, images=flat, mask=mask, effort="quick")
    assert result.explanation_power.item() == pytest.approx(1, abs=1e-3)


def test_nothing_draws_from_the_global_generators(model, tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    box = known(lambda c, xp: c[:, :1], gradients=False, shape=(1, 2, 2))
    rs.tuning(box, budget=500)
    rs.invert(model.with_readout("probe", "5", np.ones((2, 8))), "probe", 1, effort=BRIEF)
    rs.diverse(rs.load("random:shallow:1"), units=[0], effort=BRIEF)
    found = rs.profile(model, tmp_path, effort=BRIEF, unit_count=2, references=1, samples=64)
    rs.compare(found[0], found[1], permutations=10)
    rs.load("resnet10t", pretrained=False, input_shape=(3, 32, 32))
    assert states() == before


def test_only_the_command_sets_the_allocator():
    script = """
import torch, repscope as rs, repscope.process as process
del process.keep_freed_memory, process.spare_the_collector  # so that any use would fail
rs.optimal(rs.Model(torch.nn.Linear(4, 1), 4), effort="quick")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_fast_path_that_fails_is_logged(model, monkeypatch, caplog):
    monkeypatch.setattr(kernels, "choose", lambda *_: 1 / 0)
    with caplog.at_level(logging.WARNING):
        assert rs.optimal(model, "5", [0], energy=1, effort=BRIEF).evaluator == "module"
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("threshold", [5.0, 1e9], ids=["strong probes fire it", "none does"])
def test_a_wrong_fast_path_cannot_pass_on_silence(threshold, monkeypatch):
    module = seeded(lambda: nn.Sequential(nn.Conv2d(1, 1, 3), nn.ReLU()))
    module[0].bias.data[:] = -threshold
    model, run = rs.Model(module, (1, 3, 3)), Program.__call__
    monkeypatch.setattr(Program, "__call__", lambda *given: [0 * x for x in run(*given)])
    strong = 1e3 * threshold * module[0].weight.detach()
    assert Forward(model, [model.layer()])(strong)[0] > 0
    assert rs.optimal(model, energy=1e3 * threshold, effort=BRIEF).status.item() == "ok"
