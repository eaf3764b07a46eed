import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

import repscope as rs


@pytest.fixture(scope="session")
def pictures():
    """Twelve smooth textures, 16 pixels square."""
    noise = np.random.default_rng(0).standard_normal((12, 16, 16, 3))
    return (128 + 120 * gaussian_filter(noise, (0, 1, 1, 0))).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def classes(pictures, tmp_path_factory):
    """Those in the folders a, b and c, four in each."""
    root = tmp_path_factory.mktemp("classes")
    for number, picture in enumerate(pictures):
        (folder := root / "abc"[number // 4]).mkdir(exist_ok=True)
        Image.fromarray(picture).save(folder / f"{number:02}.png")
    return root


@pytest.fixture(scope="session")
def model():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        maps = (nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 6, 3, 2, 1), nn.ReLU())
        module = nn.Sequential(*maps, nn.Flatten(), nn.Linear(6 * 49, 5))
    return rs.Model(module, (3, 16, 16), 0.5, 0.25, name="tiny", device="cpu")
