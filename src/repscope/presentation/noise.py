"""Noise images, to start a search from."""

import math

import numpy as np
import torch
from torch import Tensor

from repscope.presentation.spaces import NaturalSpace

# Amplitude falls as 1/f to these powers: from white to very smooth.
EXPONENTS = (0.0, 0.75, 1.5, 2.0)


def noise_images(count: int, shape: tuple[int, ...], seed: int) -> Tensor:
    """About `count` images (n, *shape). Half are the negatives of the rest."""
    size = (len(EXPONENTS), max(count // (2 * len(EXPONENTS)), 1), math.prod(shape))
    white = torch.from_numpy(np.random.default_rng(seed).standard_normal(size, np.float32))
    spaces = (NaturalSpace(shape, exponent, (1.0, 0.6, 0.6)) for exponent in EXPONENTS)
    images = torch.cat([space.patterns(z) for space, z in zip(spaces, white, strict=True)])
    return torch.cat([images, -images])
