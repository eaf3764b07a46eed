"""Small models, which the tests also name on the command line."""

import torch
from torch import nn

import repscope as rs


def classifier(seed=0, name="small"):
    """Shaped like AlexNet: maps, then two hidden layers and a head."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        module = nn.Sequential(
            *(nn.Conv2d(3, 6, 3), nn.ReLU(), nn.Conv2d(6, 8, 3, 2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(72, 24), nn.ReLU(), nn.Dropout()),
            *(nn.Linear(24, 24), nn.ReLU(), nn.Linear(24, 5)),
        )
    return rs.Model(module, (3, 16, 16), mean=0.5, std=0.25, name=name, device="cpu")


def vgg():
    return classifier(1, "small_vgg")


def places():
    return classifier(2, "small_places")
