"""What the residual is made of.

Each function takes the additive model's (images, features) residuals and gives fractions of their
sum of squares. Multiplied by the residual's exact share, a fraction from a sketch errs only in how
the residual is divided.
"""

import math
from itertools import combinations

import numpy as np

from repscope.variance.layout import Layout, indicator, sum_of_squares

MIN_FILLED = 0.9
"""With three factors or more, total effects need this part of the grid's cells to have an image."""


def _between(residuals: np.ndarray, labels: np.ndarray) -> float:
    """The fraction that lies between groups of images."""
    counts = np.bincount(labels)
    if len(counts) == len(labels):
        return 1.0
    between = sum_of_squares(indicator(labels, len(counts)) @ residuals, 1) @ (1 / counts)
    return float(between / sum_of_squares(residuals, 1).sum())


def between_cells(layout: Layout, residuals: np.ndarray) -> float:
    """The fraction that is interaction, and not variation among the images of one cell."""
    if layout.factors == 1:
        return 0.0
    return 1.0 if layout.sampled else _between(residuals, layout.groups(range(layout.factors)))


def involving(layout: Layout, residuals: np.ndarray) -> np.ndarray:
    """For each factor, the fraction that is left when all the other factors are fixed."""
    if layout.factors <= 2:
        return np.full(layout.factors, between_cells(layout, residuals))
    if layout.sampled or layout.filled < MIN_FILLED * math.prod(layout.shape):
        # Too few images differ in one factor alone. Every effect would look smaller than it is.
        return np.full(layout.factors, np.nan)
    factors = range(layout.factors)
    others = [layout.groups([j for j in factors if j != k]) for k in factors]
    return between_cells(layout, residuals) - np.array([_between(residuals, g) for g in others])


def pairwise(layout: Layout, residuals: np.ndarray) -> np.ndarray:
    """For each pair of factors, the fraction that the fit gains by a value for each combination."""
    squares = sum_of_squares(residuals, 0)
    fractions = []
    for pair in combinations(range(layout.factors), 2):
        others = np.delete(layout.cells, pair, axis=1)
        cells = np.column_stack([layout.groups(pair), others])
        merged = Layout(cells, cells.max(axis=0) + 1)
        left = merged.split_sums(squares, merged.indicator @ residuals)[-1] / squares.sum()
        if layout.sampled:
            # Mean squares, as for the shares. They need combinations that repeat.
            freedom = layout.images - merged.rank
            enough = freedom >= layout.images / 4
            left *= (layout.images - layout.rank) / freedom if enough else np.nan
        fractions.append(1 - left)
    return np.array(fractions)
