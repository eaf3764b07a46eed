"""Choosing cells from a grid too large to show."""

from collections.abc import Sequence

import numpy as np


def balanced_sample(shape: Sequence[int], samples: int, rng: np.random.Generator) -> np.ndarray:
    """(samples, factors) cells: each factor's levels equally often, shuffled independently."""
    # The first shuffle picks the levels that get one image more than the rest.
    columns = [rng.permutation(np.resize(rng.permutation(size), samples)) for size in shape]
    return np.column_stack(columns)


def one_factor_changes(
    shape: Sequence[int], samples: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Cells for Jansen's estimate of each factor's total variance.

    Returns
    -------
    cells : numpy.ndarray
        (samples, 1 + factors, factors): a cell, then that cell with each factor changed in turn.
    weights : numpy.ndarray
        (factors,) times the mean squared distance that changing a factor makes, this is the
        variance that is left when all the other factors are fixed.
    """
    cells = np.repeat(balanced_sample(shape, samples, rng)[:, None], 1 + len(shape), axis=1)
    for k, size in enumerate(shape):
        cells[:, 1 + k, k] = (cells[:, 0, k] + rng.integers(1, max(size, 2), samples)) % size
    # Independent levels would be the same one time in `size`, which these never are.
    return cells, (1 - 1 / np.array(shape)) / 2
