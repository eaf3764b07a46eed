"""What a search takes from the user's model and images, and what it records of them."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from neurons import BRIEF, known, seeded, small_cnn
from PIL import Image
from torch import nn

import repscope as rs
from repscope.analyses.optimal import Optimal
from repscope.models.windows import Window
from repscope.presentation.natural import NaturalImages
from repscope.studies.folder import Folder


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos" / "sub").mkdir(parents=True)
    for seed, name in enumerate(["a.png", "sub/a.png"]):
        pixels = np.random.default_rng(seed).integers(0, 256, (6, 6), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.mark.parametrize("blank", [torch.inf, 0])
def test_an_infinite_output_is_called_so(blank):
    def divided(x):
        return torch.where(x != 0, x / 0, blank).flatten(1)

    with pytest.raises(rs.RepscopeError, match="NaN or infinity"):
        rs.optimal(rs.Model(divided, (3, 4, 4)), effort=BRIEF)


def test_references_of_one_name_in_two_folders_stay_apart(photos):
    result = rs.population(known(lambda c, xp: c), references=photos, energy=2, effort=BRIEF)
    assert result.source.data.tolist() == ["a.png", "sub/a.png"]


def test_work_is_not_reused_for_other_channel_axes(tmp_path):
    module = seeded(lambda: nn.Sequential(nn.Conv2d(3, 8, 1)))
    models = [rs.Model(module, (3, 8, 8), channel_axes=axes) for axes in (None, {"output": 2})]
    for name, (made, other) in {"plain": models, "turned": models[::-1]}.items():
        result = rs.optimal(made, units=[0], energy=1, effort=BRIEF)
        Folder(tmp_path).write(name, result)
        with pytest.raises(rs.RepscopeError, match="channel_axes"):
            Folder(tmp_path).stored(name, Optimal(other, units=[0]).record())
        with pytest.raises(rs.RepscopeError, match="channel_axes"):
            rs.export(result, other, tmp_path / "shown", value_range=(-1, 1))


def test_the_preprocessing_of_natural_images_has_a_record(photos):
    def record(gain):
        def preprocess(picture):
            return gain * torch.tensor(np.array(picture)[None, ..., 0] / 255)

        return NaturalImages(known(lambda c, xp: c).mapping, photos, preprocess).record()[
            "preprocessed"
        ]

    assert record(1) == record(1) != record(2)


def test_a_function_of_patches_has_a_row_for_each():
    natural = NaturalImages(rs.Model(small_cnn(), (3, 200, 200)).mapping, None)
    window = Window((0, 0), (200, 200))
    batches = list(natural.batches(window, 30))
    assert len(batches) > 1
    rows = natural.map(lambda x: x[:, :, 5, 7], window, 30)
    assert torch.equal(rows, torch.cat(batches)[:, :, 5, 7])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_the_patches():
    script = """
import re, torch
from repscope.presentation.natural import NaturalImages
from repscope.models import inputs
mapping = inputs.InputMapping.checked((3, 224, 224), None, None, None, None)
natural, directions = NaturalImages(mapping, None), torch.ones(3 * 224 * 224, 6)
for count in (30, 1000):
    natural.map(lambda x: (x.flatten(1) / 2) @ directions, mapping.window, count)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    few, many = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert many - few < 100_000  # kilobytes, of the 600 MB that the patches come to


def test_threads_take_turns_with_a_read_outs_own_modules():
    encoder, modes, meeting = nn.Linear(8, 2), [], threading.Barrier(2)
    meets = False

    def read(rows):
        features = encoder(rows)
        if meets:
            try:
                meeting.wait(0.1)
                modes.append("together")
            except threading.BrokenBarrierError:
                modes.append(encoder.training)
        return features

    model = rs.Model(small_cnn(), (3, 8, 8)).with_readout("features", None, read)
    operation, meets = model.layer("features").node.op, True
    threads = [threading.Thread(target=operation, args=(torch.ones(1, 8), 1)) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert modes == [False, False] and encoder.training


def test_a_unit_that_was_silent_has_no_transfer():
    result = rs.optimal(known(lambda c, xp: c[:, :2] * xp.tensor([1, 0])), energy=1, effort=BRIEF)
    transfer = rs.evaluate(result, known(lambda c, xp: c[:, :2])).transfer.data
    assert transfer[0] == pytest.approx(1) and np.isnan(transfer[1])


def test_a_bare_module_is_told_to_become_a_model(photos):
    design = rs.stimuli.colors()
    for analysis in (rs.factors, lambda *given: rs.neighbors(*given, photos)):
        with pytest.raises(rs.RepscopeError, match=r"rs\.Model"):
            analysis(small_cnn(), design)
