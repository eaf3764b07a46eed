"""Store a tiny result of each kind, from synthetic input, for every later version to open.

    python tests/results/make_stored.py NAME [KIND...]

writes stored/NAME.tar.xz, which test_stored.py then reads. Add an archive when results gain
variables or kinds. Never replace one: it stands for the files that users have.
"""

import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xarray as xr
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

import repscope as rs
from repscope.models.loading.random_networks import FAMILIES
from repscope.papers.aubry_russell.experiments import Sizes, experiments
from repscope.papers.aubry_russell.study import jobs_for, write_summary
from repscope.papers.tsai_cox import study
from repscope.studies.activation_files import activations_job
from repscope.studies.folder import Folder
from repscope.studies.jobs import run_jobs

SEARCH = {"effort": rs.Effort(steps=24), "seed": 0}


def network():
    torch.manual_seed(0)
    layers = (nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3, 2), nn.ReLU())
    module = nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 8), nn.ReLU(), nn.Linear(8, 3))
    return rs.Model(module, (3, 9, 9), mean=0.5, std=0.25, name="tiny", device="cpu")


def textures(count, side=9):
    noise = np.random.default_rng(0).standard_normal((count, side, side, 3))
    return (128 + 150 * gaussian_filter(noise, (0, 1, 1, 0))).clip(0, 255).astype(np.uint8)


def inputs():
    return network().mapping.from_pictures(textures(12)).numpy()


def design():
    return rs.stimuli.meshes("chairs", levels={"rotation": "0:90:3"}, styles=3, size=16)


def lfw():
    """Two folds of six people, each a texture under two others."""
    (root := Path("lfw")).mkdir(exist_ok=True)
    looks, lines = textures(36, 24).reshape(12, 3, 24, 24, 3), ["2 6"]
    for person, look in enumerate(looks):
        for number in (1, 2):
            Image.fromarray(look[0] // 2 + look[number] // 2).save(root / f"P{person}_{number}.png")
    for people in (range(6), range(6, 12)):
        lines += [f"P{a} 1 2" for a in people]
        lines += [f"P{a} 1 P{b} 2" for a, b in zip(people, np.roll(people, 1), strict=True)]
    (root / "pairs.txt").write_text("\n".join(lines))
    return root


def units(folder):
    model, search = network(), SEARCH | {"images": inputs()}
    layers = [rs.tuning(model, layer, units=range(2), **search) for layer in ("0", "2")]
    for result in layers:
        folder.write(f"tuning-{result.layer.item()}", result)
    folder.write("optimal", rs.optimal(model, "1", units=range(2), **search))
    folder.write("population", rs.population(model, "2", inputs()[:2], **search))
    folder.write("compare", rs.compare(*layers, permutations=100))


def scenes(folder):
    folder.write("factors", rs.factors(network(), design(), ["2", "5"]))
    folder.write("factors-sampled", rs.factors(network(), rs.stimuli.squares(3), "2", samples=200))
    (photos := Path("photos")).mkdir()
    Image.fromarray(textures(1, 16)[0]).save(photos / "a.png")
    folder.write("neighbors", rs.neighbors(network(), design(), photos, "2", k=2))


def neurons(folder):
    module, arguments = network().arguments()
    model = rs.Model(module, **arguments | {"unit_ids": {"2": ["a", "b", "c", "d"]}})
    search = SEARCH | {"images": inputs(), "mask": np.tri(9) > 0}
    folder.write("tuning", tuned := rs.tuning(model, "2", ["a", "d"], **search))
    folder.write("diverse", rs.diverse(model, "2", ["a"], count=3, **search))
    folder.write("evaluate", rs.evaluate(tuned, model))


def inversions(folder):
    model = network()
    folder.write("invert", rs.invert(model, "2", inputs()[:2], count=2, **SEARCH))
    for goal in ("min", 0.1):
        found = rs.optimal(model, "2", range(2), goal=goal, images=inputs(), **SEARCH)
        folder.write(f"optimal-{goal}", found)


def pictures(folder):
    module, arguments = network().arguments()
    model = rs.Model(module, **arguments | {"class_names": ["cat", "dog, hound", "eel"]})
    search = SEARCH | {"images": inputs()}
    folder.write("visualize", drawn := rs.visualize(model, units=["hound", 0], **search))
    folder.write("evaluate", rs.evaluate(drawn, model))
    folder.write("tuning", rs.tuning(model, units="eel", in_range=True, keep="optimal", **search))
    folder.write("factors", rs.factors(model, design(), ["2", "output"]))


def responses(folder):
    model, trials = network(), np.random.default_rng(0).random((9, 4, 3))
    recorded = xr.DataArray(trials, dims=("stimulus", "unit", "repeat"))
    folder.write("survey", rs.survey(model, ["1", "output"], textures(6), top=2))
    folder.write("decode", rs.decode(model, design(), ["1", "3"]))
    folder.write("factors", rs.factors(model, design(), "3", identity="style"))
    folder.write("factors-recorded", rs.factors(recorded, design()))
    folder.write("similarity", rs.similarity(model, recorded, images=design()))
    run_jobs([activations_job(folder.path, False, model, design(), ["output"])], folder)


def video(folder):
    torch.manual_seed(0)
    model = rs.Model(nn.Sequential(nn.Conv3d(3, 2, 3), nn.ReLU()), (3, 5, 7, 7), 0.5, 0.25)
    folder.write("tuning", rs.tuning(model, units=[0], **SEARCH))
    folder.write("population", rs.population(model, None, 1, **SEARCH))


def checkpoints(folder):
    small = {"unit_count": 2, "references": 2, "layers": ["0", "2"], "images": inputs()}
    scenes = {"design": design(), "identity": "style", "normalize": True}
    rs.profile({0: network(), 10: network()}, folder.path, **small, **scenes, **SEARCH)
    (folder.path / "report.html").unlink()


def performance(folder):
    folder.write("faces", rs.faces(network(), lfw(), "2"))
    table = pd.DataFrame(np.random.default_rng(0).random((8, 3)), columns=["a", "b", "accuracy"])
    folder.write("correlate", rs.correlation(table[["a", "b"]], table.accuracy, permutations=100))


def tsai_cox(folder):
    FAMILIES["shallow"] = rs.Family([[2]], sizes=[3], orders=[2])
    FAMILIES["deep"] = rs.Family([[2], [2]], sizes=[3], orders=[1])
    study.SIDE, study.REFERENCES, study.EXAMPLE_REFERENCES = 16, 2, 1
    study.PICTURED = ["selectivity_alignment"]
    study.Study(lfw(), networks=3, effort="quick").run(folder)
    # Its report reads only the tests and the examples.
    for file in folder.path.glob("networks/*"):
        file.unlink()


def aubry_russell(folder):
    sets = experiments(None, None, None, Sizes(styles=2, grid=2), ["scale"])
    run_jobs(jobs_for([network()], sets[:1]), folder)
    write_summary(folder)


MAKERS = (
    *(units, scenes, neurons, inversions, pictures, responses, video),
    *(checkpoints, performance, tsai_cox, aubry_russell),
)
KINDS = {make.__name__: make for make in MAKERS}


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    name, *kinds = sys.argv[1:]
    target = Path(__file__).absolute().parent / "stored" / f"{name}.tar.xz"
    # Relative paths, so that none of this machine's is stored.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for kind in kinds or KINDS:
            KINDS[kind](Folder(Path("results", kind)))
        with tarfile.open(target, "x:xz") as archive:
            archive.add("results", ".", filter=anonymous)
