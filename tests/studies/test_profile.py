"""Several models and checkpoints in one profile."""

import numpy as np
import pytest
import torch
from neurons import BRIEF, known, seeded
from torch import nn

import repscope as rs
from repscope.cli.options import parse_model
from repscope.errors import RepscopeError
from repscope.presentation import calibration
from repscope.profiling.checkpoints import step_in
from repscope.results import omissions
from repscope.studies import unfinished

BRIEFLY = {"effort": BRIEF, "unit_count": 2, "references": 1}
SEARCHES = ["tuning", "population"]
NETWORK = """
import torch
from torch import nn
import repscope as rs

def build():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 6))
    return rs.Model(module, (3, 8, 8), name="net")
"""


def network(kernels, name="net", std=0.25):
    """A stage for each kernel."""

    def build():
        sizes = zip([3, *[4] * len(kernels)], kernels, strict=False)
        stages = (nn.Sequential(nn.Conv2d(n, 4, k, 2, k // 2), nn.Tanh()) for n, k in sizes)
        return nn.Sequential(*stages)

    return rs.Model(seeded(build), (3, 24, 24), mean=0.5, std=std, name=name)


def energies(results, model):
    return [float(r.energy[0]) for r in results if r.model.item() == model]


def test_models_are_shown_the_same_contrast_on_the_display():
    a, b = rs.profile(
        [network([3], "a"), network([3], "b", std=0.5)], layers="0", parts="tuning", **BRIEFLY
    )
    shown = [np.linalg.norm(r.optimal) * std for r, std in ((a, 0.25), (b, 0.5))]
    assert a.energy.data == pytest.approx(2 * b.energy.data) and shown[0] == pytest.approx(
        shown[1], 0.1
    )
    assert "differ in" not in rs.compare(a, b, permutations=10).summary


def written(folder):
    return {file.name: file.stat().st_mtime_ns for file in folder.glob("*.nc")}


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("repscope.report.page.Report._html", lambda *_: "")


def test_matched_stages_share_their_energy():
    wide, narrow = network([5, 5]), network([3, 3, 3])
    found = rs.profile([wide, narrow], parts="tuning", **BRIEFLY)
    first, second = energies(found, "net"), energies(found, "net#2")
    assert first == [float(rs.optimal(wide, s, [0], effort=BRIEF).energy[0]) for s in wide.stages()]
    assert set(second) == set(first) and (second[0], second[-1]) == (first[0], first[-1])
    assert "differ in" not in rs.compare(found[1], found[-1], permutations=10).summary
    assert "windows hold 9 to 25 pixels" in rs.compare(found[0], found[2], permutations=10).summary
    assert (wide.name, narrow.name) == ("net", "net")


def test_a_wider_population_sees_the_same_references():
    wide, narrow = rs.profile(
        [network([7]), network([3])], layers="0", parts="population", **BRIEFLY
    ).populations
    assert wide.stimulus.shape == (1, 3, 3, 3) and wide.energy[0] == narrow.energy[0]
    np.testing.assert_allclose(wide.stimulus, narrow.stimulus, atol=1e-5)


def test_compare_refuses_models_that_were_profiled_apart():
    a, b = (rs.profile(network([k]), layers="0", parts="tuning", **BRIEFLY)[0] for k in (3, 5))
    with pytest.raises(RepscopeError, match="differ in energy"):
        rs.compare(a, b)


def test_an_added_model_computes_only_itself_and_calibrates_nothing(tmp_path, monkeypatch):
    a, b = network([3], "a"), network([5], "b")
    first = rs.profile(a, tmp_path, layers="0", parts=SEARCHES, **BRIEFLY)
    before = written(tmp_path)
    monkeypatch.delattr(calibration, "_displayable")
    added = rs.profile(b, tmp_path, layers="0", parts=SEARCHES, **BRIEFLY)
    assert energies(added.results, "b") == energies(first.results, "a")
    assert "b against a" in str(added)
    after = written(tmp_path)
    assert before.items() < after.items()
    rs.profile([b, a], tmp_path, layers="0", parts=SEARCHES, **BRIEFLY)
    assert written(tmp_path) == after


def test_tuning_can_add_units_to_a_profile(tmp_path):
    model = network([3])
    (stored,) = rs.profile(model, tmp_path, layers="0", parts="tuning", **BRIEFLY)
    assert rs.settings(stored) == rs.settings(rs.tuning(model, "0", [1], effort=BRIEF))


def test_layers_can_be_added_to_the_scenes(tmp_path):
    model, design = network([3, 3]), rs.stimuli.colors(steps=2, size=8)
    for layer in "01":
        found = rs.profile(model, tmp_path, layers=layer, parts="factors", design=design)
    assert set(found.findings[0].table["layer"]) == {"0", "1"}


def test_a_model_gets_the_parts_that_suit_it():
    vector = rs.Model(seeded(lambda: nn.Linear(5, 2)), (5,), name="vector")
    found = rs.profile(vector, **BRIEFLY)
    assert len(found) == 1 and not found.populations and not found.factors
    assert "vector takes no pictures" in str(found)
    box = known(lambda c, xp: c[:, :1], gradients=False, shape=(1, 2, 2))
    found = rs.profile(box, samples=64, budget=500, **BRIEFLY)
    assert (len(found), len(found.populations), len(found.factors)) == (1, 0, 1)
    assert found.factors[0].term.data.tolist() == [
        *("style", "rotation", "foreground", "background", "residual")
    ]


def test_a_dead_layer_has_no_population_and_the_folder_says_why(tmp_path):
    def build():
        module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3), nn.ReLU())
        module[2].bias.data[:] = -1e4
        return module

    options = {"layers": ["1", "3"], "parts": SEARCHES, "space": "pixel", **BRIEFLY}
    dead = rs.Model(seeded(build), (3, 8, 8), name="net")
    found = rs.profile(dead, tmp_path, **options)
    assert [r.layer.item() for r in found.populations] == ["1"] and len(found) == 2
    words = "The population of layer 3 in net is left out"
    assert words in str(found) and words in str(omissions.read(tmp_path))
    alive = rs.Model(
        seeded(lambda: build()[:2].extend([nn.Tanh(), nn.Tanh()])), (3, 8, 8), name="net"
    )
    assert words not in str(rs.profile(alive, tmp_path, overwrite=True, **options))
    assert words in str(rs.profile(dead, tmp_path, overwrite=True, **options))


def test_the_scenes_go_on_where_they_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(unfinished, "PAUSE", 0)
    monkeypatch.setattr(unfinished, "next_turn", lambda start: start)
    monkeypatch.setattr("repscope.models.devices.batch_size", lambda *_: 3)
    offer, offers = unfinished.UnfinishedPass.offer, []

    def stop_at_the_fifth(self):
        offer(self)
        offers.append(self)
        if len(offers) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(unfinished.UnfinishedPass, "offer", stop_at_the_fifth)
    model, options = (
        network([3]),
        {"parts": "factors", "design": rs.stimuli.colors(steps=3, size=8)},
    )
    with pytest.raises(KeyboardInterrupt):
        rs.profile(model, tmp_path, **options)
    (resumed,) = rs.profile(model, tmp_path, **options).factors
    assert len(offers) == 2 * 27 / 3 and not list(tmp_path.glob("*.unfinished"))
    np.testing.assert_allclose(resumed.dimension, rs.profile(model, **options).factors[0].dimension)


def test_scenes_are_not_reused_under_another_preprocessing(tmp_path):
    def run(gain):
        model, design = network([3]), rs.stimuli.colors(steps=2, size=8)
        model.preprocess = lambda image: (
            gain * torch.tensor(np.array(image.resize((24, 24)))).permute(2, 0, 1) / 255
        )
        rs.profile(model, tmp_path, parts="factors", design=design, preprocess=True)

    run(1.0)
    run(1.0)
    with pytest.raises(RepscopeError, match=r"differs in .*preprocessed"):
        run(0.5)


@pytest.fixture
def run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NETWORK)
    (tmp_path / "run").mkdir()
    state = rs.load("net.py:build").network.module.state_dict()
    for step in (9, 10, 100):
        noisy = {name: value + value.flip(0) * step / 10 for name, value in state.items()}
        torch.save(noisy, tmp_path / f"run/net2_step{step}.pt")
    return lambda line: command("profile", *line.split())


def test_checkpoints_come_in_order_and_one_more_costs_one(run, tmp_path):
    line = "net.py:build --parts factors --meshes cars --vary style,rotation --styles 3 --size 16 "
    line += "--levels rotation=0,20,90 --identity style --normalize --checkpoints run/"
    code, text = run(f"{line}*step10*")
    assert code == 0 and "From step 10 to step 100" in text
    before = written(tmp_path / "out")
    code, text = run(line)
    assert "From step 9 to step 100" in text and "retrieval across rotation" in " ".join(
        text.split()
    )
    after = written(tmp_path / "out")
    (added,) = after.keys() - before.keys()
    assert before.items() < after.items()
    result = rs.open(tmp_path / "out" / added)
    assert result.step == 9 and result.depth[-1] == 1 and rs.settings(result)["normalize"]


def test_each_model_gets_its_own_weights(run, tmp_path):
    models = "net.py:build net.py:build@run/net2_step9.pt net.py:build"
    assert run(f"{models} --parts factors --vary style --styles 2 --size 8")[0] == 0
    made = [rs.settings(rs.open(file))["model"] for file in (tmp_path / "out").glob("*.nc")]
    prints = {model["name"]: model["fingerprint"] for model in made}
    assert prints["net"] == prints["net#2"] != prints["net@net2_step9"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("resnet18 net.py:build --weights run/net2_step9.pt", "MODEL@WEIGHTS"),
        ("resnet18 net.py:build --untrained", "MODEL@untrained"),
        ("resnet18 net.py:build --input-shape 3,8,8", "once for each of the 2 models"),
        ("net.py:build --checkpoints run/net2_step9.pt run/net2_step10.pt", "pattern in quotes"),
        ("net.py:build --checkpoints run --steps 1,2", "each of the 3 checkpoints"),
        ("net.py:build --checkpoints run --steps 1,2,2", "Two checkpoints have step 2"),
        ("net.py:build --checkpoints none/*.pt", "No checkpoint matches"),
        ("net.py:build --steps 1", "goes with --checkpoints"),
        ("net.py:build --parts units", "part"),
        ("net.py:build --parts tuning --normalize", "factors"),
        ("net.py:build -l nowhere", "nowhere"),
        ("net.py:build --identity product", "product"),
    ],
)
def test_a_doubtful_command_is_refused(run, line, message):
    code, text = run(line)
    assert code == 1 and message in text


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("resnet50_1200.pt", 1200),
        ("epoch=3-step=1200.ckpt", 1200),
        ("epoch12-val0.93.pt", 12),
        ("run7/checkpoint-500/model.safetensors", 500),
        ("iter_2.5k.pth", 2500),
        ("000100.pt", 100),
        ("best.pt", None),
        ("resnet50.pt", None),
        ("run7/last.pt", None),
    ],
)
def test_steps_in_names(name, step, tmp_path):
    if step is None:
        with pytest.raises(RepscopeError, match="shows no step"):
            step_in(tmp_path / "runs" / name)
    else:
        assert step_in(tmp_path / name) == step


def test_an_at_sign_in_a_path_is_not_weights():
    assert parse_model("me@work/net.py:build") == ("me@work/net.py:build", None, True)
    assert parse_model("resnet18@untrained") == ("resnet18", None, False)


@pytest.mark.parametrize("part", SEARCHES)
def test_a_follower_that_was_stored_first_does_not_take_the_lead(part, tmp_path):
    def run():
        models = [network([3, 3], "leads"), network([5, 5], "follows")]
        found = rs.profile(models, tmp_path, parts=part, **BRIEFLY).results
        return [(r.energy.data.tolist(), r.window.data.tolist()) for r in found]

    whole = run()
    for file in sorted(tmp_path.glob("*.nc"))[1:]:
        file.unlink()
    assert run() == whole
