"""The order of a profile's work, its counts, its memory, and what it says of learning."""

import gc
import pickle
import weakref
from functools import partial

import numpy as np
import pytest
import torch
from neurons import BRIEF
from PIL import Image
from torch import nn
from typer.main import get_command

import repscope as rs
from repscope.cli.app import app
from repscope.profiling import search_jobs
from repscope.profiling.counts import COUNTS
from repscope.profiling.scenes import hard_scenes, scenes
from repscope.profiling.stimuli import Stimuli
from repscope.report.page import Report
from repscope.stimuli import patches
from repscope.studies.packing import pack

CHEAP = ["survey", "factors", "decode"]


def pictures(count, seed):
    """Noise with a bar of either sign at any place: upright in class 0, and lying in class 1."""
    rng = np.random.default_rng(seed)
    images, labels = rng.normal(128, 30, (count, 12, 12)), np.arange(count) % 2
    for image, label in zip(images, labels, strict=True):
        row, column = rng.integers(2, 10), rng.integers(0, 7)
        (image if label else image.T)[row, column : column + 6] += rng.choice([-90, 90])
    return images.clip(0, 255).astype(np.uint8), labels


def model(module):
    return rs.Model(module, (1, 12, 12), mean=0.5, std=0.25, name="net")


@pytest.fixture(scope="module")
def training():
    """A network's checkpoints, by step."""

    def train():
        module = nn.Sequential(
            nn.Sequential(nn.Conv2d(1, 4, 5, padding=2), nn.ReLU()),
            nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(4, 2)),
        )
        images, labels = map(torch.tensor, pictures(512, 0))
        optimiser, saved = torch.optim.Adam(module.parameters(), 0.02), {}
        for step in range(151):
            if step in (0, 1, 150):
                saved[step] = model(module)
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(images[:, None] / 64 - 2), labels).backward()
            optimiser.step()
        return saved

    with torch.random.fork_rng():
        torch.manual_seed(0)
        return train()


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bars")
    for number, (image, label) in enumerate(zip(*pictures(160, 1), strict=True)):
        (folder / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{label}/{number}.png")
    (folder / "subjects.csv").write_text("private")
    return folder


def said(found):
    return {finding.topic: finding.text for finding in found.findings}


def test_a_run_shows_when_it_learned_its_own_classes_and_a_twin_shows_nothing(training, classes):
    found = rs.profile(training, images=classes, parts=CHEAP, layers="output")
    assert [result.step.item() for result in found.decodings] == [0, 1, 150]
    assert found.factors[0].term.data.tolist() == ["class", "residual"]
    assert "over half of that comes after step 1" in said(found)["Training of net"]
    assert "no learning" not in said(found)["What can be read out"]
    twins = [training[150].shuffled(seed) for seed in (1, 2)]
    found = rs.profile(twins, images=classes, parts=CHEAP, layers="output")
    assert said(found)["What can be read out"].count("shows no learning") == 2


def test_checkpoints_are_loaded_one_at_a_time_and_share_one_copy_of_the_photographs(
    training, classes, monkeypatch
):
    alive, most, decodings = weakref.WeakSet(), [], []

    def load(step):
        gc.collect()
        most.append(len(alive))
        loaded = model(training[step].arguments()[0])
        alive.add(loaded.network)
        return loaded

    decode = patches._decoded
    monkeypatch.setattr(patches, "_decoded", lambda *x: decodings.append(x) or decode(*x))
    run = {step: partial(load, 150) for step in range(6)}
    found = rs.profile(run, images=classes, parts=["tuning", "decode"], unit_count=1, effort=BRIEF)
    assert max(most) == 1 and len(decodings) == 1 and len(found.decodings) == 6


def test_only_the_files_that_are_read_go_to_a_scheduler(training, classes):
    stimuli = Stimuli(None, str(classes), training[0].mapping, COUNTS["quick"])
    for design in (stimuli.searched, stimuli.surveyed, stimuli.classes):
        assert all(name.endswith(".png") for name in pickle.loads(pack(design, True)[1]))


def test_the_report_is_drawn_before_the_dear_parts(training, classes, tmp_path, monkeypatch):
    held = []

    def note(self, files):
        held.append({file.name.partition("-")[0] for file in files})
        return ""

    monkeypatch.setattr(Report, "_html", note)
    monkeypatch.setattr("repscope.profiling.run.DRAFTS", np.inf)
    rs.profile(training[150], tmp_path, images=classes, unit_count=1, effort=BRIEF)
    drawn = {*CHEAP, "visualize", "invert"}
    assert held == [{"survey"}, {*CHEAP}, drawn, drawn | {"tuning"}]
    rs.profile(training[150], tmp_path, images=classes, unit_count=1, effort=BRIEF)
    assert len(held) == 5


def test_a_mistake_in_an_option_discards_nothing(training, classes, tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "_html", lambda *_: "")
    rs.profile(training[0], tmp_path, images=classes, parts="survey")
    for options in (
        {"space": "fourier"},
        {"parts": CHEAP, "seed": -1},
        {"parts": CHEAP, "position": (99, 0)},
    ):
        with pytest.raises(rs.RepscopeError, match=r"space|seed|osition"):
            rs.profile(training[0], tmp_path, images=classes, overwrite=True, **options)
    assert len(list(tmp_path.glob("survey-*.nc"))) == 2


def test_a_folder_never_holds_two_networks_under_one_name(training, classes, tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "_html", lambda *_: "")
    run = partial(rs.profile, output=tmp_path, images=classes, parts="decode")
    run(training[0])
    for overwrite in (False, True):
        with pytest.raises(rs.RepscopeError, match="other weights under the name net: decode-net"):
            run(training[150], parts="survey", overwrite=overwrite)
    run(training[150], overwrite=True)
    run(training)
    with pytest.raises(rs.RepscopeError, match="decode-net_step_150"):
        run({0: training[0], 1: training[0]}, overwrite=True)


def test_the_command_surveys_the_users_images(classes, tmp_path, command, monkeypatch):
    monkeypatch.setattr(Report, "_html", lambda *_: "")
    line = ("profile", "random:shallow:0", "--input-shape", "1,12,12", "--parts", "survey")
    assert command(*line, "--images", classes / "0", "-o", tmp_path)[0] == 0
    assert {rs.open(file).design for file in tmp_path.glob("*.nc")} == {"0"}


def test_no_command_has_a_flag_twice():
    for name, each in get_command(app).commands.items():
        flags = [flag for option in each.params for flag in option.opts]
        assert len(flags) == len(set(flags)), name


def test_the_scenes_have_five_categories_in_equal_numbers():
    hard = hard_scenes(None, 60, size=16)
    assert np.bincount(hard.cells()[:, hard.names.index("category")]).tolist() == [12] * 5
    assert len({name.partition("/")[0] for name in scenes(None, 5, {}).factors["style"]}) == 5


def test_a_samples_thumbnails_vary_only_their_own_factor():
    levels = dict.fromkeys("rgb", np.arange(0, 256, 32).tolist())
    design = rs.Design(levels, lambda r, g, b: np.full((4, 4, 3), (r, g, b), np.uint8))
    result = rs.factors(rs.Model(nn.Flatten(), (3, 4, 4)), design, samples=30)
    colours = result.thumbnail.data[result.level_factor.data == "g", 32, 32]
    assert colours.tolist() == [[32, green, 32] for green in levels["g"]]


def test_a_model_with_no_name_is_called_as_the_command_calls_it(tmp_path):
    (tmp_path / "net.py").write_text(
        "import repscope as rs, torch\n"
        "def build(): return rs.Model(torch.nn.Sequential(torch.nn.Linear(2, 2)), 2)"
    )
    assert rs.load(f"{tmp_path}/net.py:build").name == "net.py:build"


@pytest.mark.parametrize(("each", "kept"), [(0.05, "abcde"), (0.1, "ace"), (0.2, "ac"), (9, "ac")])
def test_paths_are_searched_at_fewer_stages_where_they_cost_more(each, kept):
    shares = {layer: each * depth for depth, layer in enumerate("abcde", 1)}
    assert "".join(sorted(search_jobs._within_reach(shares))) == kept
