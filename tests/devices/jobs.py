"""A small job for each noun, on any device. Each gives numbers that no device should change.

    python tests/devices/jobs.py DEVICE [JOB...]

prints, as JSON, each job's numbers or its traceback.
"""

import json
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

import repscope as rs
from repscope.stimuli.pairs import Pairs
from repscope.studies.packing import pack, unpack

SEARCH = {"effort": rs.Effort(steps=6), "energy": 3.0}
PICTURES = np.random.default_rng(0).integers(0, 256, (8, 12, 12, 3), np.uint8)


class Net(nn.Module):
    """With tensors that were never registered, which must follow it to the device."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.second = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 4, 3), nn.ReLU())
        self.head = nn.Linear(4, 3)
        self.gains, self.order = [torch.rand(4, 1, 1) + 1], torch.tensor([2, 0, 1])

    def forward(self, x):
        features = self.second(self.first(x) * self.gains[0]).mean((2, 3))
        return self.head(features).index_select(1, self.order)


def network(device, build=Net, shape=(3, 12, 12)):
    torch.manual_seed(0)
    return rs.Model(build(), shape, 0.5, 0.25, device=device, name="net")


def design():
    return rs.Design({"style": range(4), "view": [0, 1]}, _draw)


def _draw(style, view):
    return PICTURES[style] // 2 + PICTURES[4 + view] // 2


def optimal(device):
    options = {"mask": np.tri(12) > 0, "in_range": True, "images": PICTURES}
    return rs.optimal(network(device), "first", [0, 1], **options, **SEARCH).response


def tuning(device):
    return rs.tuning(network(device), "first", [0], angles=[0.5, 1.0], **SEARCH).selectivity_curve


def diverse(device):
    return rs.diverse(network(device), "first", [0], count=2, **SEARCH).response


def population(device):
    return rs.population(network(device), "second", 1, angles=[0.5], **SEARCH).stimulus


def invert(device):
    return rs.invert(network(device), "first", PICTURES[:1], count=2, **SEARCH).stimulus


def visualize(device):
    return rs.visualize(network(device), "second", [0], effort=SEARCH["effort"]).baseline


def export_and_evaluate(device):
    model = network(device)
    found = rs.optimal(model, "first", [0], **SEARCH)
    with tempfile.TemporaryDirectory() as folder:
        # The same model, wherever it is.
        table = rs.export(found, network("cpu"), folder)
    return [*table.response, *rs.evaluate(found, model).transfer.data]


def factors(device):
    return rs.factors(network(device), design(), ["first", "output"], identity="style").share


def survey(device):
    found = rs.survey(network(device), ["first", "output"], PICTURES)
    return [*found["mean"].data.ravel(), *found.tolerance.data.ravel()]


def activations(device):
    return rs.activations(network(device), PICTURES, "second")


def decode(device):
    return rs.decode(network(device), design(), "second").accuracy


def similarity(device):
    model = network(device)
    return rs.similarity(model, model.shuffled(), images=PICTURES).cka


def neighbors(device):
    return rs.neighbors(network(device), design(), PICTURES[:2], "second", k=2).similarity


def faces(device):
    members, numbers = np.argwhere(np.tri(8, k=-1)), np.arange(28)
    pairs = Pairs(PICTURES[..., 0], members, numbers % 4 < 2, numbers % 2)
    return rs.faces(network(device), pairs, "second").features


def readout(device):
    model = network(device).with_readout("sum", "first", [1.0, 1, 1, 1])
    return rs.optimal(model, "sum", **SEARCH).response


def video(device):
    model = network(device, lambda: nn.Conv3d(3, 2, 3), (3, 4, 6, 6))
    return rs.tuning(model, units=[0], angles=[0.5], **SEARCH).reversed_response


class Noisy(nn.Conv2d):
    def forward(self, x):
        return F.relu(super().forward(x + 0.01 * torch.randn_like(x)))


def noisy(device):
    return rs.optimal(network(device, lambda: Noisy(3, 2, 3)), units=[0], **SEARCH).response


def transformer(device):
    model = rs.load("test_vit", pretrained=False, input_shape=(3, 32, 32), device=device)
    return rs.optimal(model, "blocks.0", [0], **SEARCH).natural_max


def weights(device):
    with tempfile.TemporaryDirectory() as folder:
        module = rs.load("test_resnet", pretrained=False, device="cpu").arguments()[0]
        save_file(module.state_dict(), file := Path(folder, "own.safetensors"))
        model = rs.load("test_resnet", weights=file, input_shape=(3, 32, 32), device=device)
    return rs.activations(model, PICTURES)[:, :4]


def sent_to_a_worker(device):
    model = network(device).with_readout("sum", "first", [1.0, 1, 1, 1])
    there = unpack(*pack(model, with_files=True), Path(), "cpu")
    assert there.device.type == "cpu" and there.record() == model.record()
    assert model.fingerprint == network("cpu").with_readout("sum", "first", [1.0] * 4).fingerprint
    return there.signature["about"]


def profile(device):
    with tempfile.TemporaryDirectory() as folder:
        small = {"unit_count": 1, "references": 1, "layers": "first", "design": design()}
        found = rs.profile(network(device), folder, **small, **SEARCH)
        assert Path(folder, "report.html").exists()
    return found.factors[0].share


JOBS = {
    job.__name__: job
    for job in (
        *(optimal, tuning, diverse, population, invert, visualize, export_and_evaluate),
        *(factors, survey, activations, decode, similarity, neighbors, faces),
        *(readout, video, noisy, transformer, weights, sent_to_a_worker, profile),
    )
}


def run(name, device):
    return np.asarray(JOBS[name](device), float).ravel().tolist()


if __name__ == "__main__":
    device, *names = sys.argv[1:]
    if device == "pretend":
        import pretend  # noqa: F401
    found = {}
    for name in names or JOBS:
        try:
            found[name] = run(name, device)
        except Exception:
            found[name] = traceback.format_exc()
    print(json.dumps(found))
    sys.exit(any(isinstance(each, str) for each in found.values()))
