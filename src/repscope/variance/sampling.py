"""Choosing cells from a grid too large to show."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.quasirandom import SobolEngine

REPLICATES = 8
# With fewer images of a level in each replicate, spreading them out gains little.
_LEAST_REPEATS = 8


def balanced_sample(shape: Sequence[int], samples: int, rng: np.random.Generator) -> np.ndarray:
    """(samples, factors) cells: each factor's levels equally often, shuffled independently."""
    # The first shuffle picks the levels that get one image more than the rest.
    columns = [rng.permutation(np.resize(rng.permutation(size), samples)) for size in shape]
    return np.column_stack(columns)


def spread_sample(
    shape: Sequence[int], samples: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """A balanced sample in which combinations of levels come evenly too, and each cell's replicate.

    It is `REPLICATES` independent scramblings of Sobol's points, whose differences show its error.
    Too small a sample is a `balanced_sample`, and has no replicates.
    """
    if samples < REPLICATES * _LEAST_REPEATS * max(shape):
        return balanced_sample(shape, samples, rng), None
    replicates = np.arange(samples) * REPLICATES // samples
    cells = np.column_stack([np.resize(rng.permutation(size), samples) for size in shape])
    for replicate in range(REPLICATES):
        rows = replicates == replicate
        engine = SobolEngine(len(shape), scramble=True, seed=int(rng.integers(2**62)))
        ranks = engine.draw(int(rows.sum()), dtype=torch.float64).numpy().argsort(0).argsort(0)
        cells[rows] = np.take_along_axis(np.sort(cells[rows], axis=0), ranks, axis=0)
    return cells, replicates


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
