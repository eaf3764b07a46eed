"""95% intervals, from how an estimate moves as each independent part of its data is left out."""

import numpy as np
from scipy import special


def margin(left_out: np.ndarray) -> np.ndarray:
    """The half-width, from the estimates without each part, along the first axis."""
    parts = len(left_out)
    return special.stdtrit(parts - 1, 0.975) * np.sqrt((parts - 1) * left_out.var(axis=0))


def cosines(totals: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """That of the sums xy, xx and yy, and the same less what each part takes: (3, part, ...).

    The second is NaN where a part holds all of x or y.
    """
    rest = totals[:, None] - taken
    with np.errstate(divide="ignore", invalid="ignore"):
        value, each = ((xy / np.sqrt(xx * yy)).clip(-1, 1) for xy, xx, yy in (totals, rest))
        return value, np.where((rest[1:] / totals[1:, None]).min(0) > 1e-4, each, np.nan)


def interval(value: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """A cosine with its ends, which are even on Fisher's scale, or -1 and 1 if they are unknown."""
    half = np.nan_to_num(margin(np.arctanh(left_out * (1 - 1e-7))), nan=np.inf)
    low, high = (np.tanh(np.arctanh(value * (1 - 1e-7)) + sign * half) for sign in (-1, 1))
    return np.stack([value, np.minimum(low, value), np.maximum(high, value)])
