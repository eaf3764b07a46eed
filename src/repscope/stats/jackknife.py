"""95% intervals, from how an estimate moves as each independent part of its data is left out."""

import numpy as np
from scipy import special


def margin(left_out: np.ndarray) -> np.ndarray:
    """The half-width, from the estimates without each part, along the first axis."""
    parts = len(left_out)
    return special.stdtrit(parts - 1, 0.975) * np.sqrt((parts - 1) * left_out.var(axis=0))


def correlation(xy: np.ndarray, xx: np.ndarray, yy: np.ndarray, weight: float = 1) -> np.ndarray:
    """The sum of `xy` over the root of the other two sums, with its low and high end: (3, ...).

    Each has a row for each part. Leaving one out takes `weight` times its row from the sums. The
    interval is even on Fisher's scale, and from -1 to 1 where a single part holds all of x or y.
    """
    totals = [each.sum(0, dtype=float) for each in (xy, xx, yy)]
    rest = [total - weight * each for total, each in zip(totals, (xy, xx, yy), strict=True)]
    with np.errstate(divide="ignore", invalid="ignore"):
        value = (totals[0] / np.sqrt(totals[1] * totals[2])).clip(-1, 1)
        each = np.arctanh((rest[0] / np.sqrt(rest[1] * rest[2])).clip(-1 + 1e-7, 1 - 1e-7))
        spread = np.minimum(rest[1] / totals[1], rest[2] / totals[2]).min(0) > 1e-4
        half, centre = np.where(spread, margin(each), np.inf), np.arctanh(value * (1 - 1e-7))
    low, high = np.tanh(centre - half), np.tanh(centre + half)
    return np.stack([value, np.minimum(low, value), np.maximum(high, value)])
